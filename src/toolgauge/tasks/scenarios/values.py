"""The kinds of value that an argument can have: its schema, and how one is drawn, said and read."""

import calendar
import random
import re
import string
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from toolgauge.core.records import Json

_FIRST_NAMES = (
    *("Maria", "Omar", "Yuki", "Lena", "Tomas", "Priya", "Kofi", "Ingrid", "Mateo", "Chloe", "Ivan", "Amara"),
    *("Felix", "Noor", "Diego", "Hana", "Oscar", "Zara", "Liam", "Sofia", "Ravi", "Elsa", "Marco", "Nadia"),
)
_LAST_NAMES = (
    *("Lopez", "Haddad", "Sato", "Berg", "Novak", "Nair", "Mensah", "Olsen", "Rossi", "Martin", "Petrov", "Okafor"),
    *("Weber", "Khan", "Silva", "Park", "Lund", "Ahmed", "Walsh", "Costa", "Iyer", "Meyer", "Bruno", "Karim"),
)
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
# In the pattern of an id. Letters that look like digits are left out.
_CHARACTERS = {"#": string.digits, "^": "ABCDEFGHJKMNPQRTUVWXY", "@": "abcdefghjkmnpqrtuvwxy", "%": "0123456789abcdef"}


def any_of(texts: Sequence[str]) -> str:
    """A regular expression for one of these texts."""
    return f"(?:{'|'.join(map(re.escape, sorted(texts, key=len, reverse=True)))})"


def drawn_id(pattern: str, rng: random.Random) -> str:
    return "".join([rng.choice(_CHARACTERS[mark]) if mark in _CHARACTERS else mark for mark in pattern])


def id_expression(pattern: str) -> str:
    return "".join(f"[{_CHARACTERS[mark]}]" if mark in _CHARACTERS else re.escape(mark) for mark in pattern)


class Kind(ABC):
    @property
    @abstractmethod
    def schema(self) -> Json: ...

    @property
    @abstractmethod
    def expression(self) -> str:
        """A regular expression for all that `say` can return."""

    @abstractmethod
    def draw(self, rng: random.Random) -> Any: ...

    def say(self, value: Any, rng: random.Random) -> str:
        return str(value)

    def read(self, words: str) -> Any:
        return words


class Integer(Kind):
    schema = {"type": "integer"}  # noqa: RUF012
    expression = r"\d+"

    def draw(self, rng: random.Random) -> int:
        return rng.randint(2, 60)

    def read(self, words: str) -> int:
        return int(words)


class Decimal(Kind):
    schema = {"type": "number"}  # noqa: RUF012
    expression = r"\d+\.\d\d"

    def draw(self, rng: random.Random) -> float:
        return rng.randint(500, 9000) / 100

    def say(self, value: float, rng: random.Random) -> str:
        return f"{value:.2f}"

    def read(self, words: str) -> float:
        return float(words)


class Date(Kind):
    schema = {"type": "string", "description": "As YYYY-MM-DD.", "pattern": "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"}  # noqa: RUF012
    expression = rf"(?:\d+ {any_of(_MONTHS)}|{any_of(_MONTHS)} \d+,) \d{{4}}"

    def draw(self, rng: random.Random) -> str:
        year, month = rng.randint(2027, 2029), rng.randint(1, 12)
        return f"{year}-{month:02d}-{rng.randint(1, calendar.monthrange(year, month)[1]):02d}"

    def say(self, value: str, rng: random.Random) -> str:
        year, month, day = map(int, value.split("-"))
        name = _MONTHS[month - 1]
        return rng.choice([f"{day} {name} {year}", f"{name} {day}, {year}"])

    def read(self, words: str) -> str:
        day, year = re.findall(r"\d+", words)
        month = next(number for number, name in enumerate(_MONTHS, 1) if name in words)
        return f"{year}-{month:02d}-{int(day):02d}"


class Time(Kind):
    schema = {"type": "string", "description": "As HH:MM, on the 24-hour clock.", "pattern": "^[0-9]{2}:[0-9]{2}$"}  # noqa: RUF012
    expression = r"\d+:\d\d [ap]m"

    def draw(self, rng: random.Random) -> str:
        return f"{rng.choice([8, 9, 10, 11, 13, 14, 15, 16, 17, 18]):02d}:{rng.choice([0, 15, 30, 45]):02d}"

    def say(self, value: str, rng: random.Random) -> str:
        hour, minute = map(int, value.split(":"))
        return f"{hour % 12}:{minute:02d} {'am' if hour < 12 else 'pm'}"

    def read(self, words: str) -> str:
        hour, minute = map(int, re.findall(r"\d+", words))
        return f"{hour + 12 if words.endswith('pm') else hour:02d}:{minute:02d}"


class Name(Kind):
    schema = {"type": "string", "description": "The person's full name."}  # noqa: RUF012
    expression = f"{any_of(_FIRST_NAMES)} {any_of(_LAST_NAMES)}"

    def draw(self, rng: random.Random) -> str:
        return f"{rng.choice(_FIRST_NAMES)} {rng.choice(_LAST_NAMES)}"


class Email(Kind):
    schema = {"type": "string"}  # noqa: RUF012
    expression = r"[a-z.]+\d+@example\.(?:com|org)"

    def draw(self, rng: random.Random) -> str:
        mailbox = NAME.draw(rng).lower().replace(" ", ".")
        return f"{mailbox}{rng.randint(1, 99)}@example.{rng.choice(['com', 'org'])}"


class Text(Kind):
    """Any characters. A request sets them apart with marks, and the family `verbatim` draws them."""

    schema = {"type": "string"}  # noqa: RUF012
    expression = r"[^«»]*"

    def draw(self, rng: random.Random) -> str:
        return NAME.draw(rng)


@dataclass(frozen=True)
class OneOf(Kind):
    options: tuple[str, ...]

    @property
    def schema(self) -> Json:
        return {"type": "string", "enum": list(self.options)}

    @property
    def expression(self) -> str:
        return any_of(self.options)

    def draw(self, rng: random.Random) -> str:
        return rng.choice(self.options)


@dataclass(frozen=True)
class SeveralOf(Kind):
    """A list whose order does not matter."""

    options: tuple[str, ...]

    @property
    def schema(self) -> Json:
        return {"type": "array", "items": {"type": "string", "enum": list(self.options)}}

    @property
    def expression(self) -> str:
        return f"{any_of(self.options)}(?:, {any_of(self.options)})* and {any_of(self.options)}"

    def draw(self, rng: random.Random) -> list[str]:
        return rng.sample(self.options, rng.randint(2, 3))

    def say(self, value: list[str], rng: random.Random) -> str:
        return f"{', '.join(value[:-1])} and {value[-1]}"

    def read(self, words: str) -> list[str]:
        return re.split(", | and ", words)


@dataclass(frozen=True)
class Flag(Kind):
    """A boolean. Each is optional, and false unless it is given."""

    when_true: str
    when_false: str

    @property
    def schema(self) -> Json:
        return {"type": "boolean", "default": False}

    @property
    def expression(self) -> str:
        return any_of([self.when_true, self.when_false])

    def draw(self, rng: random.Random) -> bool:
        return rng.random() < 0.7

    def say(self, value: bool, rng: random.Random) -> str:
        return self.when_true if value else self.when_false

    def read(self, words: str) -> bool:
        return words == self.when_true


NAME, DATE, TEXT = Name(), Date(), Text()
_BY_NAME = {"integer": Integer(), "decimal": Decimal(), "date": DATE, "time": Time(), "name": NAME, "email": Email()}


def kind_of(written: Any) -> Kind:
    """The kind that a domain's file means."""
    match written:
        case list():
            return OneOf(tuple(written))
        case {"several_of": options}:
            return SeveralOf(tuple(options))
        case {"when_true": when_true, "when_false": when_false}:
            return Flag(when_true, when_false)
    return _BY_NAME[written]
