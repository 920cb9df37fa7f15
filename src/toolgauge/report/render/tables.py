"""Tables as plain values, so that every medium shows the same figures."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlencode

from toolgauge.core.metric import COST_UNITS, Unit, amount, percent
from toolgauge.metrics.score_table import Costs, Spread
from toolgauge.stats.figure import Figure
from toolgauge.store.metadata import SummaryRow

TOO_FEW = "* Too few examples for a useful interval. Raise num_examples, or write more cases."
_WIDEST_USEFUL = 0.5  # of the range that a figure can take
COST_TITLES = dict(
    zip(COST_UNITS, ("prompt tokens", "completion tokens", "seconds", "seconds to the first token"), strict=True)
)


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""  # set beside the text, more faintly
    bar: tuple[float, float, float] | None = None  # low, mean and high, on a scale from 0 to 1
    heat: float | None = None  # a share to shade the cell by
    link: str = ""  # where a page leads from it
    too_few: bool = False  # its interval is left out, and TOO_FEW says why


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: list[tuple[Cell, ...]]
    note: str = ""
    labels: int = 1  # how many of the first columns name the row
    terms: Mapping[str, str] = field(default_factory=dict)  # what its own headings mean


def cells(*values: object) -> tuple[Cell, ...]:
    return tuple(value if isinstance(value, Cell) else Cell(str(value)) for value in values)


def address(**filters: str) -> str:
    """That of a page's transcripts under these filters."""
    return f"#{urlencode(filters)}"


def linked(cell: Cell, **filters: str) -> Cell:
    return cell if cell.text in ("", "-") else replace(cell, link=address(**filters))


def has_too_few(tables: Iterable[Table]) -> bool:
    return any(cell.too_few for table in tables for row in table.rows for cell in row)


def is_too_wide(figure: Figure) -> bool:
    return figure.high - figure.low > _WIDEST_USEFUL


def change_cell(change: float, low: float, high: float, unit: Unit) -> Cell:
    text, start, end = (amount(value, unit, signed=True) for value in (change, low, high))
    return Cell(text if unit == "share" else f"{text} {unit}", f"[{start}, {end}]")


def useful_change_cell(change: float, low: float, high: float, unit: Unit) -> Cell:
    """Without its interval, if that spans most of what a change can be and so shows nothing."""
    cell = change_cell(change, low, high, unit)
    if unit == "share" and high - low > 2 * _WIDEST_USEFUL and low <= 0 <= high:
        return Cell(f"{cell.text}*", too_few=True)
    return cell


def share_cell(figure: Figure | None, *, count: bool = False) -> Cell:
    if figure is None:
        return Cell("-")
    size = f"n={figure.n}" if count else ""
    if is_too_wide(figure):
        return Cell(f"{percent(figure.mean)}*", size, too_few=True)
    interval = f"[{100 * figure.low:.0f}, {100 * figure.high:.0f}] {size}".strip()
    return Cell(percent(figure.mean), interval, (figure.low, figure.mean, figure.high))


def mean_cell(row: SummaryRow, unit: Unit = "share", *, count: bool = False) -> Cell:
    """A mean with its interval."""
    figure = row.figure
    if unit == "share" or figure is None:
        return share_cell(figure, count=count)
    interval = f"[{amount(figure.low, unit)}, {amount(figure.high, unit)}]"
    return Cell(f"{amount(figure.mean, unit)} {unit}", f"{interval} n={row.n}" if count else interval)


def spread_text(spread: Spread | None, unit: Unit) -> str:
    if spread is None:
        return "-"
    median, high = (
        amount(value, unit) if unit == "seconds" else f"{value:,.0f}" for value in (spread.median, spread.p95)
    )
    return f"{median} [{high}]"


def at_concurrency(values: Sequence[int]) -> str:
    return f"at {values[0]}" if len(values) == 1 else f"at {values[0]} to {values[-1]}"


def cost_table(costs: Mapping[tuple[str, str], Costs], concurrencies: Sequence[int]) -> Table:
    names = [name for name in COST_UNITS if any(name in own for own in costs.values())]
    rows = [
        cells(task, mode, *(spread_text(own.get(name), COST_UNITS[name]) for name in names))
        for (task, mode), own in costs.items()
    ]
    note = "Each is the median, with the 95th percentile in brackets."
    if concurrencies:
        note += f" Latencies were taken with rollout.concurrency {at_concurrency(concurrencies)}."
    return Table("Cost of a turn", ("task", "mode", *(COST_TITLES[name] for name in names)), rows, note, labels=2)
