"""The paired changes that the gate's statistics work on, as plain arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toolgauge.stats.intervals import Codes, Floats

Positions = NDArray[np.intp]


class Place(NamedTuple):
    """All tasks together, one task in one tool mode, or one family there."""

    task: str | None = None
    tool_mode: str | None = None
    family: str | None = None

    @property
    def row(self) -> "Place":
        return Place(self.task, self.tool_mode)

    def __str__(self) -> str:
        if self.task is None:
            return "all tasks"
        return f"{self.task}/{self.tool_mode}" + (f" {self.family}" if self.family else "")


POOLED = Place()
_NOWHERE = np.zeros(0, dtype=np.intp)


@dataclass(frozen=True)
class Layout:
    """Where each turn belongs."""

    clusters: Codes
    families: dict[Place, Positions]

    @cached_property
    def rows(self) -> list[Place]:
        return list(dict.fromkeys(family.row for family in self.families))

    @cached_property
    def _everywhere(self) -> dict[Place, Positions]:
        rows = {row: np.concatenate([at for f, at in self.families.items() if f.row == row]) for row in self.rows}
        return self.families | rows | {POOLED: np.arange(len(self.clusters))}

    def positions(self, *places: Place) -> Positions:
        return np.concatenate([_NOWHERE, *(self._everywhere.get(place, _NOWHERE) for place in places)])

    def count_clusters(self, *places: Place) -> int:
        return int(np.count_nonzero(np.bincount(self.clusters[self.positions(*places)])))


@dataclass(frozen=True)
class Changes:
    """One value for each paired turn, in [-1, 1]. Above zero is better."""

    layout: Layout
    gain: Floats
