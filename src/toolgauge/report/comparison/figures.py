"""A comparison's figures, each as an SVG file that a page both shows and offers to save."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from toolgauge.comparison.evidence import Change
from toolgauge.comparison.records import Part
from toolgauge.comparison.result import ComparedRun
from toolgauge.comparison.series import SIZE, Series
from toolgauge.comparison.several import Entry, parts_in
from toolgauge.core.metric import amount, percent
from toolgauge.io.console import excerpt
from toolgauge.report.comparison.plots import ChangePlot, axis_for
from toolgauge.report.comparison.ranking import Ranked, size_text
from toolgauge.report.render.page import render_svg
from toolgauge.stats.figure import Figure

Span = tuple[float, float, float]  # low, mean and high
_LONGEST_LABEL = 56
_MOST_ROWS = 200
_NO_CHANGE: Span = (0, 0, 0)  # of a baseline


class SvgFigure(NamedTuple):
    """A figure as the page shows it, and as a file to save."""

    title: str
    svg: str
    to_save: str  # with a legend, since the page shares one legend among several figures


@dataclass(frozen=True)
class _Point:
    x: float
    y: Span
    words: str  # what it stands for, for a tooltip and a screen reader
    tone: str  # a gate's result, or empty
    label: str = ""
    is_hollow: bool = False


class _Row(NamedTuple):
    label: str
    span: Span  # as shares of the axis
    words: str
    tone: str


def _as_percent(value: float) -> str:
    return f"{100 * value:g}%"


def _as_points(value: float) -> str:
    return f"{100 * value:+g}" if value else "0"


def _points_figure(
    title: str,
    points: Sequence[_Point],
    x_title: str,
    x_label: Callable[[float], str],
    y_label: Callable[[float], str],
    *,
    joined: bool,
) -> SvgFigure:
    across, x_ticks = axis_for(0, max(point.x for point in points), x_label)
    up, y_ticks = axis_for(min(point.y[0] for point in points), max(point.y[2] for point in points), y_label)
    placed = [(across(point.x), tuple(map(up, point.y)), point) for point in points]
    ticks = {"x_ticks": x_ticks, "y_ticks": y_ticks}
    render = partial(render_svg, "points", title=title, x_title=x_title, points=placed, joined=joined, **ticks)
    key = [f"{point.label}: {excerpt(point.words, _LONGEST_LABEL)}" for point in points if point.label]
    return SvgFigure(title, render(key=[]), render(key=key))


_COSTS: dict[str, tuple[Callable[[ComparedRun], float | None], Callable[[float], str]]] = {
    "Size of the weights": (lambda run: run.weights_bytes, size_text),
    "Tokens written in the median turn": (lambda run: run.completion_tokens, "{:,g}".format),
    "Seconds for the median turn": (lambda run: run.latency_s, "{:,.3g}".format),
}


def needs_paired_changes(runs: Sequence[Ranked]) -> bool:
    """True if the runs were not all asked the same turns, so that their success rates cannot be compared."""
    return any(run.result and (run.result.is_partial or run.result.has_other_turns) for run in runs)


def _span_of_success(success: Figure | None) -> Span | None:
    return (success.low, success.mean, success.high) if success else None


def _span_of_change(change: Change | None) -> Span | None:
    return (change.interval[0], change.moves.change, change.interval[1]) if change else None


def _overall_span(ranked: Ranked, is_paired: bool) -> Span | None:
    if not is_paired:
        return _span_of_success(ranked.run.success)
    return _span_of_change(ranked.result.overall) if ranked.result else _NO_CHANGE


def cost_figures(runs: Sequence[Ranked]) -> Iterator[SvgFigure]:
    """Plot success against each cost that at least two runs have. Each run is marked by its place in `runs`."""
    is_paired = needs_paired_changes(runs)
    unit = next(run.result.overall.metric.unit for run in runs if run.result) if is_paired else "share"
    y_label = _as_percent
    if is_paired:
        y_label = _as_points if unit == "share" else "{:+g}".format
    for x_title, (cost_of, x_label) in _COSTS.items():
        points = []
        for number, ranked in enumerate(runs, start=1):
            cost = cost_of(ranked.run)
            span = _overall_span(ranked, is_paired)
            if cost is not None and span:
                words = f"{ranked.run.name}: {amount(span[1], unit, signed=is_paired)} at {x_label(cost)}"
                tone = ranked.result.gate if ranked.result else ""
                points.append(_Point(cost, span, words, tone, str(number), ranked.run.stopped_early))
        if len(points) > 1:
            title = "Paired change" if is_paired else "Success"
            yield _points_figure(title, points, x_title, x_label, y_label, joined=False)


def _span_in(entry: Entry, part: Part, is_paired: bool) -> Span | None:
    if not is_paired:
        return _span_of_success(entry.successes.get(part))
    return _span_of_change(entry.change_in(part)) if entry.result else _NO_CHANGE


def curves(series: Series) -> dict[Part, SvgFigure]:
    """Plot each task and family along the series. If the gate stopped a run early, they show the paired change."""
    entries = [entry for _, entry in series.points]
    is_paired = any(entry.side.stopped_early for entry in entries)
    x_title = "Size of the weights" if series.axis == SIZE else series.axis.capitalize()
    x_label = size_text if series.axis == SIZE else "{:,g}".format
    figures = {}
    for part in parts_in(entries):
        points = []
        for x, entry in series.points:
            if span := _span_in(entry, part, is_paired):
                words = f"{entry.name}: {amount(span[1], 'share', signed=is_paired)}"
                tone = entry.result.gate if entry.result else ""
                points.append(_Point(x, span, words, tone, is_hollow=entry.side.stopped_early))
        if len(points) > 1:
            title = f"{part}: {'paired change' if is_paired else 'success'}"
            y_label = _as_points if is_paired else _as_percent
            figures[part] = _points_figure(title, points, x_title, x_label, y_label, joined=True)
    return figures


def success_figure(entries: Sequence[Entry]) -> SvgFigure | None:
    """Plot each run's success in each task and tool mode. Return None if there are too many rows to draw."""
    rows = []
    tasks = [part for part in parts_in(entries) if not part.family]
    for part in tasks:
        for entry in entries:
            if success := entry.successes.get(part):
                label = f"{part}, {entry.name}" if len(entries) > 1 else str(part)
                span = success.low, success.mean, success.high
                rows.append(_Row(excerpt(label, _LONGEST_LABEL), span, percent(success.mean), ""))
    if not 0 < len(rows) <= _MOST_ROWS:
        return None
    title = "Success, with 95% intervals"
    _, ticks = axis_for(0, 1, _as_percent)
    svg = render_svg("rows", title=title, rows=rows, ticks=ticks)
    return SvgFigure(title, svg, svg)


def change_figure(title: str, plot: ChangePlot) -> SvgFigure:
    """Draw a plot of changes as SVG, to be saved. The page draws its own in HTML, with links, to fit a phone."""
    rows = [
        _Row(excerpt(row.label, _LONGEST_LABEL), plot.bar(row), f"{row.change.text} {row.verdict}", row.verdict)
        for row in plot.rows
    ]
    svg = render_svg("rows", title=excerpt(title, 100), rows=rows, ticks=plot.ticks)
    return SvgFigure(title, svg, svg)
