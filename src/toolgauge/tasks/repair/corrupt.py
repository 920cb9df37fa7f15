"""The eight ways to break a call.

A change is kept only if it really breaks the call, and can be undone in just one way.
"""

import json
import random
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from toolgauge.core.records import Json
from toolgauge.io.schema import Place, Violation, violations, walk
from toolgauge.io.strictjson import dumps, load_object
from toolgauge.tasks.repair.cases import ValidCall
from toolgauge.tasks.repair.editing import (
    CONTRADICTIONS,
    contradict,
    is_stated,
    parent_of,
    shuffled_values,
    with_members,
    with_value,
    without_member,
)

MODES = (
    "stringified_numbers",
    "missing_required_args",
    "hallucinated_extra_args",
    "invalid_enum_value",
    "stringified_boolean",
    "flattened_nested_object",
    "malformed_json_arguments",
    "wrapped_explanation_markdown",
)
ALREADY_VALID = "already_valid"

_UNPREFIXED_RATE = 0.6  # how often the members of a flattened object keep their own names
_INVENTED = {"verbose": True, "priority_level": 3, "api_version": "v2", "reasoning": "The user asked for this."}
_WRAPPERS = (
    "Sure! Here is the call:\n```json\n{}\n```\nTell me if you need anything else.",
    "```json\n{}\n```",
    "I will use the tool for this. {} That should do it.",
    "**Tool call**\n```\n{}\n```",
)


@dataclass(frozen=True)
class _Bare:
    """Text that is written into the call without quotes."""

    text: str


def _violations(case: ValidCall, arguments: Json) -> Iterator[Violation]:
    """Return the ways in which the arguments break the schema. To the validator, bare text is a string."""
    as_json = json.dumps(arguments, default=lambda bare: bare.text)
    return violations(case.parameters, json.loads(as_json))


def _with_causes(errors: Iterable[Violation]) -> Iterator[Violation]:
    """Yield each violation, and then those of the `anyOf` or `oneOf` branches inside it."""
    for error in errors:
        yield error
        yield from _with_causes(error.causes)


# Each of the edits below yields candidates in a random order, and `corrupt` takes the first that breaks the call.


def _stringify_number(rng: random.Random, case: ValidCall, arguments: Json) -> Iterator[Json]:
    for place, number in shuffled_values(rng, arguments, int, float):
        yield with_value(arguments, place, dumps(number))


def _stringify_boolean(rng: random.Random, case: ValidCall, arguments: Json) -> Iterator[Json]:
    for place, flag in shuffled_values(rng, arguments, bool):
        spellings = [dumps(flag), str(flag), _Bare(str(flag))]  # "true", "True" and True
        for spelling in rng.sample(spellings, len(spellings)):
            yield with_value(arguments, place, spelling)


def _drop_required(rng: random.Random, case: ValidCall, arguments: Json) -> Iterator[Json]:
    for place, value in shuffled_values(rng, arguments, str, int, float, list):
        if isinstance(place[-1], str) and is_stated(case.request, value):
            yield without_member(arguments, place)


def _invent_argument(rng: random.Random, case: ValidCall, arguments: Json) -> Iterator[Json]:
    schema_text = dumps(case.parameters)
    for name in rng.sample(list(_INVENTED), len(_INVENTED)):
        if dumps(name) not in schema_text and name not in arguments:
            yield arguments | {name: _INVENTED[name]}


def _letters(text: object) -> str:
    """Return only the letters and digits, without their case."""
    return re.sub(r"[\W_]", "", str(text)).casefold()


def _enum_options(case: ValidCall, arguments: Json, place: Place, value: str) -> list[Any]:
    """Return the options of the enum at `place`, if there is one, as the validator lists them for a wrong value."""
    probe = with_value(arguments, place, f"{value}?")
    options: list[Any] = []
    for error in _with_causes(_violations(case, probe)):
        if error.place == place:
            options += error.options
    return options


def _respellings(value: str) -> list[str]:
    words = re.split(r"[\s_-]+", value)
    spaced = " ".join(words)
    camel_case = "".join(word.capitalize() for word in words)
    return [value.upper(), value.lower(), value.title(), spaced, camel_case, f"{value}_option"]


def _vary_enum(rng: random.Random, case: ValidCall, arguments: Json) -> Iterator[Json]:
    for place, value in shuffled_values(rng, arguments, str):
        options = _enum_options(case, arguments, place, value)
        if not options:
            continue
        other_options = {_letters(option) for option in options if option != value}
        variants = _respellings(value)
        for variant in rng.sample(variants, len(variants)):
            is_ambiguous = _letters(value) in other_options or _letters(variant) in other_options
            if not is_ambiguous:
                yield with_value(arguments, place, variant)


def _are_unique_in(schema_text: str, names: Iterable[str]) -> bool:
    """Whether the schema declares each of these properties exactly once."""
    return all(schema_text.count(f"{dumps(name)}: {{") == 1 for name in names)


def _flatten_object(rng: random.Random, case: ValidCall, arguments: Json) -> Iterator[Json]:
    schema_text = dumps(case.parameters)
    for place, members in shuffled_values(rng, arguments, dict):
        if not members or not isinstance(place[-1], str):
            continue
        # A name that could belong to another object keeps its parent as a prefix.
        if rng.random() < _UNPREFIXED_RATE and _are_unique_in(schema_text, members):
            hoisted = members
        else:
            hoisted = {f"{place[-1]}.{name}": value for name, value in members.items()}
        if hoisted.keys().isdisjoint(parent_of(arguments, place)):
            yield with_members(arguments, place, hoisted)


_ArgumentEdit = Callable[[random.Random, ValidCall, Json], Iterator[Json]]
# In the order of applying, in which none undoes an earlier one.
_EDITS: dict[str, _ArgumentEdit] = {
    "missing_required_args": _drop_required,
    "invalid_enum_value": _vary_enum,
    "stringified_numbers": _stringify_number,
    "hallucinated_extra_args": _invent_argument,
    "stringified_boolean": _stringify_boolean,
    "flattened_nested_object": _flatten_object,
}


def _faults(case: ValidCall, arguments: Json) -> set[object]:
    """Return an entry for each thing that is wrong with the arguments: bare text, or a violation of the schema."""
    bare = {place for place, value in walk(arguments) if isinstance(value, _Bare)}
    return bare | {(error.place, error.message) for error in _violations(case, arguments)}


def _add_fault(rng: random.Random, case: ValidCall, arguments: Json, edit: _ArgumentEdit) -> Json | None:
    """Return the first of the edit's candidates that has a new fault, or None if none has."""
    old_faults = _faults(case, arguments)
    for candidate in edit(rng, case, arguments):
        if _faults(case, candidate) - old_faults:
            return candidate
    return None


def _write(
    value: Any, write_name: Callable[[str], str] = dumps, write_text: Callable[[str], str] = dumps, comma: str = ", "
) -> str:
    """Write a value as JSON, or with other ways to write names and strings, and to separate the outermost members."""
    if isinstance(value, dict):
        members = [f"{write_name(name)}: {_write(member, write_name, write_text)}" for name, member in value.items()]
        return "{" + comma.join(members) + "}"
    if isinstance(value, list):
        items = [_write(item, write_name, write_text) for item in value]
        return "[" + ", ".join(items) + "]"
    if isinstance(value, _Bare):
        return value.text
    if isinstance(value, str):
        return write_text(value)
    return dumps(value)


def _unquoted_name(name: str) -> str:
    return name if name.isidentifier() else dumps(name)


def _malform(rng: random.Random, arguments: Json) -> str:
    """Write the arguments as text that is not a JSON object."""
    well_formed = _write(arguments)
    unescaped = _write(arguments, write_text=lambda text: f'"{text}"')
    escapes_only_quotes = "\\" not in well_formed.replace('\\"', "")
    quote_could_end_a_string = re.search(r'\\"\s*[,:}\]]', well_formed)
    if unescaped != well_formed and escapes_only_quotes and not quote_could_end_a_string:
        return unescaped
    forms = [
        well_formed[:-1] + ",}",  # a trailing comma
        well_formed[:-1],  # no closing brace
        _write(arguments, write_name=repr, write_text=repr),  # Python's quotes
        _write(arguments, write_name=_unquoted_name),
        _write(arguments, comma=" "),
        f'"{well_formed}"' if arguments else well_formed,
    ]
    return rng.choice([form for form in forms if load_object(form) is None])


def _edit_arguments(rng: random.Random, case: ValidCall, modes: Sequence[str]) -> Json | None:
    """Return the arguments with those of these faults that change a value, or None if one does not apply."""
    contradictions = [mode for mode in modes if mode in CONTRADICTIONS]
    arguments = contradict(rng, case, contradictions[0]) if contradictions else case.arguments
    for mode, edit in _EDITS.items():
        if arguments is not None and mode in modes:
            arguments = _add_fault(rng, case, arguments, edit)
    return arguments


def corrupt(rng: random.Random, case: ValidCall, modes: Sequence[str]) -> str | None:
    """Return the call as text with all of these faults, or None if one of them does not apply."""
    arguments = _edit_arguments(rng, case, modes)
    if arguments is None:
        return None
    written = _malform(rng, arguments) if "malformed_json_arguments" in modes else _write(arguments)
    call = f'{{"name": {dumps(case.name)}, "arguments": {written}}}'
    if "wrapped_explanation_markdown" in modes:
        return rng.choice(_WRAPPERS).format(call)
    return call
