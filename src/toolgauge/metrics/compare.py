"""Two runs, paired example by example."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from toolgauge import store
from toolgauge.config import differences
from toolgauge.errors import InputError, suggest
from toolgauge.folder import OUTCOMES, RUN, Folder
from toolgauge.metrics.paired import ALPHA, Change, holm, paired_change
from toolgauge.records import LINKS, TOOL_MODES, Json

_CELL = ["task", "tool_mode"]
_UNIT = [*_CELL, "example_id", "turn"]
_FACTS = ["cluster_id", "family", "prompt_hash"]


@dataclass(frozen=True)
class Side:
    name: str
    about: Json
    settings: Json
    units: pd.DataFrame  # a row for each turn of each example, with means over its repeats
    errors: int
    truncated: int


def load_side(name: str, folder: Folder, metric: str) -> Side:
    about = store.read_about(folder / OUTCOMES)
    known = dict.fromkeys(["success", "reward", *(m for task in about["tasks"].values() for m in task["metrics"])])
    if metric not in known:
        raise InputError(f"{name} has no metric {metric!r}. {suggest(metric, known)}")
    columns = list(dict.fromkeys([*_UNIT, *_FACTS, "control", "status", "failed_at", "success", metric]))
    rows = store.read_table(folder / OUTCOMES, columns).to_pandas()
    errors = int(rows["success"].isna().sum())
    rows = rows[~rows["control"]]
    value = rows[metric].astype(float)
    links = {link: (rows["failed_at"] == link).astype(float).where(value.notna()) for link in LINKS}
    units = rows.assign(value=value, **links).groupby(_UNIT + _FACTS, sort=False)[["value", *LINKS]].mean()

    settings: Json = {}
    if (folder / RUN).exists():
        record = store.read_record(folder / RUN)
        settings = {key: value for key, value in record["config"].items() if key != "out"}
        settings["resolved"] = {key: record[key] or {} for key in ("engine", "model")}
    return Side(name, about, settings, units.reset_index(), errors, int((rows["status"] == "truncated").sum()))


def _warnings(a: Side, b: Side, shared: pd.DataFrame) -> Iterator[str]:
    for side in (a, b):
        if side.about["agent"]:
            yield f"{side.name} is the {side.about['subject']}."
        if side.errors:
            yield f"{side.errors} turns of {side.name} errored. They are left out, which may bias the rest."
        if side.truncated:
            yield f"{side.truncated} turns of {side.name} ran out of tokens or context; a higher limit may help."
        if alone := len(side.units) - len(shared):
            yield f"The examples or tool modes differ: {alone} turns are only in {side.name}, and are left out."
    shots = [side.settings.get("shots") for side in (a, b)]
    if None not in shots and shots[0] != shots[1] and not (a.about["agent"] or b.about["agent"]):
        yield (
            f"{a.name} had {shots[0]} worked examples before each question (shots), and {b.name} had {shots[1]}. "
            "That alone can change the scores. To compare two models, run both with the same shots."
        )
    if reworded := shared.loc[shared["prompt_hash_a"] != shared["prompt_hash_b"], "example_id"].nunique():
        yield f"The prompts differ on {reworded} paired examples."
    for task in shared["task"].unique():
        if a.about["tasks"][task]["scorer"] != b.about["tasks"][task]["scorer"]:
            yield f"The scorer versions of {task} differ, so a change may be the scorer's and not the model's."


def _why_nothing_pairs(a: Side, b: Side, shared: pd.DataFrame, metric: str) -> str:
    cells = [sorted({f"{task}/{mode}" for task, mode in side.units[_CELL].to_numpy()}) for side in (a, b)]
    if not set(cells[0]) & set(cells[1]):
        return f"{a.name} ran {', '.join(cells[0])} and {b.name} ran {', '.join(cells[1])}. Run the same on both."
    if shared.empty:
        return "they share no example. Use the same seed and the same task settings on both sides."
    return f"no shared example has a value of {metric} on both sides. Mend the errors, or choose another metric."


def _flipped(pairs: pd.DataFrame) -> list[Json]:
    named = pairs[["example_id", "family", "turn", "value_a", "value_b"]].rename(
        columns={"value_a": "a", "value_b": "b"}
    )
    largest_first = named.loc[(named["a"] - named["b"]).abs().sort_values(ascending=False, kind="stable").index]
    return [{str(key): value for key, value in row.items()} for row in largest_first.to_dict("records")]


def _test(pairs: pd.DataFrame, margin: float) -> Change:
    clusters = pd.factorize(pairs["cluster_id_a"])[0].astype(np.int32)
    return paired_change((pairs["value_b"] - pairs["value_a"]).to_numpy(), clusters, margin)


def _describe(pairs: pd.DataFrame, found: Change, corrected: float, alpha: float, margin: float, sign: int) -> Json:
    gain = sign * (pairs["value_b"] - pairs["value_a"])
    detectable = found.detectable(alpha)
    verdict = "no clear change"
    if corrected < ALPHA:
        verdict = "better" if sign * found.change > 0 else "worse"
    return {
        "verdict": verdict,
        "a": float(pairs["value_a"].mean()),
        "b": float(pairs["value_b"].mean()),
        **{name: getattr(found, name) for name in ("n", "clusters", "change", "low", "high", "p")},
        "p_corrected": corrected,
        "detectable": None if detectable is None or detectable + margin > 1 else detectable + margin,
        "lower_is_better": sign < 0,
        "failed_at": {link: {side: float(pairs[f"{link}_{side}"].mean()) for side in "ab"} for link in LINKS},
        "flipped": {"worse": _flipped(pairs[gain < -1e-9]), "better": _flipped(pairs[gain > 1e-9])},
    }


def compare(a: Side, b: Side, metric: str, margin: float) -> Json:
    shared = a.units.merge(b.units, on=[*_UNIT, "family"], suffixes=("_a", "_b"))
    cells = list(shared.dropna(subset=["value_a", "value_b"]).groupby(_CELL, sort=False))
    cells.sort(key=lambda cell: (list(b.about["tasks"]).index(cell[0][0]), TOOL_MODES.index(cell[0][1])))
    if not cells:
        raise InputError(f"Nothing pairs: {_why_nothing_pairs(a, b, shared, metric)}")
    changes = [_test(pairs, margin) for _, pairs in cells]
    rows = []
    for ((task, mode), pairs), found, corrected in zip(cells, changes, holm([c.p for c in changes]), strict=True):
        sign = -1 if metric in b.about["tasks"][task]["lower_is_better"] else 1
        rows.append(
            {"task": task, "tool_mode": mode} | _describe(pairs, found, corrected, ALPHA / len(cells), margin, sign)
        )
    return {
        **{label: {"name": side.name, "subject": side.about["subject"]} for label, side in (("a", a), ("b", b))},
        "metric": metric,
        "margin": margin,
        "regression": any(row["verdict"] == "worse" for row in rows),
        "comparisons": rows,
        "config_differences": {key: {"a": x, "b": y} for key, (x, y) in differences(a.settings, b.settings).items()},
        "warnings": list(_warnings(a, b, shared)),
    }
