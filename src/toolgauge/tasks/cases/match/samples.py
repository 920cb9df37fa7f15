"""A value that satisfies a pattern. The oracle calls with it, and it shows whether a case can be passed."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass, field
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from toolgauge.core.records import Json
from toolgauge.io.schema import Place, Violation, violations
from toolgauge.tasks.cases.match.patterns import ANY, REST, as_list, matcher_of, members
from toolgauge.tasks.cases.match.values import SchemaAt, is_empty, says

_CHARACTERS = string.ascii_lowercase + string.digits + string.ascii_uppercase + " " + string.punctuation
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s", "NOT_DIGIT": r"\D", "NOT_WORD": r"\W", "NOT_SPACE": r"\S"}
_LONGEST = 1000
_DEEPEST = 8


def _in_class(character: str, kind: str, value: Any) -> bool:
    if kind == "CATEGORY":
        return bool(re.match(_CATEGORIES[str(value).removeprefix("CATEGORY_")], character))
    return bool(value[0] <= ord(character) <= value[1] if kind == "RANGE" else ord(character) == value)


def _shortest(parsed: Any) -> str:
    text = ""
    for code, value in parsed:
        match str(code):
            case "LITERAL":
                text += chr(value)
            case "ANY" | "NOT_LITERAL":
                text += "y" if value == ord("x") else "x"
            case "IN":
                parts = [(str(kind), each) for kind, each in value if str(kind) != "NEGATE"]
                own = [chr(each[0] if kind == "RANGE" else each) for kind, each in parts if kind != "CATEGORY"]
                wanted = len(parts) == len(value)
                text += next((c for c in [*own, *_CHARACTERS] if any(_in_class(c, *p) for p in parts) == wanted), "")
            case "BRANCH":
                text += _shortest(value[1][0])
            case "SUBPATTERN":
                text += _shortest(value[-1])
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                text += (_shortest(value[2]) * min(value[0], _LONGEST))[:_LONGEST]
    return text


def text_matching(pattern: str) -> str:
    """A best effort, which Python's reading of the pattern allows for all but rare ones."""
    try:
        return _shortest(_parser.parse(re.sub(r"\\p\{\w+\}", "a", pattern)))
    except (re.error, RecursionError, OverflowError):
        return pattern


def _required(schema: SchemaAt) -> list[str]:
    return [name for names in schema.values_of("required") if type(names) is list for name in names]


def placeholder(schema: SchemaAt, depth: int = 0) -> Any:
    def first(keyword: str, otherwise: Any) -> Any:
        return next(iter(schema.values_of(keyword)), otherwise)

    if options := schema.options:
        return next((each for each in options if not is_empty(each, schema)), options[0])
    kinds = [each for kind in schema.values_of("type") for each in as_list(kind)]
    kinds = kinds or ["object" if schema.values_of("properties") else "string"]
    kind = next((each for each in kinds if each != "null"), "null")
    if kind == "object":
        required = _required(schema)
        if not required and is_empty({}, schema):
            required = [*first("properties", {}), "key"][:1]
        return {name: placeholder(schema.member(name), depth + 1) for name in required if depth < _DEEPEST}
    if kind == "array":
        length = int(min(first("minItems", 0), 10)) or is_empty([], schema)
        return [placeholder(schema.item(), depth + 1)] * length if depth < _DEEPEST else []
    if kind in ("integer", "number"):
        return first("minimum", min(first("maximum", 1), first("exclusiveMinimum", 0) + 1))
    if kind == "string":
        own = schema.values_of("pattern")
        return text_matching(own[0]) if own else "text".ljust(int(min(first("minLength", 0), _LONGEST)), "x")
    return False if kind == "boolean" else None


@dataclass
class _Sampler:
    choices: dict[Place, int] = field(default_factory=dict)  # which option each $one_of takes
    has_more: set[Place] = field(default_factory=set)
    guessed: dict[Place, str] = field(default_factory=dict)  # the matcher, where other values would do as well

    def value(self, pattern: Any, schema: SchemaAt, place: Place = ()) -> Any:
        matcher = matcher_of(pattern)
        if matcher is None:
            if isinstance(pattern, dict):
                named = dict.fromkeys(_required(schema) if REST in pattern else (), ANY) | members(pattern)
                return {name: self.value(each, schema.member(name), (*place, name)) for name, each in named.items()}
            if isinstance(pattern, list):
                return [self.value(each, schema.item(at), (*place, at)) for at, each in enumerate(pattern)]
            return pattern
        given = pattern[matcher]
        if matcher == "$one_of":
            choice = min(self.choices.get(place, 0), len(given) - 1)
            self.has_more |= {place} if choice + 1 < len(given) else set()
            return self.value(given[choice], schema, place)
        if matcher in ("$optional", "$unordered", "$exact"):
            return self.value(given, schema, place)
        self.guessed[place] = matcher
        if matcher == "$contains":
            parts = self.value(as_list(given), schema, place)
            is_list = any("array" in as_list(kind) for kind in schema.values_of("type"))
            return parts if is_list else " ".join(map(str, parts))
        return placeholder(schema) if matcher == "$any" else text_matching(given) if matcher == "$pattern" else given

    def excuses(self, found: Violation) -> bool:
        """Whether the fault may lie with our guess, and not with the case."""
        return any(
            (matcher == "$any" or found.keyword != "type" or found.place != place)
            if found.place[: len(place)] == place
            else found.keyword in ("anyOf", "oneOf") and place[: len(found.place)] == found.place
            for place, matcher in self.guessed.items()
        )


def sample_arguments(pattern: Json, parameters: Json) -> tuple[Json, Violation | None]:
    """Arguments that match, and how they break the schema if every match must."""
    choices: dict[Place, int] = {}
    while True:
        sampler = _Sampler(choices)
        arguments = sampler.value(pattern, SchemaAt.top(parameters))
        faults = list(violations(parameters, arguments))
        to_blame = [at for at in sampler.has_more if any(at[: len(f.place)] == f.place[: len(at)] for f in faults)]
        if not to_blame:
            return arguments, next((found for found in faults if not sampler.excuses(found)), None)
        choices |= {at: choices.get(at, 0) + 1 for at in to_blame}


def sample_text(wanted: Sequence[Any], unwanted: Sequence[Any]) -> str:
    wanted = sorted(wanted, key=lambda each: not (matcher_of(each) == "$pattern" and each["$pattern"].startswith("^")))
    phrases = [str(_Sampler().value(each, SchemaAt({}, []))) for each in wanted]
    # A space between two numbers could make them one.
    text = "".join(f"{'; ' if at and each[:1].isdigit() else ' '}{each}" for at, each in enumerate(phrases)).strip()
    replies = [text] if text else ["Here is my answer.", "Noted.", "Yes"]
    return next((reply for reply in replies if not any(says(each, reply) for each in unwanted)), replies[0])
