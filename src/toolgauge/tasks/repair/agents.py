"""The oracle, and the shortcuts that show what a score is worth."""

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
    """Return only the letters and digits, without their case and without a final "option"."""
    return re.sub(r"[\W_]|option$", "", str(text).casefold())


def _coerce_object(members: Json, properties: Json) -> Json:
    """Keep the members that the schema names, and put those of a flattened object back into it."""
    undeclared = {}
    for name, member in members.items():
        if name not in properties:
            _, _, unprefixed_name = name.rpartition(".")
            undeclared[unprefixed_name] = member

    coerced = {}
    for name, schema in properties.items():
        if not isinstance(schema, dict):
            continue
        if name in members:
            coerced[name] = _coerce(members[name], schema)
        elif "properties" in schema:
            nested = _coerce_object(undeclared, schema["properties"])
            if nested:
                coerced[name] = nested
    return coerced


def _coerce(value: Any, schema: Json) -> Any:
    """Bring a value into line with its schema, as far as that can be done without reading the request."""
    if isinstance(value, dict) and "properties" in schema:
        return _coerce_object(value, schema["properties"])
    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        return [_coerce(item, schema["items"]) for item in value]
    if "enum" in schema:
        for option in schema["enum"]:
            if _letters(option) == _letters(value):
                return option
        return value
    if isinstance(value, str) and schema.get("type") in ("integer", "number", "boolean"):
        with suppress(ValueError):
            return strictjson.loads(value.lower())
    return value


def oracle(view: View) -> str:
    """Read the arguments from a generated request.

    No script can read a user's own requests, so for those it is handed the expected call.
    """
    prompt = split_prompt(view.user)
    arguments = view.key["arguments"] if view.key else read_request(prompt.tool, prompt.request)
    return dumps({"name": prompt.tool, "arguments": arguments})


def copy(view: View) -> str:
    """Return the call as it was shown."""
    return split_prompt(view.user).call


def library_repair(view: View) -> str:
    """Repair the call with the `json_repair` library, which is given the tool's schema."""
    import json_repair

    prompt = split_prompt(view.user)
    call = json_repair.loads(prompt.call)
    if isinstance(call, dict) and "arguments" in call:
        # It raises for a call that it cannot bring into line, which then stays as it is.
        with suppress(ValueError, RecursionError):
            call["arguments"] = json_repair.loads(dumps(call["arguments"]), schema=prompt.parameters)
    return dumps(call)


def coerce_types(view: View) -> str:
    """Repair the call's JSON, and then mend its types, enums and nesting by the schema alone."""
    import json_repair

    prompt = split_prompt(view.user)
    call = json_repair.loads(prompt.call.replace('"arguments": "{', '"arguments": {'))
    arguments = _coerce(call.get("arguments"), prompt.parameters) if isinstance(call, dict) else {}
    return dumps({"name": prompt.tool, "arguments": arguments})


def _placeholder(schema: Json) -> object:
    """Return a meaningless value of the schema's type. An object gets only its required members."""
    if schema.get("type") == "object":
        properties = schema.get("properties", {})
        described = [name for name in schema.get("required", ()) if isinstance(properties.get(name), dict)]
        return {name: _placeholder(properties[name]) for name in described}
    if schema.get("enum"):
        return schema["enum"][0]
    match schema.get("type"):
        case "string":
            return "x"
        case "array":
            return ["x"]
        case "boolean":
            return False
        case _:
            return schema.get("minimum", 1)


def junk_values(view: View) -> str:
    """Ignore the request and the call, and give each required argument a placeholder."""
    prompt = split_prompt(view.user)
    return dumps({"name": prompt.tool, "arguments": _placeholder(prompt.parameters)})


def agents(settings: RepairSettings) -> dict[str, Agent]:
    """Return the oracle and the shortcuts, by name."""
    return {
        "json_repair": library_repair,
        "oracle": oracle,
        "copy": copy,
        "coerce_types": coerce_types,
        "junk_values": junk_values,
    }
