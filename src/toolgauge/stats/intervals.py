"""A 95% interval for the mean of bounded values that come in clusters."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from toolgauge.stats.figure import Figure

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]


def cluster_sums(values: Floats, clusters: Codes) -> tuple[Floats, Floats]:
    """The total and the size of each cluster that occurs."""
    sizes = np.bincount(clusters)
    present = sizes > 0
    return np.bincount(clusters, values)[present].astype(np.float64), sizes[present].astype(np.float64)


def estimate(values: Floats, clusters: Codes, scale: float = 1.0) -> Figure | None:
    """Wilson's interval at the effective sample size that the cluster-robust variance implies.

    NaN marks a value that is missing or does not apply. The values lie from 0 to `scale`.
    """
    known = ~np.isnan(values)
    if not known.any():
        return None
    totals, sizes = cluster_sums(values[known] / scale, clusters[known])
    n, count = int(sizes.sum()), len(sizes)
    mean = float(totals.sum() / n)
    # A few clusters can easily miss the rare ones that lie far off, so the spread of those seen is padded.
    spread = float(((totals - mean * sizes) ** 2).sum())
    effective = mean * (1 - mean) * n**2 * (count - 1) / ((spread + 0.5) * count)
    z = float(stdtrit(max(count - 1, 1), 0.975))
    if spread < 1e-12 or effective < count:
        # A cluster is never less than one trial, and where all agree the data say nothing of the variance.
        effective, z = float(count), 1.959964
    pull = z**2 / effective
    centre = (mean + pull / 2) / (1 + pull)
    half = math.sqrt(max(0.0, pull * mean * (1 - mean) + pull**2 / 4)) / (1 + pull)
    low, high = max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))
    return Figure(mean * scale, low * scale, high * scale, n)
