"""A comparison as a comment on a pull request."""

import re
from collections.abc import Iterable, Sequence

from toolgauge.core.amounts import counted
from toolgauge.io.console import printable
from toolgauge.metrics.comparison import Comparison
from toolgauge.report.comparison import brief_table, detail_tables, example_tables, notes, summary
from toolgauge.report.tables import Table

# An underscore inside a word, and a bracket that opens a number, are plain text already.
_SPECIAL = re.compile(r"[\\`*<>|~&!#$]|\b_|_\b|\[(?![+\-\d])|\](?=[(:\[])")


def escape(text: str) -> str:
    plain = _SPECIAL.sub(lambda found: "\\" + found[0], printable(" ".join(text.split())))
    # An empty comment keeps a name from becoming a mention or a link.
    return re.sub(r"@|://|\bwww\.", lambda found: f"{found[0][:-1]}<!---->{found[0][-1]}<!---->", plain)


def _line(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |"


def _sentence(text: str) -> str:
    # Only our own commands are meant as code.
    return re.sub(r"\\`((?:dvc|toolgauge) [A-Za-z_ ]+)\\`", r"`\1`", escape(text))


def _table(table: Table) -> str:
    rows = [_line(escape(f"{cell.text} {cell.detail}") for cell in row) for row in table.rows]
    grid = "\n".join([_line(map(escape, table.header)), _line(["---"] * len(table.header)), *rows])
    return "\n\n".join(filter(None, [table.title and f"#### {escape(table.title)}", grid, _sentence(table.note)]))


def _folded(title: str, blocks: Sequence[str]) -> str:
    return "\n\n".join([f"<details><summary>{title}</summary>", *blocks, "</details>"]) if blocks else ""


def comment(result: Comparison) -> str:
    """The result, one small table, and the rest folded."""
    listed = "\n".join(f"- {_sentence(note)}" for note in notes(result))
    blocks = [
        f"### {_sentence(result.cause)}",
        *map(_sentence, summary(result)),
        _table(brief_table(result)),
        _folded("Examples that broke", list(map(_table, example_tables(result)))),
        _folded(counted(len(notes(result)), "note"), [listed] if listed else []),
        _folded("Steps, cost and settings", list(map(_table, detail_tables(result)))),
    ]
    return "\n\n".join(filter(None, blocks))
