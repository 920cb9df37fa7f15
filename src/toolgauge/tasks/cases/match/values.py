"""Where a value, such as a call's arguments, differs from a pattern."""

from collections.abc import Iterator, Sequence
from decimal import Decimal, localcontext
from typing import Any, NamedTuple

from toolgauge.core.records import Json
from toolgauge.io.schema import Place
from toolgauge.tasks.answers import is_number
from toolgauge.tasks.cases.match.characters import trimmed
from toolgauge.tasks.cases.match.patterns import ANY, REST, as_list, matcher_of, members
from toolgauge.tasks.cases.match.schema import ValueSchema
from toolgauge.tasks.cases.match.text import holds
from toolgauge.tasks.judging import ABSENT, JSON_TYPES
from toolgauge.tasks.pairing import best_pairs


class Difference(NamedTuple):
    """Either side is ABSENT where it has nothing at this place."""

    place: Place
    pattern: Any
    value: Any
    schema: ValueSchema
    expects_default: bool = False  # the case does not name this argument, and `pattern` is the schema's default


def _are_equal(one: Any, other: Any, schema: ValueSchema) -> bool:
    """For an expected plain value and another. 30 equals 30.0, as in JSON, but `true` is not 1."""
    if JSON_TYPES.get(type(one)) != JSON_TYPES.get(type(other)):
        return False
    if isinstance(one, dict):
        if one.keys() != other.keys():
            return False
        return all(_are_equal(one[name], other[name], schema.member(name)) for name in one)
    if isinstance(one, list):
        if len(one) != len(other):
            return False
        return all(_are_equal(ours, theirs, schema.item()) for ours, theirs in zip(one, other, strict=True))
    if one == other:
        return True
    return isinstance(one, str) and schema.are_same_text(one, other)


def _is_default(value: Any, schema: ValueSchema) -> bool:
    return any(_are_equal(default, value, schema) for default in schema.values_of("default"))


def is_empty(value: Any, schema: ValueSchema) -> bool:
    """Whether the value says no more than leaving it out would."""
    return value is None or value == "" or (value in ([], {}) and _is_default(value, schema))


def _text_holds(phrase: Any, value: str, schema: ValueSchema) -> bool:
    """A part of a text is compared as strictly as the whole of one would be."""
    if matcher_of(phrase) == "$one_of":
        return any(_text_holds(option, value, schema) for option in phrase["$one_of"])
    text = phrase["$word"] if matcher_of(phrase) == "$word" else phrase
    if schema.is_exact_for(value) or (isinstance(text, str) and not schema.may_fold(text)):
        return holds(phrase, value, exact=True)
    return holds(phrase, trimmed(value) if schema.strings == "folded" else value)


def _contains(parts: Sequence[Any], value: Any, schema: ValueSchema) -> bool:
    if isinstance(value, str):
        return all(_text_holds(part, value, schema) for part in parts)
    if isinstance(value, list):
        return all(any(matches(part, item, schema.item()) for item in value) for part in parts)
    return False


def _is_near(target: float, within: float, value: Any) -> bool:
    """In decimal arithmetic, where 20.1 is within 0.1 of 20."""
    with localcontext(prec=28):
        return is_number(value) and abs(Decimal(str(value)) - Decimal(str(target))) <= Decimal(str(within))


def _has_in_any_order(patterns: list[Any], value: Any, schema: ValueSchema) -> bool:
    if not isinstance(value, list) or len(value) != len(patterns):
        return False
    item_schema = schema.item()
    pairs = best_pairs(len(value), len(patterns), lambda item, slot: matches(patterns[slot], value[item], item_schema))
    return len(pairs) == len(patterns)


def _satisfies(pattern: Json, matcher: str, value: Any, schema: ValueSchema) -> bool:
    operand = pattern[matcher]
    if matcher == "$one_of":
        return any(matches(option, value, schema) for option in operand)
    if value is ABSENT:
        return matcher == "$optional" or _matches_default(pattern, schema)
    match matcher:
        case "$optional":
            return operand == ANY or matches(operand, value, schema) or _is_default(value, schema)
        case "$contains":
            return _contains(as_list(operand), value, schema)
        case "$pattern" | "$word":
            return isinstance(value, str) and _text_holds(pattern, value, schema)
        case "$near":
            return _is_near(operand, pattern["$within"], value)
        case "$unordered":
            return _has_in_any_order(operand, value, schema)
    return not is_empty(value, schema)  # $any


def _matches_default(pattern: Any, schema: ValueSchema) -> bool:
    return any(matches(pattern, default, schema) for default in schema.values_of("default"))


def _unexpected(value: Any, schema: ValueSchema, place: Place) -> Difference:
    """For a value that the pattern does not name, and that is not the default."""
    defaults = [default for default in schema.values_of("default") if default is not None]
    if defaults:
        return Difference(place, defaults[0], value, schema, expects_default=True)
    return Difference(place, ABSENT, value, schema)


def differences(pattern: Any, value: Any, schema: ValueSchema, place: Place = ()) -> Iterator[Difference]:
    """Each place where the value does not match. An argument that is left out equals its default, on either side."""
    matcher = matcher_of(pattern)
    if matcher == "$exact":
        yield from differences(pattern["$exact"], value, schema.exactly(), place)
    elif matcher:
        if not _satisfies(pattern, matcher, value, schema):
            yield Difference(place, pattern, value, schema)
    elif value is ABSENT:
        if not _matches_default(pattern, schema):
            yield Difference(place, pattern, value, schema)
    elif pattern is ABSENT:
        if not _is_default(value, schema):
            yield _unexpected(value, schema, place)
    elif isinstance(pattern, dict) and isinstance(value, dict):
        expected = members(pattern)
        others_are_free = schema.only_named or REST in pattern
        for name in expected if others_are_free else expected | value:
            yield from differences(
                expected.get(name, ABSENT), value.get(name, ABSENT), schema.member(name), (*place, name)
            )
    elif isinstance(pattern, list) and isinstance(value, list) and len(pattern) == len(value):
        for position, item in enumerate(value):
            yield from differences(pattern[position], item, schema.item(position), (*place, position))
    elif isinstance(pattern, dict | list) or not _are_equal(pattern, value, schema):
        yield Difference(place, pattern, value, schema)


def matches(pattern: Any, value: Any, schema: ValueSchema) -> bool:
    return next(differences(pattern, value, schema), None) is None


def is_offered_by_schema(value: Any, schema: ValueSchema) -> bool:
    """Whether a model could pick this plain value from the schema alone."""
    return value is None or isinstance(value, bool) or value in schema.options or _is_default(value, schema)


def could_be_known(pattern: Any, value: Any, schema: ValueSchema, told: str) -> bool:
    """Whether a model could give this value, which matches the pattern, without a further result.

    It could if each part that the pattern asks for stands in what it was `told`, or in the schema.
    Where `pattern` is None, every part of the value must stand there.
    """
    match matcher_of(pattern):
        case "$any":
            return True
        case "$exact" | "$optional" as matcher:
            return could_be_known(pattern[matcher], value, schema, told)
        case "$one_of":
            matching = (option for option in pattern["$one_of"] if matches(option, value, schema))
            return any(could_be_known(option, value, schema, told) for option in matching)
        case "$word" | "$pattern" if holds(pattern, told):
            return True
        case "$contains" if isinstance(value, str):
            return all(holds(part, told) for part in as_list(pattern["$contains"]))
    if isinstance(value, dict):
        expected = members(pattern) if isinstance(pattern, dict) else {}
        # The value matches, so a member that the pattern does not name is a free one, or is its default.
        for_others = ANY if expected or pattern == {REST: "any"} else None
        return all(
            could_be_known(expected.get(name, for_others), member, schema.member(name), told)
            for name, member in value.items()
        )
    if isinstance(value, list):
        has_a_pattern_for_each = isinstance(pattern, list) and len(pattern) == len(value)
        return all(
            could_be_known(pattern[position] if has_a_pattern_for_each else None, item, schema.item(), told)
            for position, item in enumerate(value)
        )
    return is_offered_by_schema(value, schema) or holds(value if is_number(value) else {"$word": value}, told)
