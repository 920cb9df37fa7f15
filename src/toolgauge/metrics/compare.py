"""Compare two runs: the gate's result, each task's change, and what makes the two unlike."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from toolgauge.config.schema import differences
from toolgauge.core.amounts import counted
from toolgauge.core.metric import COST_UNITS, LATENCY
from toolgauge.core.records import FAILURE_STEPS
from toolgauge.errors import InputError
from toolgauge.metrics.changes import POOLED, Place
from toolgauge.metrics.comparison import (
    Comparison,
    Cost,
    FamilyChange,
    Flip,
    FlippedExample,
    Flips,
    Pooled,
    Setting,
    Shares,
    TaskChange,
    Verdict,
)
from toolgauge.metrics.cost import spread_of
from toolgauge.metrics.findings import mean_at
from toolgauge.metrics.flipped import flipped_examples
from toolgauge.metrics.gate import Rule, decide
from toolgauge.metrics.harm import Test
from toolgauge.metrics.pairs import Pairs
from toolgauge.metrics.side import CELL
from toolgauge.metrics.whole_run import whole_run
from toolgauge.stats.intervals import cluster_sums
from toolgauge.stats.paired import ALPHA, paired_change
from toolgauge.store.reader import StoredRun

_COSTS_MORE = 1.5  # times the median
_NOTICEABLE = {"completion_tokens": 5, LATENCY: 0.05}


def _warnings(pairs: Pairs) -> Iterator[str]:
    a, b, shared = pairs.a, pairs.b, pairs.shared
    for side, other in ((a, b), (b, a)):
        if side.metadata.agent:
            yield f"{side.name} is the {side.metadata.subject}."
        if side.stopped_early:
            asked = len(side.turns)
            yield f"{side.name} stopped early, after {asked:,} of {asked + side.turns_left:,} turns."
        if side.errors:
            yield f"{counted(side.errors, 'turn')} of {side.name} errored. They are left out, which may bias the rest."
        if side.after_5xx:
            yield f"{side.after_5xx:,} replies of {side.name} came only after a 5xx error, and may be second chances."
        if side.truncated:
            yield f"{counted(side.truncated, 'turn')} of {side.name} ran out of tokens or context."
        if (alone := len(side.turns) - len(shared)) and not other.stopped_early:
            yield f"The examples or tool modes differ: {alone:,} turns are only in {side.name}, and are left out."
    shots = [side.settings.get("shots") for side in (a, b)]
    if None not in shots and shots[0] != shots[1] and not (a.metadata.agent or b.metadata.agent):
        yield (
            f"{a.name} had {shots[0]} worked examples before each question (shots), and {b.name} had {shots[1]}. "
            "That alone can change the scores. To compare two models, run both with the same shots."
        )
    if reworded := shared.loc[shared["prompt_hash_a"] != shared["prompt_hash_b"], "example_id"].nunique():
        yield f"The prompts differ on {reworded} paired examples."
    for task, turns in shared.groupby("task", sort=False):
        if not a.metadata.tasks[str(task)].has_scorer_of(b.metadata.tasks[str(task)]):
            yield f"The scorer versions of {task} differ, so a change may be the scorer's and not the model's."
        if turns["success_a"].max() == 0:
            yield f"{a.name} never succeeds on {task}, so only broken calls can show harm there."
    yield from _cost_warnings(pairs)


def _cost_warnings(pairs: Pairs) -> Iterator[str]:
    for name, noticeable in _NOTICEABLE.items():
        before, after = (spread_of(pairs.shared[f"{name}_{side}"]) for side in "ab")
        if before and after and after.median >= max(_COSTS_MORE * before.median, before.median + noticeable):
            times = f"{after.median / max(before.median, 1e-4):.1f} times"
            cost = f"takes {times} as long" if name == LATENCY else f"writes {times} as many tokens"
            yield f"{pairs.b.name} {cost} for the median turn."


def _why_nothing_pairs(pairs: Pairs) -> str:
    a, b = pairs.a, pairs.b
    cells = [sorted({f"{task}/{mode}" for task, mode in side.turns[CELL].to_numpy()}) for side in (a, b)]
    if not set(cells[0]) & set(cells[1]):
        return f"{a.name} ran {', '.join(cells[0])} and {b.name} ran {', '.join(cells[1])}. Run the same on both."
    if pairs.shared.empty:
        return "they share no example. Use the same seed and the same task settings on both sides."
    return (
        f"no shared example has a value of {pairs.metric_name} on both sides. "
        "Fix the errors, or choose another metric, such as --metric valid_calls."
    )


def _flips(turns: pd.DataFrame) -> tuple[Flip, ...]:
    largest_first = (turns["value_a"] - turns["value_b"]).abs().sort_values(ascending=False, kind="stable").index
    columns = turns.loc[largest_first, ["example_id", "family", "turn", "value_a", "value_b"]]
    return tuple(map(Flip, *(columns[name].tolist() for name in columns)))


def _family_changes(pairs: Pairs, row: Place, scale: float) -> Iterator[FamilyChange]:
    values = pairs.column("value_a"), pairs.column("value_b")
    for place, at in pairs.layout.families.items():
        if place.row == row:
            before, after = (each[at] for each in values)
            found = paired_change(after - before, pairs.layout.clusters[at], scale=scale)
            found = found.agreeing_with(found.p, 0)
            yield FamilyChange(
                family=str(place.family),
                a=float(before.mean()),
                b=float(after.mean()),
                n=found.n,
                change=found.change,
                low=found.low,
                high=found.high,
            )


def _task_change(pairs: Pairs, test: Test, margin: float) -> TaskChange:
    at = np.sort(pairs.layout.positions(test.place))
    turns, gain, metric = pairs.turns.iloc[at], pairs.changes.gain[at], pairs.metric(test.place)
    before, after = (turns[f"value_{side}"].to_numpy() for side in "ab")
    scale = metric.scale(max(before.max(), after.max()))
    found = paired_change(after - before, pairs.layout.clusters[at], margin, scale)
    found = found.agreeing_with(test.corrected, margin)
    verdict: Verdict = "no clear change" if test.corrected >= ALPHA else "worse" if test.gain < 0 else "better"
    # Holm's method tests a row at a higher level once others are significant.
    level = max(ALPHA / len(pairs.layout.rows), ALPHA * test.p / test.corrected if 0 < test.corrected < ALPHA else 0)

    def means(column: str) -> Shares:
        return Shares(*(float(np.nan_to_num(turns[f"{column}_{side}"].mean())) for side in "ab"))

    costs = {name: Cost(*(spread_of(turns[f"{name}_{side}"]) for side in "ab")) for name in COST_UNITS}
    return TaskChange(
        task=str(test.place.task),
        tool_mode=str(test.place.tool_mode),
        verdict=verdict,
        a=means("value").a,
        b=means("value").b,
        n=found.n,
        clusters=found.clusters,
        change=found.change,
        low=found.low,
        high=found.high,
        p=test.p,
        p_corrected=test.corrected,
        detectable=found.detectable(level, margin),
        unit=metric.unit,
        lower_is_better=metric.lower_is_better,
        failed_at={step: means(step) for step in FAILURE_STEPS},
        families=tuple(_family_changes(pairs, test.place, scale)),
        flipped=Flips(worse=_flips(turns[gain < -1e-9]), better=_flips(turns[gain > 1e-9])),
        cost={name: cost for name, cost in costs.items() if cost.a or cost.b},
    )


def _pooled(pairs: Pairs) -> Pooled:
    before, after = pairs.column("value_a"), pairs.column("value_b")
    totals, sizes = cluster_sums(after - before, pairs.layout.clusters)
    found = paired_change(totals / sizes, np.arange(len(sizes), dtype=np.int32), scale=pairs.scale)
    return Pooled(
        a=mean_at(pairs, before, POOLED),
        b=mean_at(pairs, after, POOLED),
        low=found.low,
        high=found.high,
        clusters=len(sizes),
        right_to_wrong=pairs.flips[0],
        wrong_to_right=pairs.flips[1],
    )


def compare(pairs: Pairs, rule: Rule, runs: tuple[StoredRun, StoredRun] | None = None) -> Comparison:
    """With the two stored `runs`, it also shows a few of the examples that broke."""
    if pairs.turns.empty:
        raise InputError(f"Nothing pairs: {_why_nothing_pairs(pairs)}")
    if not 0 <= rule.margin < (1 if pairs.metric().unit == "share" else math.inf):
        raise InputError("--margin is in the metric's unit, and for a share it is below 1: write 0.02 for two points.")
    a, b, decision = pairs.a, pairs.b, decide(pairs, rule)
    examples: list[FlippedExample] = flipped_examples(pairs, decision.findings, *runs) if runs else []
    both_known = a.settings and b.settings
    return Comparison(
        a=whole_run(a),
        b=whole_run(b),
        metric=pairs.metric_name,
        margin=rule.margin,
        tolerance=rule.tolerance,
        gate=decision.result,
        cause=decision.cause,
        reasons=decision.reasons,
        regression=decision.result == "worse",
        findings=decision.findings,
        pooled=_pooled(pairs),
        small_families=tuple(map(str, decision.small_families)),
        more_examples=decision.more_examples,
        passing_tolerance=decision.passing_tolerance,
        examples=tuple(examples),
        comparisons=tuple(_task_change(pairs, test, rule.margin) for test in decision.tests[: len(pairs.layout.rows)]),
        config_differences={
            key: Setting(*values) for key, values in differences(a.settings, b.settings).items() if both_known
        },
        warnings=tuple(_warnings(pairs)),
    )
