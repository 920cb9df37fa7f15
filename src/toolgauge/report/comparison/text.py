"""Comparisons in the terminal, and as a comment on a pull request."""

from collections.abc import Sequence

from toolgauge.comparison.result import ComparisonResult
from toolgauge.comparison.series import series_of
from toolgauge.comparison.several import Entry, results_of
from toolgauge.core.metric import counted
from toolgauge.io.console import excerpt
from toolgauge.report.comparison import words
from toolgauge.report.comparison.differences import edit_lines
from toolgauge.report.comparison.examples import example_tables, examples_without_text
from toolgauge.report.comparison.ranking import brief_ranking_table, ranking_of
from toolgauge.report.comparison.series_words import choice_sentence, series_sentences
from toolgauge.report.comparison.tables import brief_tables, detail_tables
from toolgauge.report.render import markdown, terminal
from toolgauge.report.render.tables import TOO_FEW, Table, cells, has_too_few
from toolgauge.report.render.terminal import print_line, print_tables

_LABEL_WIDTH = 13  # of an example's lines, with their indent
_LONGEST_TEXT = 1000


def print_paragraph(lines: Sequence[str], style: str = "") -> None:
    """Print a blank line and then these lines, or nothing if there are none."""
    if lines:
        print_line("")
    for line in lines:
        print_line(line, style)


def _print_example(table: Table, limit: int) -> None:
    """Print an example with each text cut to the limit, except for why it failed."""
    print_paragraph([table.title], "bold")
    for label, value in [cells(*table.header), *table.rows]:
        text = excerpt(value.text, _LONGEST_TEXT if label.text == "why" else limit)
        print_line(f"  {label.text}".ljust(_LABEL_WIDTH) + text)


def _print_verdict(result: ComparisonResult) -> None:
    """Print the verdict, the reasons for it, and which run is which."""
    print_line(words.cause(result).text, "bold")
    for reason in words.reasons(result, beside_table=True):
        print_line(reason)
    print_paragraph(words.run_lines(result))


def _notes(result: ComparisonResult) -> list[str]:
    return [f"Note: {warning}" for warning in words.warnings(result)]


def print_briefly(result: ComparisonResult, command: str) -> None:
    """Print the short screen of one comparison. It ends with `command`, which shows more."""
    _print_verdict(result)
    print_tables(brief_tables(result))
    print_paragraph([*words.summary(result), *edit_lines(result), *_notes(result)])
    for table in example_tables(result)[:1]:
        _print_example(table, limit=max(terminal.console().width - _LABEL_WIDTH, 40))
    print_paragraph([f"Next: {command}"], "bold")


def print_all(result: ComparisonResult) -> None:
    """Print one comparison with every table, as `--all` does."""
    _print_verdict(result)
    print_paragraph([*words.summary(result), *_notes(result)])
    print_tables(detail_tables(result))
    for table in example_tables(result):
        _print_example(table, limit=_LONGEST_TEXT)


def headlines(entries: Sequence[Entry]) -> list[str]:
    """Give the worst verdict among these runs, and for a series the run to ship. It is empty if none was compared."""
    results = results_of(entries)
    if not results:
        return []
    if len(results) == 1:
        return [words.cause(results[0]).text]
    lines = [words.cause_of_several(results)]
    series = series_of(entries)
    if series:
        lines.append(choice_sentence(series))
    return lines


def candidate_lines(entries: Sequence[Entry]) -> list[str]:
    """Say why each candidate did not pass, and what to do about an undecided one. A series adds its own sentences."""
    results = results_of(entries)
    lines = []
    for result in results:
        needs_a_reason = result.gate != "pass" or result.same_requests == "nothing_tested"
        if needs_a_reason and len(results) > 1:  # the reason of an only candidate is in the headline
            lines.append(words.named_cause(result))
        if result.gate == "undecided":
            lines += [f"  {sentence}" for sentence in words.what_to_do(result)]
    series = series_of(entries)
    if series:
        lines += series_sentences(series)
    return lines


def print_figures(tables: Sequence[Table]) -> None:
    """Print tables of success rates, and explain the mark of any figure that has too few examples."""
    print_tables(tables)
    if has_too_few(tables):
        print_line(TOO_FEW, "dim")


def print_several(entries: Sequence[Entry], command: str) -> None:
    """Print the short screen of several candidates. It ends with `command`, which shows more."""
    for line in headlines(entries):
        print_line(line, "bold")
    print_figures([brief_ranking_table(ranking_of(entries))])
    print_paragraph(candidate_lines(entries))
    print_paragraph([f"Next: {command}"], "bold")


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {markdown.sentence(line)}" for line in lines)


def comment(result: ComparisonResult) -> str:
    """Write one comparison as Markdown: the short screen, with the examples, notes and other tables folded."""
    examples = example_tables(result)
    if result.has_private_text and result.examples:
        examples = [examples_without_text(result)]
    details = detail_tables(result, with_text=not result.has_private_text)
    warnings = words.warnings(result)

    blocks = [f"### {markdown.sentence(words.cause(result).text)}"]
    blocks += map(markdown.sentence, words.reasons(result, beside_table=True))
    blocks.append(_bullets(words.run_lines(result)))
    blocks += map(markdown.table, brief_tables(result))
    blocks += map(markdown.sentence, words.summary(result))
    if examples:
        blocks.append(markdown.folded("Examples that broke", [markdown.table(table) for table in examples]))
    if warnings:
        blocks.append(markdown.folded(counted(len(warnings), "note"), [_bullets(warnings)]))
    blocks.append(markdown.folded("All tables", [markdown.table(table) for table in details]))
    return "\n\n".join(blocks)
