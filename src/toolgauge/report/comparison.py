"""The tables of a comparison."""

from toolgauge.core.records import FAILURE_STEPS
from toolgauge.io.console import excerpt
from toolgauge.metrics.comparison import Comparison, Shares
from toolgauge.report.tables import Table, amount, cells, change_cell, percent

_EXAMPLES_SHOWN = 3


def headline(result: Comparison) -> str:
    named = {
        verdict: ", ".join(f"{row.task}/{row.tool_mode}" for row in result.comparisons if row.verdict == verdict)
        for verdict in ("worse", "better")
    }
    found = "; ".join(f"{verdict} on {where}" for verdict, where in named.items() if where)
    unit = result.comparisons[0].unit
    margin = f"{100 * result.margin:g} points" if unit == "share" else f"{result.margin:g} {unit}"
    beyond = f" beyond the margin of {margin}" if result.margin else ""
    return f"{result.metric}, from A = {result.a.name} to B = {result.b.name}: {found or 'no clear change'}{beyond}."


def _changes(result: Comparison) -> Table:
    rows = [
        cells(
            *(row.task, row.tool_mode, row.n, amount(row.a, row.unit), amount(row.b, row.unit)),
            change_cell(row.change, row.low, row.high, row.unit),
            f"{row.p_corrected:.2g}",
            "none" if row.detectable is None else amount(row.detectable, row.unit, signed=True).lstrip("+"),
            row.verdict,
        )
        for row in result.comparisons
    ]
    note = (
        f"A change in a share is in percentage points. Brackets are 95% intervals, and p is corrected for {len(rows)} "
        f"comparison{'s' * (len(rows) > 1)}. A true change of the detectable size is found four times in five."
    )
    header = ("task", "mode", "pairs", "A", "B", "change", "p", "detectable", "verdict")
    return Table(f"Change in {result.metric}", header, rows, note, labels=2)


def _shift(shares: Shares) -> str:
    return f"{percent(shares.a)} → {percent(shares.b)}" if abs(shares.b - shares.a) > 1e-9 else "-"


def _shifts(result: Comparison) -> Table:
    rows = [
        cells(row.task, row.tool_mode, *(_shift(row.failed_at[step]) for step in FAILURE_STEPS))
        for row in result.comparisons
        if any(shares.a != shares.b for shares in row.failed_at.values())
    ]
    return Table("Where turns fail, from A to B", ("task", "mode", *FAILURE_STEPS), rows, labels=2)


def _flips(result: Comparison) -> Table:
    rows = [
        cells(row.task, row.tool_mode, way, len(flips), " ".join(ids[:_EXAMPLES_SHOWN]))
        for row in result.comparisons
        for way, flips in (("worse", row.flipped.worse), ("better", row.flipped.better))
        if (ids := list(dict.fromkeys(flip.example_id for flip in flips)))
    ]
    note = "Read one with `toolgauge show RUN EXAMPLE_ID`; --json lists them all."
    return Table("Examples that flipped", ("task", "mode", "now", "turns", "such as"), rows, note, labels=3)


def _settings(result: Comparison) -> Table:
    rows = [
        cells(key, *(excerpt("-" if value is None else str(value), 60) for value in (setting.a, setting.b)))
        for key, setting in result.config_differences.items()
    ]
    return Table("Config differences", ("setting", "A", "B"), rows)


def comparison_tables(result: Comparison) -> list[Table]:
    return [table for table in (_changes(result), _shifts(result), _flips(result), _settings(result)) if table.rows]
