"""The syntax of a pattern, which is what a case expects of a value: the value itself, or a matcher.

A matcher is an object such as `{"$one_of": [1, 2]}`, and its operand is what follows its name.
docs/reference/cases.md lists them.
"""

from collections.abc import Iterator
from typing import Any

from toolgauge.core.records import Json
from toolgauge.errors import suggest
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.schema import Place, matches_pattern, walk
from toolgauge.tasks.answers import is_number

MATCHERS = ("$one_of", "$contains", "$pattern", "$any", "$optional", "$unordered", "$near", "$exact", "$word")
ANY = {"$any": True}
REST = "$rest"  # `$rest: any` in an object leaves its other members free
_LONGEST_UNORDERED = 200


def matcher_of(pattern: Any) -> str | None:
    """Return the name of the pattern's matcher, or None if it is a plain value, list or object."""
    if isinstance(pattern, dict):
        for name in pattern:
            if name in MATCHERS:
                return str(name)
    return None


def members(pattern: Json) -> Json:
    """Return the members that an object's pattern names, without `$rest`.

    In the pattern, `$$name` stands for a member that is really called `$name`.
    """
    named = {}
    for name, value in pattern.items():
        if name.startswith("$$"):
            named[name[1:]] = value
        elif name != REST:
            named[name] = value
    return named


def as_list(value: Any) -> list[Any]:
    """Wrap the value in a list, unless it is one.

    A case file may give one value where it could give a list of them.
    """
    return value if isinstance(value, list) else [value]


def _problem_with_expression(expression: Any) -> str | None:
    """Say what is wrong with the operand of `$pattern`, or return None if it is valid."""
    if not isinstance(expression, str):
        return "$pattern takes a regular expression; put it in single quotes"
    if "\b" in expression:
        return "double quotes turn \\b into a backspace; use single quotes, or in JSON write \\\\b"
    try:
        matches_pattern(expression, "")
    except ValueError:
        return f"{excerpt(expression)} is not a regular expression, or is too large a one"
    return None


def _problem_with_near(pattern: Json) -> str | None:
    """Say what is wrong with a `$near` matcher, or return None if it is valid."""
    has_two_numbers = pattern.keys() == {"$near", "$within"} and all(map(is_number, pattern.values()))
    if has_two_numbers and pattern["$within"] >= 0:
        return None
    return "write it as {$near: 20, $within: 0.5}, with two numbers"


def _problem_with_matcher(pattern: Json) -> str | None:
    """Say what is wrong with the object's matcher, or return None if it has none or a valid one."""
    matcher = matcher_of(pattern)
    if matcher == "$near" or (matcher is None and "$within" in pattern):
        return _problem_with_near(pattern)
    if matcher is None:
        return None
    if len(pattern) > 1:
        return f"{matcher} must be the only field of its object"
    operand = pattern[matcher]
    match matcher:
        case "$any" if operand is not True:
            return "write it as {$any: true}"
        case "$one_of" if not (isinstance(operand, list) and operand):
            return "$one_of takes a list of values"
        case "$unordered" if not isinstance(operand, list):
            return "$unordered takes a list of values"
        case "$unordered" if len(operand) > _LONGEST_UNORDERED:
            return f"$unordered takes at most {_LONGEST_UNORDERED} values"
        case "$word" if not (isinstance(operand, str) and operand.strip()):
            return "$word takes a text; write a number by itself"
        case "$pattern":
            return _problem_with_expression(operand)
    return None


def syntax_errors(pattern: Any, start: Place) -> Iterator[tuple[Place, str]]:
    """Yield the place of each badly written matcher inside a pattern, with advice on how to write it."""
    for place, part in walk(pattern, start):
        if not isinstance(part, dict):
            continue
        for name in part:
            looks_like_a_matcher = name.startswith("$") and not name.startswith("$$")
            if looks_like_a_matcher and name not in (*MATCHERS, "$within", REST):
                hint = f"{suggest(name, (*MATCHERS, REST))} For a field whose name starts with a dollar, write ${name}"
                yield (*place, name), f"there is no matcher {name}. {hint}"
        if part.get(REST, "any") != "any":
            yield (*place, REST), "write it as `$rest: any`"
        if problem := _problem_with_matcher(part):
            yield place, problem


def _describe_matcher(pattern: Json, matcher: str) -> str:
    operand = pattern[matcher]
    match matcher:
        case "$one_of":
            return " or ".join(map(describe, operand))
        case "$contains":
            return f"something with {' and '.join(map(describe, as_list(operand)))} in it"
        case "$pattern":
            return f"a match of /{operand}/"
        case "$exact":
            return f"exactly {describe(operand)}"
        case "$word":
            return f"the word {describe(operand)}"
        case "$optional":
            return f"{describe(operand)} or nothing"
        case "$unordered":
            return f"{describe(operand)} in any order"
        case "$near":
            return f"{operand} give or take {pattern['$within']}"
    return "any value"


def describe(pattern: Any) -> str:
    """Describe the pattern in words, such as `{room: "hall" or "porch"}`."""
    if matcher := matcher_of(pattern):
        return _describe_matcher(pattern, matcher)
    if isinstance(pattern, list):
        return f"[{', '.join(map(describe, pattern))}]"
    if isinstance(pattern, dict):
        parts = [f"{name}: {describe(value)}" for name, value in members(pattern).items()]
        if REST in pattern:
            parts.append("any others")
        return "{" + ", ".join(parts) + "}"
    return strictjson.dumps(pattern)
