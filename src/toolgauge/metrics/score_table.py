"""A run's scores, tokens and latencies. Columns are read one at a time, which is how a million rows stay small."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from toolgauge.core.metric import FIRST_TOKEN, LATENCY, TIME_METRICS, TOKEN_METRICS
from toolgauge.core.records import SCORED
from toolgauge.stats.figure import Figure
from toolgauge.stats.intervals import Codes, Floats, estimate
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES
from toolgauge.store.stored_file import StoredFile

TURN_OF_EPISODE = ["example_id", "tool_mode", "repeat", "turn"]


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


class Spread(Struct, frozen=True):
    median: float
    p95: float


Costs = dict[str, Spread]  # by metric


def spread_of(values: "pd.Series[float]") -> Spread | None:
    known = values.dropna()
    return None if known.empty else Spread(*(round(float(value), 4) for value in np.quantile(known, [0.5, 0.95])))


def turn_latencies(run: StoredRun, keys: list[str]) -> pd.DataFrame:
    """A row for each turn, with its first request's first token, and the sum of its latencies if all were timed."""
    table = run.timings.table([*dict.fromkeys([*keys, *TURN_OF_EPISODE]), *TIME_METRICS]) if run.timings else None
    if not table:
        return pd.DataFrame({name: [] for name in (*keys, *TIME_METRICS)})
    # A turn's requests stand together, so a change in any of these columns marks the next turn.
    starts = np.zeros(len(table), dtype=bool)
    starts[0] = True
    for name in TURN_OF_EPISODE:
        codes = np.asarray(table[name].dictionary_encode().combine_chunks().indices)
        starts[1:] |= codes[1:] != codes[:-1]
    first = np.flatnonzero(starts)
    sums = np.add.reduceat(np.array(table[LATENCY], dtype=np.float64), first)
    return pd.DataFrame(table.select([*keys, FIRST_TOKEN]).take(first).to_pandas()).assign(**{LATENCY: sums})


def concurrencies(run: StoredRun) -> tuple[int, ...]:
    """Those at which the run's latencies were taken. A reply from the journal keeps its own."""
    if run.timings is None:
        return ()
    return tuple(sorted(run.timings.table(["concurrency"])["concurrency"].drop_null().unique().to_pylist()))


def run_costs(run: StoredRun) -> dict[tuple[str, str], Costs]:
    """By task and tool mode."""
    scores, cell = ScoreTable(run.file(OUTCOMES)), ["task", "tool_mode"]
    tokens = pd.DataFrame({name: scores.labels(name) for name in cell} | {n: scores.values(n) for n in TOKEN_METRICS})
    costs: dict[tuple[str, str], Costs] = {}
    for turns, names in ((tokens, TOKEN_METRICS), (turn_latencies(run, cell), TIME_METRICS)):
        for (task, mode), part in turns.groupby(cell, observed=True, sort=False):
            found = {name: spread for name in names if (spread := spread_of(part[name]))}
            if found:
                costs.setdefault((str(task), str(mode)), {}).update(found)
    return costs


def overall_success(run: StoredRun) -> Figure | None:
    """Over every task and tool mode, without the controls. It is the figure that the gate compares."""
    scores = ScoreTable(run.file(OUTCOMES))
    successes = np.where(scores.values("control") == 1, np.nan, scores.values("success"))
    return estimate(successes, scores.codes("cluster_id"))
