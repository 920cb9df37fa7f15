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
from toolgauge.stats.intervals import Codes, Floats, estimate
from toolgauge.stats.paired import Moves
from toolgauge.store.metadata import Breakdown, Breakdowns, LabelSuccess, ToolEffect, ToolEffects, VariantChange
from toolgauge.store.stored_file import StoredFile

_COLUMNS = ["task", "tool_mode", "example_id", "turn", "family", "cluster_id", "success"]
_BREAKDOWN_COLUMNS = ["variant_of", "turn_labels", "turn_right_labels", "turn_mistakes"]
_MOST_VALUES = 200  # of one label or kind, which keeps the file small enough for git


def _turn_means(rows: pd.DataFrame, values: Floats) -> pd.DataFrame:
    """Return a row for each turn of each example, with the mean of `values` over its repeats."""
    with_values = rows.assign(value=values[rows.index]).dropna(subset="value")
    by_turn = with_values.groupby(["example", "turn"])
    return by_turn.agg({"value": "mean", "family": "first", "cluster": "first", "control": "first"})


def _tool_effect(metric: Metric, pairs: pd.DataFrame) -> ToolEffect:
    """Return the change in a metric over turns that were asked both without tools and with them."""
    moves = Moves.of(
        pairs["value"].to_numpy(),
        pairs["with_tools"].to_numpy(),
        pairs["cluster"].to_numpy(),
        are_shares=metric.unit == "share",
    )
    low, high = moves.interval()
    return ToolEffect(
        change=rounded(moves.change),
        low=rounded(low),
        high=rounded(high),
        p=rounded(moves.p()),
        n=len(pairs),
        control=bool(pairs["control"].all()),
    )


def _effects_by_family(metric: Metric, without_tools: pd.DataFrame, with_tools: pd.DataFrame) -> dict[str, ToolEffect]:
    """Return what tools change over all families, without the controls, and then in each family."""
    pairs = without_tools.join(with_tools["value"].rename("with_tools"), how="inner")
    effects = {}
    counted_pairs = pairs[~pairs["control"]]
    if not counted_pairs.empty:
        effects[ALL_FAMILIES] = _tool_effect(metric, counted_pairs)
    for family, family_pairs in pairs.groupby("family", observed=True):
        effects[str(family)] = _tool_effect(metric, family_pairs)
    return effects


def tool_effects(scores: ScoreTable) -> ToolEffects:
    """Return how each tool mode changes a task's metrics, for the tasks that also ran without tools."""
    effects: ToolEffects = {}
    for task, task_rows in scores.keys.groupby("task", observed=True):
        rows_by_mode = {str(mode): rows for mode, rows in task_rows.groupby("tool_mode", observed=True)}
        rows_without_tools = rows_by_mode.pop("none", None)
        if rows_without_tools is None or not rows_by_mode:
            continue
        metadata = scores.metadata.tasks[str(task)]
        for name in ("success", *metadata.contrasts):
            values = scores.values(name)
            without_tools = _turn_means(rows_without_tools, values)
            for mode, rows in rows_by_mode.items():
                by_family = _effects_by_family(metadata.metric(name), without_tools, _turn_means(rows, values))
                for family, effect in by_family.items():
                    mode_effects = effects.setdefault(str(task), {}).setdefault(mode, {})
                    mode_effects.setdefault(family, {})[name] = effect
    return effects


def _labels_in(text: object) -> Iterator[tuple[str, str]]:
    """Yield each distinct kind and value in a stored text such as `{"tool": ["search", "book"]}`."""
    for kind, values in msgspec.json.decode(str(text)).items():
        for value in dict.fromkeys(values):
            yield kind, value


def _label_success(successes: Floats, clusters: Codes) -> LabelSuccess:
    figure = estimate(successes, clusters)
    assert figure
    return LabelSuccess(n=figure.n, success=rounded(figure.mean), low=rounded(figure.low), high=rounded(figure.high))


def _commonest(rows_by_value: dict[str, list[int]]) -> list[str]:
    """Return the values that the most turns have, commonest first."""
    values = sorted(rows_by_value, key=lambda value: len(rows_by_value[value]), reverse=True)
    return values[:_MOST_VALUES]


def _success_by(turns: pd.DataFrame) -> dict[str, dict[str, LabelSuccess]]:
    """Return the success rate by kind of label and value. Variants count only if there is nothing else."""
    originals = turns[turns["variant_of"].isna()]
    if not originals.empty:
        turns = originals
    turns = turns.dropna(subset=["success", "turn_labels"])

    # Each turn stands in these arrays twice. The first half has it as it went, for its `turn_labels`. The second
    # has it as a success, for its `turn_right_labels`: those whose own part of the turn was right.
    successes = np.append(turns["success"].to_numpy(), np.ones(len(turns)))
    clusters = np.tile(turns["cluster"], 2)
    rows_by_kind: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for column, offset in (("turn_labels", 0), ("turn_right_labels", len(turns))):
        for text, positions in turns.groupby(column).indices.items():
            for kind, value in _labels_in(text):
                rows_by_kind[kind][value] += [offset + int(position) for position in positions]

    success_by: dict[str, dict[str, LabelSuccess]] = {}
    for kind, rows_by_value in rows_by_kind.items():
        success_by[kind] = {}
        for value in _commonest(rows_by_value):
            rows = rows_by_value[value]
            success_by[kind][value] = _label_success(successes[rows], clusters[rows])
    return success_by


def _mistakes(turns: pd.DataFrame) -> dict[str, dict[str, int]]:
    """Count the turns that made each mistake, by kind and value, commonest first."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for text, count in turns["turn_mistakes"].value_counts().items():
        for kind, value in _labels_in(text):
            counts[kind][value] += count
    return {kind: dict(values.most_common(_MOST_VALUES)) for kind, values in counts.items()}


def _variants(turns: pd.DataFrame) -> dict[str, VariantChange]:
    """Return each derived family's success rate, against that of the examples that it was derived from."""
    by_turn = turns.dropna(subset="success").groupby(["example_id", "turn"], sort=False)
    means = by_turn.agg({"success": "mean", "family": "first", "cluster": "first", "variant_of": "first"})
    means = means.reset_index().astype({"variant_of": str, "example_id": str})
    pairs = means.merge(means, left_on=["variant_of", "turn"], right_on=["example_id", "turn"], suffixes=("", "_base"))
    changes = {}
    for family, family_pairs in pairs.groupby("family", sort=False):
        originals = family_pairs["success_base"].to_numpy()
        variants = family_pairs["success"].to_numpy()
        moves = Moves.of(originals, variants, family_pairs["cluster"].to_numpy())
        low, high = moves.interval()
        changes[str(family)] = VariantChange(
            base=family_pairs["family_base"].iloc[0],
            n=len(family_pairs),
            a=rounded(float(originals.mean())),
            b=rounded(float(variants.mean())),
            change=rounded(moves.change),
            low=rounded(low),
            high=rounded(high),
        )
    return changes


def breakdowns(scores: StoredFile) -> Breakdowns:
    """Return success by label, the commonest mistakes and what each variant changes, by task and tool mode.

    A task whose scores have no labels, mistakes or variants is left out.
    """
    frames = []
    for batch in scores.batches(_COLUMNS + _BREAKDOWN_COLUMNS):
        if any(batch[name].null_count < len(batch) for name in _BREAKDOWN_COLUMNS):
            frames.append(batch.to_pandas())
    if not frames:
        return {}
    all_turns = pd.concat(frames, ignore_index=True).astype({"success": float})
    cluster_codes, _ = pd.factorize(all_turns["cluster_id"])
    all_turns["cluster"] = cluster_codes.astype(np.int32)

    by_task: Breakdowns = {}
    for (task, mode), turns in all_turns.groupby(["task", "tool_mode"], sort=False):
        if turns[_BREAKDOWN_COLUMNS].notna().any(axis=None):
            breakdown = Breakdown(success_by=_success_by(turns), mistakes=_mistakes(turns), variants=_variants(turns))
            by_task.setdefault(str(task), {})[str(mode)] = breakdown
    return by_task
