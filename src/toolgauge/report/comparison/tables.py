"""The tables of a comparison's changes: by task and family, by step, and in cost."""

from collections.abc import Sequence

from toolgauge.comparison.evidence import BROKEN_CALLS, UNASKED_WRITES, Change
from toolgauge.comparison.facts import ForbiddenCalls, MustPassFailed, TooManyBroken
from toolgauge.comparison.records import Part
from toolgauge.comparison.result import ComparisonResult
from toolgauge.core.metric import COST_UNITS, Metric, Unit, amount, percent
from toolgauge.metrics.score_table import Spread
from toolgauge.report.comparison.differences import edits_table, prompts_table, settings_table
from toolgauge.report.comparison.examples import changed_examples_table
from toolgauge.report.render.tables import COST_TITLES, Cell, Table, at_concurrency, cells, change_cell, spread_text
from toolgauge.stats.paired import ALPHA, NOISE, POWER

INTERVALS = "Brackets are confidence intervals of at least 95%, or 99% for broken calls and unasked writes."
CHANGE = "change [95% CI]"
TERMS = {
    CHANGE: "The candidate minus the baseline, on the same turns, with its confidence interval. "
    "For a rate, it is in percentage points.",
    "result": "Worse and better are statistically significant. A small loss is too, and is within the tolerance.",
}
_FAULT_LABELS = {BROKEN_CALLS: "broken calls", UNASKED_WRITES: "unasked writes"}


def label_of(change: Change) -> str:
    """Name a change in a list that mixes the metric, broken calls and unasked writes."""
    if change.fault:
        return f"{_FAULT_LABELS[change.fault]}, {change.part}"
    return str(change.part)


def values_of(change: Change) -> str:
    """Give the baseline's value and the candidate's, such as "100.0% → 66.7%"."""
    return f"{amount(change.a, change.metric.unit)} → {amount(change.b, change.metric.unit)}"


def interval_cell(change: Change) -> Cell:
    """Give the size of a change, with its confidence interval."""
    low, high = change.interval
    return change_cell(change.moves.change, low, high, change.metric.unit)


def verdict_of(result: ComparisonResult, change: Change) -> str:
    """Say in a word or two what one change amounts to. It is empty if there is no clear change.

    A row says `worse` only if the whole comparison does.
    """
    direction = result.shown(change)
    if direction == "no clear change":
        return "may be worse" if change in result.verdict.collapsed else ""
    if direction == "better":
        return "better"
    if change.most_loss <= change.allowed(result.rule.tolerance):
        return "small loss"
    if result.gate == "worse":
        return "worse"
    return "allowed loss" if result.gate == "pass" else "may be worse"


def result_cell(result: ComparisonResult, change: Change) -> Cell:
    """Give `verdict_of` as a table's cell, which is never blank."""
    if not result.verdict.is_judged_alike:
        return Cell("not comparable")
    return Cell(verdict_of(result, change) or "no clear change")


def corrected_p(change: Change) -> float:
    """Return the p-value, corrected so that it is below 5% just when the change's interval excludes zero."""
    return min(1.0, change.moves.p() * ALPHA / change.alpha)


def _parts_behind_the_verdict(result: ComparisonResult) -> list[Part]:
    parts = [finding.part for finding in result.findings if not finding.fault]
    for failure in result.verdict.failures:
        match failure:
            case TooManyBroken() | ForbiddenCalls() | MustPassFailed(failed_before=False):
                parts.append(failure.part)
    return parts


def _tasks_in_order(result: ComparisonResult, named: Sequence[Part]) -> list[Change]:
    """Sort the tasks: first those that the verdict names, then the largest loss, and the unchanged ones last."""
    named_tasks = [part.row for part in named]

    def key(task: Change) -> tuple[bool, int, bool, float, Part]:
        place = named_tasks.index(task.part) if task.part in named_tasks else len(named_tasks)
        is_unchanged = not (task.turns_worse or task.turns_better)
        return not task.is_overall, place, is_unchanged, -task.loss, task.part

    return sorted(result.tasks, key=key)


def in_order(result: ComparisonResult) -> list[Change]:
    """Sort every change for a reader: the overall one first, and each task followed by its families.

    Broken calls and unasked writes come before the tasks if they changed clearly, and last otherwise.
    """
    named = _parts_behind_the_verdict(result)
    others = result.verdict.changes[1:]
    faults = [change for change in others if change.fault]
    faults.sort(key=lambda change: (not change.is_overall, -change.loss))
    families = [change for change in others if change.part.family]
    families.sort(key=lambda change: (change.part not in named, not change.loss, -change.loss))

    ordered = [result.overall]
    ordered += [change for change in faults if verdict_of(result, change)]
    for task in _tasks_in_order(result, named):
        if task is not result.overall:
            ordered.append(task)
        ordered += [family for family in families if family.part.row == task.part]
    ordered += [change for change in faults if not verdict_of(result, change)]
    return ordered


def row_label(part: Part) -> str:
    """Name a row of a table in which each family stands under its task."""
    return f"└ {part.family}" if part.family else str(part)


def _title_of(metric: Metric) -> str:
    if metric.name == "success":
        return "Success rate"
    if metric in _FAULT_LABELS:
        return metric.name.capitalize()
    return f"Metric: {metric.name}"


def _values(change: Change) -> tuple[str, str]:
    return amount(change.a, change.metric.unit), amount(change.b, change.metric.unit)


def _changed_turns(change: Change) -> str:
    """Count the turns that changed, such as "3 worse, 1 better"."""
    counts = {"worse": change.turns_worse, "better": change.turns_better}
    return ", ".join(f"{count:,} {direction}" for direction, count in counts.items() if count) or "unchanged"


def _tables_by_measure(result: ComparisonResult, changes: Sequence[Change]) -> list[Table]:
    """Make one table for the metric, and one each for unasked writes and broken calls, if they are among these."""
    tables = []
    for fault in (None, UNASKED_WRITES, BROKEN_CALLS):
        rows = [
            cells(row_label(change.part), *_values(change), interval_cell(change), result_cell(result, change))
            for change in changes
            if change.fault == fault
        ]
        if rows:
            header = ("task", "baseline", "candidate", "change [99% CI]" if fault else CHANGE, "result")
            tables.append(Table(_title_of(fault or result.overall.metric), header, rows, terms=TERMS))
    return tables


def _is_worth_a_brief_row(result: ComparisonResult, change: Change) -> bool:
    if change in result.findings or verdict_of(result, change) == "small loss":
        return True
    if change.fault:
        return change.is_overall and bool(verdict_of(result, change))
    return not change.part.family


def brief_tables(result: ComparisonResult) -> list[Table]:
    """Make the tables of the short screen: each task, and whatever else the verdict rests on or changed clearly.

    Under --max-broken the verdict is a count, so counts replace the intervals unless those found a regression.
    """
    changes = [change for change in in_order(result) if _is_worth_a_brief_row(result, change)]
    if result.rule.max_broken is None or result.findings:
        return _tables_by_measure(result, changes)
    rows = [
        cells(row_label(change.part), f"{change.moves.pairs:,}", *_values(change), _changed_turns(change))
        for change in changes
        if not change.fault
    ]
    counts = Table(_title_of(result.overall.metric), ("task", "turns", "baseline", "candidate", "changed turns"), rows)
    return [counts, *_tables_by_measure(result, [change for change in changes if change.fault])]


def _detectable(change: Change) -> str:
    size = change.moves.detectable(change.alpha)
    if size is None:
        return "too few examples"
    number = amount(size, change.metric.unit, signed=True).removeprefix("+")
    return f"{number} points" if change.metric.unit == "share" else number


def _p_value(change: Change) -> str:
    p = corrected_p(change)
    return "<0.001" if p < 0.001 else f"{p:.2g}"


def _statistics_table(result: ComparisonResult) -> Table:
    rows = []
    for change in sorted(in_order(result), key=lambda change: change.fault is not None):
        label = label_of(change) if change.fault else row_label(change.part)
        turns = f"{change.moves.pairs:,}"
        rows.append(cells(label, turns, _changed_turns(change), _p_value(change), _detectable(change)))
    note = f"A true change of the detectable size is statistically significant {POWER:.0%} of the time."
    if not all(change.is_overall for change in result.verdict.changes):
        note += " The p-values and intervals of tasks and families are corrected for multiple comparisons."
    header = ("task", "turns", "changed turns", "p-value", "detectable change")
    return Table("Every change, with its statistics", header, rows, note)


def _steps_table(result: ComparisonResult) -> Table:
    """List each step at which the share of failing turns changed."""
    rows = []
    for task in result.tasks:
        for step, (baseline, candidate) in result.details[task.part].failed_at.items():
            if abs(candidate - baseline) > NOISE:
                rows.append(cells(task.part, step, percent(baseline), percent(candidate)))
    return Table("Share of turns that fail at each step", ("task", "step", "baseline", "candidate"), rows, labels=2)


def _cost_text(spread: Spread | None, unit: Unit) -> str:
    return "not measured" if spread is None else spread_text(spread, unit)


def _costs_table(result: ComparisonResult) -> Table:
    rows = []
    for task in result.tasks:
        for name, spreads in result.details[task.part].cost.items():
            costs = [_cost_text(spread, COST_UNITS[name]) for spread in spreads]
            rows.append(cells(task.part, COST_TITLES[name], *costs))
    note = "Only the turns that both runs passed are counted."
    baseline = result.a.concurrencies
    candidate = result.b.concurrencies
    if baseline and candidate and (baseline != candidate or len(baseline) > 1):
        note += (
            f" The times were taken at different concurrency (the baseline {at_concurrency(baseline)}, "
            f"the candidate {at_concurrency(candidate)}), so they cannot be compared."
        )
    header = ("task", "cost", "baseline", "candidate")
    return Table("Cost of a turn: median [95th percentile]", header, rows, note, labels=2)


def detail_tables(result: ComparisonResult, *, with_text: bool = True) -> list[Table]:
    """Make every table of `--all` that has a row. Without `with_text`, the edits to the prompt are left out."""
    tables = _tables_by_measure(result, in_order(result))
    tables += [_statistics_table(result), _steps_table(result), _costs_table(result), changed_examples_table(result)]
    if with_text:
        tables.append(edits_table(result))
    tables += [settings_table(result), prompts_table(result)]
    return [table for table in tables if table.rows]
