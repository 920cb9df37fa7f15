"""The record of one figure. It stands apart from the statistics, which are slow to import."""

from msgspec import Struct


class Figure(Struct, frozen=True):
    """A mean with its 95% confidence interval, over `n` turns."""

    mean: float
    low: float
    high: float
    n: int


_MOST_PLACES = 10  # a smaller difference comes from floating point


def places_for(value: float, least: int) -> int:
    """Return how many decimal places to round a value to: `least`, or more if it would then read as 0 or 1.

    A rare failure, or a rare success, must not look like none at all.
    """
    for places in range(least, _MOST_PLACES):
        if abs(round(value, places)) not in (0, 1):
            return places
    return least


def rounded(value: float) -> float:
    """Round a figure as it is stored: to four decimal places, or more if it is very near 0 or 1."""
    return round(value, places_for(value, 4)) + 0.0  # which turns -0.0 into 0.0
