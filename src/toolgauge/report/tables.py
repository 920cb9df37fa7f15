"""Tables as plain values, so that every medium shows the same figures."""

from dataclasses import dataclass

from toolgauge.records import Json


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


def percent(value: float | None) -> str:
    if value is None:
        return "-"
    # Rounding must not make a rare failure look like none.
    return f"{value:.2%}" if 0 < value < 0.0005 or 0.9995 <= value < 1 else f"{value:.1%}"


def points(value: float) -> str:
    return f"{round(100 * value, 1) + 0.0:+.1f}"


def change_cell(row: Json) -> Cell:
    return Cell(points(row["change"]), f"[{points(row['low'])}, {points(row['high'])}]")


def share(row: Json, *, count: bool = False) -> Cell:
    """A row of the summary as a percentage with its interval."""
    if row["mean"] is None:
        return Cell("-")
    detail = f"[{100 * row['low']:.0f}, {100 * row['high']:.0f}]" + (f" n={row['n']}" if count else "")
    return Cell(percent(row["mean"]), detail, (row["low"], row["mean"], row["high"]))
