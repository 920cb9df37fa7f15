import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pandas.io.json import ujson_loads
from support.cases import tool
from support.runs import ALL_MODES, ROOT, SMALL, scores
from support.server import completion


def exported(cli, *words):
    cli("export", "out", *words)
    return [json.loads(line) for line in cli.out.splitlines()]


def test_only_successes_are_exported_and_each_once(cli):
    cli("run", "engine=scripted", "engine.agent=always_call", *SMALL, "tool_mode=auto", "repeats=2")
    chats = exported(cli)
    assert len(chats) == scores()["success"].sum() / 2 == 8
    assert [message["role"] for message in chats[0]["messages"]] == ["system", "user", "assistant", "tool", "assistant"]
    assert chats[0]["tools"][0]["function"]["name"] == "lookup_signal"
    for flags, kind in (([], dict), (["--string-arguments"], str)):
        assert isinstance(exported(cli, *flags)[0]["messages"][2]["tool_calls"][0]["function"]["arguments"], kind)
    assert len(exported(cli, "--oracle")) == 12


def test_a_chat_never_refuses_with_the_tool_at_hand(cli):
    cli("run", "engine=scripted", *SMALL, "task=routing", "task.routing.num_examples=null")
    assert {bool(chat["tools"]) for chat in exported(cli) if "no tool for that right now" in str(chat)} == {False}


def test_a_success_with_a_call_that_failed_is_not_exported(cli):
    cli("run", "engine=scripted", "engine.agent=every_tool", *SMALL, "task=routing", "task.routing.num_examples=null")
    assert scores()["success"].any()
    assert [chat for chat in exported(cli) if '"error"' in str(chat)] == []


def test_nothing_to_export_leaves_no_file(cli):
    cli("run", "engine=scripted", "engine.agent=idle", *SMALL)
    assert "Try --oracle" in cli("export", "out", "-o", "train.jsonl", code=2)
    assert not Path("train.jsonl").exists()


@pytest.mark.engines
def test_an_export_passes_through_the_test_models_chat_template(cli):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.chat_template = (ROOT / "src/toolgauge/engines/templates/hermes.jinja").read_text()
    cli("run", "engine=scripted", *SMALL[1:], ALL_MODES)
    chats = exported(cli)
    assert len(chats) > 50
    for chat in chats:
        text = tokenizer.apply_chat_template(chat["messages"], tools=chat.get("tools"), tokenize=False)
        assert text.endswith(f"{chat['messages'][-1]['content']}<|im_end|>\n")
        for call in (call for message in chat["messages"] for call in message.get("tool_calls", ())):
            assert f"<tool_call>\n{json.dumps(call['function'], ensure_ascii=False)}\n</tool_call>" in text


def export_numbers(cli, numbers, *flags, code=0):
    cases = [{"user": f"Set {each}", "expect": [{"name": "set", "arguments": {"to": each}}]} for each in numbers]
    Path("cases.json").write_text(json.dumps({"tools": [tool("set", to={})], "cases": cases}))
    cli("run", "engine=scripted", *SMALL[1:], "task=cases", "task.cases.file=cases.json", "tool_mode=auto")
    return cli("export", "out", "-o", "train.parquet", *flags, code=code)


def test_parquet_holds_numbers_in_a_form_that_both_parsers_read_exactly(cli):
    numbers = [0.3, -0.57, 6.674e-11, 1e22, 2.0, 3, 'a "0.3" in a text']
    export_numbers(cli, numbers)
    replies = [messages[-1] for messages in pq.read_table("train.parquet")["messages"].to_pylist()]
    for parse in (json.loads, ujson_loads):
        assert repr([parse(each)["tool_calls"][0]["function"]["arguments"]["to"] for each in replies]) == repr(numbers)


@pytest.mark.parametrize("number", [10**30, 0.25891675029296335])
def test_a_row_that_datasets_would_change_is_left_out_and_counted(cli, number):
    assert "Left out 1 with a number" in export_numbers(cli, [1, number])
    assert pq.read_metadata("train.parquet").num_rows == 1
    assert "Add --string-arguments" in export_numbers(cli, [number], code=2)
    assert "Exported 1 different" in export_numbers(cli, [number], "--string-arguments")


def test_calls_that_differ_only_in_the_order_of_their_arguments_are_one_transcript(cli, server):
    case = {"user": "Set it", "expect": [{"name": "set", "arguments": {"a": 1, "b": 2}}]}
    Path("cases.json").write_text(json.dumps({"tools": [tool("set", a={}, b={})], "cases": [case]}))
    orders = [{"a": 1, "b": 2}, {"b": 2, "a": 1}]
    server.respond = lambda request: completion(calls=[("set", orders.pop())])
    words = ["task=cases", "task.cases.file=cases.json", "tool_mode=auto", "repeats=2", "sampling.temperature=1.0"]
    cli("run", *server.overrides, *SMALL[1:], *words, "rollout.preflight=false")
    assert (len(exported(cli)), len(exported(cli, "--string-arguments"))) == (1, 2)
