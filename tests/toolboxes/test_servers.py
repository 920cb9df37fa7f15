"""Configs, MCP's protocol, Python functions, and servers that fail."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from support.live import LIVE, OFFICE, call, config, files, live_task, odd_server, turns_of, write_cases, written
from support.runs import TOOLGAUGE, scores, wait_until
from support.server import completion

from toolgauge.errors import InputError
from toolgauge.toolboxes.live.servers import mcp_servers

pytestmark = pytest.mark.slow

ANYTHING = [{"user": "Look around", "route": [], "max_allowed": 20}]
READER = odd_server("--read-only")


def turn_of(bound, *calls):
    return turns_of(bound, bound.example(1, 0), list(calls), *["Done."] * all(c.name not in FAULTS for c in calls))[0]


def results(bound, *calls):
    return [each.result for each in turn_of(bound, *calls).calls]


def test_every_kind_of_result_becomes_what_a_model_can_take():
    bound = live_task(ANYTHING, {"mcp": config(odd=READER), "max_result_chars": 500})
    names = "blocks", "structured", "long", "failing", "refused", "blank_line"
    assert results(bound, *map(call, names), call("echo", words=""), call("echo", words=1)) == [
        "Words.\n[The tool returned image data (image/png), which cannot be shown as text]\n"
        "[The tool returned audio data (audio/wav), which cannot be shown as text]\n"
        "[A link to plan, at file:///plan.md]\n[The contents of file:///a.txt]\nInside.\n"
        "[file:///a.pdf is application/pdf data, which cannot be shown as text]",
        '{"count": 3}',
        "x" * 500 + "\n[This result was cut here. It has 49,500 more characters.]",
        {"error": "No such row."},
        {"error": "That is not allowed."},
        "Fine.",
        "(no output)",
        None,  # the server would have taken it, and our own check did not
    ]


def test_a_server_starts_in_the_copy_with_little_of_the_environment_and_keeps_its_secrets(monkeypatch):
    for name, value in {"OTHER": "private", "USER": "someone", "SHOP_TOKEN": "hunter-two"}.items():
        monkeypatch.setenv(name, value)
    env = {"ACCESS": "${SHOP_TOKEN}", "MODE": "${UNSET:-test}", "PORT": 8080, "DB": "pg://me:swordfish@db/shop"}
    server = odd_server("${workspace}/data", env=env)
    bound = live_task(ANYTHING, {"mcp": config(odd=server), "workspace": files("shop", {"a": ""})})
    paths = "/workspace/a /workspaces /srv/workspace /workspace.md"
    start, echoed = results(bound, call("start"), call("echo", words=paths))
    start = json.loads(start)
    assert (start["cwd"], start["arguments"], echoed) == ("/workspace", ["/workspace/data"], paths)
    assert [start["env"][name] for name in env] == ["[key]", "test", "8080", "pg://[key]@db/shop"]
    assert {"PATH", "HOME"} <= start["env"].keys()
    assert not {"OTHER", "USER", "SHOP_TOKEN"} & start["env"].keys()


def test_the_fixed_path_is_replaced_only_as_a_whole_path():
    Path("lengths.py").write_text("def length(path: str):\n    return len(path)\nlength.read_only = True")
    bound = live_task(ANYTHING, {"python": "lengths:length", "workspace": files("shop", {"a": ""})})
    same = ["/workspaces", "/srv/workspace", "/workspace.md", "/workspace-2", "~/workspace", "./workspace"]
    longer = ["/workspace", "/workspace/a", "file:///workspace/a", "see /workspace."]
    found = results(bound, *(call("length", path=each) for each in same + longer))
    assert [each for each, length in zip(same + longer, found, strict=True) if length > len(each)] == longer


FAULTS = {
    "die": ("server_error", "odd has died. The first error in its log:\n  RuntimeError: the disk is gone"),
    "junk": (
        "server_error",
        'wrote what is not MCP on stdout, where it should use stderr: "Connected to the database!"',
    ),
    "hang": ("timeout", "odd did not answer hang within 3 s"),
}


@pytest.mark.parametrize("tool", FAULTS)
def test_a_server_that_fails_is_a_fault_and_never_a_score(tool, cli, server):
    server.respond = lambda request: completion(calls=[(tool, {})]) if "Break" in str(request) else completion("No.")
    steps = [{"user": "Break it", "route": []}, {"user": "And now?", "route": []}]
    write_cases([{"steps": steps}, *ANYTHING], {"mcp": config(odd=READER), "timeout_s": 3})
    status, words = FAULTS[tool]
    assert words in cli("run", *LIVE, *server.overrides, "rollout.preflight=false", "baselines=false", code=3)
    found = scores()
    assert list(found["status"]) == [status, status, "completed"]
    assert list(found["success"].isna()) == [True, True, False]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"command": "no-such-program"}, "there is no program no-such-program"),
        (odd_server(env={"A": "${NOT_SET}"}), "needs the environment variable NOT_SET"),
        (odd_server("${env:NOT_SET}"), "needs the environment variable NOT_SET"),
        (odd_server("${input:api-key}"), "needs the environment variable API_KEY"),
        (odd_server("${command:pick}"), "only an editor knows"),
        (odd_server("${workspace}"), "and there is none"),
        (odd_server(envFile="missing.env"), "is not a file"),
        (odd_server(disabled=True), "is disabled"),
        (
            odd_server("--broken", env={"API_TOKEN": "hunter-two"}),
            r"did not start.*\n  ImportError: no driver for \[key\]",
        ),
        ({"type": "sse", "url": "http://127.0.0.1:1/sse"}, "only stdio and streamable HTTP"),
        ({"args": []}, "either a `command` or a `url`"),
        ({"command": "sh", "args": "-c"}, "args: expected a list"),
    ],
)
def test_a_config_that_cannot_work_is_refused(entry, words):
    with pytest.raises(InputError, match=words):
        live_task(ANYTHING, {"mcp": config(odd=entry)})


def test_vs_codes_config_is_read_as_it_is(monkeypatch):
    monkeypatch.setenv("API_KEY", "typed-in")
    text = """{
      // A comment, and a URL in a string
      "inputs": [{"id": "api-key", "type": "promptString", "password": true}, {"id": "mode", "default": "quiet"}],
      "servers": {
        "a": {"type": "stdio", "command": "sh", "args": ["run.sh", "${workspaceFolder}/x", "${input:mode}"],
              "env": {"A": "${input:api-key}"}, "envFile": "${workspaceFolder}/.env", "dev": {"watch": "*"},},
        "b": {"type": "http", "url": "http://127.0.0.1:9/mcp", "headers": {"X-Tenant": "Plain ${env:API_KEY}"}},
      },
    }"""
    files(".", {".vscode/mcp.json": text, ".env": "A=old\nB='two words'\n", "run.sh": ""})
    local, remote = mcp_servers(Path(".vscode/mcp.json"), [], None)
    assert local.command[1:] == (f"{Path.cwd()}/run.sh", f"{Path.cwd()}/x", "quiet")
    assert (local.env, local.cwd) == ({"A": "typed-in", "B": "two words"}, str(Path.cwd()))
    assert (remote.url, remote.headers) == ("http://127.0.0.1:9/mcp", {"X-Tenant": "Plain typed-in"})
    assert "typed-in" in local.secrets
    assert "typed-in" in remote.secrets
    assert [each.name for each in mcp_servers(Path(".vscode/mcp.json"), ["b"], None)] == ["b"]


def test_the_tools_command_writes_every_page_with_its_annotations(cli):
    config(odd=odd_server("${workspace}"), same=READER)
    cli("tools", "--mcp", "mcp.json")
    assert {"odd_echo", "same_echo", "write"} <= {tool["name"] for tool in json.loads(cli.out)["tools"]}
    words = "tools", "--mcp", "mcp.json", "--server", "odd", "-o", "tools.json"
    assert "Found 12 tools. 11 of them" in cli(*words)
    assert "Add --force" in cli(*words, code=2)
    case = {"user": "Write", "allow": "read_only", "expect": written(call("write", path="a", words="b"))}
    for tools, said in (("tools.json", None), ("mcp.json", "--mcp mcp.json -o"), ("shop.py", "--python shop:NAME -o")):
        files(".", {"shop.py": "", "cases.json": json.dumps({"tools": tools, "cases": [case]})})
        printed = cli("run", *LIVE, "task.cases.live=false", "engine=scripted", code=2 if said else 0)
        assert (
            f"toolgauge tools {said}" in printed
            if said
            else "every_read" in Path("out/reports/baselines.json").read_text()
        )


FUNCTIONS = '''
from __future__ import annotations
import asyncio, datetime, os, time
from typing import Literal
from pydantic import BaseModel

class Guest(BaseModel):
    name: str

calls = []

async def book(guest: Guest, day: datetime.date, room: Literal["a", "b"] = "a") -> dict:
    """Book a room.

    Args:
        day: When the guest arrives.
    """
    await asyncio.sleep(0)
    print("This goes to the log.")
    calls.append(guest)
    return {"who": guest.name, "weekday": day.weekday(), "day": day, "calls": len(calls)}

def fail():
    raise KeyError("room")

def die():
    os._exit(1)

def hang():
    time.sleep(600)

TOOLS = [book, fail, die, hang]
for each in TOOLS:
    each.read_only = True
'''


def test_python_functions_are_described_by_their_hints_and_docstrings(cli):
    files("hotel", {"tools.py": FUNCTIONS})
    cli("tools", "--python", "hotel.tools:TOOLS")
    book = json.loads(cli.out)["tools"][0]
    assert (book["description"], book["annotations"]) == ("Book a room.", {"readOnlyHint": True})
    assert book["inputSchema"]["required"] == ["guest", "day"]
    assert book["inputSchema"]["properties"] == {
        "guest": {"$ref": "#/$defs/Guest"},
        "day": {"type": "string", "format": "date", "description": "When the guest arrives."},
        "room": {"type": "string", "enum": ["a", "b"], "default": "a"},
    }
    assert not list(Path().rglob("__pycache__"))
    assert "No module named 'motel'" in cli("tools", "--python", "motel:TOOLS", code=2)
    assert "must be a list of plain functions" in cli("tools", "--python", "hotel.tools:Guest", code=2)
    assert "write MODULE:NAME" in cli("tools", "--python", "hotel/tools.py", code=2)


def test_python_functions_cannot_spoil_the_run():
    files(".", {"hotel.py": FUNCTIONS})
    bound = live_task(ANYTHING, {"python": "hotel:TOOLS", "timeout_s": 4})
    assert [turn_of(bound, call(name)).status for name in ("die", "hang")] == ["server_error", "timeout"]
    for _ in range(2):  # the module's state begins anew
        assert results(bound, call("book", guest={"name": "A"}, day="2027-01-05"), call("fail")) == [
            {"who": "A", "weekday": 1, "day": "2027-01-05", "calls": 1},
            {"error": "KeyError: 'room'"},
        ]


def test_only_what_is_secret_is_hidden_and_a_record_of_an_error_is_data(monkeypatch):
    monkeypatch.setenv("PWD", here := str(Path.cwd()))
    env = {"URL": "pg://app:sword%2Bfish@db/x", "DB_PASS": "open-sesame", "GITLAB_PAT": "abc-def-ghi"}
    env |= {"PROJECT_KEY": "BILLING", "DOCS": "${workspaceFolder}/docs"}
    files(".", {"jobs.py": "def job(error: str):\n    return {'id': 3, 'error': error}\njob.read_only = True"})
    bound = live_task(ANYTHING, {"python": f"{here}/jobs.py:job", "env": env})
    [made] = turn_of(bound, call("job", error=f"sword+fish open-sesame abc-def-ghi BILLING-12 {here}/docs")).calls
    assert (json.loads(made.result)["error"], made.tool_error) == (f"[key] [key] [key] BILLING-12 {here}/docs", None)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("stage", ["route", "episode"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_no_server_and_no_copy_outlives_the_run(ending, stage, server, tmp_path):
    server.respond = lambda request: completion(calls=[("hang", {})])
    (scratch := tmp_path / "scratch").mkdir()
    entry = odd_server("${workspace}", env={"PIDS": str(tmp_path / "pids")})
    case = {"user": "Wait", "route": [{"name": "hang"}], "says": "x"} if stage == "route" else ANYTHING[0]
    write_cases(
        [case], {"mcp": config(odd=entry), "workspace": files("shop", {"a": ""}), "timeout_s": 500, "confine": False}
    )
    command = [*TOOLGAUGE, "run", *LIVE, *server.overrides, "rollout.preflight=false"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}, stderr=subprocess.PIPE, text=True) as run:
        wait_until(lambda: Path("pids").exists() and Path("pids").read_text().endswith("\n"))
        family = [each.pid for each in psutil.Process(run.pid).children(recursive=True)]
        assert set(map(int, Path("pids").read_text().split())) < set(family)
        assert list(scratch.rglob("workspace/a"))
        run.send_signal(ending)
        assert "Traceback" not in run.communicate(timeout=60)[1]
    wait_until(lambda: all(map(is_gone, family)) and not list(scratch.iterdir()), 30)


COUNTER = """
import sys, uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response
server, count = MCPServer("counter"), [0]
server.add_tool(lambda: count.__setitem__(0, count[0] + 1) or "Added.", name="add")
server.add_tool(lambda: count.__setitem__(0, 0) or "Cleared.", name="clear")
server.add_tool(lambda: str(count[0]), name="total")
server.add_tool(lambda: "", name="gateway")
app = server.streamable_http_app()

async def guarded(scope, receive, send):
    headers = dict(scope.get("headers", ()))
    if scope["type"] == "http" and headers.get(b"authorization") != b"Bearer hunter-two":
        return await Response(status_code=401)(scope, receive, send)
    if headers.get(b"mcp-name") == b"gateway":
        return await Response("Bad gateway", 502)(scope, receive, send)
    await app(scope, receive, send)

uvicorn.run(guarded, fd=int(sys.argv[1]), log_level="error")
"""


@pytest.fixture
def http_server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        command = [sys.executable, "-c", COUNTER, str(listening.fileno())]
        with subprocess.Popen(command, pass_fds=[listening.fileno()]) as process:
            url = f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
            yield {"type": "http", "url": url, "headers": {"Authorization": "Bearer hunter-two"}}
            process.kill()


def test_episodes_take_turns_on_an_http_server_and_each_begins_with_the_reset(http_server):
    cases, reads = [{"user": "Add one", "route": [{"name": "add"}]}], ["total", "gateway"]
    live = {"mcp": config(counter=http_server), "writes": True, "state": [{"name": "total", "offered": True}]}
    with pytest.raises(InputError, match=r"cannot be repeated.*live\.reset"):
        live_task(cases, live, read_only=reads).example(1, 0)
    bound = live_task(cases, live | {"reset": [{"name": "clear"}]}, read_only=reads)
    example = bound.example(1, 0)

    with ThreadPoolExecutor(4) as pool:
        played = pool.map(
            lambda _: turns_of(bound, example, call("add"), call("total"), call("total"), "Done.")[0], range(4)
        )
        assert [turn.calls[2].result for turn in played] == ["1"] * 4
    [failed] = turns_of(bound, example, call("gateway"))
    assert (failed.status, failed.error) == ("server_error", "The tool server counter answered with HTTP status 502.")
    with pytest.raises(InputError, match="an HTTP server has no workspace"):
        live_task(cases, {"mcp": "mcp.json", "workspace": files("shop", {"a": ""})})
    with pytest.raises(InputError, match="answered with HTTP status 401"):
        live_task(cases, live | {"mcp": config(counter=http_server | {"headers": {}})})


def test_the_examples_own_server_passes_on_a_tools_reason():
    bound = live_task(ANYTHING, {"mcp": str(OFFICE / "mcp.json"), "workspace": str(OFFICE / "workspace")})
    assert "The notes are: budget-2027, " in results(bound, call("read_note", name="budget"))[0]["error"]
