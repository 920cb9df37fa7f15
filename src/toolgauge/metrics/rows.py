"""Score rows as NumPy columns, which is how a million of them stay small."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from toolgauge import store
from toolgauge.intervals import Codes, Floats

Index = NDArray[np.intp]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Labels:
    """A column of names as small integers, in the order in which they first appear. Null is -1."""

    codes: Codes
    names: pa.Array

    def among(self, *names: object) -> Mask:
        return np.isin(self.codes, [code for code, name in enumerate(self.names.to_pylist()) if name in names])

    def name_at(self, row: int) -> str:
        return str(self.names[int(self.codes[row])])

    def split(self, rows: Index) -> Iterator[tuple[str, Index]]:
        codes = self.codes[rows]
        for code in np.unique(codes):
            yield self.names[int(code)].as_py(), rows[codes == code]


class Rows:
    """The columns of scores.parquet or outcomes.parquet, each read when it is first needed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.about = store.read_about(path)
        self.labels = cache(self._labels)
        self.scored: Mask = ~np.isnan(self.numbers("success"))
        self.control: Mask = self.numbers("control") == 1

    def _labels(self, name: str) -> Labels:
        column = pc.dictionary_encode(store.read_table(self.path, [name])[name]).combine_chunks()
        return Labels(pc.fill_null(column.indices, -1).to_numpy(), column.dictionary)

    def numbers(self, name: str) -> Floats:
        return np.array(store.read_table(self.path, [name])[name].cast(pa.float64()), dtype=np.float64)

    @cached_property
    def units(self) -> Index:
        """A number for each turn of each example, which its tool modes and repeats share."""
        turns = self.numbers("turn").astype(np.intp)
        return self.labels("example_id").codes.astype(np.intp) * (int(turns.max()) + 1) + turns

    def cells(self) -> Iterator[tuple[str, str, Index]]:
        """The rows of each task and tool mode."""
        for task, of_task in self.labels("task").split(np.arange(len(self.scored))):
            for mode, rows in self.labels("tool_mode").split(of_task):
                yield task, mode, rows
