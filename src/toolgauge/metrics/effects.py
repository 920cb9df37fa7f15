"""Within one run: each tool mode against `none`, on the same examples."""

from collections.abc import Iterator

import numpy as np

from toolgauge.intervals import Floats
from toolgauge.metrics.paired import paired_change
from toolgauge.metrics.rows import Index, Rows
from toolgauge.metrics.summary import ALL, rounded
from toolgauge.records import Json


def _unit_means(rows: Rows, values: Floats, index: Index) -> tuple[Index, Index, Floats]:
    """Each turn of each example, one of its rows, and its mean over the repeats."""
    index = index[~np.isnan(values[index])]
    units, first, inverse = np.unique(rows.units[index], return_index=True, return_inverse=True)
    return units, index[first], np.bincount(inverse, values[index]) / np.bincount(inverse)


def _by_family(rows: Rows, values: Floats, plain: Index, tooled: Index) -> Iterator[tuple[str, Json]]:
    (units, where, before), (others, _, after) = (_unit_means(rows, values, index) for index in (plain, tooled))
    _, left, right = np.intersect1d(units, others, assume_unique=True, return_indices=True)
    paired = where[left]
    gains = np.zeros(len(values))
    gains[paired] = after[right] - before[left]
    for family, index in [(ALL, paired[~rows.control[paired]]), *rows.labels("family").split(paired)]:
        if len(index):
            found = paired_change(gains[index], rows.labels("cluster_id").codes[index])
            figures = {name: rounded(getattr(found, name)) for name in ("change", "low", "high", "p")}
            yield family, figures | {"n": found.n, "control": bool(rows.control[index].all())}


def tool_effects(rows: Rows) -> Json:
    """{task: {tool_mode: {family: {metric: figures}}}}"""
    cells = {(task, mode): index for task, mode, index in rows.cells()}
    effects: Json = {}
    for (task, mode), index in cells.items():
        if mode != "none" and (task, "none") in cells:
            for metric in ("success", *rows.about["tasks"][task]["contrasts"]):
                for family, figures in _by_family(rows, rows.numbers(metric), cells[task, "none"], index):
                    effects.setdefault(task, {}).setdefault(mode, {}).setdefault(family, {})[metric] = figures
    return effects
