"""Tables as plain values, so that the terminal, Markdown and the pages show the same figures."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlencode

from toolgauge.core.metric import COST_UNITS, FIRST_TOKEN, LATENCY, Unit, amount, percent
from toolgauge.metrics.score_table import Costs, Spread
from toolgauge.stats.figure import Figure
from toolgauge.store.metadata import SummaryRow

TOO_FEW = "* Too few examples for a useful interval. Raise num_examples, or write more cases."
_WIDEST_USEFUL = 0.5  # the widest interval worth showing, as a share of the range that its figure can take
COST_TITLES = {
    "prompt_tokens": "prompt tokens",
    "completion_tokens": "completion tokens",
    LATENCY: "seconds",
    FIRST_TOKEN: "seconds to the first token",
}


@dataclass(frozen=True)
class Cell:
    """One cell of a table.

    Attributes:
        text: What the cell says.
        detail: Set beside the text, more faintly.
        bar: The low end, the mean and the high end of an interval to draw, on a scale from 0 to 1.
        heat: A share to shade the cell by.
        link: Where the cell leads on a page.
        too_few: True if its interval is left out, for the reason that `TOO_FEW` gives.
        is_absent: True if there is no figure, and `text` says why.
        items: A list for a page to show in place of `text`, so that each item can have a link of its own.
    """

    text: str
    detail: str = ""
    bar: tuple[float, float, float] | None = None
    heat: float | None = None
    link: str = ""
    too_few: bool = False
    is_absent: bool = False
    items: tuple["Cell", ...] = ()


@dataclass(frozen=True)
class Table:
    """A table with a title, and perhaps a note below it.

    `labels` is how many of the first columns name the row. `terms` holds what its headers mean, for a page to show.
    """

    title: str
    header: tuple[str, ...]
    rows: list[tuple[Cell, ...]]
    note: str = ""
    labels: int = 1
    terms: Mapping[str, str] = field(default_factory=dict)


def cells(*values: object) -> tuple[Cell, ...]:
    """Make a row. A value that is not a `Cell` becomes one that holds its text."""
    return tuple(value if isinstance(value, Cell) else Cell(str(value)) for value in values)


def absent(reason: str) -> Cell:
    """Make a cell that has no figure, and says why in a word or two."""
    return Cell(reason, is_absent=True)


def without_absent_columns(table: Table) -> Table:
    """Return the table without the columns in which no row has a figure."""
    kept = []
    for column in range(len(table.header)):
        if not all(row[column].is_absent for row in table.rows):
            kept.append(column)
    if not kept:
        return table
    header = tuple(table.header[column] for column in kept)
    rows = [tuple(row[column] for column in kept) for row in table.rows]
    return replace(table, header=header, rows=rows)


def address(**filters: str) -> str:
    """Return the address, within a page, of the transcripts that match these filters."""
    return f"#{urlencode(filters)}"


def linked(cell: Cell, **filters: str) -> Cell:
    """Link a cell to the transcripts that match these filters. A cell with no figure gets no link."""
    if cell.is_absent or cell.text in ("", "-"):
        return cell
    return replace(cell, link=address(**filters))


def has_too_few(tables: Iterable[Table]) -> bool:
    """True if any cell has the star that `TOO_FEW` explains."""
    for table in tables:
        for row in table.rows:
            if any(cell.too_few for cell in row):
                return True
    return False


def is_too_wide(figure: Figure) -> bool:
    """True if a share's confidence interval is too wide to be worth showing."""
    return figure.high - figure.low > _WIDEST_USEFUL


def change_cell(change: float, low: float, high: float, unit: Unit) -> Cell:
    """Show a change with its sign and its confidence interval. A change in a share is in points."""
    text = amount(change, unit, signed=True)
    if unit != "share":
        text += f" {unit}"
    return Cell(text, f"[{amount(low, unit, signed=True)}, {amount(high, unit, signed=True)}]")


def useful_change_cell(change: float, low: float, high: float, unit: Unit) -> Cell:
    """Show a change, with a star in place of an interval that holds zero and spans most of what a change can be."""
    cell = change_cell(change, low, high, unit)
    if unit == "share" and high - low > 2 * _WIDEST_USEFUL and low <= 0 <= high:
        return Cell(f"{cell.text}*", too_few=True)
    return cell


def share_cell(figure: Figure | None, *, count: bool = False) -> Cell:
    """Show a share with its confidence interval, or with a star if that is too wide. `count` adds the sample size."""
    if figure is None:
        return Cell("-")
    size = f"n={figure.n}" if count else ""
    if is_too_wide(figure):
        return Cell(f"{percent(figure.mean)}*", size, too_few=True)
    interval = f"[{100 * figure.low:.0f}, {100 * figure.high:.0f}] {size}".strip()
    return Cell(percent(figure.mean), interval, (figure.low, figure.mean, figure.high))


def mean_cell(row: SummaryRow, unit: Unit = "share", *, count: bool = False) -> Cell:
    """Show a mean in any unit with its confidence interval. `count` adds the sample size."""
    figure = row.figure
    if figure is None:
        return absent("not scored")
    if unit == "share":
        return share_cell(figure, count=count)
    interval = f"[{amount(figure.low, unit)}, {amount(figure.high, unit)}]"
    return Cell(f"{amount(figure.mean, unit)} {unit}", f"{interval} n={row.n}" if count else interval)


def spread_text(spread: Spread | None, unit: Unit) -> str:
    """Show a median, with the 95th percentile in brackets."""
    if spread is None:
        return "-"
    if unit == "seconds":
        return f"{amount(spread.median, unit)} [{amount(spread.p95, unit)}]"
    return f"{spread.median:,.0f} [{spread.p95:,.0f}]"


def at_concurrency(values: Sequence[int]) -> str:
    """Name a sorted list of concurrencies, as in "at 8" or "at 8 to 32"."""
    return f"at {values[0]}" if len(values) == 1 else f"at {values[0]} to {values[-1]}"


def _cost_cell(spread: Spread | None, unit: Unit) -> Cell:
    return Cell(spread_text(spread, unit)) if spread else absent("not measured")


def cost_table(costs: Mapping[tuple[str, str], Costs], concurrencies: Sequence[int]) -> Table:
    """Tabulate the tokens and seconds that a turn took, by task and tool mode."""
    rows = []
    for (task, mode), spreads in costs.items():
        rows.append(cells(task, mode, *(_cost_cell(spreads.get(name), unit) for name, unit in COST_UNITS.items())))
    note = ""
    if concurrencies:
        note = f"Times were measured with rollout.concurrency {at_concurrency(concurrencies)}."
    header = ("task", "mode", *(COST_TITLES[name] for name in COST_UNITS))
    return without_absent_columns(Table("Cost of a turn: median [95th percentile]", header, rows, note, labels=2))
