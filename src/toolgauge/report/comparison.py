"""The sentences and tables of a comparison."""

from toolgauge.core.amounts import amount, counted, percent
from toolgauge.core.metric import COST_UNITS
from toolgauge.core.records import FAILURE_STEPS
from toolgauge.io.console import excerpt
from toolgauge.metrics.comparison import Attempt, Comparison, Cost, Shares, TaskChange
from toolgauge.metrics.safety import FEWEST_TO_TEST
from toolgauge.report.cost import COST_TITLES, at_concurrency, spread_text
from toolgauge.report.tables import Cell, Table, cells, change_cell

_IDS_SHOWN = 3
_FAMILIES_NAMED = 12


def summary(result: Comparison) -> list[str]:
    """The sentences that follow the cause."""
    pooled, unit = result.pooled, result.comparisons[0].unit
    lines = [
        *result.reasons,
        f"From A = {result.a.name} to B = {result.b.name}, {result.metric} went from {amount(pooled.a, unit)} to "
        f"{amount(pooled.b, unit)} over {counted(pooled.clusters, 'cluster')}. "
        f"{counted(pooled.right_to_wrong, 'turn')} went from right to wrong, "
        f"and {pooled.wrong_to_right:,} from wrong to right.",
    ]
    if better := [f"{row.task}/{row.tool_mode}" for row in result.comparisons if row.verdict == "better"]:
        lines[-1] += f" B is better on {', '.join(better)}."
    elif 0 < pooled.right_to_wrong <= 2 * pooled.wrong_to_right and result.gate != "worse":
        lines[-1] += " Flips in both directions are usual, even for one model on two servers."
    if result.margin:
        size = f"{100 * result.margin:g} points" if unit == "share" else f"{result.margin:g} {unit}"
        lines.append(f"Only a change beyond the margin of {size} counts as worse or better.")
    return lines


def notes(result: Comparison) -> list[str]:
    small = list(result.small_families)
    if not small:
        return list(result.warnings)
    named = ", ".join(small[:_FAMILIES_NAMED]) + (", and more that --json lists" if small[_FAMILIES_NAMED:] else "")
    return [
        *result.warnings,
        f"Families of under {FEWEST_TO_TEST} clusters are checked together for a collapse: {named}.",
    ]


def _flip_counts(row: TaskChange) -> str:
    return f"{len(row.flipped.worse):,} / {len(row.flipped.better):,}"


def brief_table(result: Comparison) -> Table:
    rows = [
        cells(
            f"{row.task}/{row.tool_mode}",
            f"{amount(row.a, row.unit)} → {amount(row.b, row.unit)}",
            change_cell(row.change, row.low, row.high, row.unit),
            _flip_counts(row),
            row.verdict,
        )
        for row in result.comparisons
    ]
    return Table("", ("task", result.metric, "change", "turns worse / better", "verdict"), rows)


def _changes(result: Comparison) -> Table:
    rows = [
        cells(
            *(row.task, row.tool_mode, row.n, amount(row.a, row.unit), amount(row.b, row.unit)),
            change_cell(row.change, row.low, row.high, row.unit),
            _flip_counts(row),
            f"{row.p_corrected:.2g}",
            "none" if row.detectable is None else amount(row.detectable, row.unit, signed=True).lstrip("+"),
            row.verdict,
        )
        for row in result.comparisons
    ]
    note = (
        "A change in a share is in percentage points. Brackets are 95% intervals, and p is corrected for "
        f"{counted(len(rows), 'row')}. A true change of the detectable size is found four times in five."
    )
    header = ("task", "mode", "pairs", "A", "B", "change", "worse / better", "p", "detectable", "verdict")
    return Table(f"Change in {result.metric}", header, rows, note, labels=2)


def _attempt(attempt: Attempt) -> Cell:
    outcome = f"failed at {attempt.failed_at}" if attempt.failed_at else "success"
    if attempt.reply is None:
        return Cell(outcome, "(its transcript is not here)")
    return Cell(attempt.reply, f"({outcome}: {attempt.reason})" if attempt.failed_at else f"({attempt.reason})")


def example_tables(result: Comparison) -> list[Table]:
    return [
        Table(
            f"Example {each.example_id}, in {each.task}/{each.tool_mode} {each.family}",
            ("request", each.request),
            [cells("expected", each.expected), cells("A", _attempt(each.a)), cells("B", _attempt(each.b))],
        )
        for each in result.examples
    ]


def _shift(shares: Shares) -> str:
    return f"{percent(shares.a)} → {percent(shares.b)}" if abs(shares.b - shares.a) > 1e-9 else "-"


def _shifts(result: Comparison) -> Table:
    steps = [step for step in FAILURE_STEPS if any(_shift(row.failed_at[step]) != "-" for row in result.comparisons)]
    rows = [cells(row.task, row.tool_mode, *(_shift(row.failed_at[s]) for s in steps)) for row in result.comparisons]
    changed = [row for row in rows if any(cell.text != "-" for cell in row[2:])]
    return Table("Where turns fail, from A to B", ("task", "mode", *steps), changed, labels=2)


def _costs(result: Comparison) -> Table:
    def both(name: str, cost: Cost | None) -> str:
        return " → ".join(spread_text(each, COST_UNITS[name]) for each in (cost.a, cost.b)) if cost else "-"

    names = [name for name in COST_UNITS if any(name in row.cost for row in result.comparisons)]
    rows = [
        cells(row.task, row.tool_mode, *(both(name, row.cost.get(name)) for name in names))
        for row in result.comparisons
        if row.cost
    ]
    note, a, b = "Each is the median, with the 95th percentile in brackets.", result.a, result.b
    if a.concurrencies and b.concurrencies and (a.concurrencies != b.concurrencies or len(a.concurrencies) > 1):
        note += (
            f" The latencies were taken at different concurrency (A {at_concurrency(a.concurrencies)}, "
            f"B {at_concurrency(b.concurrencies)}), so they are not like for like."
        )
    return Table(
        "Cost of a turn, from A to B", ("task", "mode", *(COST_TITLES[name] for name in names)), rows, note, labels=2
    )


def _flips(result: Comparison) -> Table:
    rows = [
        cells(row.task, row.tool_mode, way, len(flips), " ".join(ids))
        for row in result.comparisons
        for way, flips in (("worse", row.flipped.worse), ("better", row.flipped.better))
        if (ids := list(dict.fromkeys(flip.example_id for flip in flips[:99]))[:_IDS_SHOWN])
    ]
    note = "Read one with `toolgauge show RUN EXAMPLE_ID`; --json lists them all."
    return Table("Examples that flipped", ("task", "mode", "now", "turns", "such as"), rows, note, labels=3)


def _settings(result: Comparison) -> Table:
    rows = [
        cells(key, *(excerpt("-" if value is None else str(value), 60) for value in (setting.a, setting.b)))
        for key, setting in result.config_differences.items()
    ]
    return Table("Config differences", ("setting", "A", "B"), rows)


def detail_tables(result: Comparison) -> list[Table]:
    tables = (_changes(result), _shifts(result), _costs(result), _flips(result), _settings(result))
    return [table for table in tables if table.rows]
