"""The user's own calls: records of `request`, `tool` and `call`."""

from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing.exceptions import Unresolvable

from toolgauge import strictjson
from toolgauge.console import excerpt
from toolgauge.errors import InputError
from toolgauge.records import Json
from toolgauge.tasks.repair.cases import Case
from toolgauge.tasks.repair.schema import resolve, violations, walk
from toolgauge.userfiles import json_records, read_text

MAX_CASES = 100_000
MAX_CASE_CHARACTERS = 1_000_000
MAX_CALL_VALUES = 2000


def _object(value: Any, what: str) -> Json:
    """An object, which may have been saved as a string."""
    if isinstance(value, str):
        try:
            value = strictjson.loads(value or "{}")
        except ValueError as error:
            raise ValueError(f"{what} is a string that is not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a JSON object")
    return value


def _named(value: Any, what: str, *payloads: str) -> tuple[Json, Json]:
    """A tool or a call in OpenAI, Anthropic or MCP form, and its schema or arguments."""
    outer = _object(value, what)
    body = _object(outer.get("function", outer), what)
    if not isinstance(body.get("name"), str) or not body["name"]:
        raise ValueError(f'{what} has no "name"')
    field = next((field for field in payloads if field in body), None)
    if field is None:
        raise ValueError(f"{what} has none of {', '.join(payloads)}; write {{}} if it is empty")
    return body, _object(body[field], f"{what}.{field}")


@lru_cache(maxsize=1024)
def _check_schema(text: str) -> None:
    schema = strictjson.loads(text)
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"the tool's schema is invalid at {error.json_path}: {excerpt(error.message)}") from None
    for place, reference in walk(schema):
        if place[-1:] in (("$ref",), ("$dynamicRef",)) and isinstance(reference, str):
            try:
                resolve(schema, reference)
            except (Unresolvable, ValueError):
                raise ValueError(
                    f"$ref {excerpt(reference)} is not in the schema, and none is fetched; inline it"
                ) from None


def _case(record: Any) -> Case:
    record = {name.strip().lower(): value for name, value in _object(record, "a case").items()}
    if missing := [name for name in ("request", "tool", "call") if name not in record]:
        raise ValueError(f'a case needs "request", "tool" and "call", and this one lacks "{missing[0]}"')
    if not isinstance(record["request"], str) or not record["request"].strip():
        raise ValueError('"request" must be the text of the request')
    if len(strictjson.dumps(record)) > MAX_CASE_CHARACTERS:
        raise ValueError(f"the case is over the limit of {MAX_CASE_CHARACTERS:,} characters; shorten it")
    tool, parameters = _named(record["tool"], "tool", "parameters", "input_schema", "inputSchema")
    call, arguments = _named(record["call"], "call", "arguments", "input")
    if call["name"] != tool["name"]:
        raise ValueError(f"the call is to {excerpt(call['name'])}, but the tool is {excerpt(tool['name'])}")
    if sum(1 for _ in walk(arguments)) > MAX_CALL_VALUES:
        raise ValueError(f"the call is over the limit of {MAX_CALL_VALUES:,} values; shorten it")
    _check_schema(strictjson.dumps(parameters))
    try:
        error = next(violations(parameters, arguments), None)
    except RecursionError:
        raise ValueError("the tool's schema refers to itself without end") from None
    if error:
        raise ValueError(
            f"the call must be valid, and breaks its schema at {error.json_path}: {excerpt(error.message)}"
        )
    return Case(record["request"], tool["name"], str(tool.get("description") or ""), parameters, arguments)


def read_calls(path: Path) -> list[Case]:
    records = list(islice(json_records(read_text(path), path), MAX_CASES + 1))
    if not 0 < len(records) <= MAX_CASES:
        raise InputError(f"{path} must hold from 1 to {MAX_CASES:,} cases, one JSON object a line.")
    cases = []
    for line, record in records:
        try:
            cases.append(_case(record))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}.") from None
    return cases
