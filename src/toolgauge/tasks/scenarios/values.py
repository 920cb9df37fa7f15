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
    "Maria", "Omar", "Yuki", "Lena", "Tomas", "Priya", "Kofi", "Ingrid", "Mateo", "Chloe", "Ivan", "Amara",
    "Felix", "Noor", "Diego", "Hana", "Oscar", "Zara", "Liam", "Sofia", "Ravi", "Elsa", "Marco", "Nadia",
)  # fmt: skip
_LAST_NAMES = (
    "Lopez", "Haddad", "Sato", "Berg", "Novak", "Nair", "Mensah", "Olsen", "Rossi", "Martin", "Petrov", "Okafor",
    "Weber", "Khan", "Silva", "Park", "Lund", "Ahmed", "Walsh", "Costa", "Iyer", "Meyer", "Bruno", "Karim",
)  # fmt: skip
_MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
# What each mark stands for in the pattern of an id. Letters that look like digits are left out.
_CHARACTERS = {"#": string.digits, "^": "ABCDEFGHJKMNPQRTUVWXY", "@": "abcdefghjkmnpqrtuvwxy", "%": "0123456789abcdef"}


def any_of(texts: Sequence[str]) -> str:
    """Return a regular expression for one of these texts, which prefers the longest."""
    longest_first = sorted(texts, key=len, reverse=True)
    return "(?:" + "|".join(re.escape(text) for text in longest_first) + ")"


def drawn_id(pattern: str, rng: random.Random) -> str:
    """Draw an id from a pattern such as `ORD-#####`, in which each mark of `_CHARACTERS` becomes a character."""
    return "".join([rng.choice(_CHARACTERS[mark]) if mark in _CHARACTERS else mark for mark in pattern])


def id_expression(pattern: str) -> str:
    """Return a regular expression for every id that `drawn_id` can draw from this pattern."""
    return "".join(f"[{_CHARACTERS[mark]}]" if mark in _CHARACTERS else re.escape(mark) for mark in pattern)


class ValueKind(ABC):
    """A kind of value, such as a date, which has one form in a call and may have another in a request."""

    @property
    @abstractmethod
    def schema(self) -> Json:
        """The JSON Schema of an argument of this kind."""

    @property
    @abstractmethod
    def expression(self) -> str:
        """A regular expression for all that `say` can return."""

    @abstractmethod
    def draw(self, rng: random.Random) -> Any:
        """Draw a value, in the form that a call needs."""

    def say(self, value: Any, rng: random.Random) -> str:
        """Return the value as a request words it."""
        return str(value)

    def read(self, words: str) -> Any:
        """Return the value for which `say` gave these words."""
        return words


class Integer(ValueKind):
    """A small whole number."""

    schema = {"type": "integer"}  # noqa: RUF012
    expression = r"\d+"

    def draw(self, rng: random.Random) -> int:
        """Draw a number from 2 to 60."""
        return rng.randint(2, 60)

    def read(self, words: str) -> int:
        """Parse the digits."""
        return int(words)


class Decimal(ValueKind):
    """A number with two decimals, such as an amount of money."""

    schema = {"type": "number"}  # noqa: RUF012
    expression = r"\d+\.\d\d"

    def draw(self, rng: random.Random) -> float:
        """Draw a number from 5.00 to 90.00."""
        return rng.randint(500, 9000) / 100

    def say(self, value: float, rng: random.Random) -> str:
        """Write both decimals, even if they are zero."""
        return f"{value:.2f}"

    def read(self, words: str) -> float:
        """Parse the number."""
        return float(words)


class Date(ValueKind):
    """A date, which a request gives with the month's name and a call as YYYY-MM-DD."""

    schema = {"type": "string", "description": "As YYYY-MM-DD.", "pattern": "^[0-9]{4}-[0-9]{2}-[0-9]{2}$"}  # noqa: RUF012
    expression = rf"(?:\d+ {any_of(_MONTHS)}|{any_of(_MONTHS)} \d+,) \d{{4}}"

    def draw(self, rng: random.Random) -> str:
        """Draw a day from 2027 to 2029."""
        year = rng.randint(2027, 2029)
        month = rng.randint(1, 12)
        _, days_in_month = calendar.monthrange(year, month)
        day = rng.randint(1, days_in_month)
        return f"{year}-{month:02d}-{day:02d}"

    def say(self, value: str, rng: random.Random) -> str:
        """Word the date as "5 March 2027" or as "March 5, 2027"."""
        year, month, day = map(int, value.split("-"))
        name = _MONTHS[month - 1]
        return rng.choice([f"{day} {name} {year}", f"{name} {day}, {year}"])

    def read(self, words: str) -> str:
        """Turn either wording back into YYYY-MM-DD."""
        day, year = re.findall(r"\d+", words)
        month_name = re.findall("[A-Za-z]+", words)[0]
        month = _MONTHS.index(month_name) + 1
        return f"{year}-{month:02d}-{int(day):02d}"


class Time(ValueKind):
    """A time of day, which a request gives on the 12-hour clock and a call on the 24-hour clock."""

    schema = {"type": "string", "description": "As HH:MM, on the 24-hour clock.", "pattern": "^[0-9]{2}:[0-9]{2}$"}  # noqa: RUF012
    expression = r"\d+:\d\d [ap]m"

    def draw(self, rng: random.Random) -> str:
        """Draw a quarter of an hour in the working day. The hour is never 12, so it is plainly am or pm."""
        hour = rng.choice([8, 9, 10, 11, 13, 14, 15, 16, 17, 18])
        minute = rng.choice([0, 15, 30, 45])
        return f"{hour:02d}:{minute:02d}"

    def say(self, value: str, rng: random.Random) -> str:
        """Word the time as "2:30 pm"."""
        hour, minute = map(int, value.split(":"))
        half_of_day = "am" if hour < 12 else "pm"
        return f"{hour % 12}:{minute:02d} {half_of_day}"

    def read(self, words: str) -> str:
        """Turn "2:30 pm" back into 14:30."""
        hour, minute = map(int, re.findall(r"\d+", words))
        if words.endswith("pm"):
            hour += 12
        return f"{hour:02d}:{minute:02d}"


class Name(ValueKind):
    """A person's full name."""

    schema = {"type": "string", "description": "The person's full name."}  # noqa: RUF012
    expression = f"{any_of(_FIRST_NAMES)} {any_of(_LAST_NAMES)}"

    def draw(self, rng: random.Random) -> str:
        """Draw a first and a last name."""
        return f"{rng.choice(_FIRST_NAMES)} {rng.choice(_LAST_NAMES)}"


class Email(ValueKind):
    """An email address."""

    schema = {"type": "string"}  # noqa: RUF012
    expression = r"[a-z.]+\d+@example\.(?:com|org)"

    def draw(self, rng: random.Random) -> str:
        """Draw an address such as maria.lopez7@example.com."""
        mailbox = NAME.draw(rng).lower().replace(" ", ".")
        return f"{mailbox}{rng.randint(1, 99)}@example.{rng.choice(['com', 'org'])}"


class Text(ValueKind):
    """Any characters. A request sets them apart with marks, and the family `verbatim` draws them."""

    schema = {"type": "string"}  # noqa: RUF012
    expression = r"[^«»]*"

    def draw(self, rng: random.Random) -> str:
        """Draw a name as a stand-in, which `verbatim` replaces with a text of its own."""
        return NAME.draw(rng)


@dataclass(frozen=True)
class OneOf(ValueKind):
    """One of an enum's options."""

    options: tuple[str, ...]

    @property
    def schema(self) -> Json:
        """A string with these options as its enum."""
        return {"type": "string", "enum": list(self.options)}

    @property
    def expression(self) -> str:
        """Any one of the options."""
        return any_of(self.options)

    def draw(self, rng: random.Random) -> str:
        """Draw one option."""
        return rng.choice(self.options)


@dataclass(frozen=True)
class SeveralOf(ValueKind):
    """A list of an enum's options, whose order does not matter."""

    options: tuple[str, ...]

    @property
    def schema(self) -> Json:
        """An array of strings with these options as their enum."""
        return {"type": "array", "items": {"type": "string", "enum": list(self.options)}}

    @property
    def expression(self) -> str:
        """Two or more options, as `say` joins them."""
        return f"{any_of(self.options)}(?:, {any_of(self.options)})* and {any_of(self.options)}"

    def draw(self, rng: random.Random) -> list[str]:
        """Draw two or three different options."""
        return rng.sample(self.options, rng.randint(2, 3))

    def say(self, value: list[str], rng: random.Random) -> str:
        """Word the list as "a, b and c"."""
        return f"{', '.join(value[:-1])} and {value[-1]}"

    def read(self, words: str) -> list[str]:
        """Split the words at each comma and at "and"."""
        return re.split(", | and ", words)


@dataclass(frozen=True)
class Flag(ValueKind):
    """A boolean. Each is optional, and false unless it is given."""

    when_true: str
    when_false: str

    @property
    def schema(self) -> Json:
        """A boolean whose default is false."""
        return {"type": "boolean", "default": False}

    @property
    def expression(self) -> str:
        """Either of the two phrases."""
        return any_of([self.when_true, self.when_false])

    def draw(self, rng: random.Random) -> bool:
        """Draw true more often than false, since false is what leaving the argument out gives."""
        return rng.random() < 0.7

    def say(self, value: bool, rng: random.Random) -> str:
        """Return the phrase for this value."""
        return self.when_true if value else self.when_false

    def read(self, words: str) -> bool:
        """Return whether the words are the phrase for true."""
        return words == self.when_true


NAME = Name()
DATE = Date()
TEXT = Text()
_BY_NAME = {"integer": Integer(), "decimal": Decimal(), "date": DATE, "time": Time(), "name": NAME, "email": Email()}


def kind_of(written: Any) -> ValueKind:
    """Return the kind that a domain's file means by a name, a list of options, or a mapping."""
    match written:
        case list():
            return OneOf(tuple(written))
        case {"several_of": options}:
            return SeveralOf(tuple(options))
        case {"when_true": when_true, "when_false": when_false}:
            return Flag(when_true, when_false)
    return _BY_NAME[written]
