"""The tables that break one task's success down by tool, tag or kind of mistake."""

from collections import Counter
from collections.abc import Iterator

from toolgauge.core.metric import percent
from toolgauge.report.render.tables import Cell, Table, cells, linked, share_cell, useful_change_cell
from toolgauge.report.render.transcripts import label_filter
from toolgauge.report.run.summary_tables import SUCCESS
from toolgauge.stats.figure import Figure
from toolgauge.store.metadata import Breakdown, Breakdowns, LabelSuccess

TOOL = "tool"  # the label whose table a page shows first
_MOST_ROWS = 15
_REST = "reports/breakdowns.json has the rest."
_BY_TOOL = "A tool counts in the turns that expect a call to it, and only that call is judged."


def _variants_table(task: str, mode: str, breakdown: Breakdown) -> Table:
    """Compare each derived family, such as `typo`, with the cases that it was derived from."""
    rows = []
    for family, variant in breakdown.variants.items():
        change = useful_change_cell(variant.change, variant.low, variant.high, "share")
        success = f"{percent(variant.a)} → {percent(variant.b)}"
        rows.append(
            cells(family, variant.base, variant.n, success, linked(change, task=task, mode=mode, family=family))
        )
    header = ("family", "derived from", "pairs", "success", "change in points [95% CI]")
    return Table(f"What each family changes in {task}/{mode}", header, rows)


def _linked_by_label(cell: Cell, task: str, mode: str, label: str, value: str) -> Cell:
    if not value:
        return cell
    return linked(cell, task=task, mode=mode, **{label_filter(label): value})


def _success_table(task: str, mode: str, label: str, success_by_value: dict[str, LabelSuccess]) -> Table:
    """Tabulate the success rate for each value of a label, lowest first."""
    lowest_first = sorted(
        success_by_value, key=lambda value: (success_by_value[value].success, -success_by_value[value].n)
    )
    rows = []
    for value in lowest_first[:_MOST_ROWS]:
        rate = success_by_value[value]
        success = share_cell(Figure(rate.success, rate.low, rate.high, rate.n))
        rows.append(cells(value, rate.n, _linked_by_label(success, task, mode, label, value)))
    notes = []
    if label == TOOL:
        notes.append(_BY_TOOL)
    if len(success_by_value) > _MOST_ROWS:
        notes.append(_REST)
    return Table(f"Success by {label} in {task}/{mode}", (label, "turns", SUCCESS), rows, " ".join(notes))


def _mistakes_table(task: str, mode: str, kind: str, counts: dict[str, int]) -> Table:
    """Tabulate the commonest mistakes of one kind."""
    rows = [
        cells(value, _linked_by_label(Cell(str(count)), task, mode, kind, value))
        for value, count in Counter(counts).most_common(_MOST_ROWS)
    ]
    note = _REST if len(counts) > _MOST_ROWS else ""
    return Table(f"The commonest {kind} in {task}/{mode}", (kind, "turns"), rows, note)


def breakdown_tables(breakdowns: Breakdowns) -> Iterator[Table]:
    """Yield the tables of every task and tool mode. Some may have no rows."""
    for task, modes in breakdowns.items():
        for mode, breakdown in modes.items():
            yield _variants_table(task, mode, breakdown)
            for label in sorted(breakdown.success_by, reverse=True):
                yield _success_table(task, mode, label, breakdown.success_by[label])
            for kind, counts in breakdown.mistakes.items():
                yield _mistakes_table(task, mode, kind, counts)
