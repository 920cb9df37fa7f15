"""How a published benchmark sets out its figures. A run stores this, so that its reports need no task."""

from msgspec import Struct


class Average(Struct, frozen=True, omit_defaults=True):
    """One of the leaderboard's columns: a weighted average of families.

    Attributes:
        name: The column's title.
        weights: The weight of each family.
        lacking: What else the column would need, if the task's families are not enough to compute it.
    """

    name: str
    weights: dict[str, float] = {}
    lacking: str = ""


class Leaderboard(Struct, frozen=True, kw_only=True):
    """The layout of a published benchmark's results.

    Attributes:
        name: The benchmark's name.
        metric: The metric with the benchmark's own verdict. It counts controls too, as the published figures do.
        disagreement: The metric that is 1 where that verdict and `success` differ.
        categories: The families in the benchmark's order, which a stored mapping would not keep.
        sizes: How many cases each family has in the full benchmark.
        averages: The columns that combine families.
        restraint: The families that a model passes by never calling.
        credit: The text that credits the benchmark's authors.
        altered: The families whose data differs from that of the published figures.
    """

    name: str
    metric: str
    disagreement: str
    categories: tuple[str, ...]
    sizes: dict[str, int]
    averages: tuple[Average, ...]
    restraint: tuple[str, ...]
    credit: str
    altered: tuple[str, ...] = ()
