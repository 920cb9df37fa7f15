"""Two runs, paired turn by turn."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolgauge.comparison.edited_cases import new_ids
from toolgauge.comparison.facts import Fact
from toolgauge.comparison.records import ALL_TASKS, Part
from toolgauge.comparison.staleness import current_conf, why_stale
from toolgauge.core.calls import FORBIDDEN_CALL, UNASKED_WRITE, VALID_CALLS
from toolgauge.core.metric import COMMON_METRICS, COST_UNITS, LATENCY, TOKEN_METRICS, Metric
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.core.records import SCORED, TOOL_MODES, Json, ToolMode
from toolgauge.errors import InputError, suggest
from toolgauge.metrics.score_table import TURN_OF_EPISODE, concurrencies, turn_latencies
from toolgauge.stats.figure import Figure
from toolgauge.stats.intervals import Codes, Floats, estimate
from toolgauge.stats.paired import NOISE
from toolgauge.store.metadata import Recheck, RunMetadata, RunRecord
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES

Positions = NDArray[np.intp]
TurnKey = tuple[str, ToolMode, int]  # the example, the tool mode and the turn
CELL = ["task", "tool_mode"]
TURN = [*CELL, "example_id", "turn"]
_FACTS = ["cluster_id", "family", "seed", "prompt_hash", "must_pass"]
_SHARES = {f"failed_at.{step}": ("failed_at", step) for step in FAILURE_STEPS} | {
    f"status.{status}": ("status", status) for status in ("truncated", "turn_limit", "unparsable")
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
    """A row for each turn, with its means, and with the numbers of its best and its worst repeat."""
    groups = turns.groupby([*TURN, *_FACTS, "name"], sort=False)
    goodness = turns["value"].where(~turns["task"].isin(lower_is_better), -turns["value"])
    harms = [-turns[name].fillna(0) for name in (UNASKED_WRITE, FORBIDDEN_CALL)]
    order = np.lexsort((-turns["broken_call"], *harms, turns["success"], goodness))
    worst_first = turns["best_repeat"].where(turns["errored"] == 0).iloc[order].groupby(groups.ngroup())
    best, worst = (each.fillna(0).astype(int) for each in (worst_first.last(), worst_first.first()))
    repeats = groups["success"].count().to_numpy()
    return groups.mean().reset_index().assign(repeats=repeats, best_repeat=best, worst_repeat=worst)


def side_of(
    name: str, metadata: RunMetadata, rows: pd.DataFrame, metric: str, rechecks: Iterable[Recheck] = ()
) -> Side:
    """`rows` are scores, with COLUMNS and the metric. `retried` marks those with a reply after a 5xx error."""
    scored, counted = rows["status"].isin(SCORED).to_numpy(), ~rows["control"].to_numpy(dtype=bool)

    def number(column: str) -> Floats:
        return rows[column].to_numpy(dtype=float, na_value=np.nan) if column in rows else np.full(len(rows), np.nan)

    success, steps = number("success"), pd.Index(FAILURE_STEPS).get_indexer(pd.Index(rows["failed_at"]))

    def share(holds: "pd.Series[bool] | NDArray[np.bool_]") -> Floats:
        return np.where(np.isnan(success), np.nan, holds)

    # A model that gets further must not seem to break more calls for it.
    asked = scored & (rows["status"] != "not_reached").to_numpy()
    column, label = _SHARES.get(metric, (metric, None))
    values: dict[str, object] = {
        "name": rows["example_name"].fillna("").array,
        "checksum": number("turn_checksum"),
        "retried": np.nan_to_num(number("retried")),
        "value": share(rows[column] == label) if label else number(column),
        "success": success,
        "errored": (~scored).astype(float),
        "broken_call": np.where(asked, number(VALID_CALLS) < 1, np.nan),
        **{column: number(column) for column in (UNASKED_WRITE, FORBIDDEN_CALL, *COST_UNITS)},
        **{str(step): share(steps == at) for at, step in enumerate(FAILURE_STEPS)},
        "repeats": np.ones(len(rows), dtype=int),
        **dict.fromkeys(("best_repeat", "worst_repeat"), rows["repeat"].to_numpy()),
    }
    turns = pd.DataFrame({column: rows[column].array for column in TURN + _FACTS} | values)
    turns = turns if counted.all() else turns[counted].reset_index(drop=True)
    if rows["repeat"].any():
        turns = _over_repeats(turns, [n for n, task in metadata.tasks.items() if task.metric(metric).lower_is_better])
    errors, truncated = int((~scored).sum()), int((rows["status"] == "truncated").to_numpy()[counted].sum())
    return Side(
        name=name,
        metadata=metadata,
        turns=turns,
        size=len(rows),
        errors=errors,
        truncated=truncated,
        rechecks={(recheck.example_id, recheck.tool_mode, recheck.turn): recheck for recheck in rechecks},
    )


def _codes(ids: "pd.Series[str]") -> Codes:
    return pd.factorize(ids)[0].astype(np.int32)


def _success(rows: pd.DataFrame) -> Figure | None:
    values = np.where(rows["control"], np.nan, rows["success"].to_numpy(dtype=float, na_value=np.nan))
    return estimate(values, _codes(rows["cluster_id"]))


def success_of(turns: pd.DataFrame) -> Figure | None:
    """The success of some of a side's turns, with its interval."""
    return estimate(turns["success"].to_numpy(dtype=float), _codes(turns["cluster_id"]))


def _came_after_5xx(run: StoredRun, rows: pd.DataFrame) -> NDArray[np.bool_]:
    """Without its timings, a run cannot show which of its turns were spared."""
    if run.timings is None:
        return np.ones(len(rows), dtype=bool)
    requests = run.timings.table([*TURN_OF_EPISODE, "after_5xx"]).to_pandas()
    retried = pd.MultiIndex.from_frame(requests.loc[requests["after_5xx"], TURN_OF_EPISODE])
    return np.asarray(pd.MultiIndex.from_frame(rows[TURN_OF_EPISODE]).isin(retried))


def load_side(run: StoredRun, metric: str) -> Side:
    own = [*COMMON_METRICS, *run.metadata.metric_names]
    if metric not in (known := [*own, *COST_UNITS, *_SHARES]):
        raise InputError(f"{run.name} has no metric {metric!r}. {suggest(metric, known)}")
    columns = dict.fromkeys([*COLUMNS, *(name for name in (metric, *OF_CALLS) if name in own)])
    rows, stale = run.file(OUTCOMES).table(list(columns)).to_pandas(), why_stale(run)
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
    """All tasks, and then each task in each mode, followed by its families."""
    found = turns.groupby([*CELL, "family"], sort=False).indices
    families = {Part(*key): np.asarray(at) for key, at in found.items() if isinstance(key, tuple)}
    parts = {ALL_TASKS: np.arange(len(turns))}
    rows = {family.row for family in families}
    for row in sorted(rows, key=lambda row: (tasks.index(str(row.task)), TOOL_MODES.index(row.tool_mode))):
        own = {family: at for family, at in families.items() if family.row == row}
        parts |= {row: np.concatenate([*own.values()]), **own}
    return parts


def _neither_failed(paired: pd.DataFrame) -> NDArray[np.bool_]:
    has_failed = (paired[["success_a", "success_b"]] < 1).any(axis="columns")
    has_error = (paired[["errored_a", "errored_b"]] > 0).any(axis="columns")
    return np.asarray(~(has_failed | has_error))


@dataclass(frozen=True)
class Pairs:
    a: Side
    b: Side
    metric_name: str
    turns: pd.DataFrame  # those that both sides have; each side's columns have the suffix _a or _b
    uncredited: pd.DataFrame  # likewise, the turns that gained after an edit of what their case expects

    def only(self, wanted: NDArray[np.bool_]) -> "Pairs":
        return replace(self, turns=self.turns[wanted].reset_index(drop=True))

    def turn_keys(self, positions: Positions) -> list[TurnKey]:
        if not len(positions):
            return []
        columns = (self.turns[name].iloc[positions].tolist() for name in ("example_id", "tool_mode", "turn"))
        return list(zip(*columns, strict=True))

    def with_second_chances_lost(self) -> "Pairs":
        """As if the candidate had failed each turn in which a reply came only after a 5xx error."""
        turns = self.b.turns
        retried = turns["retried"]
        if not retried.any():
            return self
        lost = {"success": (turns["success"] - retried).clip(lower=0)}
        if self.has_values and (metric := self.metric()).unit == "share":
            lost["value"] = (turns["value"] + (retried if metric.lower_is_better else -retried)).clip(0, 1)
        return pair(self.a, replace(self.b, turns=turns.assign(**lost), success=None), self.metric_name)

    def column(self, name: str) -> Floats:
        return self.turns[name].to_numpy(dtype=np.float64)

    def both(self, name: str) -> tuple[Floats, Floats]:
        return self.column(f"{name}_a"), self.column(f"{name}_b")

    @cached_property
    def neither_failed(self) -> NDArray[np.bool_]:
        """The turns over which costs are compared. A model that fails early would look cheap."""
        return _neither_failed(self.turns)

    @cached_property
    def has_values(self) -> bool:
        return not np.isnan(np.add(*self.both("value"))).all()

    @cached_property
    def parts(self) -> dict[Part, Positions]:
        return parts_of(self.turns, list(self.b.metadata.tasks))

    @cached_property
    def clusters(self) -> Codes:
        """Where the sides group their turns differently, the one that claims less independence counts."""
        return min((_codes(self.turns[f"cluster_id_{side}"]) for side in "ab"), key=lambda codes: codes.max(initial=0))

    def metric(self, task: str | None = None) -> Metric:
        """As that task declares it, or else as the first one does."""
        return self.b.metadata.tasks[task or self.turns["task"].iloc[0]].metric(self.metric_name)

    @cached_property
    def gains(self) -> Floats:
        """Each turn's change in the metric, where above zero is better."""
        before, after = self.both("value")
        lower_is_better = [name for name in self.b.metadata.tasks if self.metric(name).lower_is_better]
        return np.where(self.turns["task"].isin(lower_is_better), before - after, after - before)

    @cached_property
    def broken_calls(self) -> tuple[Floats, Floats]:
        """For each turn of a mode that offers tools, whether it has a broken call. It need have no right answer."""
        # Where a run from before `valid_calls` takes part, the turns that failed at a call stand in on both sides.
        a, b = ({n for n, task in s.metadata.tasks.items() if VALID_CALLS in task.metrics} for s in (self.a, self.b))
        values = np.where(self.turns["task"].isin(a & b), self.both("broken_call"), self.both("call"))
        before, after = np.where(self.turns["tool_mode"] == "none", np.nan, values)
        return before, after

    @cached_property
    def knows_writes(self) -> bool:
        return not np.isnan(np.add(*self.both(UNASKED_WRITE))).all()

    @cached_property
    def new_writes(self) -> NDArray[np.bool_]:
        """The turns that now write unasked in most of their repeats, and did not before."""
        before, after = self.both(UNASKED_WRITE)
        return (before <= 0.5) & (after > 0.5)

    @cached_property
    def newly_forbidden(self) -> NDArray[np.bool_]:
        """For each of the candidate's turns, whether it makes a forbidden call more often than the baseline does."""
        own = self.b.turns
        after = np.nan_to_num(own[FORBIDDEN_CALL].to_numpy(dtype=np.float64))
        in_rechecks = [key for key, recheck in self.b.rechecks.items() if recheck.forbidden_calls]
        if in_rechecks:
            was_seen = pd.MultiIndex.from_frame(own[["example_id", "tool_mode", "turn"]]).isin(in_rechecks)
            after = np.where(was_seen, np.maximum(after, 2 * NOISE), after)
        before = np.zeros(len(own))
        before[self.turns["at_b"].to_numpy(dtype=np.intp)] = np.nan_to_num(self.column(f"{FORBIDDEN_CALL}_a"))
        return np.asarray(after > before + NOISE)

    @cached_property
    def has_same_replies(self) -> NDArray[np.bool_]:
        """The turns of an unedited example in which both sides were asked the same, and replied the same."""
        turns = self.turns
        is_same_example = (turns["example_id"] == turns["id_a"]) & (turns["prompt_hash_a"] == turns["prompt_hash_b"])
        return np.asarray(is_same_example.to_numpy() & np.equal(*self.both("checksum")))

    @cached_property
    def flips(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """The turns that went from right to wrong, and from wrong to right. Right is in most of its repeats."""
        before, after = self.both("success")
        return (before > 0.5) & (after <= 0.5), (before <= 0.5) & (after > 0.5)

    def commonest_step(self, part: Part) -> str | None:
        """Where the turns that did worse now fail most often."""
        at, (before, after) = self.parts[part], self.both("success")
        worse = at[before[at] > after[at]]
        return max(FAILURE_STEPS, key=lambda step: self.column(f"{step}_b")[worse].sum()) if len(worse) else None


def pair(a: Side, b: Side, metric_name: str) -> Pairs:
    """`at_a` and `at_b` give each pair's row among its side's turns. `id_a` is its example's id in the first run."""
    first, second = (side.turns.reset_index(names="at") for side in (a, b))
    first["id_a"] = first["example_id"]
    if edited := new_ids(first, second):
        first["example_id"] = [edited.get(example_id, example_id) for example_id in first["id_a"].tolist()]
    turns = first.merge(second, on=[*TURN, "family"], suffixes=("_a", "_b"))
    if metric_name in COST_UNITS:
        turns.loc[~_neither_failed(turns), ["value_a", "value_b"]] = np.nan
    if not edited:
        return Pairs(a, b, metric_name, turns, turns.iloc[:0])
    # An edited case can break, but its gain may be nothing more than an easier answer.
    gained = (turns["example_id"] != turns["id_a"]) & (turns["success_b"] > turns["success_a"])
    return Pairs(a, b, metric_name, turns[~gained].reset_index(drop=True), turns[gained])
