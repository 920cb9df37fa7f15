"""An import never guesses a key, and `run` takes whatever it writes."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cases import lines_of, tool
from support.logs import ARGUMENTS, ASK, FUNCTION, TELL, WEATHER, chat, pair, part, say
from support.runs import SMALL
from support.server import completion
from support.sizes import sample_size
from support.tasks import bound_task, score_of

from toolgauge.cli import main
from toolgauge.core.task import ToolCall

CALL = completion(calls=[("weather", ARGUMENTS)])
WORDS = say("assistant", "Let me look.")
CUT, NO_CHOICE, UNREAD = "cut off, refused or left unfinished", "left the model no choice", "that is not read"


def ending_in(*replies):
    return chat(messages=[say("user", "And?"), *replies])


NO_KEYS = {
    "Bedrock's toolUse": (ending_in(say("assistant", [{"text": "Wait."}, {"toolUse": {"name": "weather"}}])), UNREAD),
    "Gemini's parts": (ending_in({"role": "model", "parts": [{"text": "Wait."}, {"functionCall": {}}]}), UNREAD),
    "toolCalls": (ending_in(WORDS | {"toolCalls": [FUNCTION]}), "may hold a call (toolCalls)"),
    "any object": (ending_in(WORDS | {"next": json.dumps(FUNCTION)}), "may hold a call (next)"),
    "a recipient": (ending_in(WORDS | {"recipient": "functions.weather"}), "may hold a call"),
    "in metadata": (ending_in(WORDS | {"metadata": {"tool_calls": [FUNCTION]}}), "may hold a call"),
    "an object as content": (ending_in(say("assistant", {"call": FUNCTION})), "is an object"),
    "LangChain's invalid call": (ending_in({"type": "ai", "content": "Hm.", "invalid_tool_calls": [{}]}), "not valid"),
    "LangChain's cut": (
        ending_in({"type": "ai", "content": "It", "response_metadata": {"done_reason": "length"}}),
        CUT,
    ),
    "pydantic-ai's cut": (ending_in({"kind": "response", "parts": [part("text", "It")], "state": "interrupted"}), CUT),
    "weight 0": (ending_in(WORDS | {"weight": 0}), "not to learn from"),
    "a lost call": (pair(completion("Wait.", finish_reason="tool_calls")), "the log has lost"),
    "a 502 beside it": (pair("Bad Gateway") | {"status": 502}, "HTTP 502"),
    "an error beside it": (pair(None) | {"error": "timed out"}, "the request failed (timed out)"),
    "an error as text": (pair("502 Bad Gateway"), "not a JSON object"),
    "a reply as Python prints it": (pair(str(CALL)), "not a JSON object"),
    "LiteLLM's failure": (ending_in() | {"response": {}, "status": "failure"}, "the request failed"),
    "LiteLLM's redaction": (pair(completion("redacted-by-litellm")), "has left out or cut"),
    "Ollama's done_reason": (pair({"message": WORDS, "done": True, "done_reason": "length"}), CUT),
    "Ollama's first chunk": (pair({"message": WORDS, "done": False}), CUT),
    **{
        reason: (pair(WORDS | {"stop_reason": reason}), CUT)
        for reason in ("pause_turn", "refusal", "model_context_window_exceeded", "a_reason_of_next_year")
    },
    "a refusal": (pair(completion(None, refusal="No.")), CUT),
    "an incomplete response": (pair({"status": "incomplete", "output": [WORDS]}), CUT),
    "none": (pair(completion("Hm."), tool_choice="none"), NO_CHOICE),
    "required": (pair(CALL, tool_choice="required"), NO_CHOICE),
    "Anthropic's any": (pair(CALL, tool_choice={"type": "any"}), NO_CHOICE),
    "a named function": (pair(CALL, function_call={"name": "weather"}), NO_CHOICE),
    "a forced form": (pair(completion("{}"), response_format={"type": "json_object"}), NO_CHOICE),
    "structured outputs": (pair(completion("{}"), structured_outputs={"json": {"type": "object"}}), NO_CHOICE),
    "Anthropic's format": (pair(completion("{}"), output_config={"format": {"type": "json_schema"}}), NO_CHOICE),
    "a field in extra_body": (pair(completion("yes"), extra_body={"guided_choice": ["yes"]}), NO_CHOICE),
    "an unknown field": (pair(completion("yes"), logit_bias={"7": 100}), "--ignore-field logit_bias"),
    "one call at a time": (pair(CALL, parallel_tool_calls=False), "allowed only one call"),
    "words under required": (
        pair(completion("No."), tool_choice="required", tools=[WEATHER, tool("clock")]),
        "though the request required a call",
    ),
    "reward 0": (pair(CALL) | {"reward": 0}, "its reward marks it"),
    "a reward in the metadata": (ending_in(WORDS) | {"metadata": {"reward": 0}}, "its reward marks it"),
    "a thought with no end": (pair(completion("<think>I should call")), "ends inside its thinking"),
    "a part of the reward": (ending_in(WORDS) | {"reward": "0.5"}, "its reward marks it"),
    "a rejected completion": (ending_in(WORDS) | {"label": False}, "its label marks it"),
    "an answer that is not read": (ending_in(WORDS) | {"ground_truth": "weather()"}, "seems to be in ground_truth"),
    "two namespaces": (
        pair(CALL, tools=[{"type": "namespace", "name": name, "tools": [WEATHER]} for name in ("now", "then")]),
        "two different tools are called weather",
    ),
    "a prefill": ({"request": ending_in(WORDS), "response": completion("Done.")}, "had to continue"),
    "a conversation's id": (
        {"request": {"conversation": "conv_1", "input": "And?", "tools": [WEATHER]}, "response": {"output": [WORDS]}},
        "with the provider (conversation)",
    ),
    "one page of tools": (pair(CALL, tools={"tools": [WEATHER], "nextCursor": "2"}), "one page of a longer list"),
    "NaN in a call": (pair(completion(tool_calls=[{"name": "weather", "args": {"city": float("nan")}}])), "not finite"),
    "NaN in a tool": (pair(CALL, tools=[WEATHER | {"parameters": {"default": float("nan")}}]), "such as NaN"),
    "an empty request": (chat(" "), "a user's message is empty"),
    "messages as Python prints them": (chat(messages=str([say("user", "And?")]), response="Hm."), "not valid JSON"),
    "answers in words": ({"query": "And?", "answers": ["Paris"], "tools": [WEATHER]}, "not a list of calls"),
}


@pytest.mark.parametrize("name", NO_KEYS)
def test_what_is_not_understood_or_was_not_free_is_skipped_with_its_reason(imported, name):
    record, why = NO_KEYS[name]
    assert len(imported([chat(), record])) == 2
    assert why in imported.said


@pytest.mark.parametrize(
    "record",
    [
        pair(completion("Hi."), tool_choice="auto"),
        pair(WORDS | {"stop_reason": "end_turn", "usage": {"tier": "low"}}, tool_choice={"type": "auto"}),
        ending_in(WORDS | {"weight": 1, "timestamp": "today", "prompt_token_ids": [1], "tool_calls": []}),
        pair({"choices": [{"message": WORDS, "finish_reason": "stop", "stop_reason": 128009}]}) | {"status": 200},
        {"query": "And?", "answers": "[]", "tools": [WEATHER]},
        pair(completion("Hi."), temperature=0, stream=False, parallel_tool_calls=False, logit_bias={}) | {"reward": 1},
        ending_in() | {"expected_action": {"type": "message", "content": "Hi."}, "source": "a column of the dataset"},
    ],
)
def test_a_reply_in_words_that_is_understood_is_a_key(imported, record):
    assert [case["expect"] for case in imported([record])] == [[]]


def requests_of(conversation, **first):
    """As a log of single requests has a conversation with one call."""
    _, _, call, *_, words = messages = conversation["messages"]
    return [
        {"request": conversation | {"messages": messages[:2], **first}, "response": call},
        {"request": conversation | {"messages": messages[:-1]}, "response": words},
    ]


@pytest.mark.parametrize(
    "result",
    [
        say("tool", "Error: no such city"),
        say("tool", "KeyError('Oslo')"),
        say("tool", '{"error": {"code": 404}}'),
        say("tool", {"isError": True}),
        say("tool", '[{"error": "no such city"}]'),
        say("tool", {"status": "failed"}),
        say("tool", {"Status": "Error"}),
        say("tool", {"status_code": 404}),
        say("tool", "{'error': 'no such city'}"),
        say("tool", '[{"type": "text", "text": "Error: no such city"}]'),
        say("tool", "<tool_use_error>No such city</tool_use_error>"),
        say("tool", "Failed to look up Oslo"),
        say("user", [{"type": "tool_result", "content": "no such city", "is_error": True}]),
        {"type": "tool", "content": "no such city", "status": "error"},
        {"kind": "request", "parts": [part("retry-prompt", "no such city", tool_name="weather")]},
        {"kind": "request", "parts": [part("tool-return", "no such city", outcome="failed")]},
    ],
)
def test_a_call_whose_result_was_an_error_is_left_out_and_counted(imported, result):
    failed = chat()
    failed["messages"][3] = result
    for records in ([failed], requests_of(failed), requests_of(failed)[::-1]):
        assert [case["expect"] for case in imported(records)] == [[]]
        assert "Skipped 1 because the result of the recorded call was an error" in imported.said


@pytest.mark.parametrize("result", ['{"error": null, "degrees": 3}', "No errors were found.", "Errol is at home."])
def test_a_result_that_only_mentions_errors_is_none(imported, result):
    conversation = chat()
    conversation["messages"][3]["content"] = result
    assert len(imported([conversation])) == 2


@pytest.mark.parametrize("order", [1, -1])
def test_a_reply_is_judged_by_its_own_request_and_not_by_a_later_one_that_repeats_it(imported, order):
    assert [case["expect"] for case in imported(requests_of(chat(), tool_choice="required")[::order])] == [[]]
    other = tool("clock")
    cases = imported(requests_of(chat(), tools=[WEATHER, other])[::order])[::order]
    assert [(len(case["tools"]), bool(case["expect"])) for case in cases] == [(2, True), (1, False)]
    assert cases[0]["cluster"] == cases[1]["cluster"]


def test_an_error_counts_against_its_call_though_the_app_has_reworded_the_request(imported):
    first, _ = requests_of(chat("At 10:01: weather?"))
    later = chat("At 10:02: weather?")
    later["messages"][3]["content"] = "Error: no such city"
    assert [case["expect"] for case in imported([first, requests_of(later)[1]])] == [[]]


def test_a_rows_expected_action_is_its_only_key_whatever_was_replied(imported):
    history = [say("user", "Weather?"), say("assistant", "Where?"), say("user", "Oslo")]
    row = {"responses_create_params": {"input": history, "tools": [WEATHER]}, "response": {"output": [WORDS]}}
    (case,) = imported([row | {"reward": 0, "expected_action": {"type": "function_call", **FUNCTION}}])
    assert (case["messages"], case["expect"]) == (history, [{"name": "weather", "arguments": ARGUMENTS}])


def test_the_user_can_say_that_a_field_is_harmless(imported):
    record = pair(CALL, our_gateways_tag="blue") | {"score": 0.3}
    assert len(imported([record], "--ignore-field", "our_gateways_tag", "--ignore-field", "score")) == 1


def test_a_null_that_a_tool_takes_stays_in_the_key_from_parquet(cli):
    due = tool("set_due", id={"type": "integer"}, due={"type": ["string", "null"]})
    rows = [
        {"query": str(date), "tools": json.dumps([due]), "answers": [{"name": "set_due", "arguments": arguments}]}
        for date, arguments in ((1, {"id": 1, "due": None}), (2, {"id": 1, "due": "May"}))
    ]
    pq.write_table(pa.Table.from_pylist(rows), "rows.parquet")
    cli("import", "rows.parquet")
    assert lines_of()[0]["expect"][0]["arguments"] == {"id": 1, "due": {"$optional": None}}


def test_a_log_of_exact_requests_has_no_key_in_its_history_and_gets_no_tools_that_were_not_offered(imported):
    Path("tools.json").write_text(json.dumps([WEATHER]))
    _, last = requests_of(chat())
    records = [{"toolgauge_record": 1} | each for each in (last, pair(completion("A title"), tools=None))]
    assert [case["messages"][0]["content"] for case in imported(records, "--tools", "tools.json")] == [ASK]


def test_a_reply_to_other_instructions_than_the_last_is_no_key(imported):
    def turn(instructions):
        asked = {"kind": "request", "instructions": instructions, "parts": [part("user-prompt", instructions)]}
        return [asked, {"kind": "response", "parts": [part("text", TELL)]}]

    (case,) = imported([chat(messages=[*turn("Never call."), *turn("Call freely.")])])
    assert (case["system"], len(case["messages"])) == ("Call freely.", 3)


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("reported").glob("*.json")), ids=lambda p: p.stem)
def test_a_reported_fault_gets_its_right_cases(cli, imported, path):
    for variant in json.loads(path.read_text())["variants"].values():
        if variant.get("or_skips"):
            assert len(imported([chat(), *(each | {"tools": variant["tools"]} for each in variant["log"])])) == 2
            assert "toolUse" in imported.said
            continue
        assert sum(bool(case["expect"]) for case in imported(variant["log"])) == variant["imported"]
        bound = bound_task("cases", file="cases.jsonl")
        for trial in variant["trials"]:
            moves = [[ToolCall(*call) for call in reply] for reply in trial["replies"]]
            assert score_of(bound, bound.example(1, 0), *moves).success == trial["right"]


def test_a_catalog_that_is_one_page_is_refused(cli):
    Path("log.jsonl").write_text(json.dumps(chat()))
    Path("tools.json").write_text(json.dumps({"result": {"tools": [WEATHER], "nextCursor": "2"}}))
    assert "one page of a longer list" in cli("import", "log.jsonl", "--tools", "tools.json", code=2)


def test_a_file_with_no_expected_reply_says_so_and_its_run_does_not_exit_0(cli, imported, server):
    imported([chat(messages=[say("user", ASK)])])
    assert "No case has an expected reply" in imported.said
    run = [*server.overrides, *SMALL, "task=cases", "task.cases.file=cases.jsonl", "rollout.preflight=false"]
    assert "No turn that got a reply has an expected one" in cli("run", *run, code=2)
    assert "No turn that got a reply has an expected one" in cli("run", "-m", *run, "seed=1,2", "out=sweep", code=2)


TEXTS = st.sampled_from(
    [
        "",
        " ",
        "Hi",
        "prompt.txt",
        "log.jsonl",
        "no",
        "07:45",
        "${x}",
        "é\x85\u2028\0",
        "a\n b ",
        "so it is said in many words",
        "<tool_response>",
    ]
)
VALUES = st.recursive(
    st.one_of(TEXTS, st.sampled_from([None, True, 1, 1.5, 10**30, float("inf")])),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "$any", "$rest", ""]), inner, max_size=2)
    ),
    max_leaves=3,
)
SCHEMAS = [
    {},
    {"type": "string", "pattern": "^so .* words$"},
    {"type": "string", "minLength": 20},
    {"type": ["string", "null"]},
    {"type": "array", "uniqueItems": True},
    {"not": {"type": "string", "maxLength": 25}},
]
CALLS = st.builds(
    lambda given: {"name": "f", "arguments": given}, st.dictionaries(st.sampled_from("ab"), VALUES, max_size=2)
)
TURNS = st.one_of(
    st.builds(lambda role, text: [say(role, text)], st.sampled_from(["user", "assistant", "system", "tool"]), TEXTS),
    st.builds(lambda text: [say("user", "Go"), say("assistant", text)], TEXTS),
    st.builds(
        lambda calls, result: [
            say("user", "Do"),
            say("assistant", "", tool_calls=calls),
            *[say("tool", result)] * len(calls),
        ],
        st.lists(CALLS, min_size=1, max_size=2),
        VALUES,
    ),
)
RECORDS = st.builds(
    lambda system, turns, schema, required: {
        "system": system,
        "messages": [each for turn in turns for each in turn],
        "tools": [tool("f", required, a=schema)],
    },
    TEXTS | st.just("Rule. " * 200),
    st.lists(TURNS, max_size=4),
    st.sampled_from(SCHEMAS),
    st.sampled_from([(), ("a",)]),
)


@pytest.mark.slow
@settings(max_examples=sample_size(50, thorough=250))
@given(st.lists(RECORDS, max_size=3), st.sampled_from(["cases.jsonl", "cases.json", "cases.yaml"]))
def test_whatever_is_imported_can_be_run_and_its_own_replies_pass(records, name):
    Path("log.jsonl").write_text("".join(json.dumps(each) + "\n" for each in [*records, chat()]))
    assert main(["import", "log.jsonl", "--force", "-o", name]) == 0
    assert main(["import", "log.jsonl", "--force"]) == 0
    bound = bound_task("cases", file=name)
    examples = list(bound.examples([1]))
    assert len(examples) == len(lines_of())
    for example in (each for each in examples if each.judged):
        step = example.key["steps"][0]
        calls = [ToolCall(c["name"], c["arguments"]) for c in step.get("sample") or step.get("calls", ())]
        assert score_of(bound, example, calls or "Fine.").success


def test_a_reply_with_more_calls_than_a_case_may_have_is_skipped(imported):
    assert len(imported([chat(), pair(completion(calls=[("weather", ARGUMENTS)] * 101))])) == 2
    assert "over 100 calls" in imported.said
