"""The valid calls that are broken for repair: those that we compose, and the user's own."""

import random
import re
from dataclasses import dataclass
from functools import cache, reduce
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
_OPTIONAL_RATE = 0.7
MAX_CASES = 100_000
MAX_CASE_CHARACTERS = 1_000_000
MAX_CALL_VALUES = 2000


@dataclass(frozen=True)
class ValidCall:
    request: str
    name: str
    description: str
    parameters: Json
    arguments: Json
    ours: bool = False  # generated, and not read from a user's file


@cache
def tools() -> dict[str, Json]:
    return dict(YamlFile(TOOLS_FILE).values)


def _draw_value(rng: random.Random, tool: Json, schema: Json, path: str) -> Any:
    kind, options = schema["type"], schema.get("enum") or tool["values"].get(path, [])
    if kind == "object":
        return {
            name: _draw_value(rng, tool, member, f"{path}.{name}".lstrip("."))
            for name, member in schema["properties"].items()
            if name in schema["required"] or rng.random() < _OPTIONAL_RATE
        }
    if kind == "array":
        return list(dict.fromkeys(_draw_value(rng, tool, schema["items"], path) for _ in range(3)))
    if kind == "boolean":
        return rng.random() < 0.5
    if kind == "integer":
        return rng.randint(*options)
    if kind == "number":
        return rng.randint(round(options[0] * 100), round(options[1] * 100)) / 100
    return re.sub("#", lambda _: str(rng.randint(1, 9)), rng.choice(options))


def draw_case(rng: random.Random, words: random.Random, name: str) -> ValidCall:
    """`words` makes the choices within a phrasing, so that a new choice of words changes no call."""
    tool = tools()[name]
    arguments = _draw_value(rng, tool, tool["parameters"], "")
    values = {".".join(map(str, place)): value for place, value in walk(arguments)}
    written = {path: ", ".join(map(str, v)) if isinstance(v, list) else str(v) for path, v in values.items()}
    sentences = []
    for entry in tool["sentences"]:
        if isinstance(entry, dict):
            sentences += [both[not values[path]] for path, both in entry.items() if path in values]
        elif slots_of(entry[0])[0] in values:
            sentences.append(rng.choice(entry))
    first, *details = sentences
    request = compose(words, " ".join([first, *words.sample(details, len(details))]), written)
    return ValidCall(request, name, tool["description"], tool["parameters"], arguments, ours=True)


def _read_value(schema: Json, text: str) -> Any:
    if schema["type"] == "array":
        return [_read_value(schema["items"], part) for part in text.split(", ")]
    return {"integer": int, "number": float}.get(schema["type"], str)(text)


def read_request(name: str, request: str) -> Json:
    """The arguments that a generated request asks for."""
    tool = tools()[name]
    arguments: Json = {}
    for entry in tool["sentences"]:
        if isinstance(entry, dict):
            ((path, both),) = entry.items()
            yes, no = (bool(re.search(pattern_of(phrasing, ""), request)) for phrasing in both)
            if yes or no:
                arguments[path] = yes
            continue
        for template in entry:
            if match := re.search(pattern_of(template, "(.+?)") + "(?= [A-Z]|$)", request):
                for path, text in zip(slots_of(template), match.groups(), strict=True):
                    *parents, last = steps = path.split(".")
                    schema = reduce(lambda node, step: node["properties"][step], steps, tool["parameters"])
                    reduce(lambda node, step: node.setdefault(step, {}), parents, arguments)[last] = _read_value(
                        schema, text
                    )
    return arguments


def _case(record: Any) -> ValidCall:
    record = {name.strip().lower(): value for name, value in read_object(record, "a case").items()}
    if missing := [name for name in ("request", "tool", "call") if name not in record]:
        raise ValueError(f'a case needs "request", "tool" and "call", and this one lacks "{missing[0]}"')
    if not isinstance(record["request"], str) or not record["request"].strip():
        raise ValueError('"request" must be the text of the request')
    if len(strictjson.dumps(record)) > MAX_CASE_CHARACTERS:
        raise ValueError(f"the case is over the limit of {MAX_CASE_CHARACTERS:,} characters; shorten it")
    tool, (name, arguments) = read_tool(record["tool"]), read_call(record["call"])
    if name != tool.name:
        raise ValueError(f"the call is to {excerpt(name)}, but the tool is {excerpt(tool.name)}")
    if sum(1 for _ in walk(arguments)) > MAX_CALL_VALUES:
        raise ValueError(f"the call is over the limit of {MAX_CALL_VALUES:,} values; shorten it")
    if error := next(violations(tool.parameters, arguments), None):
        raise ValueError(f"the call must be valid, and breaks its schema at {error.path}: {excerpt(error.message)}")
    return ValidCall(record["request"], tool.name, tool.description, tool.parameters, arguments)


def read_calls(path: Path) -> list[ValidCall]:
    records = list(islice(json_records(path), MAX_CASES + 1))
    if not 0 < len(records) <= MAX_CASES:
        raise InputError(f"{path} must hold from 1 to {MAX_CASES:,} cases, one JSON object per line.")
    cases = []
    for line, record in records:
        try:
            cases.append(_case(record))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}.") from None
    return cases
