"""The geometry of a comparison's plots. Positions are shares of the plot's width and height."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from toolgauge.core.amounts import amount, percent
from toolgauge.metrics.comparison import ComparedRun, Comparison, FamilyChange, TaskChange
from toolgauge.report.ranking import Ranked, size_text
from toolgauge.report.tables import Cell, address, useful_change_cell

Tick = tuple[float, str]


@dataclass(frozen=True)
class ChangeRow:
    label: str
    level: str  # all, task or family
    verdict: str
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


def _change_rows(result: Comparison) -> Iterator[ChangeRow]:
    pooled, unit = result.pooled, result.comparisons[0].unit
    harmed = {(each.task, each.tool_mode, each.family) for each in result.findings if each.metric == result.metric}

    def change_row(label: str, level: str, verdict: str, each: TaskChange | FamilyChange, **where: str) -> ChangeRow:
        cell = useful_change_cell(each.change, each.low, each.high, unit)
        # An interval that spans nearly everything would drown the others, so such a change is a bare dot.
        span = (each.change,) * 3 if cell.too_few else (each.low, each.change, each.high)
        values = f"{amount(each.a, unit)} → {amount(each.b, unit)}"
        return ChangeRow(label, level, verdict, values, cell, span, address(run=result.b.name, **where))

    if len(result.comparisons) > 1:
        overall = FamilyChange(
            family="", a=pooled.a, b=pooled.b, n=0, change=pooled.b - pooled.a, low=pooled.low, high=pooled.high
        )
        yield change_row("all tasks", "all", "worse" if (None, None, None) in harmed else "", overall)
    for row in result.comparisons:
        where = {"task": row.task, "mode": row.tool_mode}
        yield change_row(
            f"{row.task}/{row.tool_mode}", "task", row.verdict.replace("no clear change", ""), row, **where
        )
        for each in row.families if len(row.families) > 1 else ():
            verdict = "worse" if (row.task, row.tool_mode, each.family) in harmed else ""
            yield change_row(each.family, "family", verdict, each, **where, family=each.family)


def change_plot(result: Comparison) -> ChangePlot:
    rows = list(_change_rows(result))
    reach = max(abs(value) for row in rows for value in row.span) or 1
    scale = 100 if result.comparisons[0].unit == "share" else 1
    place, ticks = _axis(-reach, reach, lambda value: f"{value * scale:+g}" if value else "0")
    return ChangePlot(rows, ticks, place)


_COSTS: dict[str, tuple[Callable[[ComparedRun], float | None], Callable[[float], str]]] = {
    "Size of the weights": (lambda run: run.weights_bytes, size_text),
    "Tokens written in the median turn": (lambda run: run.completion_tokens, "{:,g}".format),
    "Seconds for the median turn": (lambda run: run.latency_s, "{:,.3g}".format),
}


def scatters(runs: Sequence[Ranked]) -> Iterator[Scatter]:
    """Success against each cost that at least two runs know."""
    scored = [(number, each, each.run.success) for number, each in enumerate(runs, 1) if each.run.success]
    for title, (cost_of, label) in _COSTS.items():
        known = [(*each, cost) for each in scored if (cost := cost_of(each[1].run)) is not None]
        if len(known) < 2:
            continue
        across, x_ticks = _axis(0, max(cost for *_, cost in known), label)
        lowest, highest = min(each.low for *_, each in scored), max(each.high for *_, each in scored)
        up, y_ticks = _axis(lowest, highest, lambda value: f"{100 * value:g}%")
        points = [
            Point(
                number,
                each,
                across(cost),
                (up(success.low), up(success.mean), up(success.high)),
                f"{each.run.name}: {percent(success.mean)} at {label(cost)}",
            )
            for number, each, success, cost in known
        ]
        yield Scatter(title, points, x_ticks, y_ticks)
