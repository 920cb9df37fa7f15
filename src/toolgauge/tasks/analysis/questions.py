"""The questions: how each is worded, recognised and answered. Money is exact throughout."""

import csv
import io
import random
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import NamedTuple

from toolgauge.tasks.wording import compose, pattern_of

Row = dict[str, str]
Answer = int | float | str


def read_table(text: str) -> list[Row]:
    """Parse a CSV table that has a header. Raises ValueError if it is empty or a row has the wrong length."""
    lines = []
    for cells in csv.reader(io.StringIO(text.strip())):
        if cells:
            lines.append([cell.strip() for cell in cells])
    header, *rows = lines
    return [dict(zip(header, cells, strict=True)) for cells in rows]


def _total(rows: list[Row], column: str, by: str, name: str) -> Decimal:
    """Return the sum of `column` over the rows whose column `by` holds `name`."""
    return sum((Decimal(row[column]) for row in rows if row[by] == name), Decimal(0))


def _money(amount: Decimal) -> float:
    """Round half up to cents. The float prints back exactly as the two-decimal number that it was made from."""
    return float(amount.quantize(Decimal("0.01"), ROUND_HALF_UP))


def leading_regions(rows: list[Row]) -> list[str]:
    """Return the regions with the highest revenue, in alphabetical order. There are several in a tie."""
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for row in rows:
        totals[row["region"]] += Decimal(row["revenue"])
    return sorted(region for region, total in totals.items() if total == max(totals.values()))


def _filtered_count(rows: list[Row], channel: str, units: str) -> int:
    matching = [row for row in rows if row["channel"] == channel and int(row["units"]) > int(units)]
    return len(matching)


def _revenue_difference(rows: list[Row], product: str, other: str) -> float:
    return _money(_total(rows, "revenue", "product", product) - _total(rows, "revenue", "product", other))


def _average_price(rows: list[Row], channel: str) -> float:
    matching = [row for row in rows if row["channel"] == channel]
    return _money(_total(rows, "unit_price", "channel", channel) / len(matching))


def _row_lookup(rows: list[Row], column: str, row: str) -> Answer:
    cell = rows[int(row) - 1][column]
    return int(cell) if cell.isdigit() else cell


def _row_comparison(rows: list[Row], row: str, other_row: str) -> str:
    first = int(rows[int(row) - 1]["net_units"])
    second = int(rows[int(other_row) - 1]["net_units"])
    if first == second:
        return "equal"
    return "higher" if first > second else "lower"


@dataclass(frozen=True)
class Question:
    """How the question of one family is worded and answered."""

    asks_for: tuple[str, ...]  # phrasings of the quantity, by which the tool knows the question
    form: str  # how the answer is to be given
    solve: Callable[..., Answer]  # takes the rows, and the value of each slot in `asks_for` by its name


class RecognisedQuestion(NamedTuple):
    """A question as it was read back from its words."""

    family: str
    values: dict[str, str]  # by slot


_TOTAL = "the [total|sum of|combined|summed]"
_WHOLE = "[, as a whole number|, as an integer|]"
_MONEY = ", [to 2 decimals|to two decimal places|with 2 decimals]"
_ROWS = ", [where row 1 follows the header|counting the first row below the header as row 1|not counting the header]"
QUESTIONS = {
    "region_net_units": Question(
        (_TOTAL + " net_units [for|in|across] region {region}", _TOTAL + " net_units [for|in] the {region} region"),
        _WHOLE,
        lambda rows, region: int(_total(rows, "net_units", "region", region)),
    ),
    "product_revenue": Question(
        (_TOTAL + " revenue [for|from] product {product}", _TOTAL + " revenue where the product is {product}"),
        _MONEY,
        lambda rows, product: _money(_total(rows, "revenue", "product", product)),
    ),
    "filtered_count": Question(
        (
            "the [number|count] of rows [with|that have] channel {channel} and units [above|over|greater than] {units}",
            "the [number|count] of rows [with|that have] units [above|over|greater than] {units} and channel {channel}",
        ),
        _WHOLE,
        _filtered_count,
    ),
    "top_region": Question(
        ("the region [with|that has] the [highest|largest|greatest] [total|combined] revenue",),
        ", [taking the alphabetically first in a tie|with a tie going to the alphabetically first]",
        lambda rows: leading_regions(rows)[0],
    ),
    "revenue_difference": Question(
        (_TOTAL + " revenue [for|from] product {product} [minus|less] that [for|of] product {other}",),
        ", [with its sign|keeping the sign]" + _MONEY,
        _revenue_difference,
    ),
    "average_price": Question(
        (
            "the [mean|average] unit_price [over|of|across] the rows [with|that have] channel {channel}",
            "the [mean|average] unit_price [over|of|across] the rows where the channel is {channel}",
        ),
        ", rounded half up [to 2 decimals|to two decimal places]",
        _average_price,
    ),
    "row_lookup": Question(
        ("the {column} [value|entry|cell] [in|of] row {row}", "the value [of|under] {column} in row {row}"),
        _ROWS,
        _row_lookup,
    ),
    "row_comparison": Question(
        (
            "the word (higher, lower or equal) [for|that describes] net_units in row {row}, "
            "[compared with|compared to|relative to] row {other_row}",
        ),
        _ROWS,
        _row_comparison,
    ),
}
_FRAME = (
    "[What is {it}?|[Can|Could] you [find|work out|tell me] {it}?|From this table, what is {it}?"
    "|[Find|Report|Work out|Give me|Tell me|I need] {it}.]"
)
TOOL_ROUTING = ("row_lookup", "row_comparison")
BASE = tuple(family for family in QUESTIONS if family not in TOOL_ROUTING)
_PATTERNS = [
    (family, re.compile(pattern_of(phrasing, r"(?P<{}>\w+)")))
    for family, question in QUESTIONS.items()
    for phrasing in question.asks_for
]


def word_question(wording_rng: random.Random, family: str, values: dict[str, str]) -> str:
    """Return a question of this family as a sentence, with `values` in its slots."""
    question = QUESTIONS[family]
    phrasing = wording_rng.choice(question.asks_for)
    quantity = compose(wording_rng, phrasing + question.form, values)
    return compose(wording_rng, _FRAME, {"it": quantity})


def recognise(question: str) -> RecognisedQuestion | None:
    """Return the family of a generated question and the values in it, or None if no phrasing matches.

    The longest match wins, since the question for a difference starts as that for a total does.
    """
    line = " ".join(question.split())
    recognised = None
    longest = 0
    for family, pattern in _PATTERNS:
        match = pattern.search(line)
        if match and len(match[0]) > longest:
            recognised = RecognisedQuestion(family, match.groupdict())
            longest = len(match[0])
    return recognised


def solve(rows: list[Row], family: str, values: dict[str, str]) -> Answer:
    """Return the answer to the family's question about these rows."""
    with localcontext(prec=28):  # the program that calls us may have lowered it
        return QUESTIONS[family].solve(rows, **values)
