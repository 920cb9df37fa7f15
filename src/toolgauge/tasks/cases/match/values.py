"""Where a call's arguments, or a reply's words, differ from what a case expects."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, localcontext
from functools import cache
from os.path import commonprefix
from typing import Any, NamedTuple

from toolgauge.core.records import Json
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.schema import Place, branches, matches_pattern
from toolgauge.tasks.answers import is_number
from toolgauge.tasks.cases.match.patterns import ANY, REST, as_list, describe, matcher_of, members
from toolgauge.tasks.cases.match.text import folded, has_word, numbers, plain, trimmed

ABSENT = object()
_KINDS = {str: "a string", bool: "a boolean", int: "a number", float: "a number", list: "a list", dict: "an object"}
_SHOWN, _LEAD_IN = 60, 20  # characters of a value, and of those before a late difference


@dataclass(frozen=True)
class SchemaAt:
    """The parts of a tool's schema that apply to one value, and how strictly that value is compared."""

    root: Json
    nodes: list[Json]
    exact: bool = False  # case, typography and outer white space count
    partial: bool = False  # members that a pattern does not name are free

    @classmethod
    def top(cls, root: Json, *, exact: bool = False, partial: bool = False) -> "SchemaAt":
        return cls(root, branches(root, [root]), exact, partial)

    def _below(self, nodes: list[Any]) -> "SchemaAt":
        return SchemaAt(self.root, branches(self.root, nodes), self.exact, self.partial)

    def member(self, name: str) -> "SchemaAt":
        return self._below(
            [node.get("properties", {}).get(name, node.get("additionalProperties")) for node in self.nodes]
        )

    def item(self, at: int = -1) -> "SchemaAt":
        first = (dict(enumerate(node.get("prefixItems", ()))) for node in self.nodes)
        return self._below([own.get(at, node.get("items")) for own, node in zip(first, self.nodes, strict=True)])

    def exactly(self) -> "SchemaAt":
        return SchemaAt(self.root, self.nodes, True, self.partial)

    def values_of(self, keyword: str) -> list[Any]:
        return [node[keyword] for node in self.nodes if keyword in node]

    @property
    def options(self) -> list[Any]:
        return [*self.values_of("const"), *(each for listed in self.values_of("enum") for each in listed)]

    def is_strict_on(self, value: str) -> bool:
        """Two values of an enum are different values, however alike they are, as 1m and 1M are."""
        others = (each for each in self.options if isinstance(each, str) and each != value)
        return self.exact or any(folded(each) == folded(value) for each in others)


def _shared_start(*texts: str) -> int:
    return len(commonprefix(texts))  # noqa: RUF071 (these are not paths)


def _unseen_difference(pattern: Any, value: Any) -> str:
    """The first character that differs, if a reader could take the two for the same."""
    if matcher_of(pattern) == "$one_of":
        options = (each for each in pattern["$one_of"] if isinstance(each, str))
        pattern = max(options, key=lambda each: _shared_start(each, str(value)), default=None)
    if not isinstance(value, str):
        return ""
    if not isinstance(pattern, str):
        odd = next((at for at, each in enumerate(value) if matcher_of(pattern) and plain(each) != each), None)
        return "" if odd is None else f" (character {odd + 1} is U+{ord(value[odd]):04X})"
    at = _shared_start(pattern, value)
    both = pattern[at : at + 1], value[at : at + 1]
    if excerpt(pattern, len(pattern) + 4) != excerpt(value, len(value) + 4) and "".join(both).isascii():
        return ""
    wanted, given = (f"U+{ord(each):04X}" if each else "nothing" for each in both)
    return f" (character {at + 1} is {given}, not {wanted})"


class Difference(NamedTuple):
    place: Place
    pattern: Any
    value: Any
    is_default: bool = False  # the case does not name it, and `pattern` is the schema's default

    def __str__(self) -> str:
        expected = "nothing" if self.pattern is ABSENT else describe(self.pattern)
        got = "nothing" if self.value is ABSENT else strictjson.dumps(self.value)
        if (same := _shared_start(expected, got)) > _SHOWN - _LEAD_IN:
            expected, got = (f"...{each[same - _LEAD_IN :]}" for each in (expected, got))
        kind, is_literal = _KINDS.get(type(self.value)), self.pattern is not ABSENT and not matcher_of(self.pattern)
        named = f" ({kind})" if kind and is_literal and kind != _KINDS.get(type(self.pattern)) else ""
        return (
            f"expected {'its default, ' * self.is_default}{excerpt(expected, _SHOWN)}, got {excerpt(got, _SHOWN)}"
            f"{named}{_unseen_difference(self.pattern, self.value)}"
        )


def _equal(one: Any, other: Any, schema: SchemaAt) -> bool:
    """Of two plain values. 30 equals 30.0, as in JSON, but `true` is not 1."""
    if _KINDS.get(type(one)) != _KINDS.get(type(other)):
        return False
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(_equal(one[name], other[name], schema.member(name)) for name in one)
    if isinstance(one, list):
        return len(one) == len(other) and all(_equal(a, b, schema.item()) for a, b in zip(one, other, strict=True))
    return one == other or (isinstance(one, str) and folded(one) == folded(other) and not schema.is_strict_on(other))


def _is_default(value: Any, schema: SchemaAt) -> bool:
    return any(_equal(each, value, schema) for each in schema.values_of("default"))


def is_empty(value: Any, schema: SchemaAt) -> bool:
    """Whether it says no more than leaving it out would."""
    return value is None or value == "" or (value in ([], {}) and _is_default(value, schema))


def place_call(at: int, pairs: dict[int, int], wanted: int, fits: Callable[[int, int], bool], tried: set[int]) -> bool:
    """Add one to `pairs`, which leads from what is wanted to what was given, and move others if that makes room."""
    for slot in sorted(range(wanted), key=pairs.__contains__):
        if slot not in tried and fits(at, slot):
            tried.add(slot)
            if slot not in pairs or place_call(pairs[slot], pairs, wanted, fits, tried):
                pairs[slot] = at
                return True
    return False


def assign(given: int, wanted: int, fits: Callable[[int, int], bool]) -> dict[int, int]:
    """The largest pairing, from the position of what is wanted to that of what was given. Order never decides."""
    pairs: dict[int, int] = {}
    does_fit = cache(fits)
    for at in range(given):
        if len(pairs) < wanted:
            place_call(at, pairs, wanted, does_fit, set())
    return pairs


def matches(pattern: Any, value: Any, schema: SchemaAt) -> bool:
    return next(differences(pattern, value, schema), None) is None


def _contains(parts: Sequence[Any], value: Any, schema: SchemaAt) -> bool:
    if isinstance(value, str):
        return all(says(part, value, exact=schema.is_strict_on(value)) for part in parts)
    return isinstance(value, list) and all(any(matches(part, each, schema.item()) for each in value) for part in parts)


def says(pattern: Any, text: str, *, exact: bool = False) -> bool:
    """Whether a text holds this, anywhere. A number must stand whole, so that 5 is not found in 15."""
    fold = str if exact else folded
    match matcher_of(pattern):
        case "$one_of":
            return any(says(each, text, exact=exact) for each in pattern["$one_of"])
        case "$exact":
            return says(pattern["$exact"], text, exact=True)
        case "$word":
            return has_word(fold(pattern["$word"]), fold(text))
        case "$pattern":
            forms = {text} if exact else {text, plain(text)}
            return any(matches_pattern("(?-i)" * exact + pattern["$pattern"], each) for each in forms)
    if is_number(pattern):
        return Decimal(str(pattern)) in numbers(text)
    return isinstance(pattern, str) and fold(pattern) in fold(text)


def _satisfies(pattern: Json, matcher: str, value: Any, schema: SchemaAt) -> bool:
    given = pattern[matcher]
    match matcher:
        case "$one_of":
            return any(matches(each, value, schema) for each in given)
        case "$optional":
            return given == ANY or matches(given, value, schema) or _is_default(value, schema)
        case "$contains":
            return _contains(as_list(given), value, schema)
        case "$pattern" | "$word":
            exact = isinstance(value, str) and schema.is_strict_on(value)
            return isinstance(value, str) and says(pattern, value if exact else trimmed(value), exact=exact)
        case "$near":  # in decimal, where 20.1 is within 0.1 of 20
            within = Decimal(str(pattern["$within"]))
            with localcontext(prec=28):
                return is_number(value) and abs(Decimal(str(value)) - Decimal(str(given))) <= within
        case "$unordered":
            if not isinstance(value, list) or len(value) != len(given):
                return False
            item = schema.item()
            pairs = assign(len(value), len(given), lambda at, slot: matches(given[slot], value[at], item))
            return len(pairs) == len(given)
    return not is_empty(value, schema)


def differences(pattern: Any, value: Any, schema: SchemaAt, place: Place = ()) -> Iterator[Difference]:
    """An argument that is left out equals its default, on either side."""
    matcher = matcher_of(pattern)
    if matcher == "$exact":
        yield from differences(pattern[matcher], value, schema.exactly(), place)
    elif value is ABSENT and matcher != "$one_of":
        if matcher != "$optional" and not any(matches(pattern, each, schema) for each in schema.values_of("default")):
            yield Difference(place, pattern, value)
    elif pattern is ABSENT:
        if not _is_default(value, schema):
            defaults = [each for each in schema.values_of("default") if each is not None]
            yield Difference(place, next(iter(defaults), ABSENT), value, bool(defaults))
    elif matcher:
        if not _satisfies(pattern, matcher, value, schema):
            yield Difference(place, pattern, value)
    elif isinstance(pattern, dict) and isinstance(value, dict):
        wanted = members(pattern)
        for name in wanted if schema.partial or REST in pattern else wanted | value:
            yield from differences(
                wanted.get(name, ABSENT), value.get(name, ABSENT), schema.member(name), (*place, name)
            )
    elif isinstance(pattern, list) and isinstance(value, list) and len(pattern) == len(value):
        for at, pair in enumerate(zip(pattern, value, strict=True)):
            yield from differences(*pair, schema.item(at), (*place, at))
    elif isinstance(pattern, dict | list) or not _equal(pattern, value, schema):
        yield Difference(place, pattern, value)


def is_given(pattern: Any, value: Any, schema: SchemaAt, text: str) -> bool:
    """Whether a value that matches stands in the text or the schema, but for what the pattern leaves free."""
    match matcher_of(pattern):
        case "$any":
            return True
        case "$exact" | "$optional" as matcher:
            return is_given(pattern[matcher], value, schema, text)
        case "$one_of":
            return any(matches(e, value, schema) and is_given(e, value, schema, text) for e in pattern["$one_of"])
        case "$word" | "$pattern" if says(pattern, text):
            return True
        case "$contains" if isinstance(value, str):
            return all(says(part, text) for part in as_list(pattern["$contains"]))
    if isinstance(value, dict):
        wanted = members(pattern) if isinstance(pattern, dict) else {}
        free = ANY if wanted or pattern == {REST: "any"} else None
        return all(is_given(wanted.get(name, free), each, schema.member(name), text) for name, each in value.items())
    if isinstance(value, list):
        own = pattern if isinstance(pattern, list) and len(pattern) == len(value) else [None] * len(value)
        return all(is_given(*pair, schema.item(), text) for pair in zip(own, value, strict=True))
    if value is None or isinstance(value, bool) or value in schema.options or _is_default(value, schema):
        return True
    return says(value if is_number(value) else {"$word": value}, text)


def undeclared(pattern: Any, schema: SchemaAt, place: Place = ()) -> Iterator[tuple[Place, list[str]]]:
    """Each name that the schema lacks, in an object whose other members are free, with the names that it has."""
    if matcher := matcher_of(pattern):
        given = pattern[matcher]
        within = schema.item() if matcher in ("$unordered", "$contains") else schema
        for each in as_list(given) if matcher in ("$one_of", "$unordered", "$contains") else [given]:
            yield from undeclared(each, within, place)
    elif isinstance(pattern, list):
        for at, each in enumerate(pattern):
            yield from undeclared(each, schema.item(at), (*place, at))
    elif isinstance(pattern, dict):
        declared = [name for properties in schema.values_of("properties") for name in properties]
        is_open = any(schema.values_of("additionalProperties")) or schema.values_of("patternProperties")
        for name, each in members(pattern).items():
            if REST in pattern and declared and not is_open and name not in declared:
                yield (*place, name), declared
            yield from undeclared(each, schema.member(name), (*place, name))
