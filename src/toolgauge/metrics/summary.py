"""From one row per turn to the means that are reported, and to the few that DVC tracks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import comb

from toolgauge.core.calls import RIGHT_DECISION, VALID_CALLS
from toolgauge.core.metric import COMMON_METRICS
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.core.records import ALL_FAMILIES, Json
from toolgauge.io.csv_text import csv_text
from toolgauge.metrics.score_table import ScoreTable
from toolgauge.stats.figure import Figure, rounded
from toolgauge.stats.intervals import Codes, Floats, estimate
from toolgauge.store.metadata import RunMetadata, SummaryRow, TaskMetadata

_REPORTED_STATUSES = ("truncated", "turn_limit", "unparsable")


@dataclass(frozen=True)
class _Group:
    """The turns over which one mean is taken."""

    task: str
    family: str
    tool_mode: str
    seed: int | None  # None for all seeds together
    control: bool
    errors: int
    rows: NDArray[np.intp]  # positions in the table of scores
    rows_with_controls: NDArray[np.intp]


def _groups_of_family(task: str, tool_mode: str, family: str, turns: pd.DataFrame) -> Iterator[_Group]:
    """Yield a family's group over all seeds, and then that of each seed in which it has turns that count."""
    # A family is a control only as a whole. In any other group, the controls are left out.
    is_control = family != ALL_FAMILIES and bool(turns["control"].all())
    turns_by_seed: dict[int | None, pd.DataFrame] = {None: turns}
    for seed_label, seed_turns in turns.groupby("seed", observed=True):
        turns_by_seed[int(str(seed_label))] = seed_turns

    for seed, seed_turns in turns_by_seed.items():
        counted_turns = seed_turns if is_control else seed_turns[~seed_turns["control"]]
        if seed is not None and counted_turns.empty:
            continue
        yield _Group(
            task=task,
            family=family,
            tool_mode=tool_mode,
            seed=seed,
            control=is_control,
            errors=int(counted_turns["errored"].sum()),
            rows=counted_turns.index.to_numpy(),
            rows_with_controls=seed_turns.index.to_numpy(),
        )


def _groups(scores: ScoreTable) -> Iterator[_Group]:
    """Yield the groups of each task and tool mode: first over all of its families, and then by family."""
    for (task, mode), turns in scores.keys.groupby(["task", "tool_mode"], observed=True):
        yield from _groups_of_family(str(task), str(mode), ALL_FAMILIES, turns)
        for family, family_turns in turns.groupby("family", observed=True):
            yield from _groups_of_family(str(task), str(mode), str(family), family_turns)


def _pass_rates(scores: ScoreTable) -> Iterator[tuple[str, Floats]]:
    """Yield unbiased estimates of pass@k (any of k repeats succeeds) and pass^k (all do), if the run has repeats.

    k is each power of two up to the number of repeats, and that number itself. A turn's value stands on the row of
    its first repeat, and its other rows are NaN.
    """
    repeat = scores.values("repeat")
    repeats = int(repeat.max()) + 1
    if repeats == 1:
        return
    rows = scores.keys.assign(succeeded=scores.values("success") == 1)
    by_turn = rows.groupby(["example", "turn", "tool_mode"], observed=True)
    attempts = by_turn["scored"].transform("sum").to_numpy()
    successes = by_turn["succeeded"].transform("sum").to_numpy()
    powers_of_two = {2**power for power in range(1, repeats.bit_length())}
    for k in sorted(powers_of_two | {repeats}):
        ways_to_draw = np.where((attempts >= k) & (repeat == 0), comb(attempts, k), np.nan)
        yield f"pass@{k}", 1 - comb(attempts - successes, k) / ways_to_draw
        yield f"pass^{k}", comb(successes, k) / ways_to_draw


def _columns(scores: ScoreTable) -> Iterator[tuple[str, Floats]]:
    """Yield the name of each metric to report, with its value in every turn. NaN means that it does not apply."""
    for name in COMMON_METRICS:
        yield name, scores.values(name)
    yield from _pass_rates(scores)
    for name in scores.metadata.metric_names:
        yield name, scores.values(name)
    for column, names in (("failed_at", FAILURE_STEPS), ("status", _REPORTED_STATUSES)):
        labels = scores.labels(column)
        for name in names:
            yield f"{column}.{name}", np.where(scores.keys["scored"], labels == name, np.nan)


def _summary_row(group: _Group, metric: str, values: Floats, clusters: Codes, metadata: RunMetadata) -> SummaryRow:
    """Return one metric's mean over one group. `values` and `clusters` cover the whole run."""
    task = metadata.tasks[group.task]
    # A benchmark's own verdict counts the controls too, as its published figures do.
    rows = group.rows_with_controls if metric == task.own_verdict else group.rows
    group_values = values[rows]
    group_clusters = clusters[rows]
    scale = task.metric(metric).scale(np.nanmax(group_values, initial=0))
    figure = estimate(group_values, group_clusters, scale)
    values_per_cluster = np.bincount(group_clusters, ~np.isnan(group_values))
    return SummaryRow(
        task=group.task,
        family=group.family,
        tool_mode=group.tool_mode,
        seed=group.seed,
        metric=metric,
        mean=figure.mean if figure else None,
        low=figure.low if figure else None,
        high=figure.high if figure else None,
        n=figure.n if figure else 0,
        clusters=int(np.count_nonzero(values_per_cluster)),
        errors=group.errors,
        control=group.control,
        subject=metadata.subject,
    )


def summarise(scores: ScoreTable) -> list[SummaryRow]:
    """Return the rows of metrics.parquet: each metric's mean, by task, tool mode, family and seed."""
    metadata = scores.metadata
    clusters = scores.keys["cluster"].to_numpy()
    groups = list(_groups(scores))
    rows_by_group: list[list[SummaryRow]] = [[] for _ in groups]
    # The metrics are the outer loop, so that only one column is in memory at a time.
    for metric, values in _columns(scores):
        is_task_specific = metric in metadata.metric_names
        for group, rows in zip(groups, rows_by_group, strict=True):
            if is_task_specific and metric not in metadata.tasks[group.task].metrics:
                continue
            rows.append(_summary_row(group, metric, values, clusters, metadata))
    return list(chain.from_iterable(rows_by_group))


def plot(summary: list[SummaryRow]) -> str:
    """Return the CSV that DVC plots, with the success rate of each task and tool mode."""
    rows = []
    for row in summary:
        is_task_success = row.metric == "success" and row.family == ALL_FAMILIES and row.seed is None
        if is_task_success and row.n:
            figures = (rounded(value or 0) for value in (row.mean, row.low, row.high))
            rows.append([f"{row.task} {row.tool_mode}", *figures, row.subject])
    return csv_text(["task_and_mode", "success", "low", "high", "subject"], rows)


def success_figures(success: Figure | None) -> Json:
    """Return a success rate and its 95% confidence interval, under the names that metrics.json gives them."""
    if success is None:
        return dict.fromkeys(("success", "success_low", "success_high"))
    return {
        "success": rounded(success.mean),
        "success_low": rounded(success.low),
        "success_high": rounded(success.high),
    }


def _is_in_headline(row: SummaryRow, task: TaskMetadata) -> bool:
    """Return whether metrics.json has this row's metric. A control has only those that its task singles out."""
    has_value = row.n > 0
    if has_value and row.metric in (*task.highlights, *task.harness_metrics):
        return True
    if row.control:
        return False
    if row.metric in COMMON_METRICS or row.metric.startswith(("pass@", "pass^")):
        return True
    return has_value and row.metric in (RIGHT_DECISION, VALID_CALLS)


def headline(summary: list[SummaryRow], metadata: RunMetadata) -> Json:
    """Return the few figures of metrics.json, by task and tool mode. A control family's stand under `control`."""
    tasks: Json = {}
    for row in summary:
        is_task_or_control = row.family == ALL_FAMILIES or row.control
        if row.seed is not None or not is_task_or_control:
            continue
        mode_figures = tasks.setdefault(row.task, {}).setdefault(row.tool_mode, {"errors": 0})
        if metadata.agent:
            mode_figures["scripted_agent"] = metadata.agent
        figures = mode_figures
        if row.control:
            figures = mode_figures.setdefault("control", {}).setdefault(row.family, {})
        if row.metric == "success":
            figures["n"] = row.n
            mode_figures["errors"] += row.errors
        if _is_in_headline(row, metadata.tasks[row.task]):
            figures[row.metric] = None if row.mean is None else rounded(row.mean)
            if row.metric == "success":
                figures.update(success_figures(row.figure))
    return tasks
