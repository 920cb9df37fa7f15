"""Small sales tables, each with one question."""

import random
from typing import Annotated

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
        if self.min_rows > self.max_rows:
            raise ValueError("min_rows must not be above max_rows")


def split_prompt(user: str) -> tuple[str, str]:
    """The table and the question."""
    table, _, question = user.partition(_SEPARATOR)
    return table, question.partition(answers.FORM_OPENS)[0]


def _dollars(cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02d}"


def _row(rng: random.Random, region: str, sale: tuple[int, int] | None = None) -> Row:
    net, cents = sale or _sale(rng)
    returns = rng.randint(0, 5)
    return {
        "region": region,
        "product": rng.choice(_PRODUCTS),
        "channel": rng.choice(_CHANNELS),
        "units": str(net + returns),
        "returns": str(returns),
        "net_units": str(net),
        "unit_price": _dollars(cents),
        "revenue": _dollars(net * cents),
    }


def _sale(rng: random.Random) -> tuple[int, int]:
    return rng.randint(3, 50), rng.randint(200, 4999)


def _tied_rows(rng: random.Random, count: int) -> list[Row]:
    """Two regions make the same sales, and share the lead."""
    while True:
        regions = rng.sample(_REGIONS, len(_REGIONS))
        sales = [_sale(rng) for _ in range((count + 2) // 3)]
        rows = [_row(rng, region, sale) for region in regions[:2] for sale in sales]
        rows += [_row(rng, rng.choice(regions[2:])) for _ in range(count - len(rows))]
        if len(leading_regions(rows)) > 1:
            return rng.sample(rows, count)


def _rows(rng: random.Random, family: str, count: int) -> list[Row]:
    tied = family == "top_region" and rng.random() < _TIE_RATE
    while True:
        rows = _tied_rows(rng, count) if tied else [_row(rng, rng.choice(_REGIONS)) for _ in range(count)]
        if len({row["product"] for row in rows}) > 1:
            return rows


def _question_values(rng: random.Random, rows: list[Row]) -> dict[str, str]:
    """A value for every slot of any question, each of which occurs in the table."""
    some = rng.choice(rows)
    first, second = rng.sample(range(1, len(rows) + 1), 2)
    return {
        **{column: some[column] for column in ("region", "product", "channel")},
        "other": rng.choice([row["product"] for row in rows if row["product"] != some["product"]]),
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


def draw(settings: AnalysisSettings, place: Draw) -> Problem:
    rng, template = place.rng, QUESTIONS[place.family].asks_for[0]
    rows = _rows(rng, place.family, rng.randint(settings.min_rows, settings.max_rows))
    every = _question_values(rng, rows)
    values = {slot: every[slot] for slot in slots_of(template)}
    key = {"answer": solve(rows, place.family, values), "asked": values, "table": digest(rows)}
    if settings.distractor_columns:  # drawn last, so that they change nothing else
        rows = [_with_distractors(rng, row) for row in rows]
    table = "\n".join(map(",".join, [rows[0], *(row.values() for row in rows)]))
    question = word_question(place.shared("wording", place.index), place.family, values)
    return Problem(
        family=place.family,
        system=SYSTEM,
        turns=(table + _SEPARATOR + question + (_AS_WORD if isinstance(key["answer"], str) else _AS_NUMBER),),
        key=key,
        tool_policy="recommended" if place.family in BASE else "unnecessary",
        expected=(f"a <result> tag with the answer {key['answer']}",),
    )
