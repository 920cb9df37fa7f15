"""From a row a turn to the means that are reported."""

import csv
import io
from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
from scipy.special import comb

from toolgauge import store
from toolgauge.intervals import Floats, estimate
from toolgauge.metrics.rows import Index, Rows
from toolgauge.records import LINKS, TOOL_MODES, Json

ALL = "all"
SUMMARY_SCHEMA = store.schema(
    task=str, family=str, tool_mode=str, seed=int, metric=str, mean=float, low=float, high=float,
    n=int, clusters=int, errors=int, control=bool, subject=str,
)  # fmt: skip


def rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4) + 0.0


def _groups(rows: Rows) -> Iterator[tuple[Json, Index]]:
    """Each task and mode, by family and as a whole, by seed and over all seeds (a null seed)."""
    for task, mode, cell in rows.cells():
        parts = [(ALL, cell[~rows.control[cell]]), *rows.labels("family").split(cell)]
        for family, part in parts:
            control = bool(len(part) and rows.control[part].all())
            for seed, index in [(None, part), *rows.labels("seed").split(part)]:
                names = {"task": task, "family": family, "tool_mode": mode, "seed": seed, "control": control}
                yield names | {"errors": int((~rows.scored[index]).sum())}, index


def _pass_rates(rows: Rows) -> Iterator[tuple[str, Floats]]:
    """pass@k (any of k samples succeeds) and pass^k (all do), unbiased, on the first row of each unit."""
    repeats = int(rows.numbers("repeat").max()) + 1
    if repeats == 1:
        return
    units = rows.units * len(TOOL_MODES) + rows.labels("tool_mode").codes
    _, first, inverse = np.unique(units, return_index=True, return_inverse=True)
    tries, wins = np.bincount(inverse, rows.scored), np.bincount(inverse, rows.numbers("success") == 1)
    for k in sorted({repeats, *(2**power for power in range(1, repeats.bit_length()))}):
        draws = np.where(tries >= k, comb(tries, k), np.nan)
        for name, rate in ((f"pass@{k}", 1 - comb(tries - wins, k) / draws), (f"pass^{k}", comb(wins, k) / draws)):
            values = np.full(len(units), np.nan)
            values[first] = rate
            yield name, values


def _columns(rows: Rows) -> Iterator[tuple[str, Floats, list[str]]]:
    """Each metric, its values, and the tasks that have it."""
    tasks = rows.about["tasks"]
    for name in ("success", "reward"):
        yield name, rows.numbers(name), list(tasks)
    for name, values in _pass_rates(rows):
        yield name, values, list(tasks)
    for name in dict.fromkeys(name for task in tasks.values() for name in task["metrics"]):
        yield name, rows.numbers(name), [task for task, about in tasks.items() if name in about["metrics"]]
    shares = {"failed_at": LINKS, "status": ("truncated", "turn_limit", "unparsable")}
    for column, names in shares.items():
        for name in names:
            yield (
                f"{column}.{name}",
                np.where(rows.scored, rows.labels(column).among(name), np.nan),
                list(tasks),
            )


def summarise(rows: Rows) -> list[Json]:
    groups = list(_groups(rows))
    clusters = rows.labels("cluster_id").codes
    by_group: list[list[Json]] = [[] for _ in groups]
    for metric, values, tasks in _columns(rows):
        for found, (names, index) in zip(by_group, groups, strict=True):
            if names["task"] in tasks:
                figures = asdict(estimate(values[index], clusters[index]))
                found.append(names | figures | {"metric": metric, "subject": rows.about["subject"]})
    return [row for found in by_group for row in found]


def _is_headline(metric: str) -> bool:
    return metric in ("success", "reward") or metric.startswith(("pass@", "pass^"))


def plot(summary: list[Json]) -> str:
    """The CSV behind `dvc plots`: a bar for each task and tool mode."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["task_and_mode", "success", "low", "high", "subject"])
    for row in summary:
        if (row["metric"], row["family"], row["seed"]) == ("success", ALL, None) and row["n"]:
            name, subject = (_as_text(cell) for cell in (f"{row['task']} {row['tool_mode']}", row["subject"]))
            writer.writerow([name, *(rounded(row[key]) for key in ("mean", "low", "high")), subject])
    return text.getvalue()


def _as_text(cell: str) -> str:
    # A spreadsheet would run a cell that starts like a formula.
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def headline(summary: list[Json], about: Json) -> Json:
    """The contents of metrics.json."""
    tasks: Json = {}
    for row in summary:
        if row["seed"] is not None or not (row["family"] == ALL or row["control"]):
            continue
        cell = tasks.setdefault(row["task"], {}).setdefault(row["tool_mode"], {"errors": 0})
        if about["agent"]:
            cell["scripted_agent"] = about["agent"]
        figures = cell.setdefault("control", {}).setdefault(row["family"], {}) if row["control"] else cell
        metric = row["metric"]
        if metric == "success":
            figures["n"] = row["n"]
            cell["errors"] += row["errors"]
        highlighted = metric in about["tasks"][row["task"]]["highlights"] and row["n"]
        if highlighted or (_is_headline(metric) and not row["control"]):
            figures[metric] = rounded(row["mean"])
    return tasks
