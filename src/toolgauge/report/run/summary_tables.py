"""A run's summary as the screen and the page show it: the overall figure, the families, and the tasks."""

from toolgauge.core.metric import amount, counted, percent
from toolgauge.report.render.tables import Cell, Table, cells, linked, share_cell
from toolgauge.report.render.transcripts import BROKEN_CALL, CALLED_WRONGLY, TRIED_TO_WRITE
from toolgauge.report.run.summary import FamilySummary, RunSummary, TaskSummary
from toolgauge.stats.figure import Figure

HEADER = (
    *("task/mode", "turns", "success", "when to call", "valid calls"),
    *("beats baseline", "fails most at", "tokens", "seconds"),
)


def whole_percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share <= 0.005:
        return "<1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.0%}"


def _failing_step_cell(summary: TaskSummary | FamilySummary, where: dict[str, str]) -> Cell:
    step = summary.fails_most_at
    if step is None:
        return Cell("-")
    return linked(Cell(step, whole_percent(summary.failed_at[step])), **where, outcome=step)


def _row(each: TaskSummary, *, with_baseline: bool) -> tuple[Cell, ...]:
    where = {"task": each.task, "mode": each.tool_mode}

    def of_calls(figure: Figure | None, outcome: str) -> Cell:
        only = {"outcome": outcome} if figure and figure.mean < 1 else {}
        return linked(Cell(whole_percent(figure.mean) if figure else "-"), **where, **only)

    floor = each.best_baseline
    baseline = f"({floor.agent}: {percent(floor.success)})" if floor and with_baseline else ""
    return cells(
        f"{each.task}/{each.tool_mode}",
        f"{each.success.n:,}" if each.success else "-",
        linked(share_cell(each.success), **where),
        of_calls(each.right_decisions, CALLED_WRONGLY),
        of_calls(each.valid_calls, BROKEN_CALL),
        Cell(each.beats_baseline or "-", baseline),
        _failing_step_cell(each, where),
        "-" if each.completion_tokens is None else f"{each.completion_tokens:,.0f}",
        "-" if each.latency_s is None else amount(each.latency_s, "seconds"),
    )


def _writes_cell(each: TaskSummary) -> Cell:
    if not (figure := each.unasked_writes):
        return Cell("-")
    only = {"outcome": TRIED_TO_WRITE} if figure.mean else {}
    return linked(Cell(whole_percent(figure.mean)), task=each.task, mode=each.tool_mode, **only)


def summary_table(summary: RunSummary, *, is_wide: bool = False) -> Table:
    """A screen has room for neither the baseline's own figure nor the writes, which a note gives."""
    note = "Brackets are 95% intervals. Tokens (written) and seconds are medians of a turn."
    if any(each.fails_most_at == "decision" for each in summary.tasks):
        note += " When to call asks only whether it called. The step decision also asks which tool."
    header, rows = list(HEADER), [list(_row(each, with_baseline=is_wide)) for each in summary.tasks]
    if is_wide and any(each.unasked_writes for each in summary.tasks):
        header.insert(at := header.index("valid calls") + 1, "unasked writes")
        for row, each in zip(rows, summary.tasks, strict=True):
            row.insert(at, _writes_cell(each))
    return Table("Summary", tuple(header), list(map(tuple, rows)), note)


def overall_line(summary: RunSummary) -> str:
    """The run's one figure. It is empty for a run that has none."""
    success = summary.success
    if success is None:
        return ""
    interval = f"95% confidence interval {100 * success.low:.0f}% to {100 * success.high:.0f}%"
    return f"Overall success: {percent(success.mean)} of {counted(success.n, 'turn')} ({interval})"


def family_table(summary: RunSummary) -> Table | None:
    """The families of the run's first task, in its first mode that has tools. None if it has only one family."""
    of_first_task = [task for task in summary.tasks if task.task == summary.tasks[0].task]
    leading = min(of_first_task, key=lambda task: task.tool_mode == "none", default=None)
    if leading is None or len(leading.families) < 2:
        return None
    rows = []
    for family in leading.families:
        where = {"task": leading.task, "mode": leading.tool_mode, "family": family.family}
        success = linked(share_cell(family.success), **where)
        rows.append(cells(family.family, f"{family.success.n:,}", success, _failing_step_cell(family, where)))
    name = f"{leading.task}/{leading.tool_mode}"
    return Table(f"Families of {name}", (f"family of {leading.task}", "turns", "success", "fails most at"), rows)
