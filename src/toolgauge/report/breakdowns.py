"""The tables of a task that labels its turns, or derives families from one another."""

from collections import Counter
from collections.abc import Iterator

from toolgauge.core.amounts import percent
from toolgauge.report.tables import Cell, Table, cells, change_cell
from toolgauge.store.metadata import Breakdown, Breakdowns, LabelSuccess

_ROWS = 15
_REST = "reports/breakdowns.json has the rest."


def _success(found: LabelSuccess) -> Cell:
    interval = f"[{100 * found.low:.0f}, {100 * found.high:.0f}]"
    return Cell(percent(found.success), interval, (found.low, found.success, found.high))


def _tables(where: str, breakdown: Breakdown) -> Iterator[Table]:
    rows = [
        cells(
            family,
            each.base,
            each.n,
            f"{percent(each.a)} → {percent(each.b)}",
            change_cell(each.change, each.low, each.high, "share"),
        )
        for family, each in breakdown.variants.items()
    ]
    note = "Each is paired with the same cases, and the change is in percentage points, with its 95% interval."
    yield Table(f"What each family changes in {where}", ("family", "against", "pairs", "success", "change"), rows, note)
    for label, values in sorted(breakdown.success_by.items(), reverse=True):
        lowest = sorted(values.items(), key=lambda pair: (pair[1].success, -pair[1].n))
        rows = [cells(value, found.n, _success(found)) for value, found in lowest[:_ROWS]]
        yield Table(f"Success by {label} in {where}", (label, "n", "success"), rows, _REST * (len(values) > _ROWS))
    for kind, counts in breakdown.mistakes.items():
        rows = [cells(*pair) for pair in Counter(counts).most_common(_ROWS)]
        yield Table(f"The commonest {kind} in {where}", (kind, "turns"), rows, _REST * (len(counts) > _ROWS))


def breakdown_tables(breakdowns: Breakdowns) -> list[Table]:
    cells_of_run = ((f"{task}/{mode}", each) for task, modes in breakdowns.items() for mode, each in modes.items())
    return [table for where, breakdown in cells_of_run for table in _tables(where, breakdown)]
