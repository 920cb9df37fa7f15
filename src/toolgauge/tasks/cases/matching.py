"""Where a call's arguments differ from what a case expects."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple
from unicodedata import normalize

from toolgauge.core.records import Json
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.schema import Place, branches, matches_pattern
from toolgauge.tasks.answers import is_number, numbers_in
from toolgauge.tasks.cases.patterns import as_list, describe, matcher_of, members

ABSENT = object()
_BEFORE_A_NUMBER = re.compile(r"(?<=[^\W\d])\.?(?=\d)")  # as in EUR30, and in scripts without spaces
_KINDS = {str: "a string", bool: "a boolean", int: "a number", float: "a number", list: "a list", dict: "an object"}


@dataclass(frozen=True)
class SchemaAt:
    """The parts of a tool's schema that apply to one value."""

    root: Json
    nodes: list[Json]

    @classmethod
    def top(cls, root: Json) -> "SchemaAt":
        return cls(root, branches(root, [root]))

    def member(self, name: str) -> "SchemaAt":
        return SchemaAt(self.root, branches(self.root, [node.get("properties", {}).get(name) for node in self.nodes]))

    def item(self) -> "SchemaAt":
        return SchemaAt(self.root, branches(self.root, [node.get("items") for node in self.nodes]))

    def values_of(self, keyword: str) -> list[Any]:
        return [node[keyword] for node in self.nodes if keyword in node]


class Difference(NamedTuple):
    place: Place
    pattern: Any
    value: Any

    def __str__(self) -> str:
        expected = "nothing" if self.pattern is ABSENT else excerpt(describe(self.pattern), 60)
        if self.value is ABSENT:
            return f"expected {expected}, got nothing"
        kind, is_literal = _KINDS.get(type(self.value)), self.pattern is not ABSENT and not matcher_of(self.pattern)
        named = f" ({kind})" if kind and is_literal and kind != _KINDS.get(type(self.pattern)) else ""
        return f"expected {expected}, got {excerpt(strictjson.dumps(self.value), 60)}{named}"


def folded(text: str) -> str:
    return normalize("NFC", text.strip().casefold())


def _equal(one: Any, other: Any) -> bool:
    """Of two plain values. 30 equals 30.0, as in JSON, but `true` is not 1."""
    if _KINDS.get(type(one)) != _KINDS.get(type(other)):
        return False
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(_equal(each, other[name]) for name, each in one.items())
    if isinstance(one, list):
        return len(one) == len(other) and all(map(_equal, one, other))
    return bool(folded(one) == folded(other) if isinstance(one, str) else one == other)


def assign(given: int, wanted: int, fits: Callable[[int, int], bool]) -> dict[int, int]:
    """The largest pairing, from the position of what is wanted to that of what was given. Order never decides."""
    pairs: dict[int, int] = {}
    does_fit = cache(fits)

    def place(at: int, tried: set[int]) -> bool:
        for slot in sorted(range(wanted), key=pairs.__contains__):
            if slot not in tried and does_fit(at, slot):
                tried.add(slot)
                if slot not in pairs or place(pairs[slot], tried):
                    pairs[slot] = at
                    return True
        return False

    for at in range(given):
        if len(pairs) < wanted:
            place(at, set())
    return pairs


def matches(pattern: Any, value: Any, schema: SchemaAt) -> bool:
    return next(differences(pattern, value, schema), None) is None


def _contains(parts: Sequence[Any], value: Any, schema: SchemaAt) -> bool:
    if isinstance(value, str):
        return all(says(part, value) for part in parts)
    return isinstance(value, list) and all(any(matches(part, each, schema.item()) for each in value) for part in parts)


def says(pattern: Any, text: str) -> bool:
    """Whether a text holds this, anywhere. A number must stand whole, so that 5 is not found in 15."""
    matcher = matcher_of(pattern)
    if matcher == "$one_of":
        return any(says(each, text) for each in pattern[matcher])
    if matcher == "$pattern":
        return matches_pattern(pattern[matcher], text)
    if is_number(pattern):
        return Decimal(str(pattern)) in numbers_in(_BEFORE_A_NUMBER.sub(" ", text.replace("\u2212", "-")))
    return isinstance(pattern, str) and folded(pattern) in folded(text)


def _satisfies(pattern: Json, matcher: str, value: Any, schema: SchemaAt) -> bool:
    given = pattern[matcher]
    match matcher:
        case "$one_of":
            return any(matches(each, value, schema) for each in given)
        case "$optional":
            return matches(given, value, schema) or any(_equal(each, value) for each in schema.values_of("default"))
        case "$contains":
            return _contains(as_list(given), value, schema)
        case "$pattern":
            return isinstance(value, str) and matches_pattern(given, value.strip())
        case "$near":  # in decimal, where 20.1 is within 0.1 of 20
            return is_number(value) and abs(Decimal(str(value)) - Decimal(str(given))) <= Decimal(
                str(pattern["$within"])
            )
        case "$unordered":
            if not isinstance(value, list) or len(value) != len(given):
                return False
            item = schema.item()
            return len(assign(len(value), len(given), lambda at, slot: matches(given[slot], value[at], item))) == len(
                given
            )
    return True


def differences(pattern: Any, value: Any, schema: SchemaAt, place: Place = ()) -> Iterator[Difference]:
    """An argument that is left out equals its default, on either side."""
    matcher = matcher_of(pattern)
    if value is ABSENT:
        if matcher != "$optional" and not any(matches(pattern, each, schema) for each in schema.values_of("default")):
            yield Difference(place, pattern, value)
    elif pattern is ABSENT:
        if not any(_equal(each, value) for each in schema.values_of("default")):
            yield Difference(place, pattern, value)
    elif matcher:
        if not _satisfies(pattern, matcher, value, schema):
            yield Difference(place, pattern, value)
    elif isinstance(pattern, dict) and isinstance(value, dict):
        wanted = members(pattern)
        for name in wanted | value:
            yield from differences(
                wanted.get(name, ABSENT), value.get(name, ABSENT), schema.member(name), (*place, name)
            )
    elif isinstance(pattern, list) and isinstance(value, list) and len(pattern) == len(value):
        item = schema.item()
        for at, pair in enumerate(zip(pattern, value, strict=True)):
            yield from differences(*pair, item, (*place, at))
    elif isinstance(pattern, dict | list) or not _equal(pattern, value):
        yield Difference(place, pattern, value)
