"""The valid calls that are broken for repair: those that we compose, and the user's own."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from toolgauge.core.catalog import read_call, read_object, read_tool
from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.json_records import json_records
from toolgauge.io.schema import violations, walk
from toolgauge.io.yaml import YamlFile
from toolgauge.tasks.wording import compose, pattern_of, slots_of

TOOLS_FILE = Path(__file__).with_name("tools.yaml")
_OPTIONAL_RATE = 0.7  # how often a generated call has an optional argument
_SENTENCE_END = "(?= [A-Z]|$)"
MAX_CASES = 100_000
MAX_CASE_CHARACTERS = 1_000_000
MAX_CALL_VALUES = 2000


@dataclass(frozen=True)
class ValidCall:
    """A request, the tool that serves it, and the arguments that it asks for."""

    request: str
    name: str
    description: str
    parameters: Json
    arguments: Json
    is_generated: bool = False  # and not read from a user's file


@cache
def tools() -> dict[str, Json]:
    """Return the built-in tools by name, as the head of `tools.yaml` describes them."""
    return dict(YamlFile(TOOLS_FILE).values)


def _draw_object(rng: random.Random, tool: Json, schema: Json, path: str) -> Json:
    members = {}
    for name, member_schema in schema["properties"].items():
        if name in schema["required"] or rng.random() < _OPTIONAL_RATE:
            member_path = f"{path}.{name}" if path else name
            members[name] = _draw_value(rng, tool, member_schema, member_path)
    return members


def _draw_value(rng: random.Random, tool: Json, schema: Json, path: str) -> Any:
    """Draw a value for the argument at `path`, such as `filter.field`, from the tool's `values` or from an enum."""
    options = schema.get("enum") or tool["values"].get(path, [])
    match schema["type"]:
        case "object":
            return _draw_object(rng, tool, schema, path)
        case "array":
            items = [_draw_value(rng, tool, schema["items"], path) for _ in range(3)]
            return list(dict.fromkeys(items))
        case "boolean":
            return rng.random() < 0.5
        case "integer":
            lowest, highest = options
            return rng.randint(lowest, highest)
        case "number":
            lowest, highest = options
            return rng.randint(round(lowest * 100), round(highest * 100)) / 100
        case _:
            return re.sub("#", lambda _: str(rng.randint(1, 9)), rng.choice(options))


def _as_words(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(str(item) for item in value)
    return str(value)


def _choose_sentences(rng: random.Random, tool: Json, values: Json) -> list[str]:
    """Return a phrasing of each of the tool's sentences whose argument is among `values`, which are by path."""
    sentences = []
    for entry in tool["sentences"]:
        if isinstance(entry, dict):
            [(path, (when_true, when_false))] = entry.items()
            if path in values:
                sentences.append(when_true if values[path] else when_false)
        else:
            first_slot = slots_of(entry[0])[0]
            if first_slot in values:
                sentences.append(rng.choice(entry))
    return sentences


def draw_case(rng: random.Random, wording_rng: random.Random, name: str) -> ValidCall:
    """Draw a call to the built-in tool of this name, and a request that asks for it.

    `wording_rng` makes the choices within a phrasing, so that a new choice of words changes no call.
    """
    tool = tools()[name]
    arguments = _draw_value(rng, tool, tool["parameters"], "")
    values = {".".join(map(str, place)): value for place, value in walk(arguments)}
    opening, *details = _choose_sentences(rng, tool, values)
    template = " ".join([opening, *wording_rng.sample(details, len(details))])
    request = compose(wording_rng, template, {path: _as_words(value) for path, value in values.items()})
    return ValidCall(request, name, tool["description"], tool["parameters"], arguments, is_generated=True)


def _read_value(schema: Json, text: str) -> Any:
    """Return the value that `_as_words` wrote as this text."""
    match schema["type"]:
        case "array":
            return [_read_value(schema["items"], part) for part in text.split(", ")]
        case "integer":
            return int(text)
        case "number":
            return float(text)
        case _:
            return text


def _set_argument(arguments: Json, parameters: Json, path: str, text: str) -> None:
    """Put the value that `text` stands for into the arguments at `path`, making any object on the way."""
    *outer_names, name = path.split(".")
    parent = arguments
    schema = parameters
    for outer_name in outer_names:
        parent = parent.setdefault(outer_name, {})
        schema = schema["properties"][outer_name]
    parent[name] = _read_value(schema["properties"][name], text)


def _slots_in(request: str, phrasings: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and the text of each slot, for those of these phrasings that stand in the request."""
    for template in phrasings:
        match = re.search(pattern_of(template, "(.+?)") + _SENTENCE_END, request)
        if match:
            yield from zip(slots_of(template), match.groups(), strict=True)


def read_request(name: str, request: str) -> Json:
    """Return the arguments that a generated request asks of the tool of this name."""
    tool = tools()[name]
    arguments: Json = {}
    for entry in tool["sentences"]:
        if isinstance(entry, dict):
            [(path, (when_true, when_false))] = entry.items()
            if re.search(pattern_of(when_true, ""), request):
                arguments[path] = True
            elif re.search(pattern_of(when_false, ""), request):
                arguments[path] = False
        else:
            for path, text in _slots_in(request, entry):
                _set_argument(arguments, tool["parameters"], path, text)
    return arguments


def _read_case(record: Any) -> ValidCall:
    """Return the case on one line of a user's file. Raises ValueError, with the reason, if it cannot be used."""
    record = {name.strip().lower(): value for name, value in read_object(record, "a case").items()}
    for field in ("request", "tool", "call"):
        if field not in record:
            raise ValueError(f'a case needs "request", "tool" and "call", and this one lacks "{field}"')
    if not isinstance(record["request"], str) or not record["request"].strip():
        raise ValueError('"request" must be the text of the request')
    if len(strictjson.dumps(record)) > MAX_CASE_CHARACTERS:
        raise ValueError(f"the case is over the limit of {MAX_CASE_CHARACTERS:,} characters; shorten it")
    tool = read_tool(record["tool"])
    name, arguments = read_call(record["call"])
    if name != tool.name:
        raise ValueError(f"the call is to {excerpt(name)}, but the tool is {excerpt(tool.name)}")
    if sum(1 for _ in walk(arguments)) > MAX_CALL_VALUES:
        raise ValueError(f"the call is over the limit of {MAX_CALL_VALUES:,} values; shorten it")
    if error := next(violations(tool.parameters, arguments), None):
        raise ValueError(f"the call must be valid, and breaks its schema at {error.path}: {excerpt(error.message)}")
    return ValidCall(record["request"], tool.name, tool.description, tool.parameters, arguments)


def read_calls(path: Path) -> list[ValidCall]:
    """Read a user's file of calls. Raises InputError, which names the line, for a case that cannot be used."""
    records = list(islice(json_records(path), MAX_CASES + 1))
    if not 0 < len(records) <= MAX_CASES:
        raise InputError(f"{path} must hold from 1 to {MAX_CASES:,} cases, one JSON object per line.")
    cases = []
    for line, record in records:
        try:
            cases.append(_read_case(record))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}.") from None
    return cases
