"""The oracle, and the scripted baselines that show what a score is worth."""

from contextlib import suppress

from toolgauge.core.records import Json
from toolgauge.core.task import Agent, View
from toolgauge.io.strictjson import dumps
from toolgauge.tasks.repair.cases import read_request
from toolgauge.tasks.repair.coerce import coerce
from toolgauge.tasks.repair.generate import RepairSettings, split_prompt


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
