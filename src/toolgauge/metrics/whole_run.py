"""One run in a few figures, by which several are ranked and plotted."""

import numpy as np
import pandas as pd

from toolgauge.core.metric import LATENCY
from toolgauge.core.records import FAILURE_STEPS
from toolgauge.metrics.comparison import ComparedRun
from toolgauge.metrics.cost import spread_of
from toolgauge.metrics.leaderboard import Figure
from toolgauge.metrics.side import Side
from toolgauge.stats.intervals import cluster_sums, estimate


def _success(turns: pd.DataFrame) -> Figure | None:
    judged = turns[["cluster_id", "success"]].dropna()
    if judged.empty:
        return None
    totals, sizes = cluster_sums(judged["success"].to_numpy(), pd.factorize(judged["cluster_id"])[0].astype(np.int32))
    found = estimate(totals / sizes, np.arange(len(sizes), dtype=np.int32))
    return Figure(found.mean or 0.0, found.low or 0.0, found.high or 0.0, len(judged))


def whole_run(side: Side) -> ComparedRun:
    failures: dict[str, float] = {step: total for step in FAILURE_STEPS if (total := side.turns[step].sum())}
    tokens, latency = (spread_of(side.turns[name]) for name in ("completion_tokens", LATENCY))
    return ComparedRun(
        name=side.name,
        subject=side.metadata.subject,
        stopped_early=side.stopped_early,
        concurrencies=side.concurrencies,
        success=_success(side.turns),
        fails_most_at=max(failures, key=failures.__getitem__, default=None),
        completion_tokens=tokens.median if tokens else None,
        latency_s=latency.median if latency else None,
        weights_bytes=side.weights_bytes,
    )
