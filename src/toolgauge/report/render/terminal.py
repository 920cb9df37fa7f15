"""Print lines, tables and whole screens. Everything goes through `Text`, so nothing is read as markup."""

import json
import shlex
import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from toolgauge.core.metric import counted
from toolgauge.io.console import discard_output, printable, write_line
from toolgauge.report.render.tables import TOO_FEW, Cell, Table, has_too_few

Form = Literal["summary", "all", "json"]
WIDTH = 100
HEIGHT = 29  # and `run` adds a line that says where its page is
_FEWEST_ROWS = 12  # that notes leave room for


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


def _grid(table: Table, width: int, gap: int = 2) -> list[Text]:
    """A cell that does not fit is folded."""
    grid = RichTable(box=None, pad_edge=False, padding=(0, gap, 0, 0), header_style="dim")
    for name in table.header:
        grid.add_column(Text(printable(name)), overflow="fold")
    for row in table.rows:
        grid.add_row(*map(cell_text, row))
    lines = console().render_lines(grid, console().options.update(width=width), pad=False)
    return [Text.assemble(*((part.text, part.style or "") for part in line)) for line in lines]


def _print_lines(lines: Iterable[Text]) -> None:
    for line in lines:
        line.rstrip()
        console().print(line, soft_wrap=True)


def print_tables(tables: Iterable[Table]) -> None:
    for table in tables:
        print_line(f"\n{table.title}", "bold")
        _print_lines(_grid(table, console().width))
        if table.note:
            print_line(table.note, "dim")


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _without_middle(text: str, width: int) -> str:
    """Names that differ, such as checkpoints' paths, mostly do so at one of their ends."""
    kept = min(len(text), width)
    if cell_len(text) <= width:
        return text
    while cell_len(short := f"{text[: kept // 3]}...{text[len(text) - (kept - kept // 3) :]}") > width and kept:
        kept -= 1
    return short


def _wrapped(note: str, style: str = "") -> list[Text]:
    lines = (
        part
        for line in textwrap.wrap(printable(note), WIDTH, break_on_hyphens=False)
        for part in chop_cells(line, WIDTH)
    )
    return [Text(line.replace("\N{NO-BREAK SPACE}", " "), style) for line in lines]


def _fitted(table: Table) -> list[Text]:
    """Headings take two lines, and each row one. If they are too wide, the column that names the rows gives way."""
    headings, named = [name.rpartition(" ")[::2] for name in table.header], table.labels - 1
    rows = [[*row[:named], Cell(_one_line(row[named].text)), *row[named + 1 :]] for row in table.rows]
    widths = [
        max(*map(cell_len, heading), *(cell_text(row[at]).cell_len for row in rows))
        for at, heading in enumerate(headings)
    ]
    gap = 2 if sum(widths) + 2 * (len(widths) - 1) <= WIDTH else 1
    room = widths[named] - max(0, sum(widths) + gap * (len(widths) - 1) - WIDTH)
    for row in rows:
        row[named] = Cell(_without_middle(row[named].text, room))
    return _grid(Table("", tuple(map("\n".join, headings)), list(map(tuple, rows))), WIDTH, gap)


def _command(command: str) -> list[Text]:
    """A long one is continued as a shell would read it, so that it can still be pasted."""
    lines, room = ["Next:"], WIDTH - len(" \\")
    for word in shlex.split(command):
        pieces = [printable(shlex.quote(word))]
        if cell_len(pieces[0]) > room:
            pieces = [printable(shlex.quote(piece)) for piece in chop_cells(word, room // 2)]
        if cell_len(f"{lines[-1]} {pieces[0]}") <= room:
            lines[-1] += f" {pieces[0]}"
        else:
            lines[-1:] = [f"{lines[-1]} \\", pieces[0]]
        for piece in pieces[1:]:
            lines[-1:] = [f"{lines[-1]}\\", piece]
    return [Text(line, "bold") for line in lines]


def _foot(table: Table, notes: Sequence[str]) -> list[Text]:
    legend = [line for note in (table.note, *[TOO_FEW] * has_too_few([table])) for line in _wrapped(note, "dim")]
    return [*legend, *(line for note in notes for line in _wrapped(note))]


def print_screen(title: str, table: Table, command: str, *choices_of_notes: Sequence[str]) -> None:
    """It takes the first choice of notes that fits, and else the last one, for which rows give way."""
    head, end = _wrapped(_without_middle(_one_line(title), 4 * WIDTH), "bold"), _command(command)
    grid = _fitted(table)
    room = HEIGHT - len(head) - len(end) - 1
    feet = [_foot(table, notes) for notes in choices_of_notes]
    foot = next((each for each in feet if len(grid) + len(each) <= room), feet[-1])
    if len(foot) > (most := room - min(len(grid), _FEWEST_ROWS)):
        foot[most - 1 :] = [Text("--all gives the other notes.", "dim")]
    if (over := len(grid) + len(foot) - room) > 0:
        grid[-over - 1 :] = [Text(f"... and {counted(over + 1, 'more row')}, which --all gives.", "dim")]
    _print_lines([*head, *grid, Text(), *foot, *end])
