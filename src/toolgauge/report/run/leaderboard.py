"""A published benchmark's figures, as a table and as sentences."""

from collections.abc import Iterator, Mapping

from toolgauge.core.leaderboard import Leaderboard
from toolgauge.core.metric import counted
from toolgauge.metrics.leaderboard import Standing
from toolgauge.report.render.tables import Cell, Table, absent, cells, is_too_wide, linked, mean_cell, share_cell
from toolgauge.report.run.overview import Figures, Overview
from toolgauge.report.run.summary_tables import SUCCESS
from toolgauge.stats.figure import Figure

_ONLY_RESTRAINT = "a model that never calls would pass every category of this run. Add one in which a call is right."
_JUDGED_DIFFERENTLY = "judged differently"


def _remarks(standing: Standing) -> Iterator[str]:
    """Say how the benchmark's figure differs from the success rate, and from the published ones."""
    if standing.judged_differently:
        cases = f"{standing.judged_differently:,} of {counted(standing.turns, 'case')}"
        yield f"{standing.name} and toolgauge judge {cases} differently."
    if standing.unpassable:
        yield f"Only {standing.name} also counts {counted(standing.unpassable, 'case')} that no reply can pass."
    if standing.altered:
        yield f"The data of {', '.join(standing.altered)} differs from that of the published figures."


def _listed_figures(figures: Mapping[str, Figure]) -> str:
    shown = {name: share_cell(figure) for name, figure in figures.items()}
    return ", ".join(f"{name} {cell.text} {cell.detail}".strip() for name, cell in shown.items())


def in_brief(standing: Standing, *, by_category: bool = True) -> str:
    """State a benchmark's accuracy in a few sentences, by category unless a table beside them does that."""
    opening = f"{standing.name} accuracy under {standing.tool_mode}"
    if standing.withheld:
        return f"{opening} is not shown: {_ONLY_RESTRAINT}"
    if standing.sampled:
        opening += ", on a sample"
    clauses = []
    if by_category or len(standing.averages) < 2:  # the average of restraint never stands without a figure for calling
        clauses.append(_listed_figures(standing.categories))
    if standing.averages:
        clauses.append(f"its averages are {_listed_figures(standing.averages)}")
    return " ".join([f"{opening}: {'; '.join(clauses)}.", *_remarks(standing)])


def has_starred_figure(standing: Standing) -> bool:
    """True if `in_brief` shows a figure with a star, for too few examples."""
    figures = (*standing.categories.values(), *standing.averages.values())
    return any(is_too_wide(figure) for figure in figures)


def _category_row(standing: Standing, board: Leaderboard, category: str, figures: Figures) -> tuple[Cell, ...]:
    filters = {"task": standing.task, "mode": standing.tool_mode, "family": category}
    accuracy = standing.categories[category]
    disputed = figures[board.disagreement].figure
    disputed_cell = absent("none")
    if disputed and disputed.mean:
        disputed_cell = linked(Cell(f"{round(disputed.mean * disputed.n):,}"), **filters, outcome="disputed")
    return cells(
        category,
        Cell(f"{accuracy.n:,}", f"of {board.sizes[category]:,}" if category in standing.sampled else ""),
        linked(share_cell(accuracy), **filters),
        linked(mean_cell(figures["success"]), **filters),
        disputed_cell,
    )


def _table_notes(standing: Standing, board: Leaderboard) -> Iterator[str]:
    yield from _remarks(standing)
    for name, need in standing.not_given.items():
        yield f"The {name} average is not given, as it needs {need}."
    if standing.sampled:
        yield "Published figures are of every case, and these are of a sample."
    if standing.tool_mode == "prompted":
        yield "Published figures use another prompt than this mode does."
    yield board.credit


def _table(view: Overview, standing: Standing, board: Leaderboard) -> Table:
    rows = []
    for category in standing.categories:
        figures = view.groups[standing.task, standing.tool_mode, category]
        rows.append(_category_row(standing, board, category, figures))
    not_averaged = absent("not averaged")
    for name, average in standing.averages.items():
        rows.append(cells(f"{name} average", f"{average.n:,}", share_cell(average), not_averaged, not_averaged))
    terms = {
        board.metric: f"The verdict of {standing.name}'s own checker, which is what its leaderboard publishes.",
        _JUDGED_DIFFERENTLY: "Cases that pass by one measure and fail by the other. "
        "toolgauge never counts a broken or empty reply as a decision not to call.",
    }
    title = f"{standing.name} by category, under {standing.tool_mode}"
    header = ("category", "cases", board.metric, SUCCESS, _JUDGED_DIFFERENTLY)
    return Table(title, header, rows, " ".join(_table_notes(standing, board)), terms=terms)


def leaderboard_tables(view: Overview) -> Iterator[Table]:
    """Yield a table by category for each benchmark and tool mode of the run."""
    for standing in view.standings:
        if board := view.metadata.tasks[standing.task].leaderboard:
            yield _table(view, standing, board)
