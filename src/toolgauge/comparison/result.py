"""A whole comparison: the verdict, with all that a report shows beside it."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np
import pandas as pd

from toolgauge.comparison.advice import Advice, advise
from toolgauge.comparison.blockers import MOST_ERRORS
from toolgauge.comparison.caveats import PromptDifference, caveats_of, prompt_difference
from toolgauge.comparison.evidence import Change, Shown
from toolgauge.comparison.explaining import (
    SampleKey,
    TurnResult,
    findings_of,
    keys_of,
    moved_turns,
    turn_results,
)
from toolgauge.comparison.facts import Fact
from toolgauge.comparison.listing import Listed, listed_in
from toolgauge.comparison.pairing import Pairs
from toolgauge.comparison.records import Part, Result, Rule
from toolgauge.comparison.side import CELL, Side
from toolgauge.comparison.verdict import Verdict, decide
from toolgauge.comparison.wording import PromptEdit, edits
from toolgauge.config.flat import differences
from toolgauge.core.metric import COST_UNITS, LATENCY
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.metrics.score_table import Spread, spread_of
from toolgauge.stats.figure import Figure
from toolgauge.store import older
from toolgauge.store.excerpts import Excerpt
from toolgauge.store.metadata import Wording
from toolgauge.store.run_group import RunGroup

_EXAMPLES = 3
_EXAMPLES_TRIED = 200

# What it means that both runs sent the same requests to the same place.
SameRequests = Literal["nothing_tested", "endpoint_differs"]


class ComparedRun(msgspec.Struct, frozen=True, kw_only=True):
    """One run in a few figures. One that stopped early has none of its own, as it was not asked a fair sample."""

    name: str
    subject: str
    stopped_early: bool
    concurrencies: tuple[int, ...]  # at which its latencies were taken
    success: Figure | None
    fails_most_at: str | None
    completion_tokens: float | None  # this and the next are medians of the turns that it and its baseline passed
    latency_s: float | None
    weights_bytes: int | None


@dataclass(frozen=True)
class Detail:
    """Where one part's paired turns fail and what they cost, in the baseline and in the candidate."""

    families: tuple[str, ...]
    commonest_step: str | None
    failed_at: dict[str, tuple[float, float]]
    cost: dict[str, tuple[Spread | None, Spread | None]]


@dataclass(frozen=True)
class BrokenExample:
    """A turn that broke, with what the baseline `a` and the candidate `b` did in it."""

    part: Part
    example_id: str
    name: str  # its author's, or empty
    turn: int
    a: TurnResult | None  # None if the baseline lacks it
    b: TurnResult

    @property
    def excerpt(self) -> Excerpt | None:
        """An excerpt that has the request, and what was expected."""
        return self.b.excerpt or (self.a.excerpt if self.a else None)


@dataclass(frozen=True, kw_only=True)
class ComparisonResult:
    """All that a report shows of a candidate `b` against its baseline `a`."""

    a: ComparedRun
    b: ComparedRun
    rule: Rule
    verdict: Verdict
    advice: Advice
    listed: Listed
    same_requests: SameRequests | None
    findings: tuple[Change, ...]  # the harms, or else the parts that look collapsed, without those that repeat others
    details: dict[Part, Detail]  # of each task, and of each finding
    flips: tuple[int, int]  # the turns that went from right to wrong, and back
    success_change: float
    is_partial: bool  # whether the candidate lacks a score on more of the baseline's turns than errors may cost
    has_other_turns: bool  # whether either side has a turn that the other lacks
    has_repeats: bool
    is_of_sweeps: bool  # whether either side is pooled from several jobs
    moved: pd.DataFrame
    examples: tuple[BrokenExample, ...]
    config_differences: dict[str, tuple[Any, Any]]
    prompt_difference: PromptDifference
    edits: tuple[PromptEdit, ...]
    caveats: tuple[Fact, ...]
    has_private_text: bool  # if so, the examples and the edits must stay out of Markdown

    @property
    def gate(self) -> Result:
        """The verdict in a word: pass, worse or undecided."""
        return self.verdict.result

    @property
    def overall(self) -> Change:
        """The change in the metric over all turns."""
        return self.verdict.changes[0]

    @property
    def tasks(self) -> list[Change]:
        """The change in the metric in each task and tool mode."""
        in_metric = (change for change in self.verdict.changes if not change.fault)
        return [change for change in in_metric if change.part.task and not change.part.family]

    def shown(self, change: Change) -> Shown:
        """Return what a change's interval shows. It shows nothing if the runs were scored differently."""
        return change.shown if self.verdict.is_judged_alike else "no clear change"

    @property
    def is_better(self) -> bool:
        """True if the candidate passes, and its overall gain is statistically significant."""
        return self.gate == "pass" and self.overall.shown == "better"


def compared_run(side: Side, costed: pd.DataFrame | None = None) -> ComparedRun:
    """Sum up one side. Tokens and latency are taken over the turns in `costed`, or else over all that it passed."""
    turns = side.turns.iloc[:0] if side.stopped_early else side.turns
    failures: dict[str, float] = {step: total for step in FAILURE_STEPS if (total := turns[step].sum())}
    if costed is None or side.stopped_early:
        costed = turns[~(turns["success"] < 1)]
    tokens = spread_of(costed["completion_tokens"])
    latency = spread_of(costed[LATENCY])
    return ComparedRun(
        name=side.name,
        subject=side.metadata.subject,
        stopped_early=side.stopped_early,
        concurrencies=side.concurrencies,
        success=side.success,
        fails_most_at=max(failures, key=failures.__getitem__, default=None),
        completion_tokens=tokens.median if tokens else None,
        latency_s=latency.median if latency else None,
        weights_bytes=side.record.model.weights_bytes if side.record and side.record.model else None,
    )


def _settings(side: Side) -> Json:
    assert side.record
    settings = {key: value for key, value in side.record.config.items() if key != "out"}
    model = {name: getattr(side.record.model, name, None) for name in ("name", "revision")}
    return older.comparable_settings(settings | {"resolved": {"engine": side.record.engine, "model": model}})


def _same_requests(pairs: Pairs) -> SameRequests | None:
    """Say what it means if both runs sent the same requests to the same model, and otherwise return None."""
    a = pairs.a
    b = pairs.b
    turns = pairs.turns
    if not (a.record and b.record) or (turns["prompt_hash_a"] != turns["prompt_hash_b"]).any():
        return None
    if len(b.turns) > len(turns) or (turns["example_id"] != turns["id_a"]).any():
        return None
    differing = differences(_settings(a), _settings(b))
    shaping = {key for key in differing if key.partition(".")[0] not in ("rollout", "audit", "baselines")}
    if not pairs.has_same_replies.all():
        is_endpoint = b.record.config["engine"].get("base_url")
        only_revision_differs = shaping <= {"model.revision", "resolved.model.revision"}
        return "endpoint_differs" if is_endpoint and only_revision_differs else None
    # An endpoint with no revision is asked anew each time, and that is a test of it.
    was_asked_anew = b.record.model is not None and b.record.model.revision is None
    return None if shaping or was_asked_anew else "nothing_tested"


def _detail(pairs: Pairs, part: Part) -> Detail:
    positions = pairs.parts[part]
    has_both_scores = ~np.isnan(np.add(*pairs.both("success")))
    judged = positions[has_both_scores[positions]]
    passed = positions[pairs.neither_failed[positions]]

    def share(column: str) -> float:
        return float(pairs.column(column)[judged].sum() / max(len(judged), 1))

    def spread(column: str) -> Spread | None:
        return spread_of(pairs.turns[column].iloc[passed])

    costs = {name: (spread(f"{name}_a"), spread(f"{name}_b")) for name in COST_UNITS}
    return Detail(
        families=tuple(other.family for other in pairs.parts if other.family and other.row == part),
        commonest_step=pairs.commonest_step(part),
        failed_at={step: (share(f"{step}_a"), share(f"{step}_b")) for step in FAILURE_STEPS},
        cost={name: both for name, both in costs.items() if any(both)},
    )


def _lack_excerpts(group: RunGroup, keys: list[SampleKey]) -> list[bool]:
    stored = turn_results(group, keys, stored_only=True)
    return [key in stored and not stored[key].excerpt for key in keys]


def _examples(moved: pd.DataFrame, a: RunGroup, b: RunGroup) -> tuple[BrokenExample, ...]:
    """Choose a few turns that broke. Among those that explain the verdict equally, it prefers ones with excerpts."""
    turns = moved[moved["broke"]].head(_EXAMPLES_TRIED)
    if turns.empty:
        return ()
    lacking = np.sum([_lack_excerpts(a, keys_of(turns, "a")), _lack_excerpts(b, keys_of(turns, "b"))], axis=0)
    turns = turns.assign(lacking=lacking).sort_values(["rank", "lacking"], kind="stable")
    turns = turns.drop_duplicates("example_id").head(_EXAMPLES)

    baseline_keys = keys_of(turns, "a")
    candidate_keys = keys_of(turns, "b")
    before = turn_results(a, baseline_keys)
    after = turn_results(b, candidate_keys)
    keyed_turns = zip(turns.to_dict("records"), baseline_keys, candidate_keys, strict=True)
    return tuple(
        BrokenExample(
            part=Part(turn["task"], turn["tool_mode"], turn["family"]),
            example_id=turn["example_id"],
            name=turn["name"],
            turn=turn["turn"],
            a=before.get(baseline_key),
            b=after[candidate_key],
        )
        for turn, baseline_key, candidate_key in keyed_turns
    )


def _wordings(pairs: Pairs, runs: tuple[RunGroup, RunGroup] | None) -> list[tuple[Wording, ...]]:
    """Return each side's system prompts and tools. They are read in full only if some prompt has changed."""
    is_reworded = (pairs.turns["prompt_hash_a"] != pairs.turns["prompt_hash_b"]).any()
    if runs and is_reworded and pairs.a.record and pairs.b.record:
        return [tuple(dict.fromkeys(wording for run in group.runs for wording in run.wordings())) for group in runs]
    return [side.record.wordings if side.record else () for side in (pairs.a, pairs.b)]


def _tasks_and_modes(side: Side) -> list[str]:
    return sorted({f"{task}/{mode}" for task, mode in side.turns[CELL].to_numpy()})


def _why_nothing_pairs(pairs: Pairs) -> str:
    in_baseline = _tasks_and_modes(pairs.a)
    in_candidate = _tasks_and_modes(pairs.b)
    if set(in_baseline).isdisjoint(in_candidate):
        return (
            f"{pairs.a.name} ran {', '.join(in_baseline)} and {pairs.b.name} ran {', '.join(in_candidate)}. "
            "Run the same on both."
        )
    if pairs.turns.empty:
        return "they share no example. Use the same seed and the same task settings on both sides."
    if pairs.metric_name in COST_UNITS and not pairs.neither_failed.any():
        return "costs are compared over the turns that both runs passed, and there are none."
    return (
        f"no shared example has a value of {pairs.metric_name} on both sides. "
        "Fix the errors, or choose another metric, such as --metric valid_calls."
    )


def compare(pairs: Pairs, rule: Rule, runs: tuple[RunGroup, RunGroup] | None = None) -> ComparisonResult:
    """Judge the candidate, and explain the verdict. Given the two stored `runs`, it adds a few examples that broke."""
    if not pairs.has_values:
        raise InputError(f"Nothing pairs with {pairs.b.name}: {_why_nothing_pairs(pairs)}")
    a = pairs.a
    b = pairs.b
    verdict = decide(pairs, rule)
    findings = findings_of(verdict.harms or verdict.collapsed)
    moved = moved_turns(pairs, findings)
    gained = pairs.column("success_b") - pairs.column("success_a")
    tasks = [part for part in pairs.parts if part.task and not part.family]
    detailed_parts = dict.fromkeys([*tasks, *(finding.part for finding in findings)])
    passed = pairs.turns[pairs.neither_failed]
    scored = int((~np.isnan(gained)).sum())
    return ComparisonResult(
        a=compared_run(a, a.turns.iloc[passed["at_a"].to_numpy()]),
        b=compared_run(b, b.turns.iloc[passed["at_b"].to_numpy()]),
        rule=rule,
        verdict=verdict,
        advice=advise(pairs, rule, verdict),
        listed=listed_in(pairs, verdict),
        same_requests=_same_requests(pairs),
        findings=findings,
        details={part: _detail(pairs, part) for part in detailed_parts},
        flips=(int(pairs.flips[0].sum()), int(pairs.flips[1].sum())),
        success_change=float(np.nansum(gained) / max(scored, 1)),
        is_partial=b.stopped_early or scored < (1 - MOST_ERRORS) * a.turns["success"].count(),
        has_other_turns=max(len(a.turns), len(b.turns)) > len(pairs.turns),
        has_repeats=bool(np.max(pairs.both("repeats")) > 1),
        is_of_sweeps=a.is_pooled or b.is_pooled,
        moved=moved,
        examples=_examples(moved, *runs) if runs else (),
        config_differences=differences(_settings(a), _settings(b)) if a.record and b.record else {},
        prompt_difference=prompt_difference(pairs),
        edits=edits(*_wordings(pairs, runs)),
        has_private_text=any(task.has_private_text for side in (a, b) for task in side.metadata.tasks.values()),
        caveats=tuple(caveats_of(pairs)),
    )
