"""Turn a difference between a pattern and a value into the mistake that a report shows."""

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
    """Whether the value has the wrong JSON type.

    The right type is that of a plain expected value. For a matcher, the schema gives it.
    """
    if not matcher_of(difference.pattern):
        return judging.differ_in_type(difference.pattern, difference.value)
    value_types = _SCHEMA_TYPES.get(type(difference.value))
    return bool(value_types and difference.schema.types and value_types.isdisjoint(difference.schema.types))


def _code_point(character: str) -> str:
    return f"U+{ord(character):04X}" if character else "nothing"


def _remark_on_unusual_character(value: str) -> str:
    """Name the first character that has a plainer form, such as a curly quote. Returns "" if there is none."""
    for position, character in enumerate(value):
        if plain_typography(character) != character:
            return f"character {position + 1} is {_code_point(character)}"
    return ""


def _remark_on_hidden_difference(pattern: Any, value: str) -> str:
    """Name the first character that differs. The remark is empty unless the difference is hard to see."""
    if matcher_of(pattern) == "$one_of":
        texts = (option for option in pattern["$one_of"] if isinstance(option, str))
        pattern = max(texts, key=lambda option: shared_start(option, value), default=None)
    if matcher_of(pattern):  # there is no one text to compare with, so any unusual character may be the cause
        return _remark_on_unusual_character(value)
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
    """Describe one wrong argument of a call as a `Mistake`."""
    expected = "nothing" if difference.pattern is ABSENT else describe(difference.pattern)
    if difference.expects_default:
        expected = f"its default, {expected}"
    has_wrong_type = _has_wrong_type(difference)
    remark = ""
    if isinstance(difference.value, str) and not has_wrong_type:
        remark = _remark_on_hidden_difference(difference.pattern, difference.value)
    return judging.wrong_argument(
        call, difference.place, expected, difference.value, has_wrong_type=has_wrong_type, remark=remark
    )
