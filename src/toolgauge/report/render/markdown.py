"""Text and tables as the Markdown of a pull request's comment."""

import re
from collections.abc import Iterable, Sequence

from toolgauge.io.console import printable
from toolgauge.report.render.tables import Table

# An underscore inside a word, and a bracket that opens a number, are plain text already.
_SPECIAL = re.compile(r"[\\`*<>|~&!#$]|\b_|_\b|\[(?![+\-\d])|\](?=[(:\[])")


def escape(text: str) -> str:
    plain = _SPECIAL.sub(lambda found: "\\" + found[0], printable(" ".join(text.split())))
    # An empty comment keeps a name from becoming a mention or a link.
    return re.sub(r"@|://|\bwww\.", lambda found: f"{found[0][:-1]}<!---->{found[0][-1]}<!---->", plain)


def _line(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |"


def sentence(text: str) -> str:
    # Only our own commands are meant as code.
    return re.sub(r"\\`((?:dvc|toolgauge) [A-Za-z_ ]+)\\`", r"`\1`", escape(text))


def table(shown: Table) -> str:
    rows = [_line(escape(f"{cell.text} {cell.detail}") for cell in row) for row in shown.rows]
    grid = "\n".join([_line(map(escape, shown.header)), _line(["---"] * len(shown.header)), *rows])
    return "\n\n".join(filter(None, [shown.title and f"#### {escape(shown.title)}", grid, sentence(shown.note)]))


def folded(title: str, blocks: Sequence[str]) -> str:
    return "\n\n".join([f"<details><summary>{title}</summary>", *blocks, "</details>"]) if blocks else ""
