"""A published benchmark's figures, as a table and as sentences."""

from collections.abc import Iterator, Mapping

from toolgauge.core.leaderboard import Leaderboard
from toolgauge.core.metric import counted
from toolgauge.metrics.leaderboard import Standing
from toolgauge.report.render.tables import Cell, Table, cells, is_too_wide, linked, share_cell
from toolgauge.report.run.overview import Figures, Overview
from toolgauge.stats.figure import Figure

_ONLY_RESTRAINT = "a model that never calls would pass every category of this run. Add one in which a call is right."


def _remarks(standing: Standing) -> Iterator[str]:
    turns = f"{standing.judged_differently:,} of {counted(standing.turns, 'case')}"
    yield f"{standing.name} and success judge {turns} differently."
    if standing.unpassable:
        yield f"Only {standing.name} also counts {counted(standing.unpassable, 'case')} that no reply can pass."
    if standing.altered:
        yield f"The data of {', '.join(standing.altered)} differs from that of the published figures."


def _figures(figures: Mapping[str, Figure]) -> str:
    shown = {name: share_cell(figure) for name, figure in figures.items()}
    return ", ".join(f"{name} {cell.text} {cell.detail}".strip() for name, cell in shown.items())


def in_brief(standing: Standing, *, by_category: bool = True) -> str:
    start = f"{standing.name} accuracy under {standing.tool_mode}"
    if standing.withheld:
        return f"{start} is not shown: {_ONLY_RESTRAINT}"
    parts = []
    if by_category or len(standing.averages) < 2:  # the average of restraint never stands without a figure for calling
        parts.append(_figures(standing.categories))
    if standing.averages:
        parts.append(f"its averages are {_figures(standing.averages)}")
    sample = ", on a sample" if standing.sampled else ""
    return " ".join([f"{start}{sample}: {'; '.join(parts)}.", *_remarks(standing)])


def has_starred_figure(standing: Standing) -> bool:
    return any(map(is_too_wide, (*standing.categories.values(), *standing.averages.values())))


def _table(standing: Standing, board: Leaderboard, families: Mapping[str, Figures]) -> Table:
    """`families` holds the figures of each, by metric."""
    where = {"task": standing.task, "mode": standing.tool_mode}
    rows = []
    for name, figure in standing.categories.items():
        differing = families[name][board.disagreement].figure
        count = Cell(f"{round(differing.mean * differing.n):,}") if differing else Cell("-")
        rows.append(
            cells(
                name,
                Cell(f"{figure.n:,}", f"of {board.sizes[name]:,}" if name in standing.sampled else ""),
                linked(share_cell(figure), **where, family=name),
                linked(share_cell(families[name]["success"].figure), **where, family=name),
                linked(count, **where, family=name, outcome="disputed") if differing and differing.mean else count,
            )
        )
    rows += [
        cells(f"{name} average", f"{each.n:,}", share_cell(each), "", "") for name, each in standing.averages.items()
    ]
    notes = [
        *_remarks(standing),
        *(f"The {name} average is not given, as it needs {need}." for name, need in standing.not_given.items()),
        *["Published figures are of every case, and these are of a sample."] * bool(standing.sampled),
        *["Published figures use another prompt than this mode does."] * (standing.tool_mode == "prompted"),
        board.credit,
    ]
    header = ("category", "cases", board.metric, "success", "judged differently")
    terms = {
        board.metric: f"The verdict of {standing.name}'s own checker, which is what its leaderboard publishes.",
        header[-1]: "Cases on which the two differ. Success never takes a broken or empty reply for restraint.",
    }
    return Table(f"{standing.name} by category, under {standing.tool_mode}", header, rows, " ".join(notes), terms=terms)


def leaderboard_tables(view: Overview) -> Iterator[Table]:
    for each in view.standings:
        families = {name: view.groups[each.task, each.tool_mode, name] for name in each.categories}
        if board := view.metadata.tasks[each.task].leaderboard:
            yield _table(each, board, families)
