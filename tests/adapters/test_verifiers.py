"""Each version of Verifiers rolls out each environment against the test server."""

import json
from pathlib import Path

import pytest
from support.runs import ROOT, shell
from support.server import patchy

import toolgauge

pytestmark = pytest.mark.installed
TABLES = {"seed": 20260603, "num_examples": 128, "min_rows": 8, "max_rows": 12}
WIDE = TABLES | {"min_rows": 14, "max_rows": 20, "task_families": "base,tool_routing", "distractor_columns": True}
LOADS = [
    ("meta-tool-coherence", {}),
    ("crescentic-osmosis/tool-call-repair", {}),
    ("meta-data-analysis-lite", TABLES),
    ("meta-data-analysis-lite", TABLES | {"tools": True, "max_tool_turns": 3}),
    ("meta-data-analysis-lite", WIDE),
    ("toolgauge-scenarios", {"num_examples": 128, "tool_count": 10}),
]
ROLLED = 13  # one of each family of scenarios
WITH_0_3 = f"""
import asyncio, json, sys
import verifiers as vf
environment = vf.load_environment(sys.argv[1], **json.loads(sys.argv[2]))
client = vf.ClientConfig(api_base_url=sys.argv[3], api_key_var="TEST_KEY")
outputs = asyncio.run(environment.evaluate(client, "fake", num_examples={ROLLED}))["outputs"]
plain = [(out["info"]["index"], out["reward"], out["completion"]) for out in outputs]
json.dump([len(environment.get_dataset()), plain], open("rolled.json", "w"), default=lambda m: m.model_dump())
"""


@pytest.fixture(autouse=True)
def local_only(monkeypatch, server, tmp_path):
    server.respond = patchy
    for name, value in {
        "PRIME_RUNS_MODE": "disabled",
        "HF_HUB_OFFLINE": "1",
        "TEST_KEY": "x",
        "HOME": str(tmp_path),
    }.items():
        monkeypatch.setenv(name, value)


def tool_names(request):
    return [tool["function"]["name"] for tool in request.get("tools") or ()]


def outline(request):
    return tool_names(request), [(message["role"], message.get("content") or "") for message in request["messages"]]


def assert_rewards_are_ours(server, name, arguments, rolled):
    environment = toolgauge.load_environment(name.removeprefix("toolgauge-"), **arguments)
    assert len(rolled) == ROLLED
    sent = list(map(outline, server.requests))
    for index, reward, messages in rolled:
        example = environment.dataset[index]
        assert outline(environment.next_request(example)) in sent
        assert reward == pytest.approx(environment.score(example, messages).reward)
        if not any(message.get("content") == "No idea." for message in messages):
            assert reward == 1
    rewards = [reward for _, reward, _ in rolled]
    assert (min(rewards) < 0.1, max(rewards)) == (True, 1)
    assert any(message["role"] == "tool" for *_, messages in rolled for message in messages) == bool(environment.tools)


@pytest.mark.parametrize(("name", "arguments"), LOADS)
def test_version_0_3(server, name, arguments):
    shell(ROOT / ".venv-verifiers-0.3/bin/python", "-c", WITH_0_3, name, json.dumps(arguments), server.url)
    rows, rolled = json.loads(Path("rolled.json").read_text())
    for message in (message for *_, messages in rolled for message in messages):
        message["tool_calls"] = list(map(json.loads, message.get("tool_calls") or []))  # it stores each as text
    assert rows == (50 if "repair" in name else 128)
    assert_rewards_are_ours(server, name, arguments, rolled)


@pytest.mark.parametrize(("name", "arguments"), LOADS)
def test_version_0_4(server, name, arguments):
    settings = [word for key, value in arguments.items() for word in (f"--env.taskset.{key.replace('_', '-')}", value)]
    local = ["--no-push", "--no-rich", "--env.agent.runtime.type", "subprocess", "--output-dir", "rolled"]
    client = ["--model", "fake", "--client.base-url", server.url, "--client.api-key-var", "TEST_KEY"]
    shell(ROOT / ".venv-verifiers-0.4/bin/vf-eval", name, *settings, *local, *client, "--select.limit", ROLLED)
    (file,) = Path("rolled").rglob("traces.jsonl")
    traces = [trace for line in file.read_text().splitlines() for trace in json.loads(line)["traces"]]
    rolled = [
        (
            trace["task"]["data"]["index"],
            trace["rewards"]["task_reward"]["score"],
            [node["message"] for node in trace["nodes"]],
        )
        for trace in traces
    ]
    assert_rewards_are_ours(server, name, arguments, rolled)
