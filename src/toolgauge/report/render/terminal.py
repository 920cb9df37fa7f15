"""Print lines and tables. Everything goes through `Text`, so nothing is read as markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from toolgauge.io.console import discard_output, printable, write_line
from toolgauge.report.render.tables import TOO_FEW, Cell, Table, has_too_few

Form = Literal["summary", "all", "json"]
_WIDTH_IN_A_PIPE = 160
_COLUMN_GAP = 2


class _Console(Console):
    def on_broken_pipe(self) -> None:
        discard_output(sys.stdout)  # rich would exit 1, which means a failed gate


def console() -> Console:
    """Return a console for standard output, as wide as the terminal if there is one."""
    return _Console(width=None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE, highlight=False)


def cell_text(cell: Cell) -> Text:
    """Return a cell's text, followed by its detail in a fainter style."""
    text = Text(printable(cell.text))
    if cell.detail:
        text.append(f" {printable(cell.detail)}", "dim")
    return text


def print_line(line: str, style: str = "") -> None:
    """Print a line with its control characters spelt out, and leave any wrapping to the terminal."""
    console().print(Text(printable(line), style), soft_wrap=True)


def print_json(value: object) -> None:
    """Print records or plain values as indented JSON."""
    write_line(json.dumps(msgspec.to_builtins(value), indent=2, allow_nan=False))


def _width_of(text: Text) -> int:
    return max(map(cell_len, text.plain.split("\n")))


def _column_widths(header: Sequence[Text], rows: Sequence[Sequence[Text]], screen_width: int) -> list[int] | None:
    """Choose widths that fit the screen and keep the header on one line. None if the header alone is too wide."""
    room = screen_width - _COLUMN_GAP * (len(header) - 1)
    narrowest = [max(1, _width_of(name)) for name in header]
    if sum(narrowest) > room:
        return None
    widths = list(narrowest)
    for row in rows:
        for column, text in enumerate(row):
            widths[column] = max(widths[column], min(_width_of(text), room))
    while sum(widths) > room:
        shrinkable = [column for column, width in enumerate(widths) if width > narrowest[column]]
        widest = max(shrinkable, key=lambda column: widths[column])
        widths[widest] -= 1
    return widths


def print_grid(table: Table) -> None:
    """Print a table's header and rows, without its title or note. A cell that does not fit is folded."""
    output = console()
    header = [Text(printable(name)) for name in table.header]
    rows = [[cell_text(cell) for cell in row] for row in table.rows]
    widths = _column_widths(header, rows, output.width)
    grid = RichTable(box=None, pad_edge=False, padding=(0, _COLUMN_GAP, 0, 0), header_style="dim")
    for column, name in enumerate(header):
        grid.add_column(name, overflow="fold", width=widths[column] if widths else None)
    for row in rows:
        grid.add_row(*row)
    options = output.options
    if widths:  # some versions of rich count a gap after the last column too
        options = options.update_width(output.width + _COLUMN_GAP)
    for segments in output.render_lines(grid, options, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        output.print(line, soft_wrap=True)


def print_tables(tables: Iterable[Table]) -> None:
    """Print each table with its title and its note."""
    for table in tables:
        print_line(f"\n{table.title}", "bold")
        print_grid(table)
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
    tables = [opening, table] if opening else [table]
    for shown in tables:
        print_grid(shown)
        print_line("")
    if table.note:
        print_line(table.note, "dim")
    if has_too_few(tables):
        print_line(TOO_FEW, "dim")
    for note in notes:
        print_line(note)
    print_line(f"Next: {next_command}", "bold")
