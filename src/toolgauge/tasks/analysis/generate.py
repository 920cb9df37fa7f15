"""Draw small sales tables, each with one question."""

import random
from typing import Annotated, NamedTuple

from msgspec import Meta

from toolgauge.core.task import Draw, Problem, Settings
from toolgauge.io.hashing import digest
from toolgauge.tasks import answers
from toolgauge.tasks.analysis.questions import BASE, QUESTIONS, Row, leading_regions, solve, word_question
from toolgauge.tasks.wording import slots_of

# Some templates show a tool's result as a new message of the user, and the form would not seem to hold after it.
SYSTEM = (
    "Answer the question about the CSV table. Your last reply must end with the result tags that the question asks "
    "for, also when it follows a tool's result."
)
_AS_NUMBER = answers.ask_for('"answer": NUMBER', "NUMBER is a plain number, without quotation marks.")
_AS_WORD = answers.ask_for('"answer": "WORD"', "WORD is one word, in lower case.")
_REGIONS = ("north", "south", "east", "west")
_PRODUCTS = ("lamp", "desk", "chair", "shelf", "rug")
_CHANNELS = ("online", "retail", "partner")
# The options of each question that is answered with a word.
WORD_ANSWERS = (_REGIONS, _PRODUCTS, ("higher", "lower", "equal"))
_TIE_RATE = 0.25
_SEPARATOR = "\n\nQuestion: "

RowCount = Annotated[int, Meta(ge=2, le=1000)]


class AnalysisSettings(Settings, frozen=True, kw_only=True):
    """The settings of the `analysis` task."""

    min_rows: RowCount = 8
    """The fewest rows in a table, from 2 to 1,000."""
    max_rows: RowCount = 12
    """The most rows in a table, from 2 to 1,000."""
    distractor_columns: bool = False
    """Whether each table has four more columns that no question needs. They change no answer and no example id."""

    def __post_init__(self) -> None:
        """Refuse an empty range of rows."""
        if self.min_rows > self.max_rows:
            raise ValueError("min_rows must not be above max_rows")


class AnalysisPrompt(NamedTuple):
    """The parts of an example's message, without the instructions on the answer's format."""

    table: str
    question: str


class _Sale(NamedTuple):
    net_units: int
    unit_cents: int


def split_prompt(user: str) -> AnalysisPrompt:
    """Split an example's message into its table and its question."""
    table, _, rest = user.partition(_SEPARATOR)
    question, _, _ = rest.partition(answers.FORM_OPENS)
    return AnalysisPrompt(table, question)


def _dollars(cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02d}"


def _draw_sale(rng: random.Random) -> _Sale:
    return _Sale(net_units=rng.randint(3, 50), unit_cents=rng.randint(200, 4999))


def _draw_row(rng: random.Random, region: str, sale: _Sale | None = None) -> Row:
    if sale is None:
        sale = _draw_sale(rng)
    returns = rng.randint(0, 5)
    return {
        "region": region,
        "product": rng.choice(_PRODUCTS),
        "channel": rng.choice(_CHANNELS),
        "units": str(sale.net_units + returns),
        "returns": str(returns),
        "net_units": str(sale.net_units),
        "unit_price": _dollars(sale.unit_cents),
        "revenue": _dollars(sale.net_units * sale.unit_cents),
    }


def _draw_independent_rows(rng: random.Random, count: int) -> list[Row]:
    return [_draw_row(rng, rng.choice(_REGIONS)) for _ in range(count)]


def _draw_tied_rows(rng: random.Random, count: int) -> list[Row]:
    """Draw rows in which two regions make the same sales, and share the lead in revenue."""
    while True:
        first_leader, second_leader, *other_regions = rng.sample(_REGIONS, len(_REGIONS))
        sales = [_draw_sale(rng) for _ in range((count + 2) // 3)]
        rows = [_draw_row(rng, first_leader, sale) for sale in sales]
        rows += [_draw_row(rng, second_leader, sale) for sale in sales]
        while len(rows) < count:
            rows.append(_draw_row(rng, rng.choice(other_regions)))
        if len(leading_regions(rows)) > 1:
            return rng.sample(rows, count)


def _draw_rows(rng: random.Random, family: str, count: int) -> list[Row]:
    """Draw a table with at least two products, so that a question can compare them."""
    has_tie = family == "top_region" and rng.random() < _TIE_RATE
    draw_table = _draw_tied_rows if has_tie else _draw_independent_rows
    while True:
        rows = draw_table(rng, count)
        products = {row["product"] for row in rows}
        if len(products) > 1:
            return rows


def _draw_slot_values(rng: random.Random, rows: list[Row]) -> dict[str, str]:
    """Draw a value for every slot of any question, each of which occurs in the table."""
    chosen_row = rng.choice(rows)
    first, second = rng.sample(range(1, len(rows) + 1), 2)
    other_products = [row["product"] for row in rows if row["product"] != chosen_row["product"]]
    return {
        "region": chosen_row["region"],
        "product": chosen_row["product"],
        "channel": chosen_row["channel"],
        "other": rng.choice(other_products),
        "units": rng.choice(rows)["units"],
        "column": rng.choice(("region", "product", "units", "net_units")),
        "row": str(first),
        "other_row": str(second),
    }


def _with_distractors(rng: random.Random, row: Row) -> Row:
    return {
        "order_id": f"o{rng.randint(1000, 9999)}",
        **row,
        "forecast_units": str(rng.randint(3, 55)),
        "list_price": _dollars(rng.randint(200, 4999)),
        "depot": rng.choice(_REGIONS),
    }


def _as_csv(rows: list[Row]) -> str:
    header = ",".join(rows[0].keys())
    lines = [",".join(row.values()) for row in rows]
    return "\n".join([header, *lines])


def draw(settings: AnalysisSettings, place: Draw) -> Problem:
    """Draw one example: a table, and a question of the example's family about it."""
    rng = place.rng
    rows = _draw_rows(rng, place.family, rng.randint(settings.min_rows, settings.max_rows))
    slot_values = _draw_slot_values(rng, rows)
    slots = slots_of(QUESTIONS[place.family].asks_for[0])
    values = {slot: slot_values[slot] for slot in slots}
    answer = solve(rows, place.family, values)
    key = {"answer": answer, "asked": values, "table": digest(rows)}
    if settings.distractor_columns:  # drawn last, so that they change nothing else
        rows = [_with_distractors(rng, row) for row in rows]
    question = word_question(place.shared("wording", place.index), place.family, values)
    answer_format = _AS_WORD if isinstance(answer, str) else _AS_NUMBER
    return Problem(
        family=place.family,
        system=SYSTEM,
        turns=(_as_csv(rows) + _SEPARATOR + question + answer_format,),
        key=key,
        tool_policy="recommended" if place.family in BASE else "unnecessary",
        expected=(f"a <result> tag with the answer {answer}",),
    )
