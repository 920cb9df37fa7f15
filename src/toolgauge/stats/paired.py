"""Is a difference between paired values real? The cluster is the unit of evidence throughout."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from toolgauge.stats.intervals import Codes, Floats, cluster_sums

ALPHA = 0.05
POWER = 0.8
NOISE = 1e-9  # a smaller difference comes from rounding
_NORMAL = NormalDist()
_UNLIMITED = 1000  # whole moves, which is so far that it limits no interval
_STAKES = np.array([0.2, 0.6, 0.95])


def boundary(holds: Callable[[float], bool], inside: float, outside: float, steps: int = 44) -> float:
    """The furthest point from `inside` towards `outside` at which the condition still holds."""
    for _ in range(steps):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return inside


@dataclass(frozen=True)
class Moves:
    """All that the statistics need of paired values. A cluster's move is the sum of its differences, over `scale`."""

    pairs: float
    clusters: float
    rose: float  # this and the next count clusters
    fell: float
    up: float  # these three are the sums of the moves each way, and of their squares
    down: float
    squares: float
    whole_move: float  # that of the cluster in which the average pair lies, if all of it moved
    scale: float  # the largest change that there can be

    @classmethod
    def of(cls, before: Floats, after: Floats, clusters: Codes, *, are_shares: bool = True) -> "Moves":
        """Values that are not shares have no upper limit. A whole move is then the sum of their two means."""
        whole, reach = (1.0, 1) if are_shares else (float(before.mean() + after.mean()) or 1.0, _UNLIMITED)
        moves, sizes = cluster_sums((after - before) / whole, clusters)
        up, down = moves[moves > NOISE] / reach, -moves[moves < -NOISE] / reach
        sums = up.sum(), down.sum(), up @ up + down @ down, sizes @ sizes / len(before) / reach, whole * reach
        return cls(len(before), len(sizes), len(up), len(down), *map(float, sums))

    def times(self, growth: float) -> "Moves":
        """What so many times as many clusters like these would give."""
        names = ("pairs", "clusters", "rose", "fell", "up", "down", "squares")
        return replace(self, **{name: growth * getattr(self, name) for name in names})

    @property
    def change(self) -> float:
        return self.scale * (self.up - self.down) / self.pairs

    def _step(self, whole_clusters: int) -> float:
        """The size of a typical move, among those seen and so many more that take a whole cluster."""
        moved = self.up + self.down + whole_clusters * self.whole_move
        return (self.squares + whole_clusters * self.whole_move**2) / moved if moved else self.whole_move

    @property
    def typical_move(self) -> float:
        return self._step(0)

    def _z(self, change: float, step: float) -> float:
        """Tango's (1998) score for a true change, with `step` pairs as one trial.

        For independent pairs of 0 and 1 the step is 1. At no change, it is Obuchowski's (1998) test for clusters.
        """
        up, down = self.up / self.pairs, self.down / self.pairs
        linear = (2 - up + down) * change - up - down
        falling = (math.sqrt(max(linear**2 + 8 * down * change * (1 - change), 0)) - linear) / 4
        variance = (2 * falling + change * (1 - change)) * step / self.pairs
        gap = up - down - change
        if gap * (up - down) > 0:  # a continuity correction, without which a few moves overstate the least change
            gap = math.copysign(max(abs(gap) - step / self.pairs / 2, 0), gap)
        return gap / math.sqrt(max(variance, 1e-30))

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        """The true changes that the score does not reject."""
        limit, seen = _NORMAL.inv_cdf(1 - alpha / 2), self.change / self.scale

        def end(way: int) -> float:
            # A few clusters can miss the rare ones that move wholly, so an end that bounds the change's size
            # allows for one. An end that stops short of zero only gives its direction, which the moves seen decide.
            step = self._step(0)
            if way * self._z(0, step) >= -limit:
                step = max(step, self._step(1))
            return self.scale * boundary(lambda change: abs(self._z(change, step)) <= limit, seen, way)

        return end(-1), end(1)

    def p(self, margin: float = 0.0) -> float:
        """Two-sided. It is below `alpha` just when that interval lies wholly beyond the margin."""
        if abs(self.change) <= margin + NOISE:
            return 1.0
        return 2 * _NORMAL.cdf(-abs(self._z(math.copysign(margin, self.change) / self.scale, self._step(0))))

    def detectable(self, alpha: float = ALPHA) -> float | None:
        """The smallest true change that would be shown four times in five, or None if none would be."""
        limit, step = _NORMAL.inv_cdf(1 - alpha / 2), self._step(0)
        if self.clusters <= limit**2 + 1:
            return None

        def is_missed(size: float) -> bool:
            # A change brings moves of its own, even between two runs that agree everywhere.
            moved = max((self.up + self.down) / self.pairs, size)
            needed = limit * math.sqrt(moved) + _NORMAL.inv_cdf(POWER) * math.sqrt(moved - size**2)
            return size < needed * math.sqrt(step / self.pairs) + step / self.pairs / 2

        return self.scale * boundary(is_missed, 0, 1)


def mean_exceeds(values: Floats, limit: float, alpha: float) -> bool:
    """Whether values in [-1, 1] show that their mean is above the limit, however often one has looked at them.

    A gambler stakes a share of their wealth on each value. If the mean is no higher than the limit, the chance that
    the wealth ever grows by 1 / alpha is at most alpha. It is split among stakes, since the best one is not known.
    """
    logs = np.log1p(np.outer(_STAKES, (values - limit) / (1 + limit))).sum(axis=1)
    return bool(np.logaddexp.reduce(logs) >= math.log(len(_STAKES) / alpha))


def sign_test(lost: int, gained: int) -> float:
    """The chance of at least this many losses among so many moves, if a loss and a gain are equally likely."""
    moves = lost + gained
    ways, total = math.comb(moves, lost), 0
    for losses in range(lost, moves + 1):
        total += ways
        ways = ways * (moves - losses) // (losses + 1)
    return total / (1 << moves)
