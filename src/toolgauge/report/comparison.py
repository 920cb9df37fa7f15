"""The tables of a comparison."""

from toolgauge.console import excerpt
from toolgauge.records import LINKS, Json
from toolgauge.report.tables import Cell, Table, cells, change_cell, percent, points

_EXAMPLES_SHOWN = 3


def headline(result: Json) -> str:
    rows = result["comparisons"]
    named = {
        verdict: ", ".join(f"{row['task']}/{row['tool_mode']}" for row in rows if row["verdict"] == verdict)
        for verdict in ("worse", "better")
    }
    found = "; ".join(f"{verdict} on {where}" for verdict, where in named.items() if where)
    beyond = f" beyond the margin of {100 * result['margin']:g} points" if result["margin"] else ""
    sides = f"from A = {result['a']['name']} to B = {result['b']['name']}"
    return f"{result['metric']}, {sides}: {found or 'no clear change'}{beyond}."


def _changes(result: Json) -> Table:
    rows = [
        cells(
            *(row[name] for name in ("task", "tool_mode", "n")),
            *(percent(row[side]) for side in "ab"),
            change_cell(row),
            f"{row['p_corrected']:.2g}",
            "none" if row["detectable"] is None else f"{100 * row['detectable']:.1f}",
            row["verdict"],
        )
        for row in result["comparisons"]
    ]
    note = (
        f"Changes are in points, with 95% intervals. p is corrected for {len(rows)} "
        f"comparison{'s' * (len(rows) > 1)}. A true change of the detectable size is found four times in five."
    )
    header = ("task", "mode", "pairs", "A", "B", "change", "p", "detectable", "verdict")
    return Table(f"Change in {result['metric']}", header, rows, note, labels=2)


def _shifts(result: Json) -> Table:
    def shift(shares: Json) -> Cell:
        moved = shares["b"] - shares["a"]
        return Cell(points(moved), f"to {percent(shares['b'])}") if abs(moved) > 1e-9 else Cell("-")

    rows = [
        cells(row["task"], row["tool_mode"], *(shift(row["failed_at"][link]) for link in LINKS))
        for row in result["comparisons"]
        if any(shares["a"] != shares["b"] for shares in row["failed_at"].values())
    ]
    return Table("How failed_at shifted, in points", ("task", "mode", *LINKS), rows, labels=2)


def _flips(result: Json) -> Table:
    rows = [
        cells(row["task"], row["tool_mode"], way, len(flips), " ".join(ids[:_EXAMPLES_SHOWN]))
        for row in result["comparisons"]
        for way, flips in row["flipped"].items()
        if (ids := list(dict.fromkeys(flip["example_id"] for flip in flips)))
    ]
    note = "Read one with `toolgauge show RUN EXAMPLE_ID`; --json lists them all."
    return Table("Examples that flipped", ("task", "mode", "now", "turns", "such as"), rows, note, labels=3)


def _settings(result: Json) -> Table:
    rows = [
        cells(key, *(excerpt("-" if value is None else str(value), 60) for value in values.values()))
        for key, values in result["config_differences"].items()
    ]
    return Table("Config differences", ("setting", "A", "B"), rows)


def comparison_tables(result: Json) -> list[Table]:
    return [table for table in (_changes(result), _shifts(result), _flips(result), _settings(result)) if table.rows]
