"""Within one run: success by a scorer's labels, its commonest mistakes, and what each derived family changes."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import msgspec
import numpy as np
import pandas as pd

from toolgauge.metrics.headline import rounded
from toolgauge.stats.intervals import estimate
from toolgauge.stats.paired import paired_change
from toolgauge.store.metadata import Breakdown, Breakdowns, LabelSuccess, VariantChange
from toolgauge.store.stored_file import StoredFile

_COLUMNS = ["task", "tool_mode", "example_id", "turn", "family", "cluster_id", "success"]
_OWN_COLUMNS = ["variant_of", "turn_labels", "turn_mistakes"]
_MOST_VALUES = 200  # of one label or kind, which keeps the file small enough for git


def _values(text: object) -> Iterator[tuple[str, str]]:
    return ((name, value) for name, values in msgspec.json.decode(str(text)).items() for value in dict.fromkeys(values))


def _success_by(turns: pd.DataFrame) -> dict[str, dict[str, LabelSuccess]]:
    originals = turns[turns["variant_of"].isna()]
    turns = (turns if originals.empty else originals).dropna(subset=["success", "turn_labels"])
    rows: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for text, at in turns.groupby("turn_labels").indices.items():
        for name, value in _values(text):
            rows[name][value] += list(at)
    success, clusters = turns["success"].to_numpy(), turns["cluster"].to_numpy()

    def measured(at: list[int]) -> LabelSuccess:
        found = estimate(success[at], clusters[at])
        return LabelSuccess(found.n, *(rounded(each or 0) for each in (found.mean, found.low, found.high)))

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
        found = paired_change(after - before, part["cluster"].to_numpy())
        found = found.agreeing_with(found.p, 0)
        figures = map(rounded, (float(before.mean()), float(after.mean()), found.change, found.low, found.high))
        changes[str(family)] = VariantChange(part["family_base"].iloc[0], found.n, *figures)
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
