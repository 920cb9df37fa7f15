"""What `record` writes of one exchange."""

import json

import pytest
from support.logs import ASK, FUNCTION, WEATHER, say

from toolgauge.logs.recorder.exchange import ProxiedExchange

WORDS = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Let me look."}]}
CALL = {"type": "function_call", "call_id": "c1", **FUNCTION}


def recorded(events, **fields):
    exchange = ProxiedExchange("responses", {}, {})
    exchange.add_to_request(json.dumps({"input": [say("user", ASK)], "tools": [WEATHER], **fields}).encode())
    exchange.begin_response(200, {"Content-Type": "text/event-stream"})
    exchange.add_to_response("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())
    return json.loads(exchange.line())


def item(stage, value):
    return {"type": f"response.output_item.{stage}", "item": value}


def completed(*items):
    return {"type": "response.completed", "response": {"output": list(items)}}


def test_every_field_of_a_request_is_kept_but_its_keys():
    fields = {"guided_choice": ["yes"], "new_field": 1, "max_tokens": 5}
    remote = [{"url": "https://example.invalid", "authorization_token": "open-sesame"}]
    line = recorded([completed(WORDS)], **fields, mcp_servers=remote, api_key="open-sesame")
    assert fields.items() <= line["request"].items()
    assert "open-sesame" not in json.dumps(line)


@pytest.mark.parametrize("repeated", [[], [WORDS], [WORDS, CALL]])
def test_a_streamed_call_is_kept_whatever_the_last_event_repeats(repeated):
    events = [item("done", WORDS), item("added", CALL), item("done", CALL), completed(*repeated)]
    assert recorded(events)["response"]["output"] == [WORDS, CALL]


def test_a_call_that_was_begun_and_is_nowhere_whole_fails_the_exchange():
    assert "never finished" in recorded([item("added", CALL), completed(WORDS)])["response"]["error"]["message"]
