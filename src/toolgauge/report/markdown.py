"""Tables for a pull request."""

import re
from collections.abc import Iterable

from toolgauge.io.console import printable
from toolgauge.report.tables import Table

# An underscore inside a word, and a bracket that opens a number, are plain text already.
_SPECIAL = re.compile(r"[\\`*<>|~&!#$]|\b_|_\b|\[(?![+\-\d])|\](?=[(:\[])")


def escape(text: str) -> str:
    plain = _SPECIAL.sub(lambda found: "\\" + found[0], printable(" ".join(text.split())))
    # An empty comment keeps a name from becoming a mention or a link.
    return re.sub(r"@|://|\bwww\.", lambda found: f"{found[0][:-1]}<!---->{found[0][-1]}<!---->", plain)


def _line(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |"


def _table(table: Table) -> str:
    rows = [_line(escape(f"{cell.text} {cell.detail}") for cell in row) for row in table.rows]
    grid = "\n".join([_line(map(escape, table.header)), _line(["---"] * len(table.header)), *rows])
    note = re.sub(r"\\`", "`", escape(table.note))  # notes are ours, and their code is meant as code
    return f"#### {escape(table.title)}\n\n{grid}\n\n{note}".rstrip()


def render(title: str, warnings: Iterable[str], tables: Iterable[Table]) -> str:
    return "\n\n".join([f"### {escape(title)}", *(f"> {escape(text)}" for text in warnings), *map(_table, tables)])
