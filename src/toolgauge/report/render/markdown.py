"""Text and tables as the Markdown of a pull request's comment."""

import re
from collections.abc import Iterable, Sequence

from toolgauge.io.console import printable
from toolgauge.report.render.tables import Table

# An underscore inside a word, and a bracket that opens a number, are plain text already.
_SPECIAL = re.compile(r"[\\`*<>|~&!#$]|\b_|_\b|\[(?![+\-\d])|\](?=[(:\[])")


def _split_by_a_comment(match: re.Match[str]) -> str:
    """Put empty comments around a match's last character, which keeps a name from becoming a mention or a link."""
    text = match[0]
    return f"{text[:-1]}<!---->{text[-1]}<!---->"


def escape(text: str) -> str:
    """Return the text on one line, so that GitHub reads none of it as markup, a mention or a link."""
    line = printable(" ".join(text.split()))
    without_markup = _SPECIAL.sub(lambda match: "\\" + match[0], line)
    return re.sub(r"@|://|\bwww\.", _split_by_a_comment, without_markup)


def _table_line(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |"


def sentence(text: str) -> str:
    """Escape one of our sentences. Only a `dvc` or `toolgauge` command in backticks stays code."""
    return re.sub(r"\\`((?:dvc|toolgauge) [A-Za-z_ ]+)\\`", r"`\1`", escape(text))


def table(shown: Table) -> str:
    """Return a table as Markdown, with its title and its note if it has them."""
    lines = [_table_line(map(escape, shown.header)), _table_line(["---"] * len(shown.header))]
    for row in shown.rows:
        lines.append(_table_line(escape(f"{cell.text} {cell.detail}") for cell in row))
    blocks = []
    if shown.title:
        blocks.append(f"#### {escape(shown.title)}")
    blocks.append("\n".join(lines))
    if note := sentence(shown.note):
        blocks.append(note)
    return "\n\n".join(blocks)


def folded(title: str, blocks: Sequence[str]) -> str:
    """Fold blocks of Markdown under a title that the reader can open. It is empty if there are no blocks."""
    if not blocks:
        return ""
    return "\n\n".join([f"<details><summary>{title}</summary>", *blocks, "</details>"])
