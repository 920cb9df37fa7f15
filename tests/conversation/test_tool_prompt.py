"""How `tool_mode=prompted` shows the tools, and reads the calls."""

import json
from pathlib import Path

import pytest
from support.cases import tool
from support.runs import scores
from support.server import completion

from toolgauge.conversation.history import opening
from toolgauge.conversation.markup import count_attempts, extract_calls
from toolgauge.conversation.tool_prompt import system_prompt_with_tools

CALL = {"name": "weather", "arguments": {"city": "Oslo"}}
SCHEMA = {"type": "function", "function": {"name": "weather", "description": "Says {system}.", "parameters": {}}}


def test_one_tag_may_hold_a_list_of_calls():
    rest, calls = extract_calls(f"<tool_call>{json.dumps([CALL, CALL])}</tool_call>")
    assert (rest, [call.arguments for call in calls]) == ("", [{"city": "Oslo"}] * 2)


def test_a_list_with_one_broken_entry_is_broken():
    text = f"<tool_call>{json.dumps([CALL, 'weather'])}</tool_call>"
    assert extract_calls(text) == (text, [])
    assert count_attempts(text, ("weather",), has_called=False) == 1


@pytest.mark.parametrize("text", ["<tool_call>[]</tool_call>", "<tool_call>\n[ ]\n</tool_call>"])
def test_an_empty_list_is_no_call(text):
    assert count_attempts(text, ("weather",), has_called=False) == 0


def test_both_modes_show_the_same_schemas():
    with_response = SCHEMA | {"function": SCHEMA["function"] | {"response": {"type": "dict"}}}
    _, native = opening(None, [with_response], "auto")
    (system,), _ = opening(None, [with_response], "prompted")
    assert native == [SCHEMA]
    assert f"<tools>\n{json.dumps(SCHEMA)}\n</tools>" in system["content"]


def test_only_the_wordings_own_placeholders_are_filled():
    filled = system_prompt_with_tools("Keep {tools}.", [SCHEMA], '{tools} {"a": 1} {system}')
    assert filled == f'{json.dumps([SCHEMA])} {{"a": 1}} Keep {{tools}}.'


def test_a_users_wording_is_what_the_model_is_sent(cli, server):
    cases = [{"user": "Oslo?", "expect": [CALL]}, {"user": "A joke?", "expect": []}]
    file = {"system": "Be brief.", "tools": [tool("weather", city={"type": "string"})], "cases": cases}
    Path("cases.json").write_text(json.dumps(file))
    Path("card.txt").write_bytes("\ufeffFunctions: {tools}\r\nAnswer with a list.\r\n".encode())
    server.respond = lambda request: completion(
        f"<tool_call>{json.dumps([CALL] * ('Oslo' in str(request)))}</tool_call>"
    )
    run = [
        "run",
        *server.overrides,
        "task=cases",
        "task.cases.file=cases.json",
        "model.tool_prompt=card.txt",
        "out=out",
    ]
    assert "Add that mode" in cli(*run, code=2)
    cli(*run, "tool_mode=prompted")
    assert scores()["success"].all()
    system = server.requests[-1]["messages"][0]["content"]
    assert system.startswith('Be brief.\n\nFunctions: [{"type"')
    assert system.endswith("]\nAnswer with a list.")
    Path("card.txt").write_text("Functions: {{ tools }}")
    assert "has no place for the tools" in cli(*run, "tool_mode=prompted", code=2)
