"""What an episode on live tools costs, and whether memory stays flat."""

import json
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.measure import ROOT, report_target
from toolgauge.conversation.scripted import play
from toolgauge.core.bound_task import BoundTask, bind, find_task, grade
from toolgauge.core.resources import Resources


@dataclass(frozen=True)
class McpServer:
    """The command that starts an MCP server, and one call that it takes."""

    command: list[str]
    call: dict[str, object]


OFFICE_CASES = 34
ARCHIVE_A_NOTE = {"name": "archive_note", "arguments": {"name": "draft"}}
BARE_SERVER = McpServer(
    command=[sys.executable, "-S", str(ROOT / "tests/support/mcp_server.py")],
    call={"name": "write", "arguments": {"path": "a", "words": "b"}},
)
SERVERS = {
    "a server with no SDK": BARE_SERVER,
    "the reference filesystem server": McpServer(
        command=[str(ROOT / ".mcp-node/node_modules/.bin/mcp-server-filesystem")],
        call={"name": "write_file", "arguments": {"path": "a", "content": "b"}},
    ),
    "the example's server, on the Python SDK": McpServer(command=[sys.executable, "server.py"], call=ARCHIVE_A_NOTE),
}


def _live_cases(resources: Resources, file: str) -> BoundTask:
    return bind("cases", find_task("toolgauge.tasks.cases.TASK"), {"file": file, "live": True}, resources)


def _task_of_one_call(resources: Resources, live: dict[str, str], call: dict[str, object]) -> BoundTask:
    cases = {"live": live | {"workspace": "workspace"}, "cases": [{"user": "Do it", "route": [call]}]}
    Path("cases.json").write_text(json.dumps(cases))
    return _live_cases(resources, "cases.json")


def _task_on_server(resources: Resources, server: McpServer) -> BoundTask:
    program, *arguments = server.command
    entry = {"command": program, "args": [*arguments, "${workspace}"]}
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"one": entry}}))
    return _task_of_one_call(resources, {"mcp": "mcp.json"}, server.call)


def _play(task: BoundTask, episodes: int) -> float:
    """Play the task's first example this often, and return the seconds that an episode took.

    The oracle answers at once, so no start of a server is hidden behind a model's work.
    """
    example = task.example(1, 0)
    started = time.monotonic()
    for _ in range(episodes):
        episode = play(task, example, "auto", "oracle")
        assert grade(task, example, episode.turns[0]).success
    return (time.monotonic() - started) / episodes


def _time_python_functions() -> None:
    Path("heavy.py").write_text("import pandas, transformers\nfrom office import TOOLS\n")
    modules = {"Python functions": "office", "the same, beside pandas and transformers": "heavy"}
    for name, module in modules.items():
        with Resources() as resources:
            task = _task_of_one_call(resources, {"python": f"{module}:TOOLS"}, ARCHIVE_A_NOTE)
            print(f"{name}: {_play(task, 100):.3f} s an episode")


def _time_rehearsals() -> None:
    """Time the playing of the office example's routes, which comes before a first run's first question."""
    for run in ("first", "second"):
        started = time.monotonic()
        with Resources() as resources:
            task = _live_cases(resources, "cases.yaml")
            for index in range(OFFICE_CASES):
                task.example(1, index)
            print(f"the office example's cases are ready after {time.monotonic() - started:.1f} s in a {run} run")


def _time_servers() -> None:
    for name, server in SERVERS.items():
        with Resources() as resources:
            task = _task_on_server(resources, server)
            print(f"{name}: {_play(task, 20):.2f} s an episode", flush=True)


def _report_memory(episodes_so_far: int) -> float:
    """Print what this process holds, and return its memory in MiB."""
    time.sleep(1)  # for the last episode's server to stop
    process = psutil.Process()
    memory_mib = process.memory_info().rss / 2**20
    print(
        f"after {episodes_so_far:,} episodes: {memory_mib:.0f} MiB, {process.num_fds()} open files, "
        f"{process.num_threads()} threads, {len(process.children())} child processes"
    )
    return memory_mib


def _watch_memory() -> None:
    with Resources() as resources:
        task = _task_on_server(resources, BARE_SERVER)
        _play(task, 100)
        early_mib = _report_memory(100)
        _play(task, 900)
        late_mib = _report_memory(1000)
    report_target("growth in memory", late_mib / early_mib, at_most=1.05)


def main() -> None:
    """Measure each kind of live tool, in a copy of the office example."""
    shutil.copytree(ROOT / "examples/office", ".", dirs_exist_ok=True)
    _time_python_functions()
    _time_rehearsals()
    _time_servers()
    _watch_memory()
