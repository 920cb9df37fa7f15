"""The record of one figure. It stands apart from the statistics, which are slow to import."""

from msgspec import Struct


class Figure(Struct, frozen=True):
    """A mean with its 95% interval, over `n` turns."""

    mean: float
    low: float
    high: float
    n: int


_MOST_PLACES = 10  # a smaller difference comes from floating point


def places_for(value: float, least: int) -> int:
    """So many decimal places that rounding makes no rare failure, or rare success, look like none."""
    telling = (places for places in range(least, _MOST_PLACES) if abs(round(value, places)) not in (0, 1))
    return next(telling, least)


def rounded(value: float) -> float:
    """A figure as it is stored."""
    return round(value, places_for(value, 4)) + 0.0  # which turns -0.0 into 0.0
