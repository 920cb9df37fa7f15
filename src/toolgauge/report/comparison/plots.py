"""The geometry of the plot of a comparison's changes. Positions are shares of the plot's width."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from toolgauge.comparison.evidence import Change
from toolgauge.comparison.records import Part
from toolgauge.comparison.result import ComparisonResult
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

    def bar(self, row: ChangeRow) -> tuple[float, float, float]:
        low, change, high = map(self.place, row.span)
        return low, change, high


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(step * power for step in (1, 2, 2.5, 5, 10) if step * power >= least * 0.999)


def axis_for(low: float, high: float, label: Callable[[float], str]) -> tuple[Callable[[float], float], list[Tick]]:
    """What places a value on an axis that covers these, and its ticks."""
    step = _round_step((high - low) / 4 or abs(high) or 1)
    first = math.floor(low / step + 1e-9)
    count = max(math.ceil(high / step - 1e-9) - first, 1)
    ticks = [(at / count, label((first + at) * step)) for at in range(count + 1)]
    return lambda value: min(1.0, max(0.0, (value / step - first) / count)), ticks


def turns_address(result: ComparisonResult, part: Part, now: str = "") -> str:
    filters = {"run": result.b.name, "task": part.task, "mode": part.tool_mode, "family": part.family, "direction": now}
    return address(**{name: value for name, value in filters.items() if value})


def _change_row(result: ComparisonResult, change: Change, named: Part | None) -> ChangeRow:
    (low, high), seen, part = change.interval, change.moves.change, change.part
    # An interval that spans nearly everything would drown the others, so such a change is a bare dot.
    span = (seen,) * 3 if useful_change_cell(seen, low, high, change.metric.unit).too_few else (low, seen, high)
    link = turns_address(result, part, NOW[change.fault] if change.fault else "")
    level = "family" if part.family else "task" if part.task else "all"
    verdict, label = verdict_of(result, change), part.family or label_of(change)
    is_named = named is not None and part in (named, named.row)
    return ChangeRow(label, level, verdict, is_named, values_of(change), interval_cell(change), span, link)


def change_plot(result: ComparisonResult, cause: Headline) -> ChangePlot:
    def named(change: Change) -> Part | None:
        about = cause.now if cause.now in NOW.values() else NOW[None]
        return cause.part if cause.now and about == NOW[change.fault] else None

    shown = (e for e in in_order(result) if not e.fault or e.is_overall or verdict_of(result, e))
    rows = [_change_row(result, change, named(change)) for change in shown]
    reach = max(abs(value) for row in rows for value in row.span) or 1
    scale = 100 if result.overall.metric.unit == "share" else 1
    place, ticks = axis_for(-reach, reach, lambda value: f"{value * scale:+g}" if value else "0")
    return ChangePlot(rows, ticks, place)
