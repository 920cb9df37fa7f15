"""The tests that can show a change to be worse. Together they raise a false alarm at most 5% of the time."""

import math
from dataclasses import dataclass

import numpy as np

from toolgauge.metrics.changes import POOLED, Changes, Layout, Place
from toolgauge.stats.betting import Moves, anytime_p
from toolgauge.stats.intervals import Floats, cluster_sums
from toolgauge.stats.paired import ALPHA, holm, sign_flip_p, testable

# Two-sided levels, so half of each is a false alarm. With the rows' 5% that makes 4.5%.
_POOLED_LEVEL, _FAMILIES_LEVEL, _BROKEN_CALLS_LEVEL = 0.02, 0.01, 0.01
# A run that may stop early gets the last 0.5%, which is a ninth of each level.
_EARLY = 9
_CLEAR_Z = 2.9  # about what any of these tests needs


@dataclass(frozen=True)
class Test:
    place: Place
    of_calls: bool  # about broken calls, and not the compared metric
    gain: float
    p: float
    corrected: float  # for every other test, so that it is significant below ALPHA
    z: float

    @property
    def shows_harm(self) -> bool:
        return self.gain < 0 and self.corrected < ALPHA

    @property
    def growth_to_show_harm(self) -> float:
        """How many times as many clusters like these it would take."""
        return (_CLEAR_Z / self.z) ** 2 if self.z < 0 else math.inf


@dataclass(frozen=True)
class _Measured:
    place: Place
    gain: float
    p: float
    moved: int
    z: float


def _measure(layout: Layout, values: Floats, place: Place, margin: float, early: bool) -> _Measured:
    at = layout.positions(place)
    totals, sizes = cluster_sums(values[at], layout.clusters[at])
    if place == POOLED:  # so that a task with long conversations does not outweigh the others
        totals, sizes = totals / sizes, np.ones(len(sizes))
    elif place.family:  # the margin is in points of the task's score
        margin *= len(layout.positions(place.row)) / len(at)
    gain = float(totals.sum() / sizes.sum())
    sign = math.copysign(1, gain)
    beyond = totals - sign * margin * sizes
    if abs(gain) <= margin:
        p = 1.0
    elif early:
        p = min(1.0, 2 * _EARLY * anytime_p(Moves.of(sign * beyond / sizes)))
    else:
        p = sign_flip_p(beyond)
    z = float(totals.sum() / math.sqrt((totals**2).sum())) if gain else 0.0
    return _Measured(place, gain, p, int((np.abs(beyond) > 1e-9).sum()), z)


def _sharing(level: float, measured: list[_Measured], of_calls: bool, early: bool) -> list[Test]:
    count = len(measured) if early else testable([each.moved for each in measured], level)
    return [Test(m.place, of_calls, m.gain, m.p, min(1.0, m.p * count * ALPHA / level), m.z) for m in measured]


def run_tests(changes: Changes, of_calls: Changes | None, margin: float, *, early: bool) -> list[Test]:
    """Each row's test first. `early` is for data that may have stopped because of what they showed."""
    layout = changes.layout

    def measure(own: Changes, places: list[Place]) -> list[_Measured]:
        return [_measure(own.layout, own.gain, place, margin, early) for place in places]

    def pooled(own: Changes) -> list[Place]:
        return [POOLED] if len(own.layout.rows) > 1 else []  # or else it has been tested already, as a row

    rows = measure(changes, layout.rows)
    tests = [Test(m.place, False, m.gain, m.p, p, m.z) for m, p in zip(rows, holm([m.p for m in rows]), strict=True)]
    families = [place for place, at in layout.families.items() if len(at) < len(layout.positions(place.row))]
    tests += _sharing(_POOLED_LEVEL, measure(changes, pooled(changes)), False, early)
    tests += _sharing(_FAMILIES_LEVEL, measure(changes, families), False, early)
    if of_calls:
        tests += _sharing(_BROKEN_CALLS_LEVEL, measure(of_calls, of_calls.layout.rows + pooled(of_calls)), True, early)
    return tests
