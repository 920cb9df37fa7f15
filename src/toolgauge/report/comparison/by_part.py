"""Several runs side by side in each task and family: as a table, and as CSV."""

from collections.abc import Iterator, Sequence

from toolgauge.comparison.records import Part
from toolgauge.comparison.series import Series
from toolgauge.comparison.several import Entry, parts_in
from toolgauge.core.records import ALL_FAMILIES
from toolgauge.io.csv_text import csv_text
from toolgauge.report.comparison.tables import interval_cell, verdict_of
from toolgauge.report.render.tables import Cell, Table, cells, share_cell
from toolgauge.stats.figure import rounded

_FIGURES = ("success", "low", "high", "n", "change", "change_low", "change_high", "gate")


def _rows(entries: Sequence[Entry], *, with_families: bool = True) -> Iterator[tuple[Part, Entry]]:
    for part in parts_in(entries):
        if with_families or not part.family:
            yield from ((part, entry) for entry in entries if part in entry.successes)


def parts_table(entries: Sequence[Entry], *, with_families: bool) -> Table:
    """A row for each run in each task and tool mode, so that the rows to compare stand together."""
    is_comparison = len(entries) > 1
    rows = []
    for part, entry in _rows(entries, with_families=with_families):
        if part.task is None:
            continue
        success = entry.successes[part]
        row = [f"{part.task}/{part.tool_mode}"]
        if with_families:
            row.append(part.family or ALL_FAMILIES)
        if is_comparison:
            row.append(entry.name)
        figures = [Cell(f"{success.n:,}" if success else "-"), share_cell(success)]
        if is_comparison and entry.result and (change := entry.change_in(part)):
            figures += [interval_cell(change), Cell(verdict_of(entry.result, change))]
        elif is_comparison:
            figures += cells("not paired" if entry.result else "baseline", "")
        rows.append(cells(*row, *figures))
    labels = ["task/mode"]
    if with_families:
        labels.append("family")
    if is_comparison:
        labels.append("run")
    header = (*labels, "turns", "success", *(("paired change", "verdict") if is_comparison else ()))
    return Table("Each family" if with_families else "Each task", header, rows, labels=len(labels))


def _place(part: Part) -> list[str]:
    return [part.task or ALL_FAMILIES, part.family or ALL_FAMILIES, part.tool_mode or ALL_FAMILIES]


def _figures(part: Part, entry: Entry) -> list[object]:
    """The values of the columns `_FIGURES`. One that a run does not have is None."""
    values: dict[str, object] = {"gate": entry.result.gate if entry.result else "baseline"}
    if success := entry.successes[part]:
        values |= {"success": rounded(success.mean), "low": rounded(success.low), "high": rounded(success.high)}
        values["n"] = success.n
    if entry.result is None:
        values |= dict.fromkeys(("change", "change_low", "change_high"), 0.0)
    elif change := entry.change_in(part):
        low, high = change.interval
        values |= {"change": rounded(change.moves.change), "change_low": rounded(low), "change_high": rounded(high)}
    return [values.get(name) for name in _FIGURES]


def sweep_rows(entries: Sequence[Entry], keys: Sequence[str]) -> tuple[list[str], list[list[object]]]:
    """The header and the rows of sweep.csv. `keys` are the swept keys that tell the things apart."""
    header = [*(f"swept.{key}" for key in keys), "task", "family", "tool_mode", *_FIGURES]
    rows = [
        [*map(entry.group.swept.get, keys), *_place(part), *_figures(part, entry)] for part, entry in _rows(entries)
    ]
    return header, rows


def series_csv(entries: Sequence[Entry], series: Series | None) -> str:
    """`x` is each run's step or its size in bytes. Runs that lie along no axis are numbered from 0."""
    points = series.points if series else tuple(enumerate(entries))
    x_of = {entry.name: x for x, entry in points}
    in_order = [entry for _, entry in points]
    rows = ([entry.name, x_of[entry.name], *_place(part), *_figures(part, entry)] for part, entry in _rows(in_order))
    return csv_text(["run", "x", "task", "family", "tool_mode", *_FIGURES], rows)
