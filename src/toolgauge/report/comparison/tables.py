"""The tables of a comparison."""

from collections.abc import Iterator
from os.path import commonprefix

from toolgauge.comparison.evidence import BROKEN_CALLS, UNASKED_WRITES, Change
from toolgauge.comparison.explaining import Attempt
from toolgauge.comparison.facts import ForbiddenCalls, MustPassFailed, TooManyBroken
from toolgauge.comparison.records import Part
from toolgauge.comparison.result import ComparisonResult
from toolgauge.comparison.wording import Edit
from toolgauge.core.metric import COST_UNITS, amount, counted, percent
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.io.console import excerpt
from toolgauge.io.strictjson import dumps
from toolgauge.report.render.tables import COST_TITLES, Cell, Table, at_concurrency, cells, change_cell, spread_text
from toolgauge.stats.paired import ALPHA

_IDS_SHOWN, _STRETCHES_SHOWN, _EDITS_SHOWN = 3, 8, 40
INTERVALS = "Brackets are 95% intervals, widened for the number of parts. For calls and writes, 99% or more."
_FAULTS = {BROKEN_CALLS: "broken calls", UNASKED_WRITES: "unasked writes"}


def label_of(change: Change) -> str:
    return f"{_FAULTS[change.fault]}, {change.part}" if change.fault else str(change.part)


def values_of(change: Change) -> str:
    return f"{amount(change.a, change.metric.unit)} → {amount(change.b, change.metric.unit)}"


def interval_cell(change: Change) -> Cell:
    return change_cell(change.moves.change, *change.interval, change.metric.unit)


def verdict_of(result: ComparisonResult, change: Change) -> str:
    """A row says `worse` only if the whole result does."""
    shown = result.shown(change)
    if shown == "no clear change":
        return "may be worse" if change in result.verdict.collapsed else ""
    if shown == "better":
        return shown
    if change.most_loss <= change.allowed(result.rule.tolerance):
        return "small loss"
    if result.gate == "worse":
        return shown
    return "allowed loss" if result.gate == "pass" else "may be worse"


def corrected_p(change: Change) -> float:
    """It is below 5% just when the change's interval excludes zero."""
    return min(1.0, change.moves.p() * ALPHA / change.alpha)


def in_order(result: ComparisonResult) -> list[Change]:
    """The overall change, and then each task with its families: first what the result names, then the largest loss."""
    named = [*(each.part for each in result.findings if not each.fault)]
    for failure in result.verdict.failures:
        match failure:
            case TooManyBroken() | ForbiddenCalls() | MustPassFailed(failed_before=False):
                named.append(failure.part)
    rows = {each.part: each for each in result.tasks}

    def key(change: Change) -> tuple[object, ...]:
        if change.fault:
            return (0 if verdict_of(result, change) else 2, not change.is_overall, -change.loss)
        row = rows[change.part.row]
        place = next((at for at, part in enumerate(named) if part.row == row.part), len(named))
        among_rows = (not row.is_overall, place, not row.turns_worse + row.turns_better, -row.loss, row.part)
        return (1, *among_rows, change is not row, change.part not in named, not change.loss, -change.loss)

    return [result.overall, *sorted(result.verdict.changes[1:], key=key)]


def _row(result: ComparisonResult, change: Change) -> tuple[Cell, ...]:
    figures = f"{change.moves.pairs:,}", values_of(change), interval_cell(change)
    return cells(
        label_of(change), *figures, f"{change.turns_worse:,} / {change.turns_better:,}", verdict_of(result, change)
    )


def _header(result: ComparisonResult) -> tuple[str, ...]:
    return "part", "pairs", result.overall.metric.name, "change", "worse / better", "verdict"


def brief_table(result: ComparisonResult) -> Table:
    """Each task, and whatever else the result rests on, or is shown to have lost a little."""
    named = [*result.tasks, *result.findings]
    shown = [e for e in in_order(result) if e.is_overall or e in named or verdict_of(result, e) == "small loss"]
    return Table("", _header(result), [_row(result, each) for each in shown], INTERVALS)


def _changes(result: ComparisonResult) -> Table:
    def detectable(change: Change) -> str:
        size = change.moves.detectable(change.alpha)
        return "none" if size is None else amount(size, change.metric.unit, signed=True)[1:]

    rows = [(*_row(result, each), *cells(f"{corrected_p(each):.2g}", detectable(each))) for each in in_order(result)]
    note = (
        f"A change in a share is in percentage points. {INTERVALS} There are "
        f"{counted(sum(not each.is_overall for each in result.verdict.changes), 'such part')}, for which p is "
        "corrected too. A true change of the detectable size is shown four times in five."
    )
    return Table("Every change", (*_header(result), "p", "detectable"), rows, note)


def _attempt(attempt: Attempt | None) -> Cell:
    if attempt is None:
        return Cell("(it was not asked)")
    outcome = f"failed at {attempt.failed_at}" if attempt.failed_at else "success"
    if attempt.excerpt is None:
        return Cell(outcome, "(its transcript is not here)")
    return Cell(attempt.excerpt.reply, f"({f'{outcome}: ' * bool(attempt.failed_at)}{attempt.excerpt.reason})")


def example_tables(result: ComparisonResult) -> list[Table]:
    return [
        Table(
            f"Example {excerpt(each.name) or each.example_id}, in {each.part}",
            ("request", told.request),
            [cells("expected", told.expected), cells("A", _attempt(each.a)), cells("B", _attempt(each.b))],
        )
        for each in result.examples
        if (told := each.told)
    ]


def _shifts(result: ComparisonResult) -> Table:
    def shift(part: Part, step: str) -> str:
        before, after = result.details[part].failed_at[step]
        return f"{percent(before)} → {percent(after)}" if abs(after - before) > 1e-9 else "-"

    parts = [each.part for each in result.tasks]
    steps = [step for step in FAILURE_STEPS if any(shift(part, step) != "-" for part in parts)]
    rows = [cells(part, *shifts) for part in parts if {*(shifts := [shift(part, step) for step in steps])} - {"-"}]
    return Table("Where turns fail, from A to B", ("task/mode", *steps), rows)


def _costs(result: ComparisonResult) -> Table:
    costs = {each.part: cost for each in result.tasks if (cost := result.details[each.part].cost)}
    names = [name for name in COST_UNITS if any(name in own for own in costs.values())]
    rows = [
        cells(part, *(" → ".join(spread_text(s, COST_UNITS[n]) for s in own.get(n, [None])) for n in names))
        for part, own in costs.items()
    ]
    note, a, b = (
        "Each is the median of the turns that both runs passed, with the 95th percentile in brackets.",
        result.a,
        result.b,
    )
    if a.concurrencies and b.concurrencies and (a.concurrencies != b.concurrencies or len(a.concurrencies) > 1):
        note += (
            f" The latencies were taken at different concurrency (A {at_concurrency(a.concurrencies)}, "
            f"B {at_concurrency(b.concurrencies)}), so they are not like for like."
        )
    return Table("Cost of a turn, from A to B", ("task/mode", *(COST_TITLES[name] for name in names)), rows, note)


def _flips(result: ComparisonResult) -> Table:
    moved = result.moved.assign(name=result.moved["name"].where(result.moved["name"] != "", result.moved["example_id"]))
    rows = [
        cells(f"{task}/{mode}", way, len(names), ", ".join(map(excerpt, names.head(99).unique()[:_IDS_SHOWN])))
        for way in ("worse", "better")
        for (task, mode), names in moved[moved[way]].groupby(["task", "tool_mode"])["name"]
    ]
    note = "Read one with `toolgauge show RUN EXAMPLE_ID`; --json lists them all."
    return Table("Examples that flipped", ("task/mode", "now", "turns", "such as"), rows, note, labels=2)


def _settings(result: ComparisonResult) -> Table:
    rows = [
        cells(key, *(excerpt("-" if value is None else str(value), 60) for value in values))
        for key, values in result.config_differences.items()
    ]
    return Table("Config differences", ("setting", "A", "B"), rows)


def _prompts(result: ComparisonResult) -> Table:
    difference = result.prompt_difference
    rows = [cells(part, *fates) for part, fates in difference.parts.items()]
    for texts in difference.lines[:_STRETCHES_SHOWN]:
        start = max(0, len(commonprefix(texts)) - 30)  # noqa: RUF071 (these are not paths)
        shown = ("..." * bool(start) + dumps(text[start : start + 150]) for text in texts)  # so that white space shows
        rows.append(cells(f"prompt {difference.request}", *shown))
    return Table("What reaches the model", ("of the probe", "A", "B"), rows, "run.json holds each run's whole prompts.")


def edits_table(result: ComparisonResult) -> Table:
    def shown(edit: Edit) -> Iterator[str]:
        start = max(0, len(commonprefix([edit.a or "", edit.b or ""])) - 60)  # noqa: RUF071
        return ("-" if text is None else "..." * bool(start) + excerpt(text[start:], 400) for text in (edit.a, edit.b))

    rows = [
        cells(f"{each.part}: {each.place}".removesuffix(": "), *shown(each)) for each in result.edits[:_EDITS_SHOWN]
    ]
    note = "--json lists the rest." * (len(result.edits) > _EDITS_SHOWN)
    return Table("Edits to the system prompt and the tools", ("edit", "A", "B"), rows, note)


def examples_without_text(result: ComparisonResult) -> Table:
    def outcome(attempt: Attempt | None) -> str:
        if attempt is None:
            return "not asked"
        return f"failed at {attempt.failed_at}" if attempt.failed_at else "did not fail"

    rows = [
        cells(excerpt(example.name) or example.example_id, example.part, outcome(example.a), outcome(example.b))
        for example in result.examples
    ]
    note = "Their text is left out, since git does not track the files that it came from."
    return Table("", ("example", "in", "A", "B"), rows, note)


def detail_tables(result: ComparisonResult, *, with_text: bool = True) -> list[Table]:
    makers = (_changes, _shifts, _costs, _flips, edits_table, _settings, _prompts)
    tables = (make(result) for make in makers if with_text or make is not edits_table)
    return [table for table in tables if table.rows]
