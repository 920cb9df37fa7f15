"""How a published benchmark sets out its figures. A run stores this, so that its reports need no task."""

from msgspec import Struct


class Average(Struct, frozen=True, omit_defaults=True):
    """One of the leaderboard's columns."""

    name: str
    weights: dict[str, float] = {}  # by family
    lacking: str = ""  # what else it would take, if the task's families are not enough


class Leaderboard(Struct, frozen=True, kw_only=True):
    name: str
    metric: str  # the benchmark's own verdict, which counts controls too, as the published figures do
    disagreement: str  # the metric that is 1 where that verdict and `success` differ
    categories: tuple[str, ...]  # the families in the benchmark's own order, which a stored mapping does not keep
    sizes: dict[str, int]  # how many cases each has in all
    averages: tuple[Average, ...]
    restraint: tuple[str, ...]  # the families that a model passes by never calling
    credit: str
    altered: tuple[str, ...] = ()  # the families whose data is not that of the published figures
