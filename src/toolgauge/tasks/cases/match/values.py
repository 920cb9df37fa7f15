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
    """One place at which a value does not match its pattern.

    `pattern` or `value` is ABSENT where that side has nothing at this place.
    """

    place: Place
    pattern: Any
    value: Any
    schema: ValueSchema
    expects_default: bool = False  # the case does not name this argument, and `pattern` is the schema's default


def _are_equal(expected: Any, actual: Any, schema: ValueSchema) -> bool:
    """Whether a value equals an expected value that has no matchers.

    30 equals 30.0, as in JSON, but `true` is not 1. The schema decides how strictly texts are compared.
    """
    if JSON_TYPES.get(type(expected)) != JSON_TYPES.get(type(actual)):
        return False
    if isinstance(expected, dict):
        if expected.keys() != actual.keys():
            return False
        return all(_are_equal(expected[name], actual[name], schema.member(name)) for name in expected)
    if isinstance(expected, list):
        if len(expected) != len(actual):
            return False
        return all(_are_equal(item, other, schema.item()) for item, other in zip(expected, actual, strict=True))
    if expected == actual:
        return True
    return isinstance(expected, str) and schema.are_same_text(expected, actual)


def _is_default(value: Any, schema: ValueSchema) -> bool:
    return any(_are_equal(default, value, schema) for default in schema.values_of("default"))


def is_empty(value: Any, schema: ValueSchema) -> bool:
    """Whether the value says no more than leaving it out would."""
    return value is None or value == "" or (value in ([], {}) and _is_default(value, schema))


def _text_holds(phrase: Any, value: str, schema: ValueSchema) -> bool:
    """Whether a text argument contains the phrase, compared as strictly as the whole text would be."""
    matcher = matcher_of(phrase)
    if matcher == "$one_of":
        return any(_text_holds(option, value, schema) for option in phrase["$one_of"])
    text = phrase["$word"] if matcher == "$word" else phrase
    phrase_must_be_exact = isinstance(text, str) and not schema.may_fold(text)
    if phrase_must_be_exact or schema.is_exact_for(value):
        return holds(phrase, value, exact=True)
    if schema.strings == "folded":
        value = trimmed(value)
    return holds(phrase, value)


def _contains(parts: Sequence[Any], value: Any, schema: ValueSchema) -> bool:
    """Whether a text contains each of the parts, or a list has an item that matches each."""
    if isinstance(value, str):
        return all(_text_holds(part, value, schema) for part in parts)
    if isinstance(value, list):
        return all(any(matches(part, item, schema.item()) for item in value) for part in parts)
    return False


def _is_near(target: float, within: float, value: Any) -> bool:
    """Whether the value is a number within this distance of the target.

    The arithmetic is decimal, so that 20.1 is within 0.1 of 20.
    """
    with localcontext(prec=28):
        return is_number(value) and abs(Decimal(str(value)) - Decimal(str(target))) <= Decimal(str(within))


def _has_in_any_order(patterns: list[Any], value: Any, schema: ValueSchema) -> bool:
    """Whether the value is a list whose items match the patterns one to one, in any order."""
    if not isinstance(value, list) or len(value) != len(patterns):
        return False
    item_schema = schema.item()
    pairs = best_pairs(len(value), len(patterns), lambda item, slot: matches(patterns[slot], value[item], item_schema))
    return len(pairs) == len(patterns)


def _satisfies(pattern: Json, matcher: str, value: Any, schema: ValueSchema) -> bool:
    """Whether the value, which may be ABSENT, passes the pattern's matcher."""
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
    """Build the difference for a value that the pattern does not name, and that is not the default."""
    defaults = [default for default in schema.values_of("default") if default is not None]
    if defaults:
        return Difference(place, defaults[0], value, schema, expects_default=True)
    return Difference(place, ABSENT, value, schema)


def _differences_in_object(pattern: Json, value: Json, schema: ValueSchema, place: Place) -> Iterator[Difference]:
    """Compare two objects member by member. Members that the pattern does not name count too, unless they are free."""
    expected = members(pattern)
    others_are_free = schema.only_named or REST in pattern
    names = expected if others_are_free else expected | value
    for name in names:
        yield from differences(expected.get(name, ABSENT), value.get(name, ABSENT), schema.member(name), (*place, name))


def differences(pattern: Any, value: Any, schema: ValueSchema, place: Place = ()) -> Iterator[Difference]:
    """Yield each place at which the value does not match the pattern.

    An argument that is left out, on either side, equals its default.
    """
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
        yield from _differences_in_object(pattern, value, schema, place)
    elif isinstance(pattern, list) and isinstance(value, list) and len(pattern) == len(value):
        for position, item in enumerate(value):
            yield from differences(pattern[position], item, schema.item(position), (*place, position))
    elif isinstance(pattern, dict | list) or not _are_equal(pattern, value, schema):
        yield Difference(place, pattern, value, schema)


def matches(pattern: Any, value: Any, schema: ValueSchema) -> bool:
    """Whether the value matches the pattern. It stops at the first difference."""
    first_difference = next(differences(pattern, value, schema), None)
    return first_difference is None


def is_offered_by_schema(value: Any, schema: ValueSchema) -> bool:
    """Whether a model could pick this plain value from the schema alone."""
    return value is None or isinstance(value, bool) or value in schema.options or _is_default(value, schema)


def could_be_known(pattern: Any, value: Any, schema: ValueSchema, conversation: str) -> bool:
    """Whether a model could give this value, which matches the pattern, without waiting for another result.

    It could if each part that the pattern asks for appears in the conversation so far, or in the schema.
    If `pattern` is None, every part of the value must appear there.
    """
    match matcher_of(pattern):
        case "$any":
            return True
        case "$exact" | "$optional" as matcher:
            return could_be_known(pattern[matcher], value, schema, conversation)
        case "$one_of":
            matching = (option for option in pattern["$one_of"] if matches(option, value, schema))
            return any(could_be_known(option, value, schema, conversation) for option in matching)
        case "$word" | "$pattern" if holds(pattern, conversation):
            return True
        case "$contains" if isinstance(value, str):
            return all(holds(part, conversation) for part in as_list(pattern["$contains"]))
    if isinstance(value, dict):
        return _members_could_be_known(pattern, value, schema, conversation)
    if isinstance(value, list):
        return _items_could_be_known(pattern, value, schema, conversation)
    if is_offered_by_schema(value, schema):
        return True
    phrase = value if is_number(value) else {"$word": value}
    return holds(phrase, conversation)


def _members_could_be_known(pattern: Any, value: Json, schema: ValueSchema, conversation: str) -> bool:
    """Apply `could_be_known` to each member of an object."""
    expected = members(pattern) if isinstance(pattern, dict) else {}
    # The value matches, so a member that the pattern does not name is a free one, or is its default.
    others_are_free = bool(expected) or pattern == {REST: "any"}
    pattern_for_others = ANY if others_are_free else None
    return all(
        could_be_known(expected.get(name, pattern_for_others), member, schema.member(name), conversation)
        for name, member in value.items()
    )


def _items_could_be_known(pattern: Any, value: list[Any], schema: ValueSchema, conversation: str) -> bool:
    """Apply `could_be_known` to each item of a list."""
    has_a_pattern_per_item = isinstance(pattern, list) and len(pattern) == len(value)
    item_patterns = pattern if has_a_pattern_per_item else [None] * len(value)
    return all(
        could_be_known(item_pattern, item, schema.item(), conversation)
        for item_pattern, item in zip(item_patterns, value, strict=True)
    )
