"""The examples that changed between two runs, as tables."""

from toolgauge.comparison.explaining import TurnResult
from toolgauge.comparison.result import BrokenExample, ComparisonResult
from toolgauge.io.console import excerpt
from toolgauge.report.render.tables import Table, cells

_NAMES_IN_A_ROW = 3
_TURNS_SEARCHED = 99  # for those names, since one example can have several turns


def _name_of(example: BrokenExample) -> str:
    return excerpt(example.name) or example.example_id


def _outcome(attempt: TurnResult | None) -> str:
    if attempt is None:
        return "not asked"
    return f"failed at {attempt.failed_at}" if attempt.failed_at else "did not fail"


def _reply(attempt: TurnResult | None) -> str:
    if attempt is None:
        return "(not asked)"
    if attempt.excerpt is None:
        return f"({_outcome(attempt)}, and its transcript is not here)"
    return attempt.excerpt.reply


def example_tables(result: ComparisonResult) -> list[Table]:
    """Make a table for each example that broke: its request, the expected answer, both replies and what went wrong."""
    tables = []
    for example in result.examples:
        if example.excerpt is None:
            continue
        baseline_reply = _reply(example.a)
        if example.a and example.a.excerpt and example.a.failed_at:
            baseline_reply = f"({_outcome(example.a)}) {baseline_reply}"
        rows = [
            cells("expected", example.excerpt.expected),
            cells("baseline", baseline_reply),
            cells("candidate", _reply(example.b)),
        ]
        if example.b.excerpt and example.b.failed_at:
            rows.append(cells("why", f"{_outcome(example.b)}: {example.b.excerpt.reason}"))
        elif example.b.excerpt:
            rows.append(cells("why", example.b.excerpt.reason))
        title = f"Example {_name_of(example)}, in {example.part}"
        tables.append(Table(title, ("request", example.excerpt.request), rows))
    return tables


def examples_without_text(result: ComparisonResult) -> Table:
    """List the examples that broke by name and outcome alone, for a comment that must not quote them."""
    rows = [
        cells(_name_of(example), example.part, _outcome(example.a), _outcome(example.b)) for example in result.examples
    ]
    note = "Their text is left out, since git does not track the files that it came from."
    return Table("", ("example", "task", "baseline", "candidate"), rows, note)


def changed_examples_table(result: ComparisonResult) -> Table:
    """Count the turns of each task that did worse or better, and name the first few examples."""
    names = result.moved["name"].where(result.moved["name"] != "", result.moved["example_id"])
    moved = result.moved.assign(name=names)
    rows = []
    for direction in ("worse", "better"):
        for (task, mode), task_names in moved[moved[direction]].groupby(["task", "tool_mode"])["name"]:
            first_names = task_names.head(_TURNS_SEARCHED).unique()[:_NAMES_IN_A_ROW]
            turns = f"{len(task_names):,} {direction}"
            rows.append(cells(f"{task}/{mode}", turns, ", ".join(map(excerpt, first_names))))
    note = "Read one with `toolgauge show RUN EXAMPLE_ID`. --json lists them all."
    return Table("Examples that changed", ("task", "changed turns", "first examples"), rows, note)
