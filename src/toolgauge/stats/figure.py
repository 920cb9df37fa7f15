"""The record of one figure. It stands apart from the statistics, which are slow to import."""

from msgspec import Struct


class Figure(Struct, frozen=True):
    """A mean with its 95% interval, over `n` turns."""

    mean: float
    low: float
    high: float
    n: int
