"""Make up a value that satisfies a pattern.

The oracle makes its calls with such values, and they show whether a case can be passed at all.
"""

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
_STOCK_REPLIES = ("Here is my answer.", "Noted.", "Yes")


# A text for a regular expression. Python's parser gives one as a list of pairs: an operation, and its operand.


def _is_in_class_part(character: str, operation: str, operand: Any) -> bool:
    """Whether the character belongs to one part of a character class: a category, a range or a literal."""
    if operation == "CATEGORY":
        category = str(operand).removeprefix("CATEGORY_")
        return bool(re.match(_CATEGORIES[category], character))
    if operation == "RANGE":
        lowest, highest = operand
        return bool(lowest <= ord(character) <= highest)
    return bool(ord(character) == operand)


def _character_in_class(parsed: Any) -> str:
    """Return a character that a class such as [a-z_] or [^0-9] accepts, or an empty text if none is found."""
    parts = [(str(operation), operand) for operation, operand in parsed if str(operation) != "NEGATE"]
    is_negated = len(parts) < len(parsed)
    named_characters = []
    for operation, operand in parts:
        if operation == "RANGE":
            lowest, _ = operand
            named_characters.append(chr(lowest))
        elif operation != "CATEGORY":
            named_characters.append(chr(operand))
    for character in (*named_characters, *_CHARACTERS):
        is_listed = any(_is_in_class_part(character, operation, operand) for operation, operand in parts)
        if is_listed != is_negated:
            return character
    return ""


def _shortest_match(parsed: Any) -> str:
    """Return a short text that a parsed regular expression matches, taking each first branch."""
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
                *_, group_body = operand
                text += _shortest_match(group_body)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                fewest, _, repeated = operand
                repetitions = _shortest_match(repeated) * min(fewest, _LONGEST_TEXT)
                text += repetitions[:_LONGEST_TEXT]
    return text


def text_matching(expression: str) -> str:
    """Return a text in which the regular expression matches.

    For a rare expression, such as one with a look-ahead, the text may not match.
    """
    without_unicode_classes = re.sub(r"\\p\{\w+\}", "a", expression)  # Python has no \p{L}
    try:
        return _shortest_match(_parser.parse(without_unicode_classes))
    except (re.error, RecursionError, OverflowError):
        return expression


# A value for a schema


def _first(schema: ValueSchema, keyword: str, otherwise: Any) -> Any:
    """Return the first value that the schema gives this keyword, or `otherwise` if it gives none."""
    values = schema.values_of(keyword)
    return values[0] if values else otherwise


def _required(schema: ValueSchema) -> list[str]:
    """Return the names of an object's required members."""
    required = []
    for names in schema.values_of("required"):
        if isinstance(names, list):
            required += names
    return required


def _placeholder_object(schema: ValueSchema, depth: int) -> Json:
    if depth >= _DEEPEST:
        return {}
    names = _required(schema)
    if not names and is_empty({}, schema):
        # `$any` would not accept an empty object here, so it gets one member.
        declared = list(_first(schema, "properties", {}))
        names = declared[:1] or ["key"]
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
    length = int(min(_first(schema, "minLength", 0), _LONGEST_TEXT))
    return "text".ljust(length, "x")


def _placeholder_type(schema: ValueSchema) -> str:
    """Choose the JSON type of a placeholder: the schema's first that is not null, or a guess if it names none."""
    types = schema.types
    if not types:
        return "object" if schema.values_of("properties") else "string"
    for name in types:
        if name != "null":
            return name
    return "null"


def placeholder(schema: ValueSchema, depth: int = 0) -> Any:
    """Return a small value that fits the schema and that `$any` accepts, where there is such a value."""
    if options := schema.options:
        for option in options:
            if not is_empty(option, schema):
                return option
        return options[0]
    match _placeholder_type(schema):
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
    """Builds one value for a pattern, and notes where it had to choose or guess."""

    choices: dict[Place, int] = field(default_factory=dict)  # which option each $one_of takes, if not its first
    with_further_options: set[Place] = field(default_factory=set)  # each $one_of that has options left to try
    guesses: dict[Place, str] = field(default_factory=dict)  # the matcher, wherever other values would do as well

    def value(self, pattern: Any, schema: ValueSchema, place: Place = ()) -> Any:
        """Return a plain value that matches the pattern."""
        if matcher := matcher_of(pattern):
            return self._for_matcher(matcher, pattern[matcher], schema, place)
        if isinstance(pattern, dict):
            free_but_required = dict.fromkeys(_required(schema), ANY) if REST in pattern else {}
            named = free_but_required | members(pattern)
            return {name: self.value(member, schema.member(name), (*place, name)) for name, member in named.items()}
        if isinstance(pattern, list):
            return [
                self.value(item, schema.item(position), (*place, position)) for position, item in enumerate(pattern)
            ]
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

    def may_come_from_a_guess(self, violation: Violation) -> bool:
        """Whether the sample may break the schema only because of a guess, and not through the case's fault."""
        for place, matcher in self.guesses.items():
            if _is_within(violation.place, place):
                # Every matcher but $any fixes the type of its value, so a wrong type there is the case's fault.
                has_fixed_a_wrong_type = matcher != "$any" and violation.keyword == "type" and violation.place == place
                if not has_fixed_a_wrong_type:
                    return True
            elif violation.keyword in ("anyOf", "oneOf") and _is_within(place, violation.place):
                return True
        return False


def _overlap(place: Place, other: Place) -> bool:
    """Whether either place lies within the other."""
    return _is_within(place, other) or _is_within(other, place)


def sample_arguments(pattern: Json, parameters: Json) -> tuple[Json, Violation | None]:
    """Make up arguments that match the pattern.

    They come with a violation if every match must break the tool's schema, and with None otherwise.
    """
    choices: dict[Place, int] = {}
    while True:
        sampler = _Sampler(choices)
        arguments = sampler.value(pattern, ValueSchema.of_tool(parameters))
        broken_rules = list(violations(parameters, arguments))
        # Where a $one_of has a part in a violation, its next option is tried.
        to_change = [
            place
            for place in sampler.with_further_options
            if any(_overlap(place, violation.place) for violation in broken_rules)
        ]
        if not to_change:
            break
        for place in to_change:
            choices[place] = choices.get(place, 0) + 1
    for violation in broken_rules:
        if not sampler.may_come_from_a_guess(violation):
            return arguments, violation
    return arguments, None


def _must_open_the_reply(phrase: Any) -> bool:
    return matcher_of(phrase) == "$pattern" and phrase["$pattern"].startswith("^")


def sample_text(wanted: Sequence[Any], unwanted: Sequence[Any]) -> str:
    """Make up a reply that says each of the wanted phrases.

    If those hold no word, it uses a stock reply that says no unwanted phrase.
    """
    text = ""
    for phrase in sorted(wanted, key=_must_open_the_reply, reverse=True):
        words = str(_Sampler().value(phrase, ValueSchema({}, [])))
        could_join_two_numbers = bool(text) and words[:1].isdigit()
        separator = "; " if could_join_two_numbers else " "
        text += separator + words
    text = text.strip()
    has_words = any(map(str.isalnum, text))
    if has_words:
        return text
    replies = [f"{text} {stock_words}".strip() for stock_words in _STOCK_REPLIES]
    for reply in replies:
        if not any(says(phrase, reply) for phrase in unwanted):
            return reply
    return replies[0]
