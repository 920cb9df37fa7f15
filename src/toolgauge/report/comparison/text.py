"""Comparisons in the terminal, and as a comment on a pull request."""

from collections.abc import Iterator, Sequence

from toolgauge.comparison.result import ComparisonResult
from toolgauge.comparison.series import series_of
from toolgauge.comparison.several import Entry, results_of
from toolgauge.core.metric import counted
from toolgauge.io.console import excerpt
from toolgauge.report.comparison.ranking import COLUMNS_ON_A_SCREEN, ranked, ranking_table
from toolgauge.report.comparison.series_words import choice_sentence, series_sentences
from toolgauge.report.comparison.tables import (
    brief_table,
    detail_tables,
    edits_table,
    example_tables,
    examples_without_text,
)
from toolgauge.report.comparison.words import cause, reasons, summary, warnings
from toolgauge.report.render import markdown
from toolgauge.report.render.tables import Table, cells
from toolgauge.report.render.terminal import print_line, print_summary, print_tables

_EDITS_ON_A_SCREEN = 3


def _example_lines(table: Table, limit: int = 1000) -> list[str]:
    rows = [cells(*table.header), *table.rows]
    return [table.title, *(f"{label.text:>10}  {excerpt(f'{cell.text} {cell.detail}', limit)}" for label, cell in rows)]


def _edit_lines(table: Table) -> Iterator[str]:
    for label, *sides in table.rows[:_EDITS_ON_A_SCREEN]:
        texts = zip("-+", sides, strict=True)
        yield from (excerpt(f"{sign} {label.text}: {cell.text}", 180) for sign, cell in texts if cell.text != "-")
    if len(table.rows) > _EDITS_ON_A_SCREEN:
        yield "--all gives the other edits."


def print_several(entries: Sequence[Entry], title: str, command: str) -> None:
    """A series opens with the run to ship. Other runs get `title`, and each its own result."""
    results = results_of(entries)
    runs = ranked([entry.run for entry in entries], {result.b.name: result for result in results})
    notes = [f"{excerpt(result.b.name, 60)} is {cause(result).text}" for result in results]
    if series := series_of(entries):
        title = choice_sentence(series)
        notes = series_sentences(series)
    print_summary(title, ranking_table(runs, {}, COLUMNS_ON_A_SCREEN), notes, command)


def print_briefly(result: ComparisonResult, command: str) -> None:
    notes = [*reasons(result), *summary(result), *_edit_lines(edits_table(result))]
    notes += [f"Note: {warning}" for warning in warnings(result)]
    for table in example_tables(result)[:1]:
        notes += _example_lines(table, limit=88)
    print_summary(cause(result).text, brief_table(result), notes, command)


def print_all(result: ComparisonResult) -> None:
    print_line(cause(result).text, "bold")
    for line in (*reasons(result), *summary(result)):
        print_line(line)
    for note in warnings(result):
        print_line(f"Note: {note}", "yellow")
    for table in example_tables(result):
        print_line("\n" + "\n".join(_example_lines(table)))
    print_tables(detail_tables(result))


def comment(result: ComparisonResult) -> str:
    """The result, one small table, and the rest folded."""
    notes = [f"- {markdown.sentence(note)}" for note in warnings(result)]
    examples = example_tables(result)
    if result.has_private_text and result.examples:
        examples = [examples_without_text(result)]
    details = detail_tables(result, with_text=not result.has_private_text)
    blocks = [
        f"### {markdown.sentence(cause(result).text)}",
        *map(markdown.sentence, (*reasons(result), *summary(result))),
        markdown.table(brief_table(result)),
        markdown.folded("Examples that broke", list(map(markdown.table, examples))),
        markdown.folded(counted(len(notes), "note"), ["\n".join(notes)] * bool(notes)),
        markdown.folded("Steps, cost and settings", list(map(markdown.table, details))),
    ]
    return "\n\n".join(filter(None, blocks))
