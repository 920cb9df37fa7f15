"""A run's scores for grouping. Columns are read one at a time, which is how a million rows stay small."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from toolgauge.core.records import SCORED
from toolgauge.stats.intervals import Codes, Floats
from toolgauge.store.stored_file import StoredFile


class ScoreTable:
    """scores.parquet or outcomes.parquet."""

    def __init__(self, file: StoredFile) -> None:
        self._file = file
        self.metadata = file.metadata

    def _encoded(self, name: str) -> pa.DictionaryArray:
        return pc.dictionary_encode(self._file.table([name])[name]).combine_chunks()

    def labels(self, name: str) -> "pd.Series[str]":
        """A categorical column, whose groups come in the order in which they first appear."""
        return pd.Series(self._encoded(name).to_pandas())

    def codes(self, name: str) -> Codes:
        """A column of ids, as small integers."""
        return np.asarray(self._encoded(name).indices)

    def values(self, name: str) -> Floats:
        """NaN stands for null."""
        return np.array(self._file.table([name])[name].cast(pa.float64()), dtype=np.float64)

    @cached_property
    def keys(self) -> pd.DataFrame:
        """Where each row belongs. `example` and `turn` are shared by its tool modes and repeats."""
        return pd.DataFrame(
            {name: self.labels(name) for name in ("task", "tool_mode", "family", "seed")}
            | {"example": self.codes("example_id"), "cluster": self.codes("cluster_id")}
            | {"turn": self.values("turn").astype(np.int32), "control": self.values("control") == 1}
            | {"scored": ~np.isnan(self.values("success")), "errored": ~self.labels("status").isin(SCORED)}
        )
