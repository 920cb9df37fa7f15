"""Agents in real frameworks, against the test server: each way from an app to its cases must give the same ones."""

import json
import re
from pathlib import Path

import pytest
from support.cases import lines_of
from support.dialects import ThreeApiServer
from support.logs import recorder, sailor
from support.runs import ROOT, logged, report, shell
from support.server import completion

pytestmark = pytest.mark.installed
PYTHON = ROOT / ".venv-frameworks/bin/python"


def tide(port):
    return {"name": "get_tide", "arguments": {"port": port}}


# The call for Atlantis got an error, so it is no key. The reply after that error is one.
WANTED = {
    ("When is high water at Brest?", 1): [tide("Brest")],
    ("When is high water at Brest?", 3): [],
    ("When is high water at Brest?", 5): [{"name": "book_berth", "arguments": {"port": "Brest", "nights": 2}}],
    ("When is high water at Brest?", 7): [],
    ("Compare the tides at Cork and Oban.", 1): [tide("Cork"), tide("Oban")],
    ("Compare the tides at Cork and Oban.", 4): [],
    ("When is high water at Atlantis?", 3): [],
    ("Say hello.", 1): [],
}


def keys_of(cases):
    """By the conversation's first request, and the number of its messages so far."""
    said, keys = {}, {}
    for case in cases:
        own = case.get("messages") or [{"content": case["user"]}]
        said[case["id"]] = messages = [*said.get(case.get("after"), ()), *own]
        keys[messages[0]["content"], len(messages)] = case["expect"]
    return keys


@pytest.mark.parametrize(
    ("framework", "files"), [("pydantic_ai", 12), ("openai_agents", 6), ("langchain", 14), ("litellm", 1)]
)
def test_every_path_gives_the_same_cases_and_replaying_them_scores_all(framework, files, cli):
    with ThreeApiServer() as server:
        server.respond = sailor
        with recorder(server.url) as proxy:
            shell(PYTHON, ROOT / "tests/support/apps.py", framework, proxy.url, "own", timeout=600)
        assert "a-key-for-the-test-server" not in Path("log.jsonl").read_text()
        lines = logged("log")
        Path("tools.json").write_text(json.dumps(lines[0]["request"]["tools"]))
        own = sorted(Path("own").iterdir())
        assert len(own) == files
        for api in {line["api"] for line in lines}:
            own.append(Path(f"{api.partition('/')[0]}.recorded.jsonl"))
            own[-1].write_text("".join(json.dumps(line) + "\n" for line in lines if line["api"] == api))
        for log in own:
            # Saved messages hold no tools, and neither do the Agents SDK's spans of Chat Completions.
            is_bare = log.suffix == ".jsonl" and log.suffixes[0] not in (".recorded", ".logged")
            is_bare |= framework == "openai_agents" and log.parts == ("own", log.name) and log.name.startswith("chat.")
            said = cli("import", log, "--force", *["--tools", "tools.json"] * is_bare)
            cases = lines_of()
            assert (keys_of(cases), len(cases)) == (WANTED, len(WANTED)), said
            assert "as 4 independent examples" in said
            assert {case["system"] for case in cases if "after" not in case} == {
                "You help sailors. Use the tools for tides and berths."
            }
            replay = ["task=cases", "task.cases.file=cases.jsonl", "tool_mode=auto", "baselines=false", "out=out"]
            cli("run", *server.overrides, *replay, "rollout.preflight=false", "audit.enabled=false")
            assert report("metrics")["cases"]["auto"]["success"] == 1, log


def step_by_step(request):
    """A script, not a model, for an agent that must end with a call."""
    said = json.dumps(request["messages"][1:])
    ports = re.findall("Brest|Cork|Oban|Atlantis", said)
    if not ports or "Observation" in said or "Error" in said:
        return completion(calls=[("final_answer", {"answer": "That is all I know."})])
    return completion(calls=[("tide", {"port": port}) for port in ports])


def test_a_smolagents_agent_gives_cases_through_record_and_through_its_trace(cli, server):
    server.respond = step_by_step
    with recorder(server.url) as proxy:
        shell(PYTHON, ROOT / "tests/support/apps.py", "smolagents", proxy.url, "own", timeout=600)
    for log in ("log.jsonl", "own/chat.console.json", "own/chat.otlp.json"):
        said = cli("import", log, "--force", "--free", "final_answer.answer")
        expected = sorted([call["arguments"].get("port", "end") for call in case["expect"]] for case in lines_of())
        assert expected == [["Brest"], ["Cork", "Oban"], *[["end"]] * 4], said  # the call for Atlantis failed
        assert "as 4 independent examples" in said
        server.requests.clear()
        replay = ["task=cases", "task.cases.file=cases.jsonl", "tool_mode=auto", "baselines=false", "out=out"]
        cli("run", *server.overrides, *replay, "rollout.preflight=false", "audit.enabled=false")
        assert report("metrics")["cases"]["auto"]["success"] == 1, log
        # Its spans do not show the request's tool_choice.
        assert {request["tool_choice"] for request in server.requests} == {"required" if "log" in log else "auto"}
