"""Each change between two runs, with its one interval."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from toolgauge.comparison.pairing import Pairs, Positions
from toolgauge.comparison.records import ALL_TASKS, Part
from toolgauge.core.calls import UNASKED_WRITE
from toolgauge.core.metric import Metric
from toolgauge.stats.intervals import Floats, cluster_sums
from toolgauge.stats.paired import ALPHA, NOISE, Moves, mean_exceeds

BROKEN_CALLS = Metric("turns with a broken call", lower_is_better=True)
UNASKED_WRITES = Metric("turns with an unasked write", lower_is_better=True)
FAULTS = (BROKEN_CALLS, UNASKED_WRITES)  # a rise in one is a loss, whatever becomes of success
# Only the side of a loss raises a false alarm, so with the overall interval's 2.5% these make 5%.
_FAULTS_ALPHA = 0.01  # shared by those that were measured
_PARTS_ALPHA = 0.04
_STOPPING_ALPHA = 0.005  # shared by the overall changes
PARTS_TOLERANCE = 3

Shown = Literal["worse", "better", "no clear change"]


@dataclass(frozen=True, kw_only=True)
class Change:
    part: Part
    is_overall: bool  # where there is one task, its change is the overall one
    metric: Metric
    a: float
    b: float
    turns_worse: int
    turns_better: int
    moves: Moves
    alpha: float

    @property
    def fault(self) -> Metric | None:
        return self.metric if self.metric in FAULTS else None

    @cached_property
    def interval(self) -> tuple[float, float]:
        return self.moves.interval(self.alpha)

    @property
    def loss(self) -> float:
        return self.moves.change if self.metric.lower_is_better else -self.moves.change

    @property
    def least_loss(self) -> float:
        return self.interval[0] if self.metric.lower_is_better else -self.interval[1]

    @property
    def most_loss(self) -> float:
        return self.interval[1] if self.metric.lower_is_better else -self.interval[0]

    @property
    def whole(self) -> float:
        """What a tolerance is a share of. For tokens or seconds, that is the baseline's mean."""
        return 1.0 if self.metric.unit == "share" else max(self.a, NOISE)

    def allowed(self, tolerance: float) -> float:
        return self.whole * tolerance * (1 if self.is_overall else PARTS_TOLERANCE)

    @property
    def shown(self) -> Shown:
        """What the interval shows."""
        if self.least_loss > 0:
            return "worse"
        return "better" if self.most_loss < 0 else "no clear change"


def _measures(pairs: Pairs) -> Iterator[tuple[Metric, Floats, Floats, Floats]]:
    """Each thing that can get worse, with every turn's value before and after, and its gain."""
    yield pairs.metric(), *pairs.both("value"), pairs.gains
    if pairs.metric_name == "success":
        before, after = pairs.broken_calls
        yield BROKEN_CALLS, before, after, before - after
        if pairs.knows_writes:
            before, after = pairs.both(UNASKED_WRITE)
            yield UNASKED_WRITES, before, after, before - after


def _changes_in(
    pairs: Pairs, parts: dict[Part, Positions], overall: Metric, before: Floats, after: Floats, gains: Floats
) -> Iterator[Change]:
    known = ~np.isnan(gains)
    parts = {part: own for part, at in parts.items() if len(own := at[known[at]])}
    for part, at in parts.items():
        size, row_size = len(at), len(parts[part.row])
        is_the_row = part.family and size == row_size
        has_one_row = part == ALL_TASKS and sum(not each.family for each in parts) == 2
        if is_the_row or has_one_row or (part.family and overall in FAULTS):
            continue
        metric = overall if overall in FAULTS else pairs.metric(part.task)
        # Tasks may disagree on which way is better, so the turns of those that differ change sides.
        agrees = (gains[at] > 0) == ((after[at] > before[at]) != metric.lower_is_better)
        first, second = np.where(agrees, (before[at], after[at]), (after[at], before[at]))
        yield Change(
            part=part,
            is_overall=size == len(parts[ALL_TASKS]),
            metric=metric,
            a=float(first.mean()),
            b=float(second.mean()),
            turns_worse=int((gains[at] < -NOISE).sum()),
            turns_better=int((gains[at] > NOISE).sum()),
            moves=Moves.of(first, second, pairs.clusters[at], are_shares=metric.unit == "share"),
            alpha=_FAULTS_ALPHA / (1 + pairs.knows_writes) if metric in FAULTS else ALPHA,
        )


def changes_of(pairs: Pairs) -> tuple[Change, ...]:
    """The overall change in the metric comes first. The intervals of the parts are widened for their number."""
    changes = [change for measure in _measures(pairs) for change in _changes_in(pairs, pairs.parts, *measure)]
    parts = sum(not change.is_overall for change in changes)
    return tuple(change if change.is_overall else replace(change, alpha=_PARTS_ALPHA / parts) for change in changes)


def loss_is_certain(pairs: Pairs, tolerance: float) -> bool:
    """Whether a run that may have stopped because of what it showed has lost more than the tolerance overall."""
    must_pass = np.bincount(pairs.clusters, pairs.column("must_pass_b")) > 0
    for metric, *values in _measures(pairs):
        known = ~np.isnan(gains := values[-1])
        if metric.unit != "share" or not known.any():
            continue
        clusters = pairs.clusters[known]
        losses = np.divide(*cluster_sums(-gains[known], clusters))
        # Clusters that must pass are asked first, and are no random sample, so only their gains count.
        losses = np.where(must_pass[np.unique(clusters)], np.minimum(losses, 0), losses)
        # The bet counts each cluster once, so the interval, which counts each turn, must agree with it.
        if mean_exceeds(losses, tolerance, _STOPPING_ALPHA / (2 + pairs.knows_writes)):
            overall = next(_changes_in(pairs, {ALL_TASKS: pairs.parts[ALL_TASKS]}, metric, *values))
            if overall.least_loss > tolerance:
                return True
    return False
