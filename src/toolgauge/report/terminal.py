"""Print lines and tables. Everything goes through `Text`, so nothing is read as markup."""

import json
import sys
from collections.abc import Iterable

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from toolgauge.io.console import discard_output, printable, write_line
from toolgauge.metrics.comparison import Comparison
from toolgauge.report.comparison import detail_tables, example_tables, notes, summary
from toolgauge.report.tables import Cell, Table, cells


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


def print_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name in table.header:
            grid.add_column(Text(printable(name)), overflow="fold")
        for row in table.rows:
            grid.add_row(*map(cell_text, row))
        print_line(f"\n{table.title}", "bold")
        console().print(grid)
        if table.note:
            print_line(table.note, "dim")


def print_comparison(result: Comparison) -> None:
    print_line(result.cause, "bold")
    for line in summary(result):
        print_line(line)
    for note in notes(result):
        print_line(f"Note: {note}", "yellow")
    for table in example_tables(result):
        print_line(f"\n{table.title}", "bold")
        for label, cell in [cells(*table.header), *table.rows]:
            console().print(Text.assemble(f"{label.text:>10}  ", cell_text(cell)), soft_wrap=True)
    print_tables(detail_tables(result))
