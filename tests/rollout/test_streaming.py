import json
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support.cases import tool
from support.runs import SMALL, scores
from support.server import agent, event_stream, events_of, patchy
from support.sizes import sample_size
from support.stages import play_and_score

from toolgauge.conversation.faults import Fault
from toolgauge.conversation.reply import read_message, read_reply
from toolgauge.conversation.stream import Stream

ONE = [*SMALL, "tool_mode=auto", "task.coherence.num_examples=1", "rollout.preflight=false", "rollout.stream=true"]


def test_a_stream_gives_the_same_scores_and_the_time_to_the_first_token(cli, server):
    server.respond = patchy
    said = cli("run", "-m", "--all", *server.overrides, *SMALL[1:], "rollout.stream=false,true")
    whole, streamed = (f"out/rollout.stream={value}" for value in ("False", "True"))
    # A reply is stored as it came, so only the checksums may differ.
    assert scores(streamed).drop(columns="turn_checksum").equals(scores(whole).drop(columns="turn_checksum"))
    assert said.startswith("PASS")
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
    assert assembled(parts) == [("f", "{}"), ("g", "{}")]


def streamed(parts, *reasons):
    choices = [*({"delta": {"tool_calls": [each]}} for each in parts), *({"finish_reason": each} for each in reasons)]
    return [{"choices": [choice]} for choice in choices]


def read(parts, *reasons):
    stream = Stream(["f", "g", "get_tide"])
    for event in streamed(parts, *reasons):
        stream.add_event(b"data", json.dumps(event).encode())
    return read_reply(200, json.dumps(stream.body()).encode(), 100)


def assembled(parts):
    """None for a fault of the server."""
    outcome = read(parts, "tool_calls")
    if isinstance(outcome, Fault):
        assert outcome.kind == "server_error"
        return None
    return [(call.name, call.raw) for call in outcome.step.calls]


@pytest.mark.parametrize(
    ("parts", "calls"),
    [
        ([part("f", "", index=0), part("g", "{}", index=0)], [("f", ""), ("g", "{}")]),
        ([part("f", "{a", index=0, id="a"), part("g", "{}", index=0, id="a")], [("f", "{a"), ("g", "{}")]),
        ([part("get", id="a"), part("_ti"), part("de", "{}")], [("get_tide", "{}")]),
        ([part(id="a", index=0), part("f", "{}", index=0)], [("f", "{}")]),
        ([part("f", {"a": 1}), part("f", {"a": 2})], [("f", '{"a": 1}'), ("f", '{"a": 2}')]),
        ([part("f", "{", id="a"), part(None, '{"a"'), part(None, '{"a":1}')], [("f", '{"a":1}')]),
        ([part("made", ""), part("up", "{}")], None),
        ([part(None, "{}", index=0)], None),
        ([part("f", '{"a":1}', index=0, id="a"), part("f", '{"a":2}', index=0, id="a")], None),
        ([part("f", "{", index=0, id="a"), part("g", "{", index=1, id="b"), part(None, "}", index=2)], None),
        ([part("f", '{"a":1}', index=0, id="a"), part(None, '{"a":2}', index=1)], None),
    ],
)
def test_deltas_are_read_only_where_their_meaning_is_certain(parts, calls):
    assert assembled(parts) == calls


def test_a_later_stop_does_not_undo_a_cut():
    assert read([part("f", "{}")], "length", "stop").cut_off
    assert read([part("f", "{}")], "stop", "length").cut_off
    assert read([part("f", "{}")], "content_filter", "stop").kind == "filtered"
    assert not read([part("f", "{}")], "tool_calls", "stop").cut_off


USUAL = {"index": "own", "id": "first", "name": "first", "braces": False, "again": None}
WAYS = {
    "index": ["own", "shared", "none", "drifting"],
    "id": ["first", "every", "none", "shared", "fresh"],
    "name": ["first", "every"],
    "braces": [False, True],
    "again": [None, "plain", "encoded"],
}


def deltas_of(calls, **way):
    """Each call is a name and the pieces of its arguments."""
    way, parts = USUAL | way, []
    for number, (name, pieces) in enumerate(calls):
        again = {"plain": ["".join(pieces)], "encoded": [json.dumps("".join(pieces))]}.get(way["again"], [])
        for at, piece in enumerate(["{}" * way["braces"], *pieces, *again]):
            is_headed = at in (0, len(pieces) + 1)
            index = {"own": number, "shared": 0, "drifting": len(parts)}.get(way["index"])
            ids = {"first": is_headed and f"c{number}", "every": f"c{number}", "shared": "c", "fresh": f"d{len(parts)}"}
            named = name if is_headed or way["name"] == "every" else None
            parts.append(part(named, piece, index=index, id=ids.get(way["id"]) or None))
    return parts


@st.composite
def cut_calls(draw):
    values = st.recursive(
        st.text('a{}" ', max_size=3) | st.just(1),
        lambda each: st.fixed_dictionaries({}, optional={"k": each}),
        max_leaves=3,
    )
    text = json.dumps(draw(st.fixed_dictionaries({}, optional={"a": values, "b": values})))
    text = draw(st.sampled_from([text, text, text, text[:-1], text[:-1] + ",}"]))  # the last two are the model's fault
    cuts = sorted(draw(st.sets(st.integers(1, len(text)), max_size=4)) | {0, len(text)})
    return draw(st.sampled_from("fg")), [text[start:end] for start, end in pairwise(cuts)]


def meaning(calls):
    return [(name, read_message({"function_call": {"arguments": text}}).calls[0].arguments) for name, text in calls]


def has_a_broken_call(calls):
    return any(arguments is None for _, arguments in calls)


@settings(max_examples=sample_size(300, thorough=1000))
@given(
    st.lists(cut_calls(), min_size=1, max_size=3),
    st.fixed_dictionaries({name: st.sampled_from(options) for name, options in WAYS.items()}),
)
def test_however_calls_are_cut_they_come_out_the_same_or_the_server_is_at_fault(calls, way):
    # A whole object under a name, and a new id or index, is byte for byte what a sound server sends for another call.
    looks_new = way["id"] == "fresh" or (way["id"], way["index"]) == ("none", "drifting")
    assume(not (looks_new and (way["again"] or way["name"] == "every")))
    # Nor can an opening `{}` be told from a call without arguments, where nothing else parts two calls.
    assume(not (way["id"] == "shared" and way["name"] == "every" and any(cut == ["{}"] for _, cut in calls[:-1])))
    found, made = assembled(deltas_of(calls, **way)), meaning((name, "".join(pieces)) for name, pieces in calls)
    assert found is None or meaning(found) == made or all(map(has_a_broken_call, (made, meaning(found))))


@given(
    st.lists(cut_calls(), min_size=1, max_size=3), st.sampled_from([(key, each) for key in WAYS for each in WAYS[key]])
)
def test_sound_calls_are_put_together_whichever_one_habit_a_server_has(calls, habit):
    made = meaning((name, "".join(pieces)) for name, pieces in calls)
    assume(dict([habit]).items() <= USUAL.items() or all(arguments for _, arguments in made))
    assert meaning(assembled(deltas_of(calls, **dict([habit])))) == made


@pytest.mark.parametrize(
    "way", [{"braces": True}, {"index": "drifting"}, {"id": "every", "again": "encoded"}, {"name": "every"}], ids=str
)
def test_the_model_is_not_blamed_for_a_reported_stream(server, way):
    def respond(request):
        port = "Brest" if "Brest" in request["messages"][-1]["content"] else "Derry"
        return event_stream(streamed(deltas_of([("get_tide", ['{"po', 'rt": "', port + '"}'])], **way), "tool_calls"))

    cases = [
        {"user": f"Tide at {port}?", "expect": [{"name": "get_tide", "arguments": {"port": port}}]}
        for port in ("Brest", "Cork")
    ]
    Path("c.json").write_text(json.dumps({"tools": [tool("get_tide", port={"type": "string"})], "cases": cases}))
    server.respond = respond
    own = [each for each in ONE if not each.startswith("task")]
    play_and_score(*server.overrides, *own, "task=cases", "task.cases.file=c.json")
    assert sorted(scores()["failed_at"].fillna("")) == ["", "arguments"]
