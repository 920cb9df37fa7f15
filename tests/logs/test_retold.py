"""An app that always requires a call, ends with a tool of its own, and retells earlier calls as text."""

import pytest
from support.cases import tool
from support.logs import ARGUMENTS, ASK, WEATHER, say
from support.server import completion

TOOLS = [WEATHER, tool("finish", answer={"type": "string"})]
RETOLD = say("assistant", f"I called: [{{'function': {{'name': 'weather', 'arguments': {ARGUMENTS}}}}}]")
ASKED = say("user", ASK)


def exchange(messages, name, arguments):
    request = {"messages": messages, "tools": TOOLS, "tool_choice": "required"}
    return {"toolgauge_record": 1, "request": request, "response": completion(calls=[(name, arguments)])}


def conversation(*later_history):
    return [exchange([ASKED], "weather", ARGUMENTS), exchange(list(later_history), "finish", {"answer": "Cold"})]


def test_each_request_is_a_case_that_is_asked_as_it_was_sent_and_they_form_one_cluster(imported):
    history = [ASKED, RETOLD, say("user", "Result:\n3 degrees")]
    first, second = imported(conversation(*history))
    assert (first["tool_choice"], second["tool_choice"]) == ("required", "required")
    assert (second["messages"], second["expect"][0]["name"]) == (history, "finish")
    assert first["cluster"] == second["cluster"]


@pytest.mark.parametrize(
    "history",
    [[ASKED, RETOLD, say("user", "Call id: 7\nError: no such city")], [say("user", f"{ASK}\nError:\nno such city")]],
)
def test_a_call_whose_error_is_retold_is_no_key(imported, history):
    assert [case["expect"][0]["name"] for case in imported(conversation(*history))] == ["finish"]
    assert "the result of the recorded call was an error" in imported.said


def test_a_reply_that_is_itself_a_call_as_text_is_still_no_key(imported):
    as_text = {"toolgauge_record": 1, "request": {"messages": [ASKED], "tools": TOOLS}, "response": RETOLD}
    assert len(imported([as_text, exchange([say("user", "And?")], "weather", ARGUMENTS)])) == 1
    assert "a call that is still text" in imported.said
