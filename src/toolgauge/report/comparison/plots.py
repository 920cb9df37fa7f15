"""The geometry of the plot of a comparison's changes. Positions are shares of the plot's width."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from toolgauge.comparison.evidence import Change
from toolgauge.comparison.records import Part
from toolgauge.comparison.result import ComparisonResult
from toolgauge.report.comparison.tables import in_order, interval_cell, label_of, values_of, verdict_of
from toolgauge.report.comparison.turns import turns_address
from toolgauge.report.comparison.words import NOW, Headline
from toolgauge.report.render.tables import Cell, useful_change_cell

Tick = tuple[float, str]


@dataclass(frozen=True)
class ChangeRow:
    """One row of the plot: the change in all tasks, in one task or in one family."""

    label: str
    level: str  # all, task or family
    verdict: str
    is_named: bool  # by the verdict
    values: str
    change: Cell
    span: tuple[float, float, float]  # low, change and high, in the unit of the metric
    link: str  # empty if no turn changed


@dataclass(frozen=True)
class ChangePlot:
    """The rows and the axis of the plot. `place` turns a change into a position."""

    rows: list[ChangeRow]
    ticks: list[Tick]
    place: Callable[[float], float]

    def bar(self, row: ChangeRow) -> tuple[float, float, float]:
        """Place the low end, the change and the high end of a row's interval."""
        low, change, high = row.span
        return self.place(low), self.place(change), self.place(high)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 2.5, 5, 10) if step * power >= least * 0.999)


def axis_for(low: float, high: float, label: Callable[[float], str]) -> tuple[Callable[[float], float], list[Tick]]:
    """Make an axis from `low` to `high`. Return a function that places a value on it, and its round ticks."""
    step = _round_step((high - low) / 4 or abs(high) or 1)
    first = math.floor(low / step + 1e-9)
    count = max(math.ceil(high / step - 1e-9) - first, 1)

    def place(value: float) -> float:
        return min(1.0, max(0.0, (value / step - first) / count))

    return place, [(number / count, label((first + number) * step)) for number in range(count + 1)]


def _level_of(part: Part) -> str:
    if part.family:
        return "family"
    return "task" if part.task else "all"


def _is_named(change: Change, headline: Headline) -> bool:
    """True if the verdict's line is about this change, or about one of its families."""
    if not headline.now:
        return False
    # A broken rule, such as a case that must pass, counts as a change in the metric itself.
    direction = headline.now if headline.now in NOW.values() else NOW[None]
    return direction == NOW[change.fault] and change.part in (headline.part, headline.part.row)


def _change_row(result: ComparisonResult, change: Change, headline: Headline) -> ChangeRow:
    low, high = change.interval
    mean = change.moves.change
    if useful_change_cell(mean, low, high, change.metric.unit).too_few:
        # An interval that spans nearly everything would drown the others, so this change is a bare dot.
        low = high = mean
    return ChangeRow(
        label=change.part.family or label_of(change),
        level=_level_of(change.part),
        verdict=verdict_of(result, change),
        is_named=_is_named(change, headline),
        values=values_of(change),
        change=interval_cell(change),
        span=(low, mean, high),
        link=turns_address(result, change.part, NOW[change.fault] if change.fault else ""),
    )


def change_plot(result: ComparisonResult, headline: Headline) -> ChangePlot:
    """Lay out a row for each change. Broken calls and unasked writes get a task's row only if it has a verdict."""
    rows = []
    reach = 0.0
    for change in in_order(result):
        if not change.fault or change.is_overall or verdict_of(result, change):
            rows.append(_change_row(result, change, headline))
            reach = max(reach, *map(abs, rows[-1].span))
    reach = reach or 1
    scale = 100 if result.overall.metric.unit == "share" else 1
    place, ticks = axis_for(-reach, reach, lambda value: f"{value * scale:+g}" if value else "0")
    return ChangePlot(rows, ticks, place)
