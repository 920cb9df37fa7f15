import json
from pathlib import Path

import pandas as pd
import pytest
from support.runs import SMALL, scores
from support.server import agent, event_stream, events_of, patchy

from toolgauge.conversation.stream import Stream

ONE = [*SMALL, "tool_mode=auto", "task.coherence.num_examples=1", "rollout.preflight=false", "rollout.stream=true"]


@pytest.mark.slow
def test_a_stream_gives_the_same_scores_and_the_time_to_the_first_token(cli, server):
    server.respond = patchy
    said = cli("run", "-m", "--all", *server.overrides, *SMALL[1:], "rollout.stream=false,true")
    whole, streamed = (f"out/rollout.stream={value}" for value in ("False", "True"))
    assert scores(streamed).equals(scores(whole))
    assert "0 / 0" in said
    timings = pd.read_parquet(Path(streamed, "reports/timings.parquet"))
    assert (timings["first_token_s"] <= timings["latency_s"]).all()
    assert ["first token" in cli("show", run, "--all") for run in (streamed, whole)] == [True, False]


@pytest.mark.parametrize(
    "damage",
    [
        lambda events: events[:3],
        lambda events: [*events[:3], "[DONE]"],
        lambda events: [*events[:3], '{"choices": [', *events[3:]],
        lambda events: [*events[:3], {"error": {"message": "the worker died", "code": 503}}, *events[3:]],
    ],
)
def test_a_stream_that_breaks_off_is_the_servers_fault(cli, server, damage):
    server.respond = lambda request: event_stream(damage(events_of(agent("oracle")(request))))
    cli("run", *server.overrides, *ONE, "rollout.max_retries=1", code=3)
    assert scores()["status"].tolist() == ["server_error"]
    assert server.requests[1] == server.requests[0]


def part(name=None, arguments=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


@pytest.mark.parametrize(
    "parts",
    [
        [
            part("f", "", index=0, id="a"),
            part("g", "{", index=1, id="b"),
            part(None, "{}", index=0),
            part("", "}", index=1),
        ],
        [part("f", "{}", index=0, id="a"), part("g", "{}", index=0, id="b")],
        [part("f", "{", id="a"), part("f", "}", id="a"), part("g", "{}", id="b")],
        [part("f", "{"), part("f", "}"), part("f", ""), part("g", "{}")],
    ],
    ids=["interleaved", "one index for all", "no index, and the name again", "no index and no id"],
)
def test_calls_are_put_together_from_their_deltas(parts):
    stream = Stream()
    for choice in [*({"delta": {"tool_calls": [each]}} for each in parts), {"finish_reason": "tool_calls"}]:
        stream.add_line(b"data: " + json.dumps({"choices": [choice]}).encode())
    calls = stream.body()["choices"][0]["message"]["tool_calls"]
    assert [call["function"] for call in calls] == [{"name": name, "arguments": "{}"} for name in "fg"]
