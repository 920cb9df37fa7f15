"""What a trainer needs of an environment and of an export."""

import json
import pickle
from pathlib import Path

import pytest
from support.cases import tool
from support.server import completion

import toolgauge
from toolgauge.conversation.markup import write_call


def calling(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "content": "", "tool_calls": [{"id": "c", "type": "function", "function": function}]}


@pytest.mark.parametrize("task", ["scenarios", "coherence", "analysis", "repair", "routing", "cases"])
def test_every_environment_can_be_pickled(task):
    environment = toolgauge.load_environment(task, seed=3, num_examples=2)
    assert pickle.loads(pickle.dumps(environment)).dataset == environment.dataset


def test_a_copy_of_an_environment_answers_a_single_call():
    environment = pickle.loads(pickle.dumps(toolgauge.load_environment("routing", seed=7, num_examples=6)))
    example = environment.dataset[0]
    result = environment.call_tool(example, "list_notes", {})
    assert result == environment.next_request(example, [calling("list_notes")])["messages"][-1]["content"]
    assert "no tool of that name" in environment.call_tool(example, "fly", {}, [calling("list_notes")])
    with pytest.raises(ValueError, match="has ended"):
        environment.call_tool(example, "list_notes", {}, [{"role": "assistant", "content": "No."}] * 2)


def test_an_unfinished_transcript_fails_and_is_not_called_truncated():
    environment = toolgauge.load_environment("coherence", num_examples=3)
    example = next(example for example in environment.dataset if example.family == "lookup_required")
    transcript = [calling("lookup_signal", record_id=example.world["record_id"])]
    score = environment.score(example, transcript)
    assert (score.failed_at, score.reason) == (
        "answer",
        "the transcript is unfinished: it has no final reply to turn 1",
    )
    cut_off = environment.score(example, [*transcript, {"role": "assistant", "content": "It"}], truncated=True)
    assert (cut_off.failed_at, cut_off.reward) == ("truncated", score.reward)


def test_prompted_tools_are_in_the_prompt_and_calls_are_read_from_text():
    environment = toolgauge.load_environment("routing", seed=7, num_examples=6, tool_mode="prompted")
    example = environment.dataset[0]
    request = environment.next_request(example)
    assert list(request) == ["messages"]
    assert "list_notes" in request["messages"][0]["content"]
    answered = environment.next_request(example, write_call("list_notes", {}))
    assert answered["messages"][-1]["content"].startswith("<tool_response>")
    with pytest.raises(ValueError, match="takes the place of tools"):
        toolgauge.load_environment("routing", tools=True, tool_mode="prompted")


def test_an_export_rejects_the_wrong_reply_and_holds_no_unrecorded_result(cli, server):
    dim = {"name": "dim", "arguments": {"level": 1}}
    steps = [{"expect": [dim | {"result": "ok"}]}, {"expect": [], "says": [1]}]
    cases = [
        {"user": "Wrong words", "says_not": ["as an AI"], "steps": steps},
        {"user": "Looks first", "allow": ["look"], "expect": [dim]},
        {"user": "Right", "expect": [dim]},
    ]
    tools = [tool("dim", level={"type": "integer"}), tool("look")]
    Path("cases.json").write_text(json.dumps({"tools": tools, "cases": cases}))
    call = [("dim", {"level": 1})]
    replies = {
        "Wrong words": [completion("As an AI, I will try.", call), completion("It is at 1.")],
        "Looks first": [completion(calls=[("look", {})]), completion(calls=call)],
        "Right": [completion(calls=call)],
    }
    server.respond = lambda request: replies[request["messages"][0]["content"]][len(request["messages"]) // 2]
    cli("run", *server.overrides, "task=cases", "task.cases.file=cases.json", "rollout.preflight=false", "out=out")

    cli("export", "out", "--pairs")
    (pair,) = map(json.loads, cli.out.splitlines())
    assert "As an AI" in str(pair["rejected"])
    assert "As an AI" not in str([pair["prompt"], pair["chosen"]])
    assert "give it that many, or max_length=None" in cli("export", "out")
    assert [json.loads(line)["messages"][0]["content"] for line in cli.out.splitlines()] == ["Right"]
