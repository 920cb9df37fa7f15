"""A difference between a pattern and a value, as the mistake that a reader is shown."""

from typing import Any

from toolgauge.core.mistakes import Mistake
from toolgauge.core.records import Call
from toolgauge.tasks import judging
from toolgauge.tasks.cases.match.characters import plain_typography
from toolgauge.tasks.cases.match.patterns import describe, matcher_of
from toolgauge.tasks.cases.match.values import Difference
from toolgauge.tasks.judging import ABSENT, shared_start

_SCHEMA_TYPES = {
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"integer", "number"},
    list: {"array"},
    dict: {"object"},
}


def _has_wrong_type(difference: Difference) -> bool:
    """A plain value gives the right type itself. For a matcher, the schema does."""
    if not matcher_of(difference.pattern):
        return judging.differ_in_type(difference.pattern, difference.value)
    names = _SCHEMA_TYPES.get(type(difference.value))
    return bool(names and difference.schema.types and names.isdisjoint(difference.schema.types))


def _code_point(character: str) -> str:
    return f"U+{ord(character):04X}" if character else "nothing"


def _hard_to_see(pattern: Any, value: str) -> str:
    """A remark on the first character that differs, if a reader could take the two texts for the same."""
    if matcher_of(pattern) == "$one_of":
        texts = (option for option in pattern["$one_of"] if isinstance(option, str))
        pattern = max(texts, key=lambda option: shared_start(option, value), default=None)
    if matcher_of(pattern):  # there is no one text to compare with, so any unusual character may be the cause
        for position, character in enumerate(value):
            if plain_typography(character) != character:
                return f"character {position + 1} is {_code_point(character)}"
    if not isinstance(pattern, str):
        return ""
    position = shared_start(pattern, value)
    expected = pattern[position : position + 1]
    given = value[position : position + 1]
    differs_only_in_white_space = pattern.split() == value.split()
    if differs_only_in_white_space or not (expected + given).isascii():
        return f"character {position + 1} is {_code_point(given)}, not {_code_point(expected)}"
    return ""


def as_mistake(call: Call, difference: Difference) -> Mistake:
    expected = "nothing" if difference.pattern is ABSENT else describe(difference.pattern)
    if difference.expects_default:
        expected = f"its default, {expected}"
    has_wrong_type = _has_wrong_type(difference)
    remark = ""
    if isinstance(difference.value, str) and not has_wrong_type:
        remark = _hard_to_see(difference.pattern, difference.value)
    return judging.wrong_argument(
        call, difference.place, expected, difference.value, has_wrong_type=has_wrong_type, remark=remark
    )
