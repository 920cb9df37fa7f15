"""The questions: how each is worded, recognised and answered. Money is exact throughout."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal

from toolgauge.tasks.wording import pattern_of

Row = dict[str, str]
Answer = int | float | str


def read_table(text: str) -> list[Row]:
    header, *lines = ([cell.strip() for cell in line] for line in csv.reader(io.StringIO(text.strip())) if line)
    return [dict(zip(header, line, strict=True)) for line in lines]


def _total(rows: list[Row], column: str, by: str, name: str) -> Decimal:
    return sum((Decimal(row[column]) for row in rows if row[by] == name), Decimal(0))


def _money(amount: Decimal) -> float:
    # A float prints back exactly as the two-decimal number that it was made from.
    return float(amount.quantize(Decimal("0.01"), ROUND_HALF_UP))


def leading_regions(rows: list[Row]) -> list[str]:
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for row in rows:
        totals[row["region"]] += Decimal(row["revenue"])
    return sorted(region for region, total in totals.items() if total == max(totals.values()))


def _filtered_count(rows: list[Row], channel: str, units: str) -> int:
    return sum(row["channel"] == channel and int(row["units"]) > int(units) for row in rows)


def _revenue_difference(rows: list[Row], product: str, other: str) -> float:
    return _money(_total(rows, "revenue", "product", product) - _total(rows, "revenue", "product", other))


def _average_price(rows: list[Row], channel: str) -> float:
    return _money(_total(rows, "unit_price", "channel", channel) / sum(row["channel"] == channel for row in rows))


def _row_lookup(rows: list[Row], column: str, row: str) -> Answer:
    cell = rows[int(row) - 1][column]
    return int(cell) if cell.isdigit() else cell


def _row_comparison(rows: list[Row], row: str, other_row: str) -> str:
    first, second = (int(rows[int(number) - 1]["net_units"]) for number in (row, other_row))
    return "higher" if first > second else "lower" if first < second else "equal"


QUESTIONS: dict[str, tuple[str, Callable[..., Answer]]] = {
    "region_net_units": (
        "What is the total net_units for region {region}, as a whole number?",
        lambda rows, region: int(_total(rows, "net_units", "region", region)),
    ),
    "product_revenue": (
        "What is the total revenue for product {product}, to 2 decimals?",
        lambda rows, product: _money(_total(rows, "revenue", "product", product)),
    ),
    "filtered_count": ("How many rows have channel {channel} and units above {units}?", _filtered_count),
    "top_region": (
        "Which region has the highest total revenue, taking the alphabetically first in a tie?",
        lambda rows: leading_regions(rows)[0],
    ),
    "revenue_difference": (
        "What is the total revenue for product {product} minus that for product {other}, with its sign, to 2 decimals?",
        _revenue_difference,
    ),
    "average_price": (
        "What is the mean unit_price over the rows with channel {channel}, rounded half up to 2 decimals?",
        _average_price,
    ),
    "row_lookup": ("What is the {column} value in row {row}, where row 1 follows the header?", _row_lookup),
    "row_comparison": (
        "Is net_units in row {row} higher, lower or equal, compared with row {other_row}, "
        "where row 1 follows the header?",
        _row_comparison,
    ),
}
TOOL_ROUTING = ("row_lookup", "row_comparison")
BASE = tuple(family for family in QUESTIONS if family not in TOOL_ROUTING)
_PATTERNS = {family: re.compile(pattern_of(text, r"(?P<{}>\w+)")) for family, (text, _) in QUESTIONS.items()}


def recognise(question: str) -> tuple[str, dict[str, str]] | None:
    """The family of a generated question, and the values in it."""
    line = " ".join(question.split())
    matches = ((family, pattern.fullmatch(line)) for family, pattern in _PATTERNS.items())
    return next(((family, match.groupdict()) for family, match in matches if match), None)


def solve(rows: list[Row], family: str, values: dict[str, str]) -> Answer:
    return QUESTIONS[family][1](rows, **values)
