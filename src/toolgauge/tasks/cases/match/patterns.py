"""What a case expects of a value: the value itself, or a matcher such as `{"$one_of": [...]}`."""

from collections.abc import Callable, Iterator
from typing import Any

from toolgauge.errors import suggest
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.schema import Place, matches_pattern
from toolgauge.tasks.answers import is_number

MATCHERS = ("$one_of", "$contains", "$pattern", "$any", "$optional", "$unordered", "$near", "$exact", "$word")
ANY = {"$any": True}
REST = "$rest"
_LONGEST_UNORDERED = 200


def matcher_of(pattern: Any) -> str | None:
    return next((name for name in pattern if name in MATCHERS), None) if isinstance(pattern, dict) else None


def members(pattern: dict[str, Any]) -> dict[str, Any]:
    """Of an object, in which `$$name` stands for a real key that starts with a dollar."""
    return {name[1:] if name.startswith("$$") else name: each for name, each in pattern.items() if name != REST}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _matcher_mistake(pattern: dict[str, Any], matcher: str) -> str | None:
    given = pattern[matcher]
    if matcher == "$near":
        sound = (
            set(pattern) == {"$near", "$within"} and all(map(is_number, pattern.values())) and pattern["$within"] >= 0
        )
        return None if sound else "write it as {$near: 20, $within: 0.5}, with two numbers"
    if len(pattern) > 1:
        return f"{matcher} must be the only key of its object"
    if matcher == "$any" and given is not True:
        return "write it as {$any: true}"
    if matcher in ("$one_of", "$unordered") and not (isinstance(given, list) and (given or matcher == "$unordered")):
        return f"{matcher} takes a list of values"
    if matcher == "$unordered" and len(given) > _LONGEST_UNORDERED:
        return f"$unordered takes at most {_LONGEST_UNORDERED} values"
    if matcher == "$word" and not (isinstance(given, str) and given.strip()):
        return "$word takes a text; write a number by itself"
    if matcher == "$pattern":
        if not isinstance(given, str):
            return "$pattern takes a regular expression; put it in single quotes"
        if "\b" in given:
            return "double quotes turn \\b into a backspace; use single quotes, or in JSON write \\\\b"
        try:
            matches_pattern(given, "")
        except ValueError:
            return f"{excerpt(given)} is not a regular expression, or is too large a one"
    return None


def mistakes_in(pattern: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    if isinstance(pattern, dict):
        for name in pattern:
            if name.startswith("$") and not name.startswith("$$") and name not in (*MATCHERS, "$within", REST):
                hint = f"{suggest(name, (*MATCHERS, REST))} For a real key with a dollar, write ${name}"
                yield (*place, name), f"there is no matcher {name}. {hint}"
        if pattern.get(REST, "any") != "any":
            yield (*place, REST), "write it as `$rest: any`"
        matcher = matcher_of(pattern) or ("$near" if "$within" in pattern else None)
        if matcher and (mistake := _matcher_mistake({matcher: None} | pattern, matcher)):
            yield place, mistake
    if isinstance(pattern, dict | list):
        for step, each in pattern.items() if isinstance(pattern, dict) else enumerate(pattern):
            yield from mistakes_in(each, (*place, step))


def describe(pattern: Any) -> str:
    matcher = matcher_of(pattern)
    if matcher is None:
        if isinstance(pattern, dict):
            named = [f"{name}: {describe(each)}" for name, each in members(pattern).items()]
            return "{" + ", ".join([*named, *["any others"] * (REST in pattern)]) + "}"
        return f"[{', '.join(map(describe, pattern))}]" if isinstance(pattern, list) else strictjson.dumps(pattern)
    given = pattern[matcher]
    words: dict[str, Callable[[], str]] = {
        "$one_of": lambda: " or ".join(map(describe, given)),
        "$contains": lambda: f"a value with {' and '.join(map(describe, as_list(given)))} in it",
        "$pattern": lambda: f"a match of /{given}/",
        "$exact": lambda: f"exactly {describe(given)}",
        "$word": lambda: f"the word {describe(given)}",
        "$any": lambda: "any value",
        "$optional": lambda: f"{describe(given)} or nothing",
        "$unordered": lambda: f"{describe(given)} in any order",
        "$near": lambda: f"{given} give or take {pattern['$within']}",
    }
    return words[matcher]()
