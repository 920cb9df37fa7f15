"""Tests by betting, which stay valid however often one looks at the data.

A gambler stakes a share of their wealth on each cluster, against a claim. If the claim is true, the chance that
the wealth ever grows K-fold is at most 1/K. Each test averages several stakes, since the best one is not known.
"""

import math
from dataclasses import dataclass

import numpy as np

from toolgauge.stats.intervals import Floats

_SHARES = np.array([0.1, 0.2, 0.4, 0.7, 0.95])  # of the wealth, lost on a cluster that drops as far as it can
_SLOPES = np.array([0.25, 0.5, 1, 2, 4, 8, 16, 32])
_MOST_GROWTH = 1e4


@dataclass(frozen=True)
class Moves:
    """Clusters' changes in [-1, 1]. Most are equal, so each value is kept once, with its count."""

    values: Floats
    counts: Floats

    @classmethod
    def of(cls, changes: Floats) -> "Moves":
        values, counts = np.unique(changes, return_counts=True)
        return cls(values, counts.astype(np.float64))


def _log_mean(logs: Floats) -> float:
    return float(np.logaddexp.reduce(logs)) - math.log(len(logs))


def _logs_against_drop(moves: Moves, drop: float) -> Floats:
    return np.asarray(np.log1p(np.outer(_SHARES, (moves.values + drop) / (1 - drop))) @ moves.counts)


def rules_out_drop(moves: Moves, drop: float, alpha: float) -> bool:
    """Whether the mean change is shown to be above `-drop`."""
    return _log_mean(_logs_against_drop(moves, drop)) >= -math.log(alpha)


def growth_to_rule_out(moves: Moves, drop: float, alpha: float) -> float:
    """How many times as many clusters like these it would take. It is infinite if no number would do."""
    logs = _logs_against_drop(moves, drop)
    growth = 1.0
    while _log_mean(growth * logs) < -math.log(alpha):
        growth *= 1.05
        if growth > _MOST_GROWTH:
            return math.inf
    return growth


def anytime_p(moves: Moves) -> float:
    """One-sided, for a rise, against the claim that each change was as likely to have the other sign."""
    steps = np.outer(_SLOPES, moves.values)
    logs = (math.log(2) - np.logaddexp(0, -2 * steps)) @ moves.counts  # the log of 1 + tanh, without overflow
    return math.exp(-max(_log_mean(logs), 0))
