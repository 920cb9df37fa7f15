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
from toolgauge.tasks.cases.match.schema import ValueSchema
from toolgauge.tasks.cases.match.text import says
from toolgauge.tasks.cases.match.values import is_empty

_CHARACTERS = string.ascii_lowercase + string.digits + string.ascii_uppercase + " " + string.punctuation
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s", "NOT_DIGIT": r"\D", "NOT_WORD": r"\W", "NOT_SPACE": r"\S"}
_LONGEST_TEXT = 1000
_LONGEST_LIST = 10
_DEEPEST = 8  # a schema may refer to itself


# A text for a regular expression. Python's parser gives one as a list of pairs: an operation, and its operand.


def _is_in_class_part(character: str, operation: str, operand: Any) -> bool:
    if operation == "CATEGORY":
        return bool(re.match(_CATEGORIES[str(operand).removeprefix("CATEGORY_")], character))
    if operation == "RANGE":
        return bool(operand[0] <= ord(character) <= operand[1])
    return bool(ord(character) == operand)


def _character_in_class(parsed: Any) -> str:
    """For a class such as [a-z_] or [^0-9]."""
    parts = [(str(operation), operand) for operation, operand in parsed if str(operation) != "NEGATE"]
    is_negated = len(parts) < len(parsed)
    named = [
        chr(operand[0] if operation == "RANGE" else operand) for operation, operand in parts if operation != "CATEGORY"
    ]
    for character in (*named, *_CHARACTERS):
        if any(_is_in_class_part(character, *part) for part in parts) != is_negated:
            return character
    return ""


def _shortest_match(parsed: Any) -> str:
    text = ""
    for operation, operand in parsed:
        match str(operation):
            case "LITERAL":
                text += chr(operand)
            case "ANY" | "NOT_LITERAL":
                text += "y" if operand == ord("x") else "x"
            case "IN":
                text += _character_in_class(operand)
            case "BRANCH":
                _, branches = operand
                text += _shortest_match(branches[0])
            case "SUBPATTERN":
                text += _shortest_match(operand[-1])
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                fewest, _, repeated = operand
                text += (_shortest_match(repeated) * min(fewest, _LONGEST_TEXT))[:_LONGEST_TEXT]
    return text


def text_matching(expression: str) -> str:
    """A text in which the regular expression matches. For a rare one, such as a look-ahead, it may not."""
    without_unicode_classes = re.sub(r"\\p\{\w+\}", "a", expression)  # Python has no \p{L}
    try:
        return _shortest_match(_parser.parse(without_unicode_classes))
    except (re.error, RecursionError, OverflowError):
        return expression


# A value for a schema


def _first(schema: ValueSchema, keyword: str, otherwise: Any) -> Any:
    return next(iter(schema.values_of(keyword)), otherwise)


def _required(schema: ValueSchema) -> list[str]:
    return [name for names in schema.values_of("required") if isinstance(names, list) for name in names]


def _placeholder_object(schema: ValueSchema, depth: int) -> Json:
    if depth >= _DEEPEST:
        return {}
    names = _required(schema)
    if not names and is_empty({}, schema):
        names = [next(iter(_first(schema, "properties", {})), "key")]
    return {name: placeholder(schema.member(name), depth + 1) for name in names}


def _placeholder_list(schema: ValueSchema, depth: int) -> list[Any]:
    if depth >= _DEEPEST:
        return []
    length = int(min(_first(schema, "minItems", 0), _LONGEST_LIST))
    if length == 0 and is_empty([], schema):
        length = 1
    return [placeholder(schema.item(), depth + 1)] * length


def _placeholder_text(schema: ValueSchema) -> str:
    if expressions := schema.values_of("pattern"):
        return text_matching(expressions[0])
    return "text".ljust(int(min(_first(schema, "minLength", 0), _LONGEST_TEXT)), "x")


def placeholder(schema: ValueSchema, depth: int = 0) -> Any:
    """A small value that fits the schema and that `$any` accepts, where the schema has one."""
    if options := schema.options:
        return next((option for option in options if not is_empty(option, schema)), options[0])
    types = schema.types or ["object" if schema.values_of("properties") else "string"]
    match next((name for name in types if name != "null"), "null"):
        case "object":
            return _placeholder_object(schema, depth)
        case "array":
            return _placeholder_list(schema, depth)
        case "integer" | "number":
            without_a_minimum = min(_first(schema, "maximum", 1), _first(schema, "exclusiveMinimum", 0) + 1)
            return _first(schema, "minimum", without_a_minimum)
        case "string":
            return _placeholder_text(schema)
        case "boolean":
            return False
    return None


# A value for a pattern


def _is_within(place: Place, outer: Place) -> bool:
    return place[: len(outer)] == outer


@dataclass
class _Sampler:
    choices: dict[Place, int] = field(default_factory=dict)  # which option each $one_of takes, if not its first
    with_further_options: set[Place] = field(default_factory=set)
    guesses: dict[Place, str] = field(default_factory=dict)  # the matcher, wherever other values would do as well

    def value(self, pattern: Any, schema: ValueSchema, place: Place = ()) -> Any:
        if matcher := matcher_of(pattern):
            return self._for_matcher(matcher, pattern[matcher], schema, place)
        if isinstance(pattern, dict):
            free_but_required = dict.fromkeys(_required(schema), ANY) if REST in pattern else {}
            named = free_but_required | members(pattern)
            return {name: self.value(member, schema.member(name), (*place, name)) for name, member in named.items()}
        if isinstance(pattern, list):
            return [self.value(item, schema.item(at), (*place, at)) for at, item in enumerate(pattern)]
        return pattern

    def _for_matcher(self, matcher: str, operand: Any, schema: ValueSchema, place: Place) -> Any:
        if matcher == "$one_of":
            last = len(operand) - 1
            choice = min(self.choices.get(place, 0), last)
            if choice < last:
                self.with_further_options.add(place)
            return self.value(operand[choice], schema, place)
        if matcher in ("$optional", "$unordered", "$exact"):
            return self.value(operand, schema, place)
        self.guesses[place] = matcher
        match matcher:
            case "$contains":
                parts = self.value(as_list(operand), schema, place)
                return parts if "array" in schema.types else " ".join(map(str, parts))
            case "$any":
                return placeholder(schema)
            case "$pattern":
                return text_matching(operand)
        return operand  # of $word or $near

    def may_be_our_fault(self, violation: Violation) -> bool:
        """Whether the sample may break the schema only because of a guess, so that the case itself is sound."""
        for place, matcher in self.guesses.items():
            if _is_within(violation.place, place):
                # Every matcher but $any fixes the type of its value, so a wrong type there is the case's fault.
                has_fixed_a_wrong_type = matcher != "$any" and violation.keyword == "type" and violation.place == place
                if not has_fixed_a_wrong_type:
                    return True
            elif violation.keyword in ("anyOf", "oneOf") and _is_within(place, violation.place):
                return True
        return False


def sample_arguments(pattern: Json, parameters: Json) -> tuple[Json, Violation | None]:
    """Arguments that match the pattern, and how they break the schema if every match must break it."""
    choices: dict[Place, int] = {}
    while True:
        sampler = _Sampler(choices)
        arguments = sampler.value(pattern, ValueSchema.of_tool(parameters))
        broken = list(violations(parameters, arguments))
        # Where a $one_of has a part in a violation, its next option is tried.
        to_change = [
            place
            for place in sampler.with_further_options
            if any(_is_within(place, found.place) or _is_within(found.place, place) for found in broken)
        ]
        if not to_change:
            return arguments, next((found for found in broken if not sampler.may_be_our_fault(found)), None)
        for place in to_change:
            choices[place] = choices.get(place, 0) + 1


def _must_open_the_reply(phrase: Any) -> bool:
    return matcher_of(phrase) == "$pattern" and phrase["$pattern"].startswith("^")


def sample_text(wanted: Sequence[Any], unwanted: Sequence[Any]) -> str:
    """A reply that says each of the wanted phrases. Without any, it is a stock one that says no unwanted phrase."""
    text = ""
    for phrase in sorted(wanted, key=_must_open_the_reply, reverse=True):
        words = str(_Sampler().value(phrase, ValueSchema({}, [])))
        separator = "; " if text and words[:1].isdigit() else " "  # a space could join two numbers into one
        text += separator + words
    text = text.strip()
    has_words = any(map(str.isalnum, text))
    replies = [text] if has_words else [f"{text} {words}".strip() for words in ("Here is my answer.", "Noted.", "Yes")]
    return next((reply for reply in replies if not any(says(phrase, reply) for phrase in unwanted)), replies[0])
