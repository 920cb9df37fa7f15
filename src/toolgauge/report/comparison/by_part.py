"""Several runs side by side in each task and family: as a table, and as CSV."""

from collections.abc import Iterator, Sequence

from toolgauge.comparison.records import Part
from toolgauge.comparison.series import Series
from toolgauge.comparison.several import Entry, parts_in
from toolgauge.core.metric import percent
from toolgauge.core.records import ALL_FAMILIES
from toolgauge.io.csv_text import csv_text
from toolgauge.report.comparison.ranking import SUCCESS
from toolgauge.report.comparison.tables import CHANGE, TERMS, interval_cell, result_cell, row_label
from toolgauge.report.render.tables import Cell, Table, cells, share_cell
from toolgauge.stats.figure import rounded

_FIGURES = ("success", "low", "high", "n", "change", "change_low", "change_high", "gate")


def _rows(entries: Sequence[Entry]) -> Iterator[tuple[Part, Entry]]:
    """Yield each part with each run that has it, so that the rows to compare stand together."""
    for part in parts_in(entries):
        for entry in entries:
            if part in entry.successes:
                yield part, entry


def _cells_of_a_lone_run(part: Part, entry: Entry) -> tuple[Cell, ...]:
    success = entry.successes[part]
    if success is None:
        return cells("none scored", "-")
    return cells(f"{success.n:,}", share_cell(success))


def _cells_of_a_compared_run(part: Part, entry: Entry) -> tuple[Cell, ...]:
    success = entry.successes[part]
    if success:
        rate = percent(success.mean)
    elif entry.side.stopped_early:
        rate = "stopped early"
    else:
        rate = "no scores"
    if entry.result is None:
        return cells(entry.name, rate, "-", "baseline")
    change = entry.change_in(part)
    if change is None:
        return cells(entry.name, rate, "-", "not compared")
    return cells(entry.name, rate, interval_cell(change), result_cell(entry.result, change))


def parts_table(entries: Sequence[Entry], *, with_families: bool) -> Table:
    """Make a table with a row for each run in each task and tool mode, and optionally in each family."""
    is_comparison = len(entries) > 1
    cells_of = _cells_of_a_compared_run if is_comparison else _cells_of_a_lone_run
    rows = []
    for part, entry in _rows(entries):
        if part.task and (with_families or not part.family):
            rows.append(cells(row_label(part), *cells_of(part, entry)))
    title = "Each family" if with_families else "Each task"
    if is_comparison:
        return Table(title, ("task", "run", "success", CHANGE, "result"), rows, labels=2, terms=TERMS)
    return Table(title, ("task", "turns", SUCCESS), rows)


def _place(part: Part) -> list[str]:
    """Return the values of the columns task, family and tool_mode."""
    return [part.task or ALL_FAMILIES, part.family or ALL_FAMILIES, part.tool_mode or ALL_FAMILIES]


def _figures(part: Part, entry: Entry) -> list[object]:
    """Return the values of the columns `_FIGURES`. One that the run does not have is None."""
    values: dict[str, object] = {"gate": entry.result.gate if entry.result else "baseline"}
    success = entry.successes[part]
    if success:
        values["success"] = rounded(success.mean)
        values["low"] = rounded(success.low)
        values["high"] = rounded(success.high)
        values["n"] = success.n
    change = entry.change_in(part)
    if entry.result is None:
        values |= {"change": 0.0, "change_low": 0.0, "change_high": 0.0}
    elif change:
        low, high = change.interval
        values |= {"change": rounded(change.moves.change), "change_low": rounded(low), "change_high": rounded(high)}
    return [values.get(name) for name in _FIGURES]


def sweep_rows(entries: Sequence[Entry], keys: Sequence[str]) -> tuple[list[str], list[list[object]]]:
    """Return the header and the rows of sweep.csv. `keys` are the swept settings that tell the runs apart."""
    swept_columns = [f"swept.{key}" for key in keys]
    header = [*swept_columns, "task", "family", "tool_mode", *_FIGURES]
    rows: list[list[object]] = []
    for part, entry in _rows(entries):
        swept_values = [entry.group.swept.get(key) for key in keys]
        rows.append([*swept_values, *_place(part), *_figures(part, entry)])
    return header, rows


def series_csv(entries: Sequence[Entry], series: Series | None) -> str:
    """Write each run's success in each task and family as CSV.

    The column `x` is the run's training step or its size in bytes. Runs that lie along no axis are numbered from 0.
    """
    points = series.points if series else tuple(enumerate(entries))
    x_of = {entry.name: x for x, entry in points}
    in_order = [entry for _, entry in points]
    rows = ([entry.name, x_of[entry.name], *_place(part), *_figures(part, entry)] for part, entry in _rows(in_order))
    return csv_text(["run", "x", "task", "family", "tool_mode", *_FIGURES], rows)
