"""A run's scores, tokens and latencies.

Columns are read one at a time, so that a million rows take little memory.
"""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from toolgauge.core.metric import FIRST_TOKEN, LATENCY, TIME_METRICS, TOKEN_METRICS
from toolgauge.core.records import SCORED
from toolgauge.stats.figure import Figure
from toolgauge.stats.intervals import Codes, Floats, estimate
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES
from toolgauge.store.stored_file import StoredFile

TURN_OF_EPISODE = ["example_id", "tool_mode", "repeat", "turn"]


class ScoreTable:
    """A reader of single columns of scores.parquet or outcomes.parquet, which have a row for each turn."""

    def __init__(self, file: StoredFile) -> None:
        self._file = file
        self.metadata = file.metadata

    def _encoded(self, name: str) -> pa.DictionaryArray:
        return pc.dictionary_encode(self._file.table([name])[name]).combine_chunks()

    def labels(self, name: str) -> "pd.Series[str]":
        """Return a column as a categorical, whose categories come in the order in which they first appear."""
        return pd.Series(self._encoded(name).to_pandas())

    def codes(self, name: str) -> Codes:
        """Return a column of ids as small integers, equal wherever the ids are."""
        return np.asarray(self._encoded(name).indices)

    def values(self, name: str) -> Floats:
        """Return a column as floats, with NaN for null."""
        return np.array(self._file.table([name])[name].cast(pa.float64()), dtype=np.float64)

    @cached_property
    def keys(self) -> pd.DataFrame:
        """The columns by which rows are grouped and filtered.

        The rows of one turn share `example` and `turn` across all tool modes and repeats.
        """
        return pd.DataFrame(
            {
                "task": self.labels("task"),
                "tool_mode": self.labels("tool_mode"),
                "family": self.labels("family"),
                "seed": self.labels("seed"),
                "example": self.codes("example_id"),
                "cluster": self.codes("cluster_id"),
                "turn": self.values("turn").astype(np.int32),
                "control": self.values("control") == 1,
                "scored": ~np.isnan(self.values("success")),
                "errored": ~self.labels("status").isin(SCORED),
            }
        )


class Spread(Struct, frozen=True):
    """The median and the 95th percentile of a cost, such as the tokens of a turn."""

    median: float
    p95: float


Costs = dict[str, Spread]  # by metric


def spread_of(values: "pd.Series[float]") -> Spread | None:
    """Return the median and 95th percentile of the values that are not NaN, or None if there are none."""
    known = values.dropna()
    if known.empty:
        return None
    median, p95 = np.quantile(known, [0.5, 0.95])
    return Spread(median=round(float(median), 4), p95=round(float(p95), 4))


def _first_requests(timings: pa.Table) -> NDArray[np.intp]:
    """Return the position of each turn's first request in a table of timings."""
    # A turn's requests stand together, so a change in any of these columns marks the next turn.
    starts_turn = np.zeros(len(timings), dtype=bool)
    starts_turn[0] = True
    for name in TURN_OF_EPISODE:
        codes = np.asarray(timings[name].dictionary_encode().combine_chunks().indices)
        starts_turn[1:] |= codes[1:] != codes[:-1]
    return np.flatnonzero(starts_turn)


def turn_latencies(run: StoredRun, keys: list[str]) -> pd.DataFrame:
    """Return a row for each timed turn, with the columns `keys`, its time to the first token, and its latency.

    The first token is that of the turn's first request. The latency is the sum over its requests, and NaN unless
    all of them were timed.
    """
    columns = list(dict.fromkeys([*keys, *TURN_OF_EPISODE, *TIME_METRICS]))
    timings = run.timings.table(columns) if run.timings else None
    if not timings:
        return pd.DataFrame({name: [] for name in (*keys, *TIME_METRICS)})
    first_requests = _first_requests(timings)
    turns = pd.DataFrame(timings.select([*keys, FIRST_TOKEN]).take(first_requests).to_pandas())
    turns[LATENCY] = np.add.reduceat(np.array(timings[LATENCY], dtype=np.float64), first_requests)
    return turns


def concurrencies(run: StoredRun) -> tuple[int, ...]:
    """Return the concurrencies at which the run's latencies were measured, from lowest to highest.

    There can be several, since a reply from the journal keeps the one at which it was made.
    """
    if run.timings is None:
        return ()
    column = run.timings.table(["concurrency"])["concurrency"]
    return tuple(sorted(column.drop_null().unique().to_pylist()))


def run_costs(run: StoredRun) -> dict[tuple[str, str], Costs]:
    """Return the tokens and seconds that a turn takes, by task and tool mode. What was not measured is left out."""
    scores = ScoreTable(run.file(OUTCOMES))
    keys = ["task", "tool_mode"]
    key_columns = {name: scores.labels(name) for name in keys}
    token_columns = {name: scores.values(name) for name in TOKEN_METRICS}
    tokens = pd.DataFrame(key_columns | token_columns)
    latencies = turn_latencies(run, keys)

    costs: dict[tuple[str, str], Costs] = {}
    for table, metrics in ((tokens, TOKEN_METRICS), (latencies, TIME_METRICS)):
        for (task, mode), turns in table.groupby(keys, observed=True, sort=False):
            for metric in metrics:
                spread = spread_of(turns[metric])
                if spread:
                    costs.setdefault((str(task), str(mode)), {})[metric] = spread
    return costs


def overall_success(run: StoredRun) -> Figure | None:
    """Return the success rate over every task and tool mode, or None if no turn has a score.

    Controls are left out. It is the figure that the gate compares.
    """
    scores = ScoreTable(run.file(OUTCOMES))
    successes = np.where(scores.values("control") == 1, np.nan, scores.values("success"))
    return estimate(successes, scores.codes("cluster_id"))
