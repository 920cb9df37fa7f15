"""Helpers for tests of the task `cases`."""

import json
from pathlib import Path

from support.tasks import bound_task


def tool(name, required=(), **properties):
    return {"name": name, "parameters": {"type": "object", "properties": properties, "required": list(required)}}


def bound_cases(cases, tools, /, defaults=(), **settings):
    Path("cases.json").write_text(json.dumps({"tools": tools, "cases": cases, **dict(defaults)}))
    return bound_task("cases", file="cases.json", **settings)


def lines_of(path="cases.jsonl"):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]
