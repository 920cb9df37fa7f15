"""What an episode on live tools costs, and whether memory stays flat"""

import json
import shutil
import sys
import time
from pathlib import Path

import psutil

from benchmarks.measure import ROOT, verdict
from toolgauge.conversation.scripted import play
from toolgauge.core.bound_task import BoundTask, bind, find_task, grade
from toolgauge.core.resources import Resources

NODE = ROOT / ".mcp-node/node_modules/.bin/mcp-server-filesystem"
OFFICE_CASES = 34
ARCHIVE = {"name": "archive_note", "arguments": {"name": "draft"}}
BARE = ([sys.executable, "-S", str(ROOT / "tests/support/mcp_server.py")], "write", {"path": "a", "words": "b"})
SERVERS = {
    "a server with no SDK": BARE,
    "the reference filesystem server": ([str(NODE)], "write_file", {"path": "a", "content": "b"}),
    "the example's server, on the Python SDK": ([sys.executable, "server.py"], *ARCHIVE.values()),
}


def _live_cases(resources: Resources, file: str) -> BoundTask:
    return bind("cases", find_task("toolgauge.tasks.cases.TASK"), {"file": file, "live": True}, resources)


def _task(resources: Resources, live: dict[str, str], call: dict[str, object]) -> BoundTask:
    cases = {"live": live | {"workspace": "workspace"}, "cases": [{"user": "Do it", "route": [call]}]}
    Path("cases.json").write_text(json.dumps(cases))
    return _live_cases(resources, "cases.json")


def _on_server(resources: Resources, command: list[str], tool: str, arguments: dict[str, str]) -> BoundTask:
    server = {"command": command[0], "args": [*command[1:], "${workspace}"]}
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"one": server}}))
    return _task(resources, {"mcp": "mcp.json"}, {"name": tool, "arguments": arguments})


def _seconds_each(bound: BoundTask, episodes: int) -> float:
    """The oracle answers at once, so no start is hidden behind a model's work."""
    example, started = bound.example(1, 0), time.monotonic()
    for _ in range(episodes):
        assert grade(bound, example, play(bound, example, "auto", "oracle").turns[0]).success
    return (time.monotonic() - started) / episodes


def _time_rehearsals() -> None:
    """A run can ask its first question once the example's routes have been played, which a second run need not do."""
    for run in ("first", "second"):
        started = time.monotonic()
        with Resources() as resources:
            bound = _live_cases(resources, "cases.yaml")
            for index in range(OFFICE_CASES):
                bound.example(1, index)
            print(f"the office example's cases are ready after {time.monotonic() - started:.1f} s in a {run} run")


def main() -> None:
    shutil.copytree(ROOT / "examples/office", ".", dirs_exist_ok=True)
    with Resources() as resources:
        bound = _task(resources, {"python": "office:TOOLS"}, ARCHIVE)
        print(f"Python functions: {_seconds_each(bound, 100):.3f} s an episode")
    Path("heavy.py").write_text("import pandas, transformers\nfrom office import TOOLS\n")
    with Resources() as resources:
        bound = _task(resources, {"python": "heavy:TOOLS"}, ARCHIVE)
        print(f"the same, beside pandas and transformers: {_seconds_each(bound, 100):.3f} s an episode")
    _time_rehearsals()
    for name, server in SERVERS.items():
        with Resources() as resources:
            print(f"{name}: {_seconds_each(_on_server(resources, *server), 20):.2f} s an episode", flush=True)
    with Resources() as resources:
        _watch_memory(_on_server(resources, *BARE))


def _watch_memory(bound: BoundTask) -> None:
    own = psutil.Process()
    held = []
    for done, more in ((100, 100), (1000, 900)):
        _seconds_each(bound, more)
        time.sleep(1)
        held.append(own.memory_info().rss / 2**20)
        counts = f"{own.num_fds()} open files, {own.num_threads()} threads, {len(own.children())} child processes"
        print(f"after {done:,} episodes: {held[-1]:.0f} MiB, {counts}")
    verdict("growth in memory", held[1] / held[0], 1.05)
