"""Print lines and tables. Everything goes through `Text`, so nothing is read as markup."""

import json
import sys
from collections.abc import Iterable
from typing import Literal

import msgspec
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from toolgauge.io.console import discard_output, printable, write_line
from toolgauge.report.render.tables import TOO_FEW, Cell, Table, has_too_few

Form = Literal["summary", "all", "json"]


class _Console(Console):
    def on_broken_pipe(self) -> None:
        discard_output(sys.stdout)  # rich would exit 1, which means a failed gate


def console() -> Console:
    return _Console(width=None if sys.stdout.isatty() else 160, highlight=False)


def cell_text(cell: Cell) -> Text:
    return Text.assemble(printable(cell.text), (printable(f" {cell.detail}" if cell.detail else ""), "dim"))


def print_line(line: str, style: str = "") -> None:
    console().print(Text(printable(line), style), soft_wrap=True)


def print_json(value: object) -> None:
    write_line(json.dumps(msgspec.to_builtins(value), indent=2, allow_nan=False))


def _print_grid(header: Iterable[str], rows: Iterable[Iterable[Cell]]) -> None:
    """A cell that does not fit is folded."""
    grid = RichTable(box=None, pad_edge=False, padding=(0, 2, 0, 0), header_style="dim")
    for name in header:
        grid.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        grid.add_row(*map(cell_text, row))
    output = console()
    for segments in output.render_lines(grid, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        output.print(line, soft_wrap=True)


def print_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        print_line(f"\n{table.title}", "bold")
        _print_grid(table.header, table.rows)
        if table.note:
            print_line(table.note, "dim")


def print_summary(
    title: str, table: Table, notes: Iterable[str], next_command: str, *, result: str = "", opening: Table | None = None
) -> None:
    """Print the short form of a report: a table, its notes, and the command that shows more.

    The line `result` and the table `opening` come before that table.
    """
    print_line(" ".join(title.split()), "bold")
    if result:
        print_line(f"{result}\n", "bold")
    if opening:
        _print_grid(opening.header, opening.rows)
        print_line("")
    # A heading of several words takes two lines, which keeps its column narrow.
    header = ["\n".join(name.rpartition(" ")[::2]) for name in table.header]
    _print_grid(header, table.rows)
    print_line("")
    if table.note:
        print_line(table.note, "dim")
    if has_too_few(filter(None, [opening, table])):
        print_line(TOO_FEW, "dim")
    for note in notes:
        print_line(note)
    print_line(f"Next: {next_command}", "bold")
