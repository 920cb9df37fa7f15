"""Within one run: each tool mode against `none`, on the same examples."""

from collections.abc import Iterator

import pandas as pd

from toolgauge.core.metric import Metric
from toolgauge.core.records import ALL_FAMILIES
from toolgauge.metrics.headline import rounded
from toolgauge.metrics.score_table import ScoreTable
from toolgauge.stats.intervals import Floats
from toolgauge.stats.paired import paired_change
from toolgauge.store.metadata import ToolEffect, ToolEffects


def _turn_means(cell: pd.DataFrame, values: Floats) -> pd.DataFrame:
    """A row for each turn of each example, with the mean over its repeats."""
    turns = cell.assign(value=values[cell.index]).dropna(subset="value").groupby(["example", "turn"])
    return turns.agg({"value": "mean", "family": "first", "cluster": "first", "control": "first"})


def _by_family(metric: Metric, without: pd.DataFrame, with_tools: pd.DataFrame) -> Iterator[tuple[str, ToolEffect]]:
    pairs = without.join(with_tools["value"].rename("with_tools"), how="inner")
    for family, part in [(ALL_FAMILIES, pairs[~pairs["control"]]), *pairs.groupby("family", observed=True)]:
        if not part.empty:
            before, after = part["value"].to_numpy(), part["with_tools"].to_numpy()
            scale = metric.scale(max(before.max(), after.max()))
            found = paired_change(after - before, part["cluster"].to_numpy(), scale=scale)
            change, low, high, p = map(rounded, (found.change, found.low, found.high, found.p))
            yield str(family), ToolEffect(change, low, high, p, found.n, bool(part["control"].all()))


def tool_effects(scores: ScoreTable) -> ToolEffects:
    effects: ToolEffects = {}
    for task, of_task in scores.keys.groupby("task", observed=True):
        cells = {str(mode): cell for mode, cell in of_task.groupby("tool_mode", observed=True)}
        without = cells.pop("none", None)
        if without is None or not cells:
            continue
        described = scores.metadata.tasks[str(task)]
        for name in ("success", *described.contrasts):
            values = scores.values(name)
            before = _turn_means(without, values)
            for mode, cell in cells.items():
                for family, effect in _by_family(described.metric(name), before, _turn_means(cell, values)):
                    effects.setdefault(str(task), {}).setdefault(mode, {}).setdefault(family, {})[name] = effect
    return effects
