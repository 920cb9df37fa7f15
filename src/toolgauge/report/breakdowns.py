"""The tables of a task that labels its turns, or derives families from one another."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from toolgauge.core.amounts import percent
from toolgauge.metrics.leaderboard import Figure
from toolgauge.report.tables import Cell, Table, cells, linked, share_cell, useful_change_cell
from toolgauge.store.metadata import Breakdown, Breakdowns

_ROWS = 15
_REST = "reports/breakdowns.json has the rest."


def _tables(task: str, mode: str, breakdown: Breakdown) -> Iterator[Table]:
    where, link = f"{task}/{mode}", partial(linked, task=task, mode=mode)
    rows = [
        cells(
            family,
            each.base,
            each.n,
            f"{percent(each.a)} → {percent(each.b)}",
            link(useful_change_cell(each.change, each.low, each.high, "share"), family=family),
        )
        for family, each in breakdown.variants.items()
    ]
    note = "Each is paired with the same cases, and the change is in percentage points, with its 95% interval."
    yield Table(f"What each family changes in {where}", ("family", "against", "pairs", "success", "change"), rows, note)
    for label, values in sorted(breakdown.success_by.items(), reverse=True):
        lowest = sorted(values.items(), key=lambda pair: (pair[1].success, -pair[1].n))
        rows = [
            cells(value, each.n, link(share_cell(Figure(each.success, each.low, each.high, each.n)), about=value))
            for value, each in lowest[:_ROWS]
        ]
        yield Table(f"Success by {label} in {where}", (label, "n", "success"), rows, _REST * (len(values) > _ROWS))
    for kind, counts in breakdown.mistakes.items():
        rows = [
            cells(value, link(Cell(str(count)), about=value)) for value, count in Counter(counts).most_common(_ROWS)
        ]
        yield Table(f"The commonest {kind} in {where}", (kind, "turns"), rows, _REST * (len(counts) > _ROWS))


def breakdown_tables(breakdowns: Breakdowns) -> list[Table]:
    cells_of_run = ((task, mode, each) for task, modes in breakdowns.items() for mode, each in modes.items())
    return [table for cell in cells_of_run for table in _tables(*cell)]
