"""A run's tables as DataFrames."""

import os
from functools import cached_property

import pandas as pd

from toolgauge.errors import InputError
from toolgauge.io.text import stamp
from toolgauge.store.reader import StoredRun, open_run
from toolgauge.store.rows import ExampleReader
from toolgauge.store.run_dir import EPISODES, EXAMPLES, METRICS_TABLE, OUTCOMES, SCORES


class Run:
    """A finished run. Get one from `run` or `load_run`. Each table is read when it is first used."""

    def __init__(self, stored: StoredRun) -> None:
        self._stored = stored
        self._stamp_when_opened = stamp(stored.file(OUTCOMES).path)

    def __repr__(self) -> str:
        return f"<Run {self.name}>"

    @property
    def name(self) -> str:
        """Its folder, or its revision, as commands such as `toolgauge show` take it."""
        return self._stored.name

    def _frame(self, name: str) -> pd.DataFrame:
        table = self._stored.file(name).table()
        # These two columns may be null, and pandas would turn them into objects and floats.
        nullable_types = {}
        if "success" in table.schema.names:
            nullable_types["success"] = "boolean"
        if name == METRICS_TABLE:
            nullable_types["seed"] = "Int64"
        return pd.DataFrame(table.to_pandas()).astype(nullable_types)

    @cached_property
    def examples(self) -> pd.DataFrame:
        """One row per example. `turns`, `tools`, `world`, `key` and `history` are JSON text."""
        frame = self._frame(EXAMPLES)
        reader = ExampleReader()
        reader.add_parts(frame.pop("parts").dropna())
        for column in ("tools", "history"):
            # A text such as `[3, 4]` gives only the numbers of parts that the file stores once.
            references = [text for text in frame[column].unique() if text[1:2].isdigit()]
            full_texts = {text: reader.whole_text(text) for text in references}
            if full_texts:
                # As objects, the rows that have one catalog share one string.
                frame[column] = pd.Series([full_texts.get(text, text) for text in frame[column]], dtype=object)
        return frame

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """One row per example, tool mode and repeat. `turns` holds the transcript as JSON text."""
        return self._frame(EPISODES)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row per turn. In a clone without data/, it comes from reports/ and lacks `reason`."""
        return self._frame(SCORES if self._stored.has(SCORES) else OUTCOMES)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """One row per metric, task, family, tool mode and seed, with the mean and its 95% confidence interval."""
        return self._frame(METRICS_TABLE)


def stored_of(run: Run) -> StoredRun:
    """Return the files behind a `Run`. Raises InputError if a later run has replaced them."""
    if stamp(run._stored.file(OUTCOMES).path) != run._stamp_when_opened:
        raise InputError(f"A later run has replaced this one in {run.name}. Give each run an `out` of its own.")
    return run._stored


def load_run(path: str | os.PathLike[str]) -> Run:
    """Open a run folder, a git revision or a DVC experiment.

    Raises ValueError if it holds no finished run, or one that is damaged or in a newer format.
    """
    return Run(open_run(os.fspath(path)))
