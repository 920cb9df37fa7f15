"""The oracle, and the scripted baselines that show what a score is worth."""

import re
from contextlib import suppress
from typing import Any

from toolgauge.core.records import Json
from toolgauge.core.task import Agent, View
from toolgauge.io import strictjson
from toolgauge.io.strictjson import dumps
from toolgauge.tasks.repair.cases import read_request
from toolgauge.tasks.repair.generate import RepairSettings, split_prompt


def _letters(text: object) -> str:
    return re.sub(r"[\W_]|option$", "", str(text).casefold())


def coerce(value: Any, schema: Json) -> Any:
    kind = schema.get("type")
    if isinstance(value, dict) and "properties" in schema:
        loose = {name.rpartition(".")[2]: member for name, member in value.items() if name not in schema["properties"]}
        fitted = {}
        for name, own in schema["properties"].items():
            if name in value and isinstance(own, dict):
                fitted[name] = coerce(value[name], own)
            elif isinstance(own, dict) and "properties" in own and (nested := coerce(loose, own)):
                fitted[name] = nested
        return fitted
    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        return [coerce(item, schema["items"]) for item in value]
    if "enum" in schema:
        return next((option for option in schema["enum"] if _letters(option) == _letters(value)), value)
    if isinstance(value, str) and kind in ("integer", "number", "boolean"):
        try:
            return strictjson.loads(value.lower())
        except ValueError:
            return value
    return value


def oracle(view: View) -> str:
    request, name, _, _ = split_prompt(view.user)
    # No script can read a user's own requests, so for those it is handed the key.
    return dumps({"name": name, "arguments": view.key["arguments"] if view.key else read_request(name, request)})


def copy(view: View) -> str:
    return split_prompt(view.user)[3]


def library_repair(view: View) -> str:
    import json_repair

    _, _, parameters, text = split_prompt(view.user)
    call = json_repair.loads(text)
    if isinstance(call, dict) and "arguments" in call:
        # It raises for a call that it cannot bring into line, which then stays as it is.
        with suppress(ValueError, RecursionError):
            call["arguments"] = json_repair.loads(dumps(call["arguments"]), schema=parameters)
    return dumps(call)


def coerce_types(view: View) -> str:
    import json_repair

    _, name, parameters, text = split_prompt(view.user)
    call = json_repair.loads(text.replace('"arguments": "{', '"arguments": {'))
    return dumps({"name": name, "arguments": coerce(call.get("arguments"), parameters) if type(call) is dict else {}})


def _placeholder(schema: Json) -> object:
    if schema.get("type") == "object":
        members = schema.get("properties", {})
        return {
            name: _placeholder(members[name]) for name in schema.get("required", ()) if type(members.get(name)) is dict
        }
    by_type = {"string": "x", "array": ["x"], "boolean": False}
    return next(iter(schema.get("enum", ())), by_type.get(str(schema.get("type")), schema.get("minimum", 1)))


def junk_values(view: View) -> str:
    _, name, parameters, _ = split_prompt(view.user)
    return dumps({"name": name, "arguments": _placeholder(parameters)})


def agents(settings: RepairSettings) -> dict[str, Agent]:
    return {"json_repair": library_repair} | {
        agent.__name__: agent for agent in (oracle, copy, coerce_types, junk_values)
    }
