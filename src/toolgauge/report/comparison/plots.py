"""The geometry of a comparison's plots. Positions are shares of the plot's width and height."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from toolgauge.comparison.evidence import Change
from toolgauge.comparison.records import Part
from toolgauge.comparison.result import ComparedRun, Comparison
from toolgauge.core.metric import amount
from toolgauge.report.comparison.ranking import Ranked, size_text
from toolgauge.report.comparison.tables import in_order, interval_cell, label_of, values_of, verdict_of
from toolgauge.report.comparison.words import NOW, Headline
from toolgauge.report.render.tables import Cell, address, useful_change_cell

Tick = tuple[float, str]


@dataclass(frozen=True)
class ChangeRow:
    label: str
    level: str  # all, task or family
    verdict: str
    is_named: bool  # by the result
    values: str
    change: Cell
    span: tuple[float, float, float]  # low, change and high, in the unit of the metric
    link: str


@dataclass(frozen=True)
class ChangePlot:
    rows: list[ChangeRow]
    ticks: list[Tick]
    place: Callable[[float], float]

    def bar(self, row: ChangeRow) -> tuple[float, ...]:
        return tuple(map(self.place, row.span))


@dataclass(frozen=True)
class Point:
    number: int  # the run's place in the key
    ranked: Ranked
    x: float
    y: tuple[float, float, float]  # low, mean and high
    words: str


@dataclass(frozen=True)
class Scatter:
    title: str
    is_paired: bool  # whether it plots the change from the baseline, in place of success
    points: list[Point]
    x_ticks: list[Tick]
    y_ticks: list[Tick]


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 2.5, 5, 10) if step * power >= least * 0.999)


def _axis(low: float, high: float, label: Callable[[float], str]) -> tuple[Callable[[float], float], list[Tick]]:
    """What places a value on an axis that covers these, and its ticks."""
    step = _round_step((high - low) / 4 or abs(high) or 1)
    first = math.floor(low / step + 1e-9)
    count = max(math.ceil(high / step - 1e-9) - first, 1)
    ticks = [(at / count, label((first + at) * step)) for at in range(count + 1)]
    return lambda value: min(1.0, max(0.0, (value / step - first) / count)), ticks


def turns_address(result: Comparison, part: Part, now: str = "") -> str:
    filters = {"run": result.b.name, "task": part.task, "mode": part.tool_mode, "family": part.family, "direction": now}
    return address(**{name: value for name, value in filters.items() if value})


def _change_row(result: Comparison, change: Change, named: Part | None) -> ChangeRow:
    (low, high), seen, part = change.interval, change.moves.change, change.part
    # An interval that spans nearly everything would drown the others, so such a change is a bare dot.
    span = (seen,) * 3 if useful_change_cell(seen, low, high, change.metric.unit).too_few else (low, seen, high)
    link = turns_address(result, part, NOW[change.fault] if change.fault else "")
    level = "family" if part.family else "task" if part.task else "all"
    verdict, label = verdict_of(result, change), part.family or label_of(change)
    is_named = named is not None and part in (named, named.row)
    return ChangeRow(label, level, verdict, is_named, values_of(change), interval_cell(change), span, link)


def change_plot(result: Comparison, cause: Headline) -> ChangePlot:
    def named(change: Change) -> Part | None:
        about = cause.now if cause.now in NOW.values() else NOW[None]
        return cause.part if cause.now and about == NOW[change.fault] else None

    shown = (e for e in in_order(result) if not e.fault or e.is_overall or verdict_of(result, e))
    rows = [_change_row(result, change, named(change)) for change in shown]
    reach = max(abs(value) for row in rows for value in row.span) or 1
    scale = 100 if result.overall.metric.unit == "share" else 1
    place, ticks = _axis(-reach, reach, lambda value: f"{value * scale:+g}" if value else "0")
    return ChangePlot(rows, ticks, place)


_COSTS: dict[str, tuple[Callable[[ComparedRun], float | None], Callable[[float], str]]] = {
    "Size of the weights": (lambda run: run.weights_bytes, size_text),
    "Tokens written in the median turn": (lambda run: run.completion_tokens, "{:,g}".format),
    "Seconds for the median turn": (lambda run: run.latency_s, "{:,.3g}".format),
}


def _height(each: Ranked, is_paired: bool) -> tuple[float, float, float] | None:
    if not is_paired:
        return (own.low, own.mean, own.high) if (own := each.run.success) else None
    if each.result is None:
        return 0, 0, 0
    overall = each.result.overall
    return overall.interval[0], overall.moves.change, overall.interval[1]


def scatters(runs: Sequence[Ranked]) -> Iterator[Scatter]:
    """Success against each cost that at least two runs know. Runs of different turns are plotted by their change."""
    results = [each.result for each in runs if each.result]
    is_paired = any(each.is_partial or each.has_other_turns for each in results)
    unit = results[0].overall.metric.unit if is_paired else "share"

    def height_label(value: float) -> str:
        return f"{100 * value:g}%" if not is_paired else f"{value * (100 if unit == 'share' else 1):+g}"

    placed = [(number, each, own) for number, each in enumerate(runs, 1) if (own := _height(each, is_paired))]
    for title, (cost_of, label) in _COSTS.items():
        known = [(*each, cost) for each in placed if (cost := cost_of(each[1].run)) is not None]
        if len(known) < 2:
            continue
        across, x_ticks = _axis(0, max(cost for *_, cost in known), label)
        up, y_ticks = _axis(min(own[0] for *_, own in placed), max(own[2] for *_, own in placed), height_label)
        points = [
            Point(
                number,
                each,
                across(cost),
                (up(low), up(mean), up(high)),
                f"{each.run.name}: {amount(mean, unit, signed=is_paired)} at {label(cost)}",
            )
            for number, each, (low, mean, high), cost in known
        ]
        yield Scatter(title, is_paired, points, x_ticks, y_ticks)
