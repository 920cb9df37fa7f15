"""Two runs, paired example by example."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
import pandas as pd

from toolgauge.config.schema import differences
from toolgauge.core.metric import COMMON_METRICS, Metric
from toolgauge.core.records import FAILURE_STEPS, TOOL_MODES, Json
from toolgauge.errors import InputError, suggest
from toolgauge.metrics.comparison import ComparedRun, Comparison, Flip, Flips, Setting, Shares, TaskChange, Verdict
from toolgauge.stats.paired import ALPHA, Change, holm, paired_change
from toolgauge.store.metadata import RunMetadata
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES, RUN

_CELL = ["task", "tool_mode"]
_TURN = [*_CELL, "example_id", "turn"]
_FACTS = ["cluster_id", "family", "prompt_hash"]


@dataclass(frozen=True)
class Side:
    name: str
    metadata: RunMetadata
    settings: Json
    turns: pd.DataFrame  # a row for each turn of each example, with means over its repeats
    errors: int
    truncated: int


def load_side(run: StoredRun, metric: str) -> Side:
    known = [*COMMON_METRICS, *run.metadata.metric_names]
    if metric not in known:
        raise InputError(f"{run.name} has no metric {metric!r}. {suggest(metric, known)}")
    columns = list(dict.fromkeys([*_TURN, *_FACTS, "control", "status", "failed_at", "success", metric]))
    rows = run.file(OUTCOMES).table(columns).to_pandas()
    errors = int(rows["success"].isna().sum())
    rows = rows[~rows["control"]]
    value = rows[metric].astype(float)
    failures = {step: (rows["failed_at"] == step).astype(float).where(value.notna()) for step in FAILURE_STEPS}
    turns = rows.assign(value=value, **failures).groupby(_TURN + _FACTS, sort=False)[["value", *FAILURE_STEPS]].mean()

    settings: Json = {}
    if run.has(RUN):
        settings = {key: value for key, value in run.record.config.items() if key != "out"}
        settings["resolved"] = {"engine": run.record.engine, "model": msgspec.to_builtins(run.record.model or {})}
    return Side(
        run.name, run.metadata, settings, turns.reset_index(), errors, int((rows["status"] == "truncated").sum())
    )


def _warnings(a: Side, b: Side, shared: pd.DataFrame) -> Iterator[str]:
    for side in (a, b):
        if side.metadata.agent:
            yield f"{side.name} is the {side.metadata.subject}."
        if side.errors:
            yield f"{side.errors} turns of {side.name} errored. They are left out, which may bias the rest."
        if side.truncated:
            yield f"{side.truncated} turns of {side.name} ran out of tokens or context; a higher limit may help."
        if alone := len(side.turns) - len(shared):
            yield f"The examples or tool modes differ: {alone} turns are only in {side.name}, and are left out."
    shots = [side.settings.get("shots") for side in (a, b)]
    if None not in shots and shots[0] != shots[1] and not (a.metadata.agent or b.metadata.agent):
        yield (
            f"{a.name} had {shots[0]} worked examples before each question (shots), and {b.name} had {shots[1]}. "
            "That alone can change the scores. To compare two models, run both with the same shots."
        )
    if reworded := shared.loc[shared["prompt_hash_a"] != shared["prompt_hash_b"], "example_id"].nunique():
        yield f"The prompts differ on {reworded} paired examples."
    for task in shared["task"].unique():
        if not a.metadata.tasks[task].has_scorer_of(b.metadata.tasks[task]):
            yield f"The scorer versions of {task} differ, so a change may be the scorer's and not the model's."


def _why_nothing_pairs(a: Side, b: Side, shared: pd.DataFrame, metric: str) -> str:
    cells = [sorted({f"{task}/{mode}" for task, mode in side.turns[_CELL].to_numpy()}) for side in (a, b)]
    if not set(cells[0]) & set(cells[1]):
        return f"{a.name} ran {', '.join(cells[0])} and {b.name} ran {', '.join(cells[1])}. Run the same on both."
    if shared.empty:
        return "they share no example. Use the same seed and the same task settings on both sides."
    return f"no shared example has a value of {metric} on both sides. Fix the errors, or choose another metric."


def _flips(pairs: pd.DataFrame) -> tuple[Flip, ...]:
    largest_first = (pairs["value_a"] - pairs["value_b"]).abs().sort_values(ascending=False, kind="stable").index
    columns = pairs.loc[largest_first, ["example_id", "family", "turn", "value_a", "value_b"]]
    return tuple(Flip(*row) for row in columns.itertuples(index=False))


def _test(pairs: pd.DataFrame, metric: Metric, margin: float) -> Change:
    if not 0 <= margin < (1 if metric.unit == "share" else math.inf):
        raise InputError("--margin is in the metric's unit, and for a share it is below 1: write 0.02 for two points.")
    before, after = pairs["value_a"].to_numpy(), pairs["value_b"].to_numpy()
    clusters = pd.factorize(pairs["cluster_id_a"])[0].astype(np.int32)
    return paired_change(after - before, clusters, margin, metric.scale(max(before.max(), after.max())))


def _describe(
    pairs: pd.DataFrame, metric: Metric, found: Change, corrected: float, detectable: float | None
) -> TaskChange:
    sign = -1 if metric.lower_is_better else 1
    gain = sign * (pairs["value_b"] - pairs["value_a"])
    verdict: Verdict = "no clear change"
    if corrected < ALPHA:
        verdict = "better" if sign * found.change > 0 else "worse"

    def means(column: str) -> Shares:
        return Shares(float(pairs[f"{column}_a"].mean()), float(pairs[f"{column}_b"].mean()))

    return TaskChange(
        task=pairs["task"].iloc[0],
        tool_mode=pairs["tool_mode"].iloc[0],
        verdict=verdict,
        a=means("value").a,
        b=means("value").b,
        n=found.n,
        clusters=found.clusters,
        change=found.change,
        low=found.low,
        high=found.high,
        p=found.p,
        p_corrected=corrected,
        detectable=detectable,
        unit=metric.unit,
        lower_is_better=metric.lower_is_better,
        failed_at={step: means(step) for step in FAILURE_STEPS},
        flipped=Flips(worse=_flips(pairs[gain < -1e-9]), better=_flips(pairs[gain > 1e-9])),
    )


def compare(a: Side, b: Side, name: str, margin: float) -> Comparison:
    """A side is loaded once, so any number of runs can each be compared with the first."""
    shared = a.turns.merge(b.turns, on=[*_TURN, "family"], suffixes=("_a", "_b"))
    found = dict(list(shared.dropna(subset=["value_a", "value_b"]).groupby(_CELL, sort=False)))
    cells = [
        (found[task, mode], described.metric(name))
        for task, described in b.metadata.tasks.items()
        for mode in TOOL_MODES
        if (task, mode) in found
    ]
    if not cells:
        raise InputError(f"Nothing pairs: {_why_nothing_pairs(a, b, shared, name)}")
    changes = [_test(pairs, metric, margin) for pairs, metric in cells]
    rows = tuple(
        _describe(pairs, metric, change, corrected, change.detectable(ALPHA / len(cells), margin))
        for (pairs, metric), change, corrected in zip(cells, changes, holm([each.p for each in changes]), strict=True)
    )
    return Comparison(
        a=ComparedRun(a.name, a.metadata.subject),
        b=ComparedRun(b.name, b.metadata.subject),
        metric=name,
        margin=margin,
        regression=any(row.verdict == "worse" for row in rows),
        comparisons=rows,
        config_differences={key: Setting(*values) for key, values in differences(a.settings, b.settings).items()},
        warnings=tuple(_warnings(a, b, shared)),
    )
