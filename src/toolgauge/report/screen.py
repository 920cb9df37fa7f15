"""A title, one table, a few notes and a command, fitted to one screen of a terminal."""

import shlex
import textwrap
from collections.abc import Sequence

from rich.cells import cell_len, chop_cells
from rich.text import Text

from toolgauge.core.amounts import counted
from toolgauge.io.console import printable
from toolgauge.report.tables import TOO_FEW, Table, has_too_few
from toolgauge.report.terminal import cell_text, console

WIDTH = 100
HEIGHT = 29  # and `run` adds a line that says where its page is
_FEWEST_ROWS = 12  # that notes leave room for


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


def _grid(table: Table) -> list[Text]:
    """Two lines of headings, then the rows. If they are too wide, the column that names them gives way."""
    headings = [name.rpartition(" ")[::2] for name in table.header]
    rows = [[Text(pair[line], "dim") for pair in headings] for line in (0, 1)]
    rows += [list(map(cell_text, row)) for row in table.rows]
    named = table.labels - 1
    for row in rows[2:]:
        row[named] = Text(_one_line(row[named].plain))
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    gap = 2 if sum(widths) + 2 * (len(widths) - 1) <= WIDTH else 1
    widths[named] -= max(0, sum(widths) + gap * (len(widths) - 1) - WIDTH)
    for row in rows:
        row[named].plain = _without_middle(row[named].plain, widths[named])
        for cell, width in zip(row[:-1], widths, strict=False):
            cell.pad_right(width - cell.cell_len)
    return [Text(" " * gap).join(row) for row in rows]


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
    head, end = Text(_without_middle(_one_line(title), WIDTH), "bold"), _command(command)
    grid, room = _grid(table), HEIGHT - len(end) - 2
    feet = [_foot(table, notes) for notes in choices_of_notes]
    foot = next((each for each in feet if len(grid) + len(each) <= room), feet[-1])
    if len(foot) > (most := room - min(len(grid), _FEWEST_ROWS)):
        foot[most - 1 :] = [Text("--all gives the other notes.", "dim")]
    if (over := len(grid) + len(foot) - room) > 0:
        grid[-over - 1 :] = [Text(f"... and {counted(over + 1, 'more row')}, which --all gives.", "dim")]
    for line in (head, *grid, Text(), *foot, *end):
        line.rstrip()
        console().print(line, soft_wrap=True)
