"""Each change between two runs, with its one interval."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from toolgauge.comparison.pairing import Pairs
from toolgauge.comparison.records import ALL_TASKS, Part
from toolgauge.comparison.side import Positions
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
    """The change in one metric over one part, from the baseline's mean `a` to the candidate's mean `b`."""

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
        """The metric, if it counts broken calls or unasked writes. None for the metric that was asked for."""
        return self.metric if self.metric in FAULTS else None

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The confidence interval of the change, at the level `1 - alpha`."""
        return self.moves.interval(self.alpha)

    @property
    def loss(self) -> float:
        """The change, with a sign that makes it positive if things got worse."""
        return self.moves.change if self.metric.lower_is_better else -self.moves.change

    @property
    def least_loss(self) -> float:
        """The loss at the hopeful end of the interval."""
        return self.interval[0] if self.metric.lower_is_better else -self.interval[1]

    @property
    def most_loss(self) -> float:
        """The loss at the other end of the interval."""
        return self.interval[1] if self.metric.lower_is_better else -self.interval[0]

    @property
    def whole(self) -> float:
        """What a tolerance is a share of. For tokens or seconds, that is the baseline's mean."""
        return 1.0 if self.metric.unit == "share" else max(self.a, NOISE)

    def allowed(self, tolerance: float) -> float:
        """Return the loss that the tolerance allows here. One task or family may lose more than all of them."""
        return self.whole * tolerance * (1 if self.is_overall else PARTS_TOLERANCE)

    @property
    def shown(self) -> Shown:
        """Whether the change is statistically significant, and in which direction."""
        if self.least_loss > 0:
            return "worse"
        return "better" if self.most_loss < 0 else "no clear change"


class _Measure(NamedTuple):
    """One metric's values, with an entry for each paired turn."""

    metric: Metric
    before: Floats
    after: Floats
    gains: Floats  # above zero is better


def _measures(pairs: Pairs) -> Iterator[_Measure]:
    """Yield each thing that can get worse, with its values in every turn."""
    yield _Measure(pairs.metric(), *pairs.both("value"), pairs.gains)
    if pairs.metric_name == "success":
        before, after = pairs.broken_calls
        yield _Measure(BROKEN_CALLS, before, after, before - after)
        if pairs.knows_writes:
            before, after = pairs.both(UNASKED_WRITE)
            yield _Measure(UNASKED_WRITES, before, after, before - after)


def _repeats_another_part(part: Part, parts: dict[Part, Positions]) -> bool:
    """True of a task's only family, and of all tasks if there is only one."""
    if part == ALL_TASKS:
        return sum(1 for other in parts if other.task and not other.family) == 1
    return bool(part.family) and len(parts[part]) == len(parts[part.row])


def _change_in(pairs: Pairs, part: Part, positions: Positions, measure: _Measure, *, is_overall: bool) -> Change:
    is_fault = measure.metric in FAULTS
    metric = measure.metric if is_fault else pairs.metric(part.task)
    before = measure.before[positions]
    after = measure.after[positions]
    gains = measure.gains[positions]
    # Tasks may disagree on which way is better, so the turns of those that differ change sides.
    agrees = (gains > 0) == ((after > before) != metric.lower_is_better)
    first, second = np.where(agrees, (before, after), (after, before))
    return Change(
        part=part,
        is_overall=is_overall,
        metric=metric,
        a=float(first.mean()),
        b=float(second.mean()),
        turns_worse=int((gains < -NOISE).sum()),
        turns_better=int((gains > NOISE).sum()),
        moves=Moves.of(first, second, pairs.clusters[positions], are_shares=metric.unit == "share"),
        alpha=_FAULTS_ALPHA / (1 + pairs.knows_writes) if is_fault else ALPHA,
    )


def _changes_in(pairs: Pairs, parts: dict[Part, Positions], measure: _Measure) -> Iterator[Change]:
    """Yield the change in each part that has values. Broken calls and unasked writes are not split by family."""
    has_value = ~np.isnan(measure.gains)
    measured = {}
    for part, positions in parts.items():
        if has_value[positions].any():
            measured[part] = positions[has_value[positions]]
    for part, positions in measured.items():
        if _repeats_another_part(part, measured) or (part.family and measure.metric in FAULTS):
            continue
        yield _change_in(pairs, part, positions, measure, is_overall=len(positions) == len(measured[ALL_TASKS]))


def changes_of(pairs: Pairs) -> tuple[Change, ...]:
    """Return every change, the overall one in the metric first. Parts get wider intervals the more there are."""
    changes: list[Change] = []
    for measure in _measures(pairs):
        changes += _changes_in(pairs, pairs.parts, measure)
    parts = sum(not change.is_overall for change in changes)
    return tuple(change if change.is_overall else replace(change, alpha=_PARTS_ALPHA / parts) for change in changes)


def loss_is_certain(pairs: Pairs, tolerance: float) -> bool:
    """True if the overall loss exceeds the tolerance, by a test that holds whenever the run was stopped."""
    must_pass = np.bincount(pairs.clusters, pairs.column("must_pass_b")) > 0
    for measure in _measures(pairs):
        known = ~np.isnan(measure.gains)
        if measure.metric.unit != "share" or not known.any():
            continue
        clusters = pairs.clusters[known]
        losses = np.divide(*cluster_sums(-measure.gains[known], clusters))
        # Clusters that must pass are asked first, and are no random sample, so only their gains count.
        losses = np.where(must_pass[np.unique(clusters)], np.minimum(losses, 0), losses)
        # The bet counts each cluster once, so the interval, which counts each turn, must agree with it.
        if mean_exceeds(losses, tolerance, _STOPPING_ALPHA / (2 + pairs.knows_writes)):
            overall = next(_changes_in(pairs, {ALL_TASKS: pairs.parts[ALL_TASKS]}, measure))
            if overall.least_loss > tolerance:
                return True
    return False
