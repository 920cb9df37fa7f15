"""What a model gets from an MCP server and from Python functions, and what is a fault of theirs."""

import json
import sys
from pathlib import Path

import pytest
from support.live import assert_verdict, call, config, files, live_task, scores_of, turns_of, written

from toolgauge.errors import InputError
from toolgauge.pipeline.fingerprint import task_hash

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_clock")]

ANYTHING = [{"user": "Look around", "route": []}]
# `setup` defines TOOLS, and `answer(name)` for a call. It may replace `listing` and ABOUT.
SERVER = """
import json, sys
def send(message): print(json.dumps({{"jsonrpc": "2.0", **message}}), flush=True)
def tool(name, **more): return {{"name": name, "inputSchema": {{"type": "object"}}, "annotations": READS, **more}}
def text(words, **more): return {{"type": "text", "text": words, **more}}
def says(*blocks, **more): return {{"result": {{"content": list(blocks), **more}}}}
def listing(cursor): return {{"result": {{"tools": TOOLS}}}}
def answer(name): return says(text(name))
READS, ABOUT = {{"readOnlyHint": True}}, {{}}
TOOLS = [tool("look")]
{setup}
for message in map(json.loads, sys.stdin):
    method, params = message.get("method"), message.get("params") or {{}}
    if method == "initialize":
        about = {{"protocolVersion": "2025-06-18", "capabilities": {{"tools": {{}}}}, **ABOUT}}
        reply = {{"result": about | {{"serverInfo": {{"name": "test", "version": "1"}}}}}}
    elif method == "tools/list":
        reply = listing(params.get("cursor"))
    elif method == "tools/call":
        reply = answer(params["name"])
    else:
        reply = {{"error": {{"code": -32601, "message": "No such method."}}}}
    if method and "id" in message:
        send({{"id": message["id"], **reply}})
"""


def served(setup, cases=ANYTHING, **defaults):
    Path("server.py").write_text(SERVER.format(setup=setup))
    return live_task(cases, {"mcp": config(one={"command": sys.executable, "args": ["-S", "server.py"]})}, **defaults)


def offered(bound):
    return [tool["function"]["name"] for tool in bound.example(1, 0).tools]


def result_of(bound, name="look", **arguments):
    return turns_of(bound, bound.example(1, 0), call(name, **arguments), "Done.")[0].calls[0].result


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        *(
            (f"def answer(name): return {{'error': {{'code': {code}, 'message': 'No.'}}}}", f"the error {code}: No.")
            for code in (-32600, -32603, -32042)
        ),
        (
            "def answer(name):\n"
            "    asked = {'message': 'Sure?', 'requestedSchema': {'type': 'object', 'properties': {}}}\n"
            "    send({'id': 'q', 'method': 'elicitation/create', 'params': asked})\n"
            "    input()\n"
            "    return says(text('Not confirmed.'), isError=True)",
            "asked the user a question",
        ),
        (
            "def answer(name):\n"
            "    TOOLS.append(tool('more'))\n"
            "    send({'method': 'notifications/tools/list_changed'})\n"
            "    return says(text('There is more now.'))",
            "changed its tools",
        ),
    ],
)
def test_a_fault_of_the_server_or_the_client_is_no_score_and_no_death(setup, words):
    bound = served(setup)
    (turn,) = turns_of(bound, bound.example(1, 0), call("look"))
    assert (turn.status, words in turn.error, "died" in turn.error) == ("server_error", True, False), turn.error


def test_a_server_without_tools_is_said_to_have_none():
    with pytest.raises(InputError, match="There is no tool in one"):
        served("def listing(cursor): return {'error': {'code': -32601, 'message': 'No such method.'}}")


@pytest.mark.parametrize(
    ("second_page", "names"), [("{'tools': [tool('more')]}", ["look", "more"]), ("FIRST", ["look"])]
)
def test_an_empty_cursor_is_followed(second_page, names):
    pages = f"def listing(cursor): return {{'result': FIRST if cursor is None else {second_page}}}"
    assert offered(served(f"FIRST = {{'tools': TOOLS, 'nextCursor': ''}}\n{pages}")) == names


def test_the_model_gets_the_instructions_and_all_the_data_but_nothing_for_the_app_or_the_user():
    bound = served(
        "ABOUT = {'instructions': 'Look first.'}\n"
        "TOOLS += [tool('repeat'), tool('aside'), tool('redraw', _meta={'ui': {'visibility': ['app']}})]\n"
        "answer = {\n"
        "    'look': says(text('Found 1.'), structuredContent={'boats': ['Tern']}),\n"
        "    'repeat': says(text('Tern is in.'), structuredContent={'boats': ['Tern']}),\n"
        "    'aside': says(text('For you.'), text('For the user.', annotations={'audience': ['user']})),\n"
        "}.get",
        system="Be brief.",
    )
    assert (bound.example(1, 0).system, offered(bound)) == ("Be brief.\n\nLook first.", ["look", "repeat", "aside"])
    results = [result_of(bound, name) for name in offered(bound)]
    assert results == ['Found 1.\n{"boats": ["Tern"]}', "Tern is in.", "For you."]


def test_a_name_that_a_models_server_would_refuse_is_offered_in_a_form_that_it_takes():
    case = {"id": "a", "user": "Which?", "route": written(call("boats.list")), "says": "boats"}
    bound = served("TOOLS = [tool('boats.list'), tool('x' * 80)]", [case])
    assert [len(name) if "x" in name else name for name in offered(bound)] == ["boats_list", 64]
    assert_verdict(*scores_of(bound, "a", call("boats_list"), "The boats."), None, "")


FUNCTIONS = """
from __future__ import annotations
import datetime
from typing import Annotated

class Harbour:
    def tide(self, day: Annotated[datetime.date, "The day."]) -> int:
        return day.day

async def boats():
    yield "Tern"

Harbour.tide.read_only = boats.read_only = True
TOOLS, UNBOUND = [Harbour().tide, boats], [Harbour.tide]
"""


def test_a_method_an_annotated_hint_and_an_async_generator_work(cli):
    files(".", {"harbour.py": FUNCTIONS})
    bound = live_task(ANYTHING, {"python": "harbour:TOOLS"})
    day = bound.example(1, 0).tools[0]["function"]["parameters"]["properties"]["day"]
    assert day == {"type": "string", "format": "date", "description": "The day."}
    assert (result_of(bound, "tide", day="2027-01-05"), result_of(bound, "boats")) == (5, ["Tern"])
    assert "Harbour.tide is a method without its object" in cli("tools", "--python", "harbour:UNBOUND", code=2)


def test_a_library_is_loaded_once_and_the_users_module_for_each_episode():
    library = "import os\nLOADED_IN = os.getpid()"
    tools = (
        "import os, heavy\nNOTE = open('a.txt').read()\n"
        "def look(): return [heavy.LOADED_IN, os.getpid(), NOTE]\nlook.read_only = True"
    )
    files(".", {"site-packages/heavy.py": library, "tools.py": tools, "shop/a.txt": "Mine."})
    live = {"python": "tools:look", "workspace": "shop", "env": {"PYTHONPATH": str(Path("site-packages").absolute())}}
    bound = live_task(ANYTHING, live)
    libraries, processes, notes = zip(*(result_of(bound) for _ in range(3)), strict=True)
    assert (len(set(libraries)), len(set(processes)), set(notes)) == (1, 3, {"Mine."})


@pytest.mark.parametrize("edited", ["helpers/words.py", "lazy.py"])
def test_a_module_that_a_server_imports_is_among_the_files_of_the_run(edited):
    files(".", {"helpers/words.py": "", "lazy.py": ""})
    assert Path(edited).absolute() in served("import helpers.words").files


def test_a_changed_catalog_changes_the_fingerprint():
    def fingerprint(description):
        Path("about.json").write_text(json.dumps(description))
        return task_hash(served("TOOLS = [tool('look', description=json.load(open('about.json')))]"))

    assert fingerprint("Old.") == fingerprint("Old.") != fingerprint("New.")
