"""Tables as plain values, so that every medium shows the same figures."""

from dataclasses import dataclass

from toolgauge.core.amounts import amount, percent
from toolgauge.core.metric import Unit
from toolgauge.store.metadata import SummaryRow


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""  # set beside the text, more faintly
    bar: tuple[float, float, float] | None = None  # low, mean and high, on a scale from 0 to 1
    heat: float | None = None  # a share to shade the cell by


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: list[tuple[Cell, ...]]
    note: str = ""
    labels: int = 1  # how many of the first columns name the row


def cells(*values: object) -> tuple[Cell, ...]:
    return tuple(value if isinstance(value, Cell) else Cell(str(value)) for value in values)


def change_cell(change: float, low: float, high: float, unit: Unit) -> Cell:
    text, start, end = (amount(value, unit, signed=True) for value in (change, low, high))
    return Cell(text if unit == "share" else f"{text} {unit}", f"[{start}, {end}]")


def mean_cell(row: SummaryRow, unit: Unit = "share", *, count: bool = False) -> Cell:
    """A mean with its interval."""
    if row.mean is None or row.low is None or row.high is None:
        return Cell("-")
    size = f" n={row.n}" if count else ""
    if unit != "share":
        return Cell(f"{amount(row.mean, unit)} {unit}", f"[{amount(row.low, unit)}, {amount(row.high, unit)}]{size}")
    return Cell(percent(row.mean), f"[{100 * row.low:.0f}, {100 * row.high:.0f}]{size}", (row.low, row.mean, row.high))
