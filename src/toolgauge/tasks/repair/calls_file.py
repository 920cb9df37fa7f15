"""The user's own calls: records of `request`, `tool` and `call`."""

from itertools import islice
from pathlib import Path
from typing import Any

from toolgauge.errors import InputError
from toolgauge.importers.tools import read_call, read_object, read_tool
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.json_records import json_records
from toolgauge.io.schema import violations, walk
from toolgauge.tasks.repair.cases import Case

MAX_CASES = 100_000
MAX_CASE_CHARACTERS = 1_000_000
MAX_CALL_VALUES = 2000


def _case(record: Any) -> Case:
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
    return Case(record["request"], tool.name, tool.description, tool.parameters, arguments)


def read_calls(path: Path) -> list[Case]:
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
