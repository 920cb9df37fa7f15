"""A run's tables as DataFrames."""

import os
from functools import cached_property
from pathlib import Path

import pandas as pd

from toolgauge import store
from toolgauge.folder import EPISODES, EXAMPLES, METRICS_TABLE, OUTCOMES, SCORES, Folder


class Run:
    """Made by `load_run`. Each table is read when it is first used."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def _frame(self, name: str) -> pd.DataFrame:
        table = store.read_table(self._folder / name)
        # These two may be null, and pandas would turn them into objects and floats.
        nullable = {"success": "boolean"} if "success" in table.schema.names else {}
        return pd.DataFrame(table.to_pandas()).astype(nullable | ({"seed": "Int64"} if name == METRICS_TABLE else {}))

    @cached_property
    def examples(self) -> pd.DataFrame:
        return self._frame(EXAMPLES)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        return self._frame(EPISODES)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row a user turn. In a clone without data/, it comes from reports/ and lacks `reason`."""
        return self._frame(SCORES if (self._folder / SCORES).exists() else OUTCOMES)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return self._frame(METRICS_TABLE)


def load_run(path: str | os.PathLike[str]) -> Run:
    """Open a run folder. Raises ValueError if it holds no finished run, or one in a newer format."""
    folder = Folder.at(Path(path).expanduser())
    store.read_about(folder / OUTCOMES)
    return Run(folder)
