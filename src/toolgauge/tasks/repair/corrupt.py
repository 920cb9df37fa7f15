"""The eight ways to break a call. Each is kept only if it really breaks it, and can be undone in one way."""

import json
import random
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from toolgauge.core.records import Json
from toolgauge.io.schema import Violation, violations, walk
from toolgauge.io.strictjson import dumps, load_object
from toolgauge.tasks.repair.cases import ValidCall
from toolgauge.tasks.repair.editing import CONTRADICTIONS, changed, contradict, parent_of, places, stands_in
from toolgauge.tasks.repair.schema import leaves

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
    """To the validator, which takes only JSON, bare text is a string."""
    return violations(case.parameters, json.loads(json.dumps(arguments, default=lambda bare: bare.text)))


def _every_error(errors: Iterable[Violation]) -> Iterator[Violation]:
    for error in errors:
        yield error
        yield from _every_error(error.causes)


def _stringify_number(rng: random.Random, case: ValidCall, arguments: Json) -> Iterator[Json]:
    for place, number in places(rng, arguments, int, float):
        yield changed(arguments, place, (place[-1], dumps(number)))


def _stringify_boolean(rng: random.Random, case: ValidCall, arguments: Json) -> Iterator[Json]:
    for place, flag in places(rng, arguments, bool):
        spellings = [dumps(flag), str(flag), _Bare(str(flag))]
        for spelling in rng.sample(spellings, 3):
            yield changed(arguments, place, (place[-1], spelling))


def _drop_required(rng: random.Random, case: ValidCall, arguments: Json) -> Iterator[Json]:
    for place, value in places(rng, arguments, str, int, float, list):
        if isinstance(place[-1], str) and all(stands_in(case.request, leaf) for _, leaf in leaves(value).values()):
            yield changed(arguments, place)


def _invent_argument(rng: random.Random, case: ValidCall, arguments: Json) -> Iterator[Json]:
    known = dumps(case.parameters)
    for name in rng.sample(list(_INVENTED), len(_INVENTED)):
        if dumps(name) not in known and name not in arguments:
            yield arguments | {name: _INVENTED[name]}


def _letters(text: object) -> str:
    return re.sub(r"[\W_]", "", str(text)).casefold()


def _vary_enum(rng: random.Random, case: ValidCall, arguments: Json) -> Iterator[Json]:
    for place, value in places(rng, arguments, str):
        probe = _violations(case, changed(arguments, place, (place[-1], f"{value}?")))
        options = [option for error in _every_error(probe) if error.place == place for option in error.options]
        words = re.split(r"[\s_-]+", value)
        variants = [value.upper(), value.lower(), value.title(), " ".join(words), "".join(map(str.capitalize, words))]
        variants.append(f"{value}_option")
        for variant in rng.sample(variants, len(variants)) if options else ():
            if all(
                option == value or _letters(option) not in (_letters(value), _letters(variant)) for option in options
            ):
                yield changed(arguments, place, (place[-1], variant))


def _flatten_object(rng: random.Random, case: ValidCall, arguments: Json) -> Iterator[Json]:
    known = dumps(case.parameters)
    for place, members in places(rng, arguments, dict):
        if members and isinstance(place[-1], str):
            # A name that could belong to another object keeps its parent as a prefix.
            plain = rng.random() < 0.6 and all(known.count(f"{dumps(name)}: {{") == 1 for name in members)
            hoisted = [(name if plain else f"{place[-1]}.{name}", value) for name, value in members.items()]
            if not dict(hoisted).keys() & parent_of(arguments, place).keys():
                yield changed(arguments, place, *hoisted)


# In the order of applying, in which none undoes an earlier one.
_EDITS: dict[str, Callable[[random.Random, ValidCall, Json], Iterator[Json]]] = {
    "missing_required_args": _drop_required,
    "invalid_enum_value": _vary_enum,
    "stringified_numbers": _stringify_number,
    "hallucinated_extra_args": _invent_argument,
    "stringified_boolean": _stringify_boolean,
    "flattened_nested_object": _flatten_object,
}


def _faults(case: ValidCall, arguments: Json) -> set[object]:
    bare = {place for place, value in walk(arguments) if isinstance(value, _Bare)}
    return bare | {(error.place, error.message) for error in _violations(case, arguments)}


def _write(
    value: Any, name: Callable[[str], str] = dumps, text: Callable[[str], str] = dumps, comma: str = ", "
) -> str:
    if isinstance(value, dict):
        return "{" + comma.join(f"{name(key)}: {_write(item, name, text)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_write(item, name, text) for item in value) + "]"
    return value.text if isinstance(value, _Bare) else text(value) if isinstance(value, str) else dumps(value)


def _malform(rng: random.Random, arguments: Json) -> str:
    sound = _write(arguments)
    unescaped = _write(arguments, text=lambda text: f'"{text}"')
    # Only where the quotes cannot be read as the end of the string.
    if unescaped != sound and "\\" not in sound.replace('\\"', "") and not re.search(r'\\"\s*[,:}\]]', sound):
        return unescaped
    forms = [
        sound[:-1] + ",}",
        sound[:-1],
        _write(arguments, repr, repr),
        _write(arguments, name=lambda key: key if key.isidentifier() else dumps(key)),
        _write(arguments, comma=" "),
        f'"{sound}"' if arguments else sound,
    ]
    return rng.choice([form for form in forms if load_object(form) is None])


def corrupt(rng: random.Random, case: ValidCall, modes: Sequence[str]) -> str | None:
    """The call as text with all of these faults, or None if one of them does not apply."""
    arguments = case.arguments
    if contradiction := next((mode for mode in modes if mode in CONTRADICTIONS), None):
        if (untrue := contradict(rng, case, contradiction)) is None:
            return None
        arguments = untrue
    for mode, edit in _EDITS.items():
        if mode in modes:
            before = _faults(case, arguments)
            broken = next((new for new in edit(rng, case, arguments) if _faults(case, new) - before), None)
            if broken is None:
                return None
            arguments = broken
    written = _malform(rng, arguments) if "malformed_json_arguments" in modes else _write(arguments)
    call = f'{{"name": {dumps(case.name)}, "arguments": {written}}}'
    return rng.choice(_WRAPPERS).format(call) if "wrapped_explanation_markdown" in modes else call
