"""A 95% confidence interval for the mean of bounded values that come in clusters."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from toolgauge.stats.figure import Figure

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]
_Z_95 = 1.959964  # the normal quantile of a two-sided 95% interval


def cluster_sums(values: Floats, clusters: Codes) -> tuple[Floats, Floats]:
    """Return the total and the size of each cluster that occurs."""
    sizes = np.bincount(clusters)
    totals = np.bincount(clusters, values)
    occurs = sizes > 0
    return totals[occurs].astype(np.float64), sizes[occurs].astype(np.float64)


def _wilson_interval(mean: float, trials: float, quantile: float) -> tuple[float, float]:
    """Return Wilson's score interval for a share, kept within 0 to 1 and around the mean."""
    shrinkage = quantile**2 / trials
    centre = (mean + shrinkage / 2) / (1 + shrinkage)
    half_width = math.sqrt(max(0.0, shrinkage * mean * (1 - mean) + shrinkage**2 / 4)) / (1 + shrinkage)
    low = max(0.0, min(mean, centre - half_width))
    high = min(1.0, max(mean, centre + half_width))
    return low, high


def estimate(values: Floats, clusters: Codes, scale: float = 1.0) -> Figure | None:
    """Return the mean of clustered values with its 95% confidence interval, or None if there are no values.

    The interval is Wilson's, at the effective sample size that the cluster-robust variance implies.
    NaN marks a value that is missing or does not apply. The values lie from 0 to `scale`.
    """
    is_known = ~np.isnan(values)
    if not is_known.any():
        return None
    totals, sizes = cluster_sums(values[is_known] / scale, clusters[is_known])
    n = int(sizes.sum())
    cluster_count = len(sizes)
    mean = float(totals.sum() / n)

    squared_residuals = float(((totals - mean * sizes) ** 2).sum())
    # A few clusters can easily miss the rare ones that lie far off, so the spread of those seen is padded.
    padded_residuals = squared_residuals + 0.5
    effective_size = mean * (1 - mean) * n**2 * (cluster_count - 1) / (padded_residuals * cluster_count)
    if squared_residuals < 1e-12 or effective_size < cluster_count:
        # A cluster is never less than one trial, and where all agree the data say nothing of the variance.
        low, high = _wilson_interval(mean, cluster_count, _Z_95)
    else:
        t_quantile = float(stdtrit(max(cluster_count - 1, 1), 0.975))
        low, high = _wilson_interval(mean, effective_size, t_quantile)
    return Figure(mean * scale, low * scale, high * scale, n)
