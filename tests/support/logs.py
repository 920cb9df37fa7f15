"""Small logs for the tests of `toolgauge import`. They are model-written."""

import json

from support.cases import tool

WEATHER = tool("weather", ["city"], city={"type": "string"}, note={"type": "string"}) | {"description": ""}
ARGUMENTS, ASK, TELL = {"city": "Oslo"}, "Weather in Oslo?", "It is 3 degrees."
WRITTEN = json.dumps({"name": "weather", "arguments": ARGUMENTS})
FUNCTION = {"name": "weather", "arguments": json.dumps(ARGUMENTS)}


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def chat(request=ASK, arguments=ARGUMENTS, **fields):
    call = {"id": "a", "type": "function", "function": FUNCTION | {"arguments": json.dumps(arguments)}}
    messages = [say("system", "Be brief."), say("user", request), say("assistant", None, tool_calls=[call])]
    return {
        "messages": [*messages, say("tool", "3", tool_call_id="a"), say("assistant", TELL)],
        "tools": [WEATHER],
    } | fields


def part(kind, content=None, **fields):
    """Of a message that pydantic-ai has saved."""
    return {"part_kind": kind, "content": content, **fields}


def pair(response, asked="And?", **request):
    return {"request": chat(messages=[say("user", asked)], **request), "response": response}
