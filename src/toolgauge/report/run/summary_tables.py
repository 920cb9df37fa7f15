"""A run's summary as the screen and the page show it: the overall figure, the families, and the tasks."""

from dataclasses import replace

from toolgauge.core.metric import amount, counted, percent
from toolgauge.io.console import listed
from toolgauge.report.render.tables import Cell, Table, absent, cells, linked, share_cell, without_absent_columns
from toolgauge.report.render.transcripts import BROKEN_CALL, CALLED_WRONGLY, TRIED_TO_WRITE
from toolgauge.report.run.summary import FamilySummary, RunSummary, TaskSummary
from toolgauge.stats.figure import Figure

SUCCESS = "success [95% CI]"
WHEN_TO_CALL = "knew when to call"
BEATS_SHORTCUT = "beats best shortcut"
TOP_FAILURE = "top failure"
MEDIAN_TOKENS = "median tokens written"
MEDIAN_SECONDS = "median seconds"
HEADER_MEANINGS = {
    SUCCESS: "The share of turns that passed, with its 95% confidence interval in brackets.",
    WHEN_TO_CALL: "The share of turns in which it called a tool when one was needed, and did not otherwise. "
    "Which tool it called does not count here.",
    BEATS_SHORTCUT: "A shortcut is a script that takes a cheap way through the task, such as never calling a tool. "
    "Yes means that the whole confidence interval is above the best one, and unclear that only the success rate is.",
    TOP_FAILURE: "Each failed turn counts at the first step that went wrong. This is the commonest of those steps.",
    MEDIAN_TOKENS: "The tokens that the model wrote in the median turn.",
    MEDIAN_SECONDS: "How long the median turn waited for the server. It depends on the machine and the concurrency.",
}
# Each phrase holds the name of its step, which `--metric failed_at.STEP` and the page's filters use.
_FAILURE_PHRASES = {
    "routing": "wrong routing",
    "decision": "wrong decision",
    "call": "broken call",
    "arguments": "wrong arguments",
    "truncated": "truncated reply",
    "format": "wrong format",
    "evidence": "unused evidence",
    "answer": "wrong answer",
}


def failure_phrase(step: str) -> str:
    """Say in two words what it means to fail at this step."""
    return _FAILURE_PHRASES.get(step, step)


def whole_percent(share: float) -> str:
    """Round a share to a whole percentage. Only none is shown as 0%, and only all as 100%."""
    if 0 < share <= 0.005:
        return "<1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.0%}"


def why_no_decision(mode: str) -> Cell:
    """Say why a task has no figure for whether the model knew when to call."""
    return absent({"none": "no tools", "required": "call forced"}.get(mode, "not judged"))


def _top_failure_cell(summary: TaskSummary | FamilySummary, filters: dict[str, str], *, with_share: bool) -> Cell:
    step = summary.fails_most_at
    if step is None:
        return absent("none" if summary.success else "not scored")
    share = f"({whole_percent(summary.failed_at[step])} of turns)" if with_share else ""
    return linked(Cell(failure_phrase(step), share), **filters, outcome=step)


def _shortcut_cell(task: TaskSummary, *, with_score: bool) -> Cell:
    shortcut = task.best_baseline
    if shortcut is None:
        return absent("no shortcut")
    if task.beats_baseline is None:
        return absent("not scored")
    if with_score:
        return Cell(task.beats_baseline, f"({shortcut.agent}: {percent(shortcut.success)})")
    return Cell(task.beats_baseline, f"({shortcut.agent})")


def _call_share_cell(figure: Figure, filters: dict[str, str], outcome: str) -> Cell:
    """Show a share that should be 100%. If it falls short, it leads to the turns with that outcome."""
    if figure.mean < 1:
        filters = filters | {"outcome": outcome}
    return linked(Cell(whole_percent(figure.mean)), **filters)


def _call_cells(task: TaskSummary, filters: dict[str, str]) -> dict[str, Cell]:
    """Return the cells about a task's calls, by header."""
    decisions = why_no_decision(task.tool_mode)
    if task.right_decisions:
        decisions = _call_share_cell(task.right_decisions, filters, CALLED_WRONGLY)
    valid = absent("no calls")
    if task.valid_calls:
        valid = _call_share_cell(task.valid_calls, filters, BROKEN_CALL)
    if task.unasked_writes is None:
        writes = absent("not checked")
    elif task.unasked_writes.mean == 0:
        writes = absent("none")
    else:
        writes = linked(Cell(whole_percent(task.unasked_writes.mean)), **filters, outcome=TRIED_TO_WRITE)
    return {WHEN_TO_CALL: decisions, "valid calls": valid, "unasked writes": writes}


def _cost_cells(task: TaskSummary) -> dict[str, Cell]:
    """Return the cells about the cost of a task's median turn, by header."""
    unknown = absent("not measured")
    return {
        MEDIAN_TOKENS: unknown if task.completion_tokens is None else Cell(f"{task.completion_tokens:,.0f}"),
        MEDIAN_SECONDS: unknown if task.latency_s is None else Cell(amount(task.latency_s, "seconds")),
    }


def _task_cells(task: TaskSummary, *, is_wide: bool) -> dict[str, Cell]:
    """Return a task's row, by header."""
    filters = {"task": task.task, "mode": task.tool_mode}
    row = {"task/mode": Cell(f"{task.task}/{task.tool_mode}")}
    if task.success:
        row["turns"] = Cell(f"{task.success.n:,}")
        row[SUCCESS] = linked(share_cell(task.success), **filters)
    else:
        row["turns"] = absent("none")
        row[SUCCESS] = Cell("not scored")  # this column is shown even if no task has a score
    if is_wide:
        row |= _call_cells(task, filters)
    row[BEATS_SHORTCUT] = _shortcut_cell(task, with_score=is_wide)
    row[TOP_FAILURE] = _top_failure_cell(task, filters, with_share=is_wide)
    if is_wide:
        row |= _cost_cells(task)
    return row


def summary_table(summary: RunSummary, *, is_wide: bool = False) -> Table:
    """Tabulate each task and tool mode. It fits 80 columns, unless `is_wide` adds the calls and costs for a page."""
    rows = [_task_cells(task, is_wide=is_wide) for task in summary.tasks]
    header = tuple(rows[0]) if rows else ("task/mode",)
    table = Table("Summary", header, [tuple(row.values()) for row in rows])
    return replace(without_absent_columns(table), terms=HEADER_MEANINGS)


def broken_calls_line(summary: RunSummary) -> str:
    """Say what share of calls was broken in each task that had any. It is empty if every call was valid."""
    shares = []
    for task in summary.tasks:
        if task.valid_calls and task.valid_calls.mean < 1:
            shares.append(f"{whole_percent(1 - task.valid_calls.mean)} in {task.task}/{task.tool_mode}")
    return f"Broken calls: {listed(shares)}." if shares else ""


def overall_line(summary: RunSummary) -> str:
    """State the run's overall success rate. It is empty for a run that has none."""
    success = summary.success
    if success is None:
        return ""
    interval = f"95% confidence interval {100 * success.low:.0f}% to {100 * success.high:.0f}%"
    return f"Overall success: {percent(success.mean)} of {counted(success.n, 'turn')} ({interval})"


def family_table(summary: RunSummary) -> Table | None:
    """Tabulate the families of the run's first task, in its first mode that has tools. None if it has only one."""
    modes_of_first_task = [task for task in summary.tasks if task.task == summary.tasks[0].task]
    task = min(modes_of_first_task, key=lambda task: task.tool_mode == "none", default=None)
    if task is None or len(task.families) < 2:
        return None
    rows = []
    for family in task.families:
        filters = {"task": task.task, "mode": task.tool_mode, "family": family.family}
        success = linked(share_cell(family.success), **filters)
        top_failure = _top_failure_cell(family, filters, with_share=True)
        rows.append(cells(family.family, f"{family.success.n:,}", success, top_failure))
    header = (f"family of {task.task}", "turns", SUCCESS, TOP_FAILURE)
    return without_absent_columns(Table(f"Families of {task.task}/{task.tool_mode}", header, rows))
