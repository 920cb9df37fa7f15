"""The few figures that DVC tracks: metrics.json, and the data of `dvc plots`."""

import csv
import io

from toolgauge.core.calls import RIGHT_DECISION, VALID_CALLS
from toolgauge.core.metric import COMMON_METRICS
from toolgauge.core.records import ALL_FAMILIES, Json
from toolgauge.metrics.leaderboard import standings
from toolgauge.store.metadata import RunMetadata, SummaryRow


def rounded(value: float) -> float:
    return round(value, 4) + 0.0  # which turns -0.0 into 0.0


def _as_text(cell: str) -> str:
    # A spreadsheet would run a cell that starts like a formula.
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def plot(summary: list[SummaryRow]) -> str:
    """CSV, with a bar for each task and tool mode."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["task_and_mode", "success", "low", "high", "subject"])
    for row in summary:
        if (row.metric, row.family, row.seed) == ("success", ALL_FAMILIES, None) and row.n:
            figures = (rounded(value or 0) for value in (row.mean, row.low, row.high))
            writer.writerow([_as_text(f"{row.task} {row.tool_mode}"), *figures, _as_text(row.subject)])
    return text.getvalue()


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
    for each in standings(summary, metadata):
        cell = tasks[each.task][each.tool_mode]
        for name, found in (("categories", each.categories), ("averages", each.averages)):
            cell[name] = {key: rounded(figure.mean) for key, figure in found.items()}
        if each.withheld and (board := metadata.tasks[each.task].leaderboard):
            cell.pop(board.metric, None)
    return tasks
