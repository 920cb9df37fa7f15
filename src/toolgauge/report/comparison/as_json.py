"""A comparison as `toolgauge compare --json` prints it. Programs read these keys."""

import shlex

import msgspec
import pandas as pd

from toolgauge.comparison.evidence import BROKEN_CALLS, UNASKED_WRITES, Change
from toolgauge.comparison.explaining import TurnResult
from toolgauge.comparison.listing import Examples
from toolgauge.comparison.result import ComparisonResult
from toolgauge.core.metric import Metric
from toolgauge.core.records import Json
from toolgauge.report.comparison import words
from toolgauge.report.comparison.advice import commands_for_more_examples
from toolgauge.report.comparison.tables import corrected_p

_STEP_OF_FAULT = {BROKEN_CALLS: "call", UNASKED_WRITES: "decision"}


def _sides(values: tuple[object, object]) -> Json:
    baseline, candidate = values
    return {"a": baseline, "b": candidate}


def _figures(change: Change) -> Json:
    low, high = change.interval
    return {
        "a": change.a,
        "b": change.b,
        "change": change.moves.change,
        "low": low,
        "high": high,
        "n": change.moves.pairs,
        "clusters": change.moves.clusters,
    }


def _findings(result: ComparisonResult) -> list[Json]:
    """List the regressions. A part that only looks collapsed is not one."""
    if not result.verdict.harms:
        return []
    findings = []
    for change in result.findings:
        step = _STEP_OF_FAULT[change.fault] if change.fault else result.details[change.part].commonest_step
        description = {"metric": change.metric.name, "step": step, "p_corrected": corrected_p(change)}
        findings.append(change.part._asdict() | description | _figures(change))
    return findings


def _families(result: ComparisonResult, task: Change) -> list[Json]:
    """List the change of each family of a task. A task's only family has the task's own change."""
    changes = {}
    for change in result.verdict.changes:
        if change.part.family and change.part.row == task.part:
            changes[change.part.family] = change
    if not changes:
        changes = dict.fromkeys(result.details[task.part].families[:1], task)
    return [{"family": family} | _figures(change) for family, change in changes.items()]


def _flipped(turns: pd.DataFrame) -> list[Json]:
    """List these changed turns, the largest change first."""
    columns = ["example_id", "family", "turn", "value_a", "value_b", "name"]
    ordered = turns.sort_values("gain", kind="stable")
    rows = zip(*(ordered[column].tolist() for column in columns), strict=True)
    return [
        {"example_id": example_id, "family": family, "turn": turn, "a": baseline, "b": candidate, "name": name or None}
        for example_id, family, turn, baseline, candidate, name in rows
    ]


def _task(result: ComparisonResult, change: Change) -> Json:
    detail = result.details[change.part]
    is_of_task = (result.moved["task"] == change.part.task) & (result.moved["tool_mode"] == change.part.tool_mode)
    moved = result.moved[is_of_task]
    return {
        "task": change.part.task,
        "tool_mode": change.part.tool_mode,
        "verdict": result.shown(change),
        **_figures(change),
        "p_corrected": corrected_p(change),
        "detectable": change.moves.detectable(change.alpha),
        "unit": change.metric.unit,
        "lower_is_better": change.metric.lower_is_better,
        "failed_at": {step: _sides(shares) for step, shares in detail.failed_at.items()},
        "families": _families(result, change),
        "flipped": {direction: _flipped(moved[moved[direction]]) for direction in ("worse", "better")},
        "cost": {name: _sides(spreads) for name, spreads in detail.cost.items()},
    }


def _fault_changes(result: ComparisonResult, fault: Metric) -> list[Json]:
    return [change.part._asdict() | _figures(change) for change in result.verdict.changes if change.fault == fault]


def _attempt(attempt: TurnResult | None) -> Json:
    excerpt = attempt.excerpt if attempt else None
    return {
        "failed_at": attempt.failed_at if attempt else None,
        "reply": excerpt.reply if excerpt else None,
        "reason": excerpt.reason if excerpt else None,
    }


def _examples(result: ComparisonResult) -> list[Json]:
    """List the examples that broke, except those of which neither run has the text."""
    return [
        {
            "example_id": example.example_id,
            "name": example.name or None,
            **example.part._asdict(),
            "turn": example.turn,
            "request": example.excerpt.request,
            "expected": example.excerpt.expected,
            "a": _attempt(example.a),
            "b": _attempt(example.b),
        }
        for example in result.examples
        if example.excerpt
    ]


def _listed(examples: Examples) -> list[Json]:
    return [{"example_id": example.example_id, "name": example.name or None} for example in examples]


def _more_examples_command(result: ComparisonResult) -> str | None:
    # A program that runs this command may read these two folders afterwards, so their names are fixed.
    commands = commands_for_more_examples(result, "runs/larger/before", "runs/larger/after")
    return " && ".join(map(shlex.join, commands)) or None


def as_json(result: ComparisonResult) -> Json:
    """Return all that `--json` prints of one comparison. `a` is the baseline, and `b` the candidate."""
    right_to_wrong, wrong_to_right = result.flips
    return {
        "a": msgspec.to_builtins(result.a),
        "b": msgspec.to_builtins(result.b),
        "metric": result.overall.metric.name,
        "tolerance": result.rule.tolerance,
        "gate": result.gate,
        "better": result.is_better,
        "cause": words.cause(result).text,
        "reasons": words.reasons(result),
        "broke": _listed(result.listed.broke),
        "unsteady": _listed(result.listed.unsteady),
        "forbidden_calls": _listed(result.listed.forbidden),
        "findings": _findings(result),
        "pooled": _figures(result.overall) | {"right_to_wrong": right_to_wrong, "wrong_to_right": wrong_to_right},
        "broken_calls": _fault_changes(result, BROKEN_CALLS),
        "unasked_writes": _fault_changes(result, UNASKED_WRITES),
        "more_examples": result.advice.more_examples,
        "more_examples_command": _more_examples_command(result),
        "passing_tolerance": result.advice.passing_tolerance,
        "examples": _examples(result),
        "comparisons": [_task(result, task) for task in result.tasks],
        "config_differences": {key: _sides(values) for key, values in result.config_differences.items()},
        "prompt_difference": result.prompt_difference,
        "edits": result.edits,
        "warnings": words.warnings(result),
    }
