"""Small logs for the tests of `toolgauge import`, which are model-written, and a way to record more."""

import json
import re
import subprocess
from contextlib import contextmanager

from support.cases import tool
from support.runs import TOOLGAUGE
from support.server import completion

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


def sailor(request):
    """A script, not a model, for the agents of `apps.py`."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        return completion("That is all I know.")
    if "berth" in str(last["content"]):
        return completion("I will book it.", [("book_berth", {"port": "Brest", "nights": 2})])
    ports = re.findall("Brest|Cork|Oban|Atlantis", str(last["content"]))
    return completion(calls=[("get_tide", {"port": port}) for port in ports]) if ports else completion("Hello.")


@contextmanager
def recorder(upstream, log="log.jsonl", command=TOOLGAUGE, **options):
    """`toolgauge record` as a process, with its `url`. Afterwards, `said` is what it printed."""
    words = [*command, "record", "--upstream", upstream, "--port", "0", "-o", log]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            process.url = re.search(r"Point the app at (\S+)", process.stderr.readline())[1]
            yield process
        finally:
            process.terminate()
            process.said = process.stderr.read()
