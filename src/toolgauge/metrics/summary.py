"""From one row per turn to the means that are reported, and to the few that DVC tracks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray
from scipy.special import comb

from toolgauge.core.calls import RIGHT_DECISION, VALID_CALLS
from toolgauge.core.metric import COMMON_METRICS
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.core.records import ALL_FAMILIES, Json
from toolgauge.io.csv_text import csv_text
from toolgauge.metrics.score_table import ScoreTable
from toolgauge.stats.figure import Figure, rounded
from toolgauge.stats.intervals import Floats, estimate
from toolgauge.store.metadata import RunMetadata, SummaryRow


@dataclass(frozen=True)
class _Group:
    task: str
    family: str
    tool_mode: str
    seed: int | None
    control: bool
    errors: int
    rows: NDArray[np.intp]
    rows_with_controls: NDArray[np.intp]


def _groups(scores: ScoreTable) -> Iterator[_Group]:
    """Each task and mode, as a whole and by family, over all seeds and by seed."""
    for (task, mode), cell in scores.keys.groupby(["task", "tool_mode"], observed=True):
        for family, part in [(ALL_FAMILIES, cell), *cell.groupby("family", observed=True)]:
            # A family is a control only as a whole. In any other group, the controls are left out.
            control = family != ALL_FAMILIES and bool(part["control"].all())
            by_seed = [(int(str(seed)), rows) for seed, rows in part.groupby("seed", observed=True)]
            for seed, rows in [(None, part), *by_seed]:
                own = rows if control else rows[~rows["control"]]
                if seed is None or not own.empty:
                    positions = own.index.to_numpy(), rows.index.to_numpy()
                    yield _Group(
                        str(task), str(family), str(mode), seed, control, int(own["errored"].sum()), *positions
                    )


def _pass_rates(scores: ScoreTable) -> Iterator[tuple[str, Floats]]:
    """pass@k (any of k samples succeeds) and pass^k (all do), unbiased, on the row of each turn's first repeat."""
    repeat = scores.values("repeat")
    repeats = int(repeat.max()) + 1
    if repeats == 1:
        return
    samples = scores.keys.assign(won=scores.values("success") == 1).groupby(
        ["example", "turn", "tool_mode"], observed=True
    )
    tries, wins = (samples[name].transform("sum").to_numpy() for name in ("scored", "won"))
    for k in sorted({repeats, *(2**power for power in range(1, repeats.bit_length()))}):
        draws = np.where((tries >= k) & (repeat == 0), comb(tries, k), np.nan)
        yield f"pass@{k}", 1 - comb(tries - wins, k) / draws
        yield f"pass^{k}", comb(wins, k) / draws


def _columns(scores: ScoreTable) -> Iterator[tuple[str, Floats]]:
    for name in COMMON_METRICS:
        yield name, scores.values(name)
    yield from _pass_rates(scores)
    for name in scores.metadata.metric_names:
        yield name, scores.values(name)
    for column, names in {"failed_at": FAILURE_STEPS, "status": ("truncated", "turn_limit", "unparsable")}.items():
        labels = scores.labels(column)
        for name in names:
            yield f"{column}.{name}", np.where(scores.keys["scored"], labels == name, np.nan)


def summarise(scores: ScoreTable) -> list[SummaryRow]:
    metadata, clusters = scores.metadata, scores.keys["cluster"].to_numpy()
    by_group: list[tuple[_Group, list[SummaryRow]]] = [(group, []) for group in _groups(scores)]
    for name, values in _columns(scores):
        for group, rows in by_group:
            task = metadata.tasks[group.task]
            if name in metadata.metric_names and name not in task.metrics:
                continue
            at = group.rows_with_controls if name == task.own_verdict else group.rows
            own = values[at]
            found = estimate(own, clusters[at], task.metric(name).scale(np.nanmax(own, initial=0)))
            figures: tuple[Any, Any, Any, int] = astuple(found) if found else (None, None, None, 0)
            sizes = int(np.count_nonzero(np.bincount(clusters[at], ~np.isnan(own)))), group.errors, group.control
            where = group.task, group.family, group.tool_mode, group.seed, name
            rows.append(SummaryRow(*where, *figures, *sizes, metadata.subject))
    return [row for _, rows in by_group for row in rows]


def plot(summary: list[SummaryRow]) -> str:
    """CSV, with a bar for each task and tool mode."""
    rows = []
    for row in summary:
        if (row.metric, row.family, row.seed) == ("success", ALL_FAMILIES, None) and row.n:
            figures = (rounded(value or 0) for value in (row.mean, row.low, row.high))
            rows.append([f"{row.task} {row.tool_mode}", *figures, row.subject])
    return csv_text(["task_and_mode", "success", "low", "high", "subject"], rows)


def success_figures(success: Figure | None) -> Json:
    """A success with its 95% interval, under the keys of metrics.json."""
    if success is None:
        return dict.fromkeys(("success", "success_low", "success_high"))
    return {
        "success": rounded(success.mean),
        "success_low": rounded(success.low),
        "success_high": rounded(success.high),
    }


def headline(summary: list[SummaryRow], metadata: RunMetadata) -> Json:
    tasks: Json = {}
    for row in summary:
        if row.seed is not None or not (row.family == ALL_FAMILIES or row.control):
            continue
        cell = tasks.setdefault(row.task, {}).setdefault(row.tool_mode, {"errors": 0})
        if metadata.agent:
            cell["scripted_agent"] = metadata.agent
        figures = cell.setdefault("control", {}).setdefault(row.family, {}) if row.control else cell
        if row.metric == "success":
            figures["n"] = row.n
            cell["errors"] += row.errors
        task = metadata.tasks[row.task]
        of_calls = () if row.control else (RIGHT_DECISION, VALID_CALLS)
        highlighted = row.metric in (*task.highlights, *task.harness_metrics, *of_calls) and row.n
        always_shown = row.metric in COMMON_METRICS or row.metric.startswith(("pass@", "pass^"))
        if highlighted or (always_shown and not row.control):
            figures[row.metric] = None if row.mean is None else rounded(row.mean)
            if row.metric == "success":
                figures |= success_figures(row.figure)
    return tasks
