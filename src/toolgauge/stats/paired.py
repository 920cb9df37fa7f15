"""Is a difference between paired values real? The cluster is the unit of evidence throughout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri

from toolgauge.stats.intervals import Codes, Floats, cluster_sums, critical_value

ALPHA = 0.05
POWER = 0.8
_EXACT_UP_TO = 18


@dataclass(frozen=True)
class Change:
    change: float
    low: float
    high: float
    p: float
    n: int
    clusters: int
    scale: float  # the largest change that there could be
    variance: float  # of `change / scale`
    evenness: float  # one over the number of clusters, if they are all of one size

    def power(self, size: float, alpha: float) -> float:
        """The chance that a true change of this size is found, given the noise seen here."""
        if 2.0 ** (1 - self.clusters) > alpha:
            return 0.0  # not even all clusters moving one way would be enough
        size /= self.scale
        # A change brings noise of its own, even between two runs that agree everywhere.
        variance = max(self.variance, size * (1 - size) / self.n, 1e-12)
        needed = ndtri(1 - alpha / 2) * math.sqrt(variance + size**2 * self.evenness)
        return float(ndtr((size - needed) / math.sqrt(variance)))

    def detectable(self, alpha: float, margin: float = 0.0) -> float | None:
        """The smallest change that would be found beyond `margin` four times in five, or None if none would be."""
        from scipy.optimize import brentq  # slow to import, and a run never needs it

        if 2.0 ** (1 - self.clusters) > alpha:
            return None
        if self.power(self.scale, alpha) < POWER:
            return self.scale  # when every pair moves, the exact test finds it, whatever the approximation says
        smallest = float(brentq(lambda size: self.power(size, alpha) - POWER, 0.0, self.scale))
        return min(margin + smallest, self.scale)

    def agreeing_with(self, p: float, margin: float) -> "Change":
        """With the interval's inner end moved, where needed, so that it clears `margin` just when `p` is significant.

        The two can differ because `p` is exact and corrected for the other tests, and the interval is neither.
        """
        sign = math.copysign(1, self.change)
        inner = self.low if sign > 0 else -self.high
        if (inner > margin) == (p < ALPHA):
            return self
        inner = margin
        if p < ALPHA:  # Miettinen's test-based limit
            inner += (abs(self.change) - margin) * (1 - ndtri(ALPHA / 2) / ndtri(max(p, 1e-300) / 2))
        return replace(self, low=float(inner)) if sign > 0 else replace(self, high=0.0 - float(inner))


def sign_flip_p(totals: Floats) -> float:
    """With no true change, each cluster's difference is as likely to have the other sign."""
    moved = totals[np.abs(totals) > 1e-9]
    if len(moved) > _EXACT_UP_TO:
        return float(2 * ndtr(-abs(moved.sum()) / math.sqrt((moved**2).sum())))
    sums = np.zeros(1)
    for total in moved:
        sums = np.concatenate([sums + total, sums - total])
    return float((np.abs(sums) >= abs(moved.sum()) - 1e-9).mean())


def paired_change(differences: Floats, clusters: Codes, margin: float = 0.0, scale: float = 1.0) -> Change:
    """`p` is for a change larger than `margin`, either way. No difference is larger than `scale`."""
    margin /= scale
    totals, sizes = cluster_sums(differences / scale, clusters)
    n, count = int(sizes.sum()), len(sizes)
    change = float(totals.sum() / n)
    variance = float(((totals - change * sizes) ** 2).sum() / n**2 * count / max(count - 1, 1))
    # Half a cluster's move each way is added, so that agreement everywhere is not taken for certainty.
    half = critical_value(count) * math.sqrt(variance + 1 / count**2)
    low, high = max(-1.0, change - half), min(1.0, change + half)
    p = sign_flip_p(totals - math.copysign(margin, change) * sizes) if abs(change) > margin else 1.0
    return Change(
        change * scale, low * scale, high * scale, p, n, count, scale, variance, float((sizes**2).sum() / n**2)
    )


def testable(moved: Sequence[int], alpha: float) -> int:
    """How many tests a Bonferroni correction must count, given how many clusters moved in each (Tarone, 1990).

    A test in which too few moved could not have been significant, and so cannot raise a false alarm.
    """
    lowest = [2.0 ** (1 - count) if count <= _EXACT_UP_TO else 0.0 for count in moved]
    return next(k for k in range(1, len(moved) + 2) if sum(p < alpha / k for p in lowest) <= k)


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected so that the chance of any false alarm among them stays within the level."""
    corrected = [0.0] * len(p_values)
    floor = 0.0
    for rank, at in enumerate(np.argsort(p_values, kind="stable")):
        corrected[at] = floor = max(floor, min(1.0, (len(p_values) - rank) * p_values[at]))
    return corrected
