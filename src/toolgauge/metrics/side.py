"""One run, as a comparison needs it."""

from dataclasses import dataclass, field, replace

import msgspec
import pandas as pd

from toolgauge.core.calls import VALID_CALLS
from toolgauge.core.metric import COMMON_METRICS, COST_UNITS, LATENCY, TOKEN_METRICS
from toolgauge.core.records import FAILURE_STEPS, SCORED, Json
from toolgauge.errors import InputError, suggest
from toolgauge.metrics.cost import TURN_OF_EPISODE, concurrencies, turn_latencies
from toolgauge.metrics.staleness import why_stale
from toolgauge.store.metadata import RunMetadata
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES, RUN

CELL = ["task", "tool_mode"]
TURN = [*CELL, "example_id", "turn"]
_FACTS = ["cluster_id", "family", "prompt_hash", "must_pass"]
_SHARES = {f"failed_at.{step}": ("failed_at", step) for step in FAILURE_STEPS} | {
    f"status.{status}": ("status", status) for status in ("truncated", "turn_limit", "unparsable")
}
_ADDED_SETTINGS: dict[str, Json] = {"sampling": {"omit": []}, "rollout": {"stream": False}}  # as an older run had them
COLUMNS = [*TURN, *_FACTS, "repeat", "control", "status", "failed_at", "success", *TOKEN_METRICS]


@dataclass(frozen=True, kw_only=True)
class Side:
    name: str
    metadata: RunMetadata
    turns: pd.DataFrame  # a row for each turn of each example, controls aside, with means over its repeats
    size: int  # how many turns were played
    errors: int
    truncated: int
    turns_left: int = 0  # that a run which stopped early never asked
    stopped_early: bool = False
    stale: str | None = None  # why
    settings: Json = field(default_factory=dict)
    concurrencies: tuple[int, ...] = ()
    after_5xx: int = 0
    weights_bytes: int | None = None


def side_of(name: str, metadata: RunMetadata, rows: pd.DataFrame, metric: str) -> Side:
    """`rows` are scores, with COLUMNS and the metric."""
    scored, counted = rows["status"].isin(SCORED), rows[~rows["control"]]
    judged = counted["success"].notna()

    def share(column: str, label: str) -> "pd.Series[float]":
        return (counted[column] == label).astype(float).where(judged)

    def number(column: str) -> "pd.Series[float]":
        return counted[column].astype(float) if column in counted else pd.Series(float("nan"), counted.index)

    values: dict[str, pd.Series[float]] = {
        "value": share(*_SHARES[metric]) if metric in _SHARES else number(metric),
        "broken_call": (number(VALID_CALLS) < 1).astype(float).where(scored),
        **{column: number(column) for column in ("success", *COST_UNITS)},
        **{str(step): share("failed_at", step) for step in FAILURE_STEPS},
    }
    turns = counted[TURN + _FACTS].assign(**values)
    if counted["repeat"].any():
        turns = turns.groupby(TURN + _FACTS, sort=False).mean().reset_index()
    errors, truncated = int((~scored).sum()), int((counted["status"] == "truncated").sum())
    return Side(name=name, metadata=metadata, turns=turns, size=len(rows), errors=errors, truncated=truncated)


def load_side(run: StoredRun, metric: str) -> Side:
    own = [*COMMON_METRICS, *run.metadata.metric_names]
    if metric not in (known := [*own, *COST_UNITS, *_SHARES]):
        raise InputError(f"{run.name} has no metric {metric!r}. {suggest(metric, known)}")
    columns = dict.fromkeys([*COLUMNS, *(name for name in (metric, VALID_CALLS) if name in own)])
    rows, stale = run.file(OUTCOMES).table(list(columns)).to_pandas(), why_stale(run)
    if stale or not run.has(RUN):  # run.json then says nothing of these scores
        return replace(side_of(run.name, run.metadata, rows, metric), stale=stale)
    if LATENCY not in rows and not (latencies := turn_latencies(run, TURN_OF_EPISODE)).empty:
        rows = rows.merge(latencies, how="left", on=TURN_OF_EPISODE)
    record = run.record
    settings = {key: value for key, value in record.config.items() if key != "out"}
    for section, added in _ADDED_SETTINGS.items():
        settings[section] = added | settings.get(section, {})
    model = msgspec.to_builtins(record.model or {})
    weights_bytes = model.pop("weights_bytes", None)
    settings["resolved"] = {"engine": record.engine, "model": model}
    return replace(
        side_of(run.name, run.metadata, rows, metric),
        turns_left=record.turns_left,
        stopped_early=record.stopped_early,
        settings=settings,
        concurrencies=concurrencies(run),
        after_5xx=record.traffic.replies_after_5xx,
        weights_bytes=weights_bytes,
    )
