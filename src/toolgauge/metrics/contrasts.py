"""Within one run: what each tool mode and each derived family changes, success by label, and common mistakes."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec
import numpy as np
import pandas as pd

from toolgauge.core.metric import Metric
from toolgauge.core.records import ALL_FAMILIES
from toolgauge.metrics.score_table import ScoreTable
from toolgauge.stats.figure import rounded
from toolgauge.stats.intervals import Floats, estimate
from toolgauge.stats.paired import Moves
from toolgauge.store.metadata import Breakdown, Breakdowns, LabelSuccess, ToolEffect, ToolEffects, VariantChange
from toolgauge.store.stored_file import StoredFile

_COLUMNS = ["task", "tool_mode", "example_id", "turn", "family", "cluster_id", "success"]
_OWN_COLUMNS = ["variant_of", "turn_labels", "turn_right_labels", "turn_mistakes"]
_MOST_VALUES = 200  # of one label or kind, which keeps the file small enough for git


def _turn_means(cell: pd.DataFrame, values: Floats) -> pd.DataFrame:
    """A row for each turn of each example, with the mean over its repeats."""
    turns = cell.assign(value=values[cell.index]).dropna(subset="value").groupby(["example", "turn"])
    return turns.agg({"value": "mean", "family": "first", "cluster": "first", "control": "first"})


def _by_family(metric: Metric, without: pd.DataFrame, with_tools: pd.DataFrame) -> Iterator[tuple[str, ToolEffect]]:
    pairs = without.join(with_tools["value"].rename("with_tools"), how="inner")
    for family, part in [(ALL_FAMILIES, pairs[~pairs["control"]]), *pairs.groupby("family", observed=True)]:
        if not part.empty:
            before, after, clusters = (part[name].to_numpy() for name in ("value", "with_tools", "cluster"))
            moves = Moves.of(before, after, clusters, are_shares=metric.unit == "share")
            change, low, high, p = map(rounded, (moves.change, *moves.interval(), moves.p()))
            yield str(family), ToolEffect(change, low, high, p, len(part), bool(part["control"].all()))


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


def _values(text: object) -> Iterator[tuple[str, str]]:
    return ((name, value) for name, values in msgspec.json.decode(str(text)).items() for value in dict.fromkeys(values))


def _success_by(turns: pd.DataFrame) -> dict[str, dict[str, LabelSuccess]]:
    originals = turns[turns["variant_of"].isna()]
    turns = (turns if originals.empty else originals).dropna(subset=["success", "turn_labels"])
    rows: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    # Each turn stands here twice: as it went, and as a success, for the labels whose own part of it was right.
    success, clusters = np.append(turns["success"].to_numpy(), np.ones(len(turns))), np.tile(turns["cluster"], 2)
    for start, column in ((0, "turn_labels"), (len(turns), "turn_right_labels")):
        for text, at in turns.groupby(column).indices.items():
            for name, value in _values(text):
                rows[name][value] += [start + int(each) for each in at]

    def measured(at: list[int]) -> LabelSuccess:
        found = estimate(success[at], clusters[at])
        assert found
        return LabelSuccess(found.n, *map(rounded, (found.mean, found.low, found.high)))

    return {
        name: {value: measured(values[value]) for value in sorted(values, key=lambda v: -len(values[v]))[:_MOST_VALUES]}
        for name, values in rows.items()
    }


def _mistakes(turns: pd.DataFrame) -> dict[str, dict[str, int]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for text, count in turns["turn_mistakes"].value_counts().items():
        for kind, value in _values(text):
            counts[kind][value] += count
    return {kind: dict(values.most_common(_MOST_VALUES)) for kind, values in counts.items()}


def _variants(turns: pd.DataFrame) -> dict[str, VariantChange]:
    firsts = dict.fromkeys(("family", "cluster", "variant_of"), "first")
    means = (
        turns.dropna(subset="success").groupby(["example_id", "turn"], sort=False).agg({"success": "mean", **firsts})
    )
    means = means.reset_index().astype({"variant_of": str, "example_id": str})
    pairs = means.merge(means, left_on=["variant_of", "turn"], right_on=["example_id", "turn"], suffixes=("", "_base"))
    changes = {}
    for family, part in pairs.groupby("family", sort=False):
        before, after = part["success_base"].to_numpy(), part["success"].to_numpy()
        moves = Moves.of(before, after, part["cluster"].to_numpy())
        figures = map(rounded, (float(before.mean()), float(after.mean()), moves.change, *moves.interval()))
        changes[str(family)] = VariantChange(part["family_base"].iloc[0], len(part), *figures)
    return changes


def breakdowns(scores: StoredFile) -> Breakdowns:
    """Only for the tasks whose scores have labels or variants."""
    parts = []
    for batch in scores.batches(_COLUMNS + _OWN_COLUMNS):
        if any(batch[name].null_count < len(batch) for name in _OWN_COLUMNS):
            parts.append(batch.to_pandas())
    found: Breakdowns = {}
    if parts:
        turns = pd.concat(parts, ignore_index=True).astype({"success": float})
        turns["cluster"] = pd.factorize(turns["cluster_id"])[0].astype(np.int32)
        for (task, mode), cell in turns.groupby(["task", "tool_mode"], sort=False):
            if cell[_OWN_COLUMNS].notna().any(axis=None):
                found.setdefault(str(task), {})[str(mode)] = Breakdown(
                    _success_by(cell), _mistakes(cell), _variants(cell)
                )
    return found
