"""Replies that real servers have sent, each over HTTP.

The fixtures are model-written, with invented values, after the public reports that they name.
"""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.runs import SMALL, scores, turns
from support.server import completion
from support.tasks import bound_task, converse

from toolgauge.conversation.loop import Conversation, settle
from toolgauge.conversation.reply import read_reply
from toolgauge.core.task import ToolCall
from toolgauge.toolboxes import open_toolbox

CASES = {
    case["id"]: case for case in map(json.loads, (Path(__file__).parent / "replies.jsonl").read_text().splitlines())
}
NUMBERS = {
    "min_signal": 17,
    "max_signal": 18,
    "min_multiplier": 8,
    "max_multiplier": 8,
    "min_offset": 3,
    "max_offset": 3,
}
SEED = next(seed for seed in range(99) if bound_task("coherence", **NUMBERS).example(seed, 0).key["answer"] == 42)
ONE_LOOKUP = [
    "sampling.max_tokens=256",
    *SMALL,
    f"seed={SEED}",
    "tool_mode=auto",
    "shots=0",
    "rollout.preflight=false",
    "task.coherence.num_examples=1",
]
ONE_LOOKUP += [f"task.coherence.{name}={value}" for name, value in NUMBERS.items()]
RECORD = '{"record_id": "rec-7q2"}'


@pytest.fixture
def exchange(cli, server, monkeypatch):
    """Serve these replies in turn, and the last one from then on."""
    monkeypatch.setattr("toolgauge.tasks.coherence.generate._record_id", lambda rng: "rec-7q2")

    def run(*names, code=0):
        def respond(request):
            case = CASES[names[min(len(server.requests), len(names)) - 1]]
            return case["status"], case["body"]

        server.respond = respond
        said = cli("run", *server.overrides, *ONE_LOOKUP, code=code)
        if not Path("out/data/scores.parquet").exists():
            return SimpleNamespace(said=said, score=None)
        steps, history = turns()[0].get("steps", []), server.requests[-1]["messages"][2:]
        return SimpleNamespace(said=said, score=scores().iloc[0], steps=steps, history=history)

    return run


CALLS_THAT_RUN = {
    "control-call": [],
    "arguments-object": ["arguments_object"],
    "arguments-double-encoded": ["arguments_double_encoded"],
    "call-id-empty": ["call_ids_unusable"],
    "stop-with-calls": [],
    "reasoning-old-name": [],
}
CALLS_THAT_FAIL = {
    "arguments-empty": ("required property", "{}"),
    "arguments-malformed": ("not valid JSON", "{}"),
    "arguments-duplicate-key": ("a key is repeated", "{}"),
    "arguments-wrong-type": ('not of type "string"', '{"record_id": 5208}'),
}
NO_CALL_RUNS = {
    "json-call-in-content": "completed",
    "xml-call-in-content": "completed",
    "truncated-call-length": "truncated",
    "truncated-call-disguised": "truncated",
    "model-output-unparsable-500": "unparsable",
}
ANSWERS = {
    "control-answer": ("completed", None, 1.0),
    "reasoning-new-name": ("completed", None, 1.0),
    "draft-in-think-block": ("completed", None, 1.0),
    "answer-only-in-reasoning": ("completed", "format", 0.2),
    "two-visible-answers": ("completed", "format", 0.25),
    "answer-digit-suffix": ("completed", "answer", 0.45),
    "answer-cut-mid-number": ("truncated", "truncated", 0.2),
    # Its own turns filled the context, so these are scored.
    "overflow-vllm": ("truncated", "truncated", 0.2),
    "overflow-llamacpp": ("truncated", "truncated", 0.2),
}
ERRORS = {
    "history-refused-vllm": ("request_error", 1),
    "history-refused-llamacpp": ("request_error", 1),
    "engine-dead": ("server_error", 5),
}
FATAL = ["empty-tools-refused", "tool-flags-missing"]


def test_every_case_has_a_test():
    assert {*CALLS_THAT_RUN, *CALLS_THAT_FAIL, *NO_CALL_RUNS, *ANSWERS, *ERRORS, *FATAL, "call-id-duplicate"} == set(
        CASES
    )


@pytest.mark.parametrize("name", CALLS_THAT_RUN)
def test_a_servers_quirk_costs_the_model_nothing(exchange, name):
    seen = exchange(name, "control-answer")
    assert (seen.score.reward, seen.steps[0].get("flags", [])) == (1, CALLS_THAT_RUN[name])
    call, result = seen.history
    assert call["tool_calls"][0]["function"]["arguments"] == RECORD
    assert call["tool_calls"][0]["id"] == result["tool_call_id"] != ""
    sent = CASES[name]["body"]["choices"][0]
    assert seen.steps[0]["finish_reason"] == sent["finish_reason"]
    assert seen.steps[0]["message"]["tool_calls"][0]["function"] == sent["message"]["tool_calls"][0]["function"]
    assert call.get("reasoning_content") == seen.steps[0].get("reasoning") == sent["message"].get("reasoning_content")


def test_calls_with_one_id_both_run(exchange):
    seen = exchange("call-id-duplicate", "control-answer")
    call, *results = seen.history
    assert len({each["id"] for each in call["tool_calls"]} & {each["tool_call_id"] for each in results}) == 2
    assert ["signal" in each["content"] for each in results] == [True, False]
    assert seen.score.repeated_tool_call == 1


@pytest.mark.parametrize("name", CALLS_THAT_FAIL)
def test_bad_arguments_get_a_tool_error_and_a_clean_history(exchange, name):
    seen = exchange(name, "control-answer")
    call, result = seen.history
    assert CALLS_THAT_FAIL[name][0] in json.loads(result["content"])["error"]
    assert call["tool_calls"][0]["function"]["arguments"] == CALLS_THAT_FAIL[name][1]
    assert (seen.score.failed_at, seen.score.used_tool, seen.score.unsupported_tool_source) == ("call", 1, 1)


@pytest.mark.parametrize("name", NO_CALL_RUNS)
def test_a_broken_call_is_an_attempt_and_is_neither_run_nor_redrawn(exchange, server, name):
    score = exchange(name).score
    step, reward = ("truncated", 0) if NO_CALL_RUNS[name] == "truncated" else ("call", 0.04)
    assert (score.status, score.failed_at, score.used_tool, score.reward) == (NO_CALL_RUNS[name], step, 1, reward)
    assert len(server.requests) == 1


@pytest.mark.parametrize("name", ANSWERS)
def test_only_one_visible_whole_answer_counts(exchange, name):
    seen = exchange("control-call", name)
    assert (seen.score.status, None if seen.score.success else seen.score.failed_at, seen.score.reward) == ANSWERS[name]
    assert ("stranded_in_reasoning" in seen.steps[-1].get("flags", [])) == (name == "answer-only-in-reasoning")


@pytest.mark.parametrize("name", ["overflow-vllm", "overflow-llamacpp"])
def test_a_first_request_that_overflows_is_not_the_models_doing(exchange, server, name):
    assert exchange(name, code=3).score.status == "context_overflow"
    assert len(server.requests) == 1


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_has_no_score_and_keeps_the_earlier_steps(exchange, server, name):
    seen = exchange("control-call", name, code=3)
    assert (seen.score.status, len(server.requests) - 1) == ERRORS[name]
    assert (seen.score.success, len(seen.steps)) == (None, 1)
    assert f"1 {seen.score.status}" in seen.said


@pytest.mark.parametrize("name", FATAL)
def test_a_fault_that_would_repeat_stops_the_run(exchange, server, name):
    seen = exchange(name, code=3)
    assert (seen.score, len(server.requests)) == (None, 1)
    assert CASES[name]["body"]["error"]["message"] in seen.said


BOUND = bound_task("coherence")


def turn_after(payload, status=200):
    conversation = Conversation(BOUND, BOUND.example(1, 0), "auto")
    conversation.receive(
        read_reply(status, payload if isinstance(payload, bytes) else json.dumps(payload).encode(), 256)
    )
    settle(conversation, toolbox := open_toolbox(BOUND, conversation.example))
    if not conversation.done:
        conversation.receive(read_reply(200, json.dumps(completion("Done.")).encode(), 256))
        settle(conversation, toolbox)
    json.loads(json.dumps(conversation.history.messages))
    return conversation.turns[0]


@pytest.mark.parametrize(
    "text",
    [
        f'[TOOL_CALLS] [{{"name": "lookup_signal", "arguments": {RECORD}}}]',
        f'<|python_tag|>{{"name": "lookup_signal", "parameters": {RECORD}}}',
        f'```json\n{{"name": "lookup_signal", "arguments": {RECORD}}}\n```',
        f"<function=lookup_signal>{RECORD}</function>",
        '[lookup_signal(record_id="rec-7q2")]',
        "<tool_call>",
    ],
)
def test_other_dialects_are_one_attempt(text):
    assert turn_after(completion(text)).attempts == 1
    assert turn_after(completion(f"<think>{text}</think>I need no lookup_signal call.")).attempts == 0


@pytest.mark.parametrize(
    ("content", "visible"),
    [
        ("draft</think>final", "final"),
        ("<think>never closed", ""),
        ("[THINK]draft[/THINK]final", "final"),
        ([{"type": "thinking", "thinking": "draft"}, {"type": "text", "text": "final"}], "final"),
        ("half \ud83d", "half \ufffd"),
    ],
)
def test_other_forms_of_content(content, visible):
    assert turn_after(completion(content)).answer == visible


def test_telling_of_a_call_that_ran_is_no_second_attempt():
    move = ToolCall("lookup_signal", json.loads(RECORD))
    assert converse(BOUND, BOUND.example(1, 0), move, 'I called lookup_signal("rec-7q2").').turns[0].attempts == 1


def test_a_call_that_is_both_parsed_and_left_in_the_text_counts_once():
    echo = f'<tool_call>{{"name": "lookup_signal", "arguments": {RECORD}}}</tool_call>'
    assert turn_after(completion(echo, [("lookup_signal", json.loads(RECORD))])).attempts == 1


def test_a_repeated_key_is_refused_in_an_arguments_object_too():
    body = json.dumps(CASES["arguments-object"]["body"]).replace(RECORD, '{"record_id": "a", "record_id": "b"}')
    assert "repeated" in turn_after(body.encode()).calls[0].error


def test_a_malformed_call_does_not_fail_the_call_beside_it():
    calls = [{"function": {"name": "lookup_signal", "arguments": given}} for given in ("BROKEN", json.loads(RECORD))]
    body = json.dumps(completion(tool_calls=calls)).replace('"BROKEN"', '{"record_id": "a", "record_id": "b"}')
    assert [call.ran for call in turn_after(body.encode()).calls] == [False, True]


@pytest.mark.parametrize(
    ("status", "body", "kind", "retry"),
    [
        (200, {"error": {"message": "upstream failed", "code": 502}}, "server_error", True),
        (200, {"choices": []}, "server_error", True),
        (200, completion("half", finish_reason="abort"), "server_error", True),
        (400, {"error": {"message": "too big", "code": "context_length_exceeded"}}, "context_overflow", False),
        (400, {"detail": "The prompt has 5000 tokens, but the model takes at most 4096"}, "context_overflow", False),
        (500, {"error": "the request exceeds the available context size"}, "context_overflow", False),
        (500, {"error": {"message": "error parsing tool call: raw='context length'"}}, "unparsable", False),
        (400, {"error": {"message": "Failed to call a function", "code": "tool_use_failed"}}, "unparsable", False),
        (500, {"error": "CUDA out of memory. Try decreasing max_model_len"}, "server_error", True),
        (429, {"error": "too many input_tokens a minute"}, "server_error", True),
        (429, {"error": {"message": "pay up", "code": "insufficient_quota"}}, "request_error", False),
        (422, {"detail": [{"msg": "unknown field"}]}, "request_error", False),
    ],
)
def test_other_errors_are_read_by_their_body(status, body, kind, retry):
    fault = read_reply(status, json.dumps(body).encode(), 256)
    assert (fault.kind, fault.retry) == (kind, retry)


KEYS = st.sampled_from(
    ["content", "tool_calls", "function", "name", "arguments", "id", "reasoning", "type", "text", "error"]
)
ANY = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "lookup_signal", RECORD, "thinking"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)


@given(st.dictionaries(KEYS, ANY), ANY, st.sampled_from([200, 200, 400, 500]))
def test_no_shape_of_reply_breaks_the_loop(message, other, status):
    for body in (other, {"choices": [{"message": message, "finish_reason": other}], "usage": other}):
        assert turn_after(body, status).status in ("completed", "truncated", "server_error", "request_error")
