"""A comparison as `toolgauge compare --json` prints it. Programs read these keys."""

import msgspec

from toolgauge.comparison.evidence import BROKEN_CALLS, UNASKED_WRITES, Change
from toolgauge.comparison.explaining import Attempt
from toolgauge.comparison.listing import Examples
from toolgauge.comparison.result import ComparisonResult
from toolgauge.core.records import Json
from toolgauge.report.comparison import words
from toolgauge.report.comparison.tables import corrected_p

_STEP_OF = {BROKEN_CALLS: "call", UNASKED_WRITES: "decision"}


def _sides(values: tuple[object, object]) -> Json:
    return {"a": values[0], "b": values[1]}


def _figures(change: Change) -> Json:
    moves, (low, high) = change.moves, change.interval
    sizes = {"n": moves.pairs, "clusters": moves.clusters}
    return {"a": change.a, "b": change.b, "change": moves.change, "low": low, "high": high, **sizes}


def _finding(result: ComparisonResult, change: Change) -> Json:
    step = _STEP_OF[change.fault] if change.fault else result.details[change.part].commonest_step
    named = {"metric": change.metric.name, "step": step, "p_corrected": corrected_p(change)}
    return change.part._asdict() | named | _figures(change)


def _families(result: ComparisonResult, task: Change) -> dict[str, Change]:
    """A task's only family has the task's own change."""
    found = {each.part.family: each for each in result.verdict.changes if each.part.row == task.part}
    own = {family: each for family, each in found.items() if family}
    return own or dict.fromkeys(result.details[task.part].families[:1], task)


def _task(result: ComparisonResult, change: Change) -> Json:
    moved, detail = result.moved, result.details[change.part]
    moved = moved[(moved["task"] == change.part.task) & (moved["tool_mode"] == change.part.tool_mode)]
    columns = {"example_id": "example_id", "family": "family", "turn": "turn", "a": "value_a", "b": "value_b"}

    def flipped(way: str) -> list[Json]:
        turns = moved[moved[way]].sort_values("gain", kind="stable")
        rows = zip(*(turns[column].tolist() for column in columns.values()), strict=True)
        listed = (dict(zip(columns, row, strict=True)) for row in rows)
        return [each | {"name": name or None} for each, name in zip(listed, turns["name"].tolist(), strict=True)]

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
        "families": [{"family": family} | _figures(each) for family, each in _families(result, change).items()],
        "flipped": {way: flipped(way) for way in ("worse", "better")},
        "cost": {name: _sides(spreads) for name, spreads in detail.cost.items()},
    }


def _attempt(attempt: Attempt | None) -> Json:
    told = attempt and attempt.excerpt
    return {"failed_at": attempt and attempt.failed_at, "reply": told and told.reply, "reason": told and told.reason}


def _listed(examples: Examples) -> list[Json]:
    return [{"example_id": example.example_id, "name": example.name or None} for example in examples]


def as_json(result: ComparisonResult) -> Json:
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
        "findings": [_finding(result, each) for each in result.findings if result.verdict.harms],
        "pooled": _figures(result.overall) | dict(zip(("right_to_wrong", "wrong_to_right"), result.flips, strict=True)),
        **{
            key: [each.part._asdict() | _figures(each) for each in result.verdict.changes if each.fault == fault]
            for key, fault in (("broken_calls", BROKEN_CALLS), ("unasked_writes", UNASKED_WRITES))
        },
        "more_examples": result.advice.more_examples,
        "more_examples_command": words.command_for_more_examples(result),
        "passing_tolerance": result.advice.passing_tolerance,
        "examples": [
            {"example_id": each.example_id, "name": each.name or None, **each.part._asdict(), "turn": each.turn}
            | {"request": told.request, "expected": told.expected, "a": _attempt(each.a), "b": _attempt(each.b)}
            for each in result.examples
            if (told := each.told)
        ],
        "comparisons": [_task(result, each) for each in result.tasks],
        "config_differences": {key: _sides(values) for key, values in result.config_differences.items()},
        "prompt_difference": result.prompt_difference,
        "edits": result.edits,
        "warnings": words.warnings(result),
    }
