"""One run as a side of a comparison: a table with a row for each of its turns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolgauge.comparison.facts import Fact
from toolgauge.comparison.records import ALL_TASKS, Part
from toolgauge.comparison.staleness import current_conf, why_stale
from toolgauge.core.calls import FORBIDDEN_CALL, UNASKED_WRITE, VALID_CALLS
from toolgauge.core.metric import COMMON_METRICS, COST_UNITS, LATENCY, TOKEN_METRICS
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.core.records import SCORED, TOOL_MODES, Json, ToolMode
from toolgauge.errors import InputError, suggest
from toolgauge.metrics.score_table import TURN_OF_EPISODE, concurrencies, turn_latencies
from toolgauge.stats.figure import Figure
from toolgauge.stats.intervals import Codes, Floats, estimate
from toolgauge.store.metadata import Recheck, RunMetadata, RunRecord
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES

Positions = NDArray[np.intp]
TurnKey = tuple[str, ToolMode, int]  # the example, the tool mode and the turn
CELL = ["task", "tool_mode"]
TURN = [*CELL, "example_id", "turn"]
_FACTS = ["cluster_id", "family", "seed", "prompt_hash", "must_pass"]
# The metrics that are the share of turns with one value in one column, each with that column and that value.
_SHARES = {
    **{f"failed_at.{step}": ("failed_at", step) for step in FAILURE_STEPS},
    **{f"status.{status}": ("status", status) for status in ("truncated", "turn_limit", "unparsable")},
}
_OF_A_SCORE = ["repeat", "control", "status", "failed_at", "success", "turn_checksum"]
COLUMNS = [*TURN, *_FACTS, "example_name", *_OF_A_SCORE, *TOKEN_METRICS]
OF_CALLS = [VALID_CALLS, UNASKED_WRITE, FORBIDDEN_CALL]  # further columns, where a task has them


@dataclass(frozen=True, kw_only=True)
class Side:
    """One run, as a comparison needs it."""

    name: str
    metadata: RunMetadata
    turns: pd.DataFrame  # a row for each turn of each example, controls aside, with means over its repeats
    size: int  # how many turns were played
    errors: int
    truncated: int
    stopped_early: bool = False
    turns_left: int = 0  # that a run which stopped early never asked
    success: Figure | None = None  # as the run's own summary computes it
    stale: Fact | None = None
    record: RunRecord | None = None
    concurrencies: tuple[int, ...] = ()
    rechecks: dict[TurnKey, Recheck] = field(default_factory=dict)
    conf: Json | None = None  # what conf/ says, if the run is a project's
    failed_jobs: tuple[str, ...] = ()  # of a sweep, whose turns it lacks
    is_pooled: bool = False  # from several of a sweep's jobs
    is_selection: bool = False  # of a suite's cases, which may well be those that fail


def _over_repeats(turns: pd.DataFrame, lower_is_better: list[str]) -> pd.DataFrame:
    """Average each turn over its repeats, and note the numbers of its best and its worst repeat.

    `lower_is_better` names the tasks for which that is true of the metric.
    """
    groups = turns.groupby([*TURN, *_FACTS, "name"], sort=False)
    goodness = turns["value"].where(~turns["task"].isin(lower_is_better), -turns["value"])
    harmlessness = [-turns[name].fillna(0) for name in (UNASKED_WRITE, FORBIDDEN_CALL)]
    # The last key sorts first, and the others break its ties.
    worst_to_best = np.lexsort((-turns["broken_call"], *harmlessness, turns["success"], goodness))
    scored_repeats = turns["best_repeat"].where(turns["errored"] == 0)
    repeats_by_turn = scored_repeats.iloc[worst_to_best].groupby(groups.ngroup())
    means = groups.mean().reset_index()
    return means.assign(
        repeats=groups["success"].count().to_numpy(),
        best_repeat=repeats_by_turn.last().fillna(0).astype(int),
        worst_repeat=repeats_by_turn.first().fillna(0).astype(int),
    )


def _numbers(rows: pd.DataFrame, column: str) -> Floats:
    """Return a column as floats, with NaN for a null. A column that the run lacks is all NaN."""
    if column not in rows:
        return np.full(len(rows), np.nan)
    return rows[column].to_numpy(dtype=float, na_value=np.nan)


def _turns_of(rows: pd.DataFrame, metric: str, is_scored: NDArray[np.bool_]) -> pd.DataFrame:
    """Turn scores into the numbers that a comparison averages. The column `value` holds the metric."""
    success = _numbers(rows, "success")

    def where_judged(holds: "pd.Series[bool] | NDArray[np.bool_]") -> Floats:
        return np.where(np.isnan(success), np.nan, holds)

    if metric in _SHARES:
        column, label = _SHARES[metric]
        value = where_judged(rows[column] == label)
    else:
        value = _numbers(rows, metric)
    # A model that gets further must not seem to break more calls for it.
    was_asked = is_scored & (rows["status"] != "not_reached").to_numpy()
    failed_step = pd.Index(FAILURE_STEPS).get_indexer(pd.Index(rows["failed_at"]))
    columns: dict[str, object] = {
        **{name: rows[name].array for name in TURN + _FACTS},
        "name": rows["example_name"].fillna("").array,
        "checksum": _numbers(rows, "turn_checksum"),
        "retried": np.nan_to_num(_numbers(rows, "retried")),
        "value": value,
        "success": success,
        "errored": (~is_scored).astype(float),
        "broken_call": np.where(was_asked, _numbers(rows, VALID_CALLS) < 1, np.nan),
        **{name: _numbers(rows, name) for name in (UNASKED_WRITE, FORBIDDEN_CALL, *COST_UNITS)},
        **{str(step): where_judged(failed_step == number) for number, step in enumerate(FAILURE_STEPS)},
        "repeats": np.ones(len(rows), dtype=int),
        "best_repeat": rows["repeat"].to_numpy(),
        "worst_repeat": rows["repeat"].to_numpy(),
    }
    return pd.DataFrame(columns)


def side_of(
    name: str, metadata: RunMetadata, rows: pd.DataFrame, metric: str, rechecks: Iterable[Recheck] = ()
) -> Side:
    """Make a side from a run's scores.

    `rows` has `COLUMNS` and the metric. It may have `retried`, which marks the turns with a reply after a 5xx error.
    """
    is_scored = rows["status"].isin(SCORED).to_numpy()
    is_control = rows["control"].to_numpy(dtype=bool)
    is_truncated = (rows["status"] == "truncated").to_numpy()
    turns = _turns_of(rows, metric, is_scored)
    if is_control.any():
        turns = turns[~is_control].reset_index(drop=True)
    if rows["repeat"].any():
        lower_is_better = [task for task, about in metadata.tasks.items() if about.metric(metric).lower_is_better]
        turns = _over_repeats(turns, lower_is_better)
    return Side(
        name=name,
        metadata=metadata,
        turns=turns,
        size=len(rows),
        errors=int((~is_scored).sum()),
        truncated=int((is_truncated & ~is_control).sum()),
        rechecks={(recheck.example_id, recheck.tool_mode, recheck.turn): recheck for recheck in rechecks},
    )


def cluster_codes(ids: "pd.Series[str]") -> Codes:
    """Number the clusters, in the order in which they first appear."""
    return pd.factorize(ids)[0].astype(np.int32)


def _success(rows: pd.DataFrame) -> Figure | None:
    values = np.where(rows["control"], np.nan, rows["success"].to_numpy(dtype=float, na_value=np.nan))
    return estimate(values, cluster_codes(rows["cluster_id"]))


def success_of(turns: pd.DataFrame) -> Figure | None:
    """Return the success rate of some of a side's turns, with its confidence interval."""
    return estimate(turns["success"].to_numpy(dtype=float), cluster_codes(turns["cluster_id"]))


def _came_after_5xx(run: StoredRun, rows: pd.DataFrame) -> NDArray[np.bool_]:
    """Mark the turns with a reply after a 5xx error. If the run has no timings, any turn might be one."""
    if run.timings is None:
        return np.ones(len(rows), dtype=bool)
    requests = run.timings.table([*TURN_OF_EPISODE, "after_5xx"]).to_pandas()
    retried = pd.MultiIndex.from_frame(requests.loc[requests["after_5xx"], TURN_OF_EPISODE])
    return np.asarray(pd.MultiIndex.from_frame(rows[TURN_OF_EPISODE]).isin(retried))


def load_side(run: StoredRun, metric: str) -> Side:
    """Read a stored run as a side of a comparison of `metric`."""
    stored = [*COMMON_METRICS, *run.metadata.metric_names]
    known = [*stored, *COST_UNITS, *_SHARES]
    if metric not in known:
        raise InputError(f"{run.name} has no metric {metric!r}. {suggest(metric, known)}")
    columns = dict.fromkeys([*COLUMNS, *(name for name in (metric, *OF_CALLS) if name in stored)])
    rows = run.file(OUTCOMES).table(list(columns)).to_pandas()
    stale = why_stale(run)
    if stale:  # run.json may then say nothing of these scores
        return replace(side_of(run.name, run.metadata, rows, metric), stale=stale, success=_success(rows))
    if LATENCY not in rows and not (latencies := turn_latencies(run, TURN_OF_EPISODE)).empty:
        rows = rows.merge(latencies, how="left", on=TURN_OF_EPISODE)
    record = run.record
    if record.traffic.replies_after_5xx:
        rows["retried"] = _came_after_5xx(run, rows)
    return replace(
        side_of(run.name, run.metadata, rows, metric, record.rechecks),
        stopped_early=record.stopped_early,
        turns_left=record.turns_left,
        success=None if record.stopped_early else _success(rows),
        record=record,
        concurrencies=concurrencies(run),
        conf=current_conf(run),
    )


def parts_of(turns: pd.DataFrame, tasks: list[str]) -> dict[Part, Positions]:
    """Return the positions of each part's turns: all tasks, and then each task and mode followed by its families."""
    found = turns.groupby([*CELL, "family"], sort=False).indices
    families = {Part(*key): np.asarray(positions) for key, positions in found.items() if isinstance(key, tuple)}
    parts = {ALL_TASKS: np.arange(len(turns))}
    rows = {family.row for family in families}
    for row in sorted(rows, key=lambda row: (tasks.index(str(row.task)), TOOL_MODES.index(row.tool_mode))):
        families_of_row = {family: positions for family, positions in families.items() if family.row == row}
        parts[row] = np.concatenate(list(families_of_row.values()))
        parts |= families_of_row
    return parts
