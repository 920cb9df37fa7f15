"""Two runs, paired turn by turn. The baseline is called `a`, and the candidate `b`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toolgauge.comparison.edited_cases import new_ids
from toolgauge.comparison.records import Part
from toolgauge.comparison.side import TURN, Positions, Side, TurnKey, cluster_codes, parts_of
from toolgauge.core.calls import FORBIDDEN_CALL, UNASKED_WRITE, VALID_CALLS
from toolgauge.core.metric import COST_UNITS, Metric
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.stats.intervals import Codes, Floats
from toolgauge.stats.paired import NOISE


def _neither_failed(paired: pd.DataFrame) -> NDArray[np.bool_]:
    has_failed = (paired[["success_a", "success_b"]] < 1).any(axis="columns")
    has_error = (paired[["errored_a", "errored_b"]] > 0).any(axis="columns")
    return np.asarray(~(has_failed | has_error))


def _tasks_with_valid_calls(side: Side) -> set[str]:
    return {name for name, task in side.metadata.tasks.items() if VALID_CALLS in task.metrics}


@dataclass(frozen=True)
class Pairs:
    """The turns that a baseline `a` and a candidate `b` share, side by side."""

    a: Side
    b: Side
    metric_name: str
    turns: pd.DataFrame  # those that both sides have; each side's columns have the suffix _a or _b
    uncredited: pd.DataFrame  # likewise, the turns that gained after an edit of what their case expects

    def only(self, wanted: NDArray[np.bool_]) -> "Pairs":
        """Return the pairs that the mask `wanted` selects."""
        return replace(self, turns=self.turns[wanted].reset_index(drop=True))

    def turn_keys(self, positions: Positions) -> list[TurnKey]:
        """Return the example, the tool mode and the turn's number at each of these positions."""
        if not len(positions):
            return []
        columns = (self.turns[name].iloc[positions].tolist() for name in ("example_id", "tool_mode", "turn"))
        return list(zip(*columns, strict=True))

    def with_second_chances_lost(self) -> "Pairs":
        """Pair again, as if the candidate had failed each turn in which a reply came only after a 5xx error."""
        turns = self.b.turns
        retried = turns["retried"]
        if not retried.any():
            return self
        lost = {"success": (turns["success"] - retried).clip(lower=0)}
        if self.has_values and (metric := self.metric()).unit == "share":
            lost["value"] = (turns["value"] + (retried if metric.lower_is_better else -retried)).clip(0, 1)
        return pair(self.a, replace(self.b, turns=turns.assign(**lost), success=None), self.metric_name)

    def column(self, name: str) -> Floats:
        """Return a column of `turns` as floats."""
        return self.turns[name].to_numpy(dtype=np.float64)

    def both(self, name: str) -> tuple[Floats, Floats]:
        """Return the baseline's and the candidate's values of a column."""
        return self.column(f"{name}_a"), self.column(f"{name}_b")

    @cached_property
    def neither_failed(self) -> NDArray[np.bool_]:
        """The turns over which costs are compared. A model that fails early would look cheap."""
        return _neither_failed(self.turns)

    @cached_property
    def has_values(self) -> bool:
        """True if any turn has a value of the metric on both sides."""
        return not np.isnan(np.add(*self.both("value"))).all()

    @cached_property
    def parts(self) -> dict[Part, Positions]:
        """The positions of each task's and each family's turns."""
        return parts_of(self.turns, list(self.b.metadata.tasks))

    @cached_property
    def clusters(self) -> Codes:
        """Each turn's cluster. If the sides group their turns differently, the one with fewer clusters counts."""
        in_baseline = cluster_codes(self.turns["cluster_id_a"])
        in_candidate = cluster_codes(self.turns["cluster_id_b"])
        return min(in_baseline, in_candidate, key=lambda codes: codes.max(initial=0))

    def metric(self, task: str | None = None) -> Metric:
        """Return the metric as this task declares it, or as the first task does."""
        return self.b.metadata.tasks[task or self.turns["task"].iloc[0]].metric(self.metric_name)

    @cached_property
    def gains(self) -> Floats:
        """Each turn's change in the metric, where above zero is better."""
        before, after = self.both("value")
        lower_is_better = [name for name in self.b.metadata.tasks if self.metric(name).lower_is_better]
        return np.where(self.turns["task"].isin(lower_is_better), before - after, after - before)

    @cached_property
    def broken_calls(self) -> tuple[Floats, Floats]:
        """Each side's share of repeats with a broken call, for each turn. It is NaN where no tools were offered."""
        # Where a run from before `valid_calls` takes part, the turns that failed at a call stand in on both sides.
        measured = _tasks_with_valid_calls(self.a) & _tasks_with_valid_calls(self.b)
        values = np.where(self.turns["task"].isin(measured), self.both("broken_call"), self.both("call"))
        before, after = np.where(self.turns["tool_mode"] == "none", np.nan, values)
        return before, after

    @cached_property
    def knows_writes(self) -> bool:
        """True if any turn was checked for unasked writes on both sides."""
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
        """Return the step at which a part's turns that did worse now fail most often."""
        before, after = self.both("success")
        positions = self.parts[part]
        worse = positions[before[positions] > after[positions]]
        if not len(worse):
            return None
        return max(FAILURE_STEPS, key=lambda step: self.column(f"{step}_b")[worse].sum())


def pair(a: Side, b: Side, metric_name: str) -> Pairs:
    """Pair the turns of a baseline `a` with those of a candidate `b`.

    The columns `at_a` and `at_b` give a pair's row in each side's turns. `id_a` is its example's id in the baseline.
    """
    first = a.turns.reset_index(names="at")
    second = b.turns.reset_index(names="at")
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
