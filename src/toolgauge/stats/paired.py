"""Tests and confidence intervals for the difference between paired values.

The cluster is the unit of evidence throughout.
"""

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
# The largest change, in whole moves, of values that have no upper limit. It is so large that it limits no interval.
_UNLIMITED = 1000
_STAKES = np.array([0.2, 0.6, 0.95])  # the shares of their wealth that the gambler of `mean_exceeds` bets


def boundary(holds: Callable[[float], bool], inside: float, outside: float, steps: int = 44) -> float:
    """Find by bisection the furthest point from `inside` towards `outside` at which a condition holds."""
    for _ in range(steps):
        middle = (inside + outside) / 2
        if holds(middle):
            inside = middle
        else:
            outside = middle
    return inside


@dataclass(frozen=True)
class Moves:
    """The sums from which every statistic of paired values is computed.

    A cluster's move is the sum of its differences, divided by `scale`.

    Attributes:
        pairs: How many pairs there are.
        clusters: How many clusters they fall into.
        rose: How many clusters moved up.
        fell: How many clusters moved down.
        up: The sum of the upward moves.
        down: The sum of the downward moves, as a positive number.
        squares: The sum of the squares of all moves.
        whole_move: The move of the cluster in which the average pair lies, if all of its pairs changed fully.
        scale: The largest change that there can be.
    """

    pairs: float
    clusters: float
    rose: float
    fell: float
    up: float
    down: float
    squares: float
    whole_move: float
    scale: float

    @classmethod
    def of(cls, before: Floats, after: Floats, clusters: Codes, *, are_shares: bool = True) -> "Moves":
        """Sum the differences from `before` to `after`, cluster by cluster.

        Values that are not shares have no upper limit. A full change of one pair is then the sum of their two means.
        """
        if are_shares:
            full_change = 1.0
            largest_change = 1
        else:
            full_change = float(before.mean() + after.mean()) or 1.0
            largest_change = _UNLIMITED
        moves, sizes = cluster_sums((after - before) / full_change, clusters)
        rises = moves[moves > NOISE] / largest_change
        falls = -moves[moves < -NOISE] / largest_change
        return cls(
            pairs=len(before),
            clusters=len(sizes),
            rose=len(rises),
            fell=len(falls),
            up=float(rises.sum()),
            down=float(falls.sum()),
            squares=float(rises @ rises + falls @ falls),
            whole_move=float(sizes @ sizes / len(before) / largest_change),
            scale=full_change * largest_change,
        )

    def times(self, growth: float) -> "Moves":
        """Return the sums that `growth` times as many clusters like these would give."""
        names = ("pairs", "clusters", "rose", "fell", "up", "down", "squares")
        return replace(self, **{name: growth * getattr(self, name) for name in names})

    @property
    def change(self) -> float:
        """The mean difference of a pair, in the unit of the values."""
        return self.scale * (self.up - self.down) / self.pairs

    def _typical_move_with(self, whole_moves: int) -> float:
        """Return the size of a typical move, among those seen and so many more in which a whole cluster moves."""
        total = self.up + self.down + whole_moves * self.whole_move
        if not total:
            return self.whole_move
        return (self.squares + whole_moves * self.whole_move**2) / total

    @property
    def typical_move(self) -> float:
        """The mean size of the moves, each weighted by its size. It is `whole_move` if nothing moved."""
        return self._typical_move_with(whole_moves=0)

    def _z_score(self, true_change: float, trial_size: float) -> float:
        """Return Tango's (1998) score for a supposed true change, counting `trial_size` pairs as one trial.

        For independent pairs of 0 and 1, a trial is one pair.
        At no change, the score is Obuchowski's (1998) test for clusters.
        """
        up = self.up / self.pairs
        down = self.down / self.pairs
        # The likeliest rate of falls, given the true change, is the root of a quadratic.
        linear_term = (2 - up + down) * true_change - up - down
        discriminant = linear_term**2 + 8 * down * true_change * (1 - true_change)
        fall_rate = (math.sqrt(max(discriminant, 0)) - linear_term) / 4
        variance = (2 * fall_rate + true_change * (1 - true_change)) * trial_size / self.pairs

        observed_change = up - down
        gap = observed_change - true_change
        if gap * observed_change > 0:
            # Without this continuity correction, a few moves would overstate the smallest likely change.
            correction = trial_size / self.pairs / 2
            gap = math.copysign(max(abs(gap) - correction, 0), gap)
        return gap / math.sqrt(max(variance, 1e-30))

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        """Return the confidence interval of the change: the true changes that the score test does not reject."""
        critical_z = _NORMAL.inv_cdf(1 - alpha / 2)
        return self._interval_end(-1, critical_z), self._interval_end(1, critical_z)

    def _interval_end(self, direction: int, critical_z: float) -> float:
        """Return the lower end of the interval if `direction` is -1, and the upper end if it is 1."""
        trial_size = self.typical_move
        # A few clusters can miss the rare ones that move wholly, so an end that bounds the change's size
        # allows for one. An end that stops short of zero only gives its direction, which the moves seen decide.
        bounds_the_size = direction * self._z_score(0, trial_size) >= -critical_z
        if bounds_the_size:
            trial_size = max(trial_size, self._typical_move_with(whole_moves=1))

        def is_not_rejected(true_change: float) -> bool:
            return abs(self._z_score(true_change, trial_size)) <= critical_z

        return self.scale * boundary(is_not_rejected, self.change / self.scale, direction)

    def p(self, margin: float = 0.0) -> float:
        """Return the two-sided p-value of the change being larger than `margin`.

        It is below `alpha` just when `interval(alpha)` lies wholly beyond the margin.
        """
        if abs(self.change) <= margin + NOISE:
            return 1.0
        true_change = math.copysign(margin, self.change) / self.scale
        z = self._z_score(true_change, self.typical_move)
        return 2 * _NORMAL.cdf(-abs(z))

    def detectable(self, alpha: float = ALPHA) -> float | None:
        """Return the smallest true change that would be statistically significant four times in five.

        It is None if there are too few clusters for any change to be significant.
        """
        critical_z = _NORMAL.inv_cdf(1 - alpha / 2)
        if self.clusters <= critical_z**2 + 1:
            return None
        one_trial = self.typical_move / self.pairs  # as a share of all pairs

        def is_missed(size: float) -> bool:
            # A change brings moves of its own, even between two runs that agree everywhere.
            share_moved = max((self.up + self.down) / self.pairs, size)
            needed = critical_z * math.sqrt(share_moved) + _NORMAL.inv_cdf(POWER) * math.sqrt(share_moved - size**2)
            return size < needed * math.sqrt(one_trial) + one_trial / 2

        return self.scale * boundary(is_missed, 0, 1)


def mean_exceeds(values: Floats, limit: float, alpha: float) -> bool:
    """Test whether the true mean of values in [-1, 1] is above a limit. The test stays valid however often it is run.

    A gambler stakes a share of their wealth on each value. If the mean is no higher than the limit, the chance that
    the wealth ever grows by 1 / alpha is at most alpha. It is split among stakes, since the best one is not known.
    """
    payoffs = (values - limit) / (1 + limit)
    log_wealth_by_stake = np.log1p(np.outer(_STAKES, payoffs)).sum(axis=1)
    log_total_wealth = np.logaddexp.reduce(log_wealth_by_stake)
    return bool(log_total_wealth >= math.log(len(_STAKES) / alpha))


def sign_test(lost: int, gained: int) -> float:
    """Return the chance of at least this many losses among so many moves, if a loss and a gain are equally likely."""
    moves = lost + gained
    ways = math.comb(moves, lost)
    total_ways = 0
    for losses in range(lost, moves + 1):
        total_ways += ways
        ways = ways * (moves - losses) // (losses + 1)  # comb(moves, losses + 1), far faster than computing it anew
    return total_ways / (1 << moves)
