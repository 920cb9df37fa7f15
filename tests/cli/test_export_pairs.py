import json
import re
from pathlib import Path

import pytest
from support.cases import tool
from support.runs import SMALL
from support.server import completion

from toolgauge.conversation.markup import write_call

TOOLS = [tool("find"), tool("look"), tool("play", ["id"], id={"type": "string"})]
FIND, LOOK, RIGHT, WRONG = ("find", {}), ("look", {}), ("play", {"id": "p7"}), ("play", {"id": "p1"})
STEPS = [
    {"expect": [{"name": "find", "result": "p7"}]},
    {"expect": [{"name": "play", "arguments": {"id": "p7"}, "result": "ok"}]},
    {"expect": [], "says": ["Rain"]},
]


def run_replies(cli, server, replies, mode="auto", steps=STEPS, code=0):
    case = {"user": "Play it", "steps": steps, "allow": [{"name": "look", "result": "p7"}]}
    Path("cases.json").write_text(json.dumps({"tools": TOOLS, "cases": [case]}))

    def respond(request):
        reply = replies[min(sum(each["role"] == "assistant" for each in request["messages"]), len(replies) - 1)]
        if isinstance(reply, str):
            return completion(reply)
        if isinstance(reply, dict):
            return reply
        return completion(calls=[reply]) if mode == "auto" else completion(write_call(*reply))

    server.respond = respond
    words = ["task=cases", "task.cases.file=cases.json", f"tool_mode={mode}", "rollout.preflight=false"]
    cli("run", *server.overrides, *SMALL[1:], *words, code=code)


def brief(messages):
    """Each reply as its calls' names and ids, or as `words`."""
    replies = (json.dumps(each).replace("\\", "") for each in messages if each["role"] == "assistant")
    return [" ".join(re.findall(r'"(?:name|id)": "(find|look|play|p\d)"', each)) or "words" for each in replies]


@pytest.mark.parametrize("mode", ["auto", "prompted"])
@pytest.mark.parametrize(
    ("replies", "prompt", "chosen", "rejected"),
    [
        (["I cannot."], [], ["find"], ["words"]),
        ([FIND, WRONG], ["find"], ["play p7"], ["play p1"]),
        ([FIND, RIGHT, "It is Snow."], ["find", "play p7"], ["words"], ["words"]),
        # The look is allowed, and its result is that of `find`. It is neither shared nor wrong by itself.
        ([LOOK, WRONG], [], ["find", "play p7", "words"], ["look", "play p1"]),
    ],
)
def test_a_pair_starts_where_the_model_leaves_the_right_route(cli, server, mode, replies, prompt, chosen, rejected):
    run_replies(cli, server, replies, mode)
    cli("export", "out", "--pairs")
    pair = json.loads(cli.out)
    assert [brief(pair[part]) for part in ("prompt", "chosen", "rejected")] == [prompt, chosen, rejected]
    assert pair["prompt"][-1]["content"] == server.requests[len(prompt)]["messages"][-1]["content"]
    assert bool(pair["tools"]) == (mode == "auto")


def not_json():
    reply = completion(calls=[FIND])
    reply["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] = "{"
    return reply


@pytest.mark.parametrize(
    "replies",
    [
        pytest.param([FIND, RIGHT, "It is Rain."], id="right"),
        pytest.param([completion("First I", finish_reason="length")], id="cut off"),
        pytest.param([""], id="empty"),
        pytest.param([not_json()], id="not JSON"),
        pytest.param([("find it", {})], id="a name that the history mends"),
    ],
)
def test_a_reply_that_is_not_known_to_be_wrong_as_stored_makes_no_pair(cli, server, replies):
    run_replies(cli, server, replies)
    assert "no failed turn that makes a pair" in cli("export", "out", "--pairs", "-o", "pairs.parquet", code=2)
    assert not Path("pairs.parquet").exists()


@pytest.mark.parametrize(("first", "code"), [([FIND], 0), ([LOOK, FIND], 2)])
def test_a_follow_up_makes_a_pair_only_after_the_oracles_own_route(cli, server, first, code):
    steps = [STEPS[0], {"expect": []}, STEPS[1] | {"user": "Go on"}]
    run_replies(cli, server, [*first, "Found.", WRONG], steps=steps)
    cli("export", "out", "--pairs", code=code)
    assert [json.loads(line)["prompt"][-2]["content"] for line in cli.out.splitlines()] == ["Found."] * (not code)


def test_replies_to_an_older_wording_make_no_pair(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("toolgauge.tasks.coherence.generate.SYSTEM", "An older wording.")
        cli("run", "engine=scripted", "engine.agent=always_call", *SMALL, "tool_mode=auto")
        assert "Exported 4 different pairs" in cli("export", "out", "--pairs")
    cli("export", "out", "--pairs", code=2)
