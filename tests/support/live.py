"""Helpers for tests of live tools."""

import json
import shutil
import sys
from contextlib import closing
from pathlib import Path

from support.runs import ROOT
from support.tasks import bound_task, converse
from toolgauge.core.bound_task import grade
from toolgauge.core.task import ToolCall
from toolgauge.toolboxes import open_toolbox

OFFICE = ROOT / "examples/office"
LIVE = ["task=cases", "task.cases.file=cases.json", "task.cases.live=true", "audit.enabled=false", "out=out"]


def call(tool, /, **arguments):
    return ToolCall(tool, arguments)


def written(*calls):
    return [{"name": each.name, "arguments": each.arguments} for each in calls]


def files(folder, contents):
    for name, text in contents.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    return folder


def config(folder=".", **servers):
    Path(folder, "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return "mcp.json"


def odd_server(*arguments, **more):
    return {"command": sys.executable, "args": ["-S", str(ROOT / "tests/support/mcp_server.py"), *arguments], **more}


def write_cases(cases, live, folder=".", **defaults):
    Path(folder, "cases.json").write_text(json.dumps({"live": live, "cases": cases, **defaults}, indent=1))
    return str(Path(folder, "cases.json").absolute())


def live_task(cases, live, folder=".", settings=(), **defaults):
    return bound_task("cases", file=write_cases(cases, live, folder, **defaults), live=True, **dict(settings))


def office(folder="."):
    """A copy of the example's tools and workspace, and the `live` that runs them with no server."""
    shutil.copytree(OFFICE, folder, dirs_exist_ok=True)
    return {"python": "office:TOOLS", "workspace": "workspace"}


def named(bound, name):
    return next(each for each in bound.examples([1]) if each.name == name)


def turns_of(bound, example, *moves):
    with closing(open_toolbox(bound, example)) as toolbox:
        return converse(bound, example, *moves, toolbox=toolbox).turns


def scores_of(bound, name, *moves):
    example = named(bound, name)
    return [grade(bound, example, turn) for turn in turns_of(bound, example, *moves)]


def assert_verdict(score, step, words):
    assert (score.failed_at, words in score.reason) == (step, True), score.reason
