"""Tokens and latency, for each turn."""

import numpy as np
import pandas as pd
from msgspec import Struct

from toolgauge.core.metric import FIRST_TOKEN, LATENCY, TIME_METRICS, TOKEN_METRICS
from toolgauge.metrics.score_table import ScoreTable
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES

TURN_OF_EPISODE = ["example_id", "tool_mode", "repeat", "turn"]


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
