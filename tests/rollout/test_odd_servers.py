"""Servers as public bug reports describe them. The replies are model-written, with invented values."""

import json
import re
import shlex
from pathlib import Path

import pytest
from aiohttp import web
from support.runs import SMALL, report, scores, turns
from support.server import FakeServer, agent, completion
from support.stages import play_and_score

from toolgauge.conversation.markup import count_attempts, split_reasoning
from toolgauge.io.proxy import proxy_for

SOUND = agent("oracle")
ONE = [*SMALL, "tool_mode=auto", "task.coherence.num_examples=1"]
QUIET = [*ONE, "rollout.preflight=false"]


def at_first(server, reply):
    server.respond = lambda request: reply if len(server.requests) == 1 else SOUND(request)


@pytest.mark.parametrize(
    "words",
    [
        "error parsing tool call: raw='{', err=ran out",
        "XML syntax error on line 3: element <parameter> closed by </function>",
        "expected element type <function> but have <parameter>",
        "invalid character ']' after object key:value pair",
        "unexpected end of JSON input",
        "EOF",
        "Failed to parse tool call: invalid value at config",
        "Expecting ',' delimiter: line 1 column 20 (char 19)",
    ],
)
def test_a_parsers_complaint_is_the_models_failure_and_is_never_drawn_again(server, words):
    at_first(server, (500, {"error": {"message": words, "type": "api_error"}}))
    play_and_score(*server.overrides, *QUIET)
    assert (scores()["status"].tolist(), len(server.requests)) == (["unparsable"], 1)


def half(**fields):
    return {"choices": [{"index": 0, "message": {"role": "assistant", "content": "I will look th"}, **fields}]}


@pytest.mark.parametrize(
    "reply",
    [
        (500, {"error": "something that nobody has seen"}),
        (500, {"error": "failed to parse the upstream's response"}),
        (500, {"error": "model runner has unexpectedly stopped: unexpected EOF"}),
        {"error": {"code": 502, "message": "the upstream went away"}},
        (500, {"error": "Unexpected token '<', \"<html>\" is not valid JSON"}),
        (500, {"error": "tool call service temporarily unavailable"}),
        {"choices": []},
        half(finish_reason="network_error"),
        half(finish_reason="stop", error={"code": 502, "message": "the upstream went away"}),
    ],
)
def test_a_servers_fault_is_retried_and_the_second_chance_is_reported(cli, server, reply):
    at_first(server, reply)
    run = ["run", *server.overrides, *QUIET, "model.revision=v1"]
    assert "1 replies came only after a 5xx" in cli(*run)
    assert scores()["success"].all()
    cli(*run)
    assert (report("run")["traffic"]["replies_after_5xx"], report("run")["traffic"]["requests"]) == (1, 0)


DIALECTS = [
    '<tool_call>{{"name": "{tool}", "arguments": {{"{key}": "{value}"}}}}</tool_call>',
    '<|tool_call_start|>[{tool}({key}="{value}")]<|tool_call_end|>',
    '<|tool_call>call:{tool}{{{key}:<|"|>{value}<|"|>}}<tool_call|>',
    '[TOOL_CALLS]{tool}[ARGS]{{"{key}": "{value}"}}',
    "<tool_call>{tool}<arg_key>{key}</arg_key><arg_value>{value}</arg_value></tool_call>",
    '<|never_seen|>{tool}<|with|>{{"{key}": "{value}"}}<|over|>',
    "<{tool}><{key}>{value}</{key}></{tool}>",
]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_call_left_as_text_stops_the_preflight_and_counts_as_an_attempt(cli, server, dialect):
    def as_text(request):
        reply = SOUND(request)
        for call in reply["choices"][0]["message"].get("tool_calls", ()):
            ((key, value),) = json.loads(call["function"]["arguments"]).items()
            return completion(dialect.format(tool=call["function"]["name"], key=key, value=value))
        return reply

    server.respond = as_text
    assert "tool parser is missing or wrong" in cli("run", *server.overrides, *ONE, code=3)
    play_and_score(*server.overrides, *QUIET)
    assert scores()[["failed_at", "call_attempts"]].values.tolist() == [["call", 1]]


@pytest.mark.parametrize(
    ("text", "has_called", "attempts"),
    [
        ('Action: play\nAction Input: {"id": "p7"}', True, 1),
        ("@play id=p7", False, 1),
        ("Sure, I can play (example: jazz).", False, 0),
        ("play(id: p7)", False, 1),
        ("I could play it. Which one: {rain, sun}?", False, 0),
        ('The result of play: {"playing": true}', True, 0),
        ("Use <b>play</b> to start it.", False, 0),
    ],
)
def test_a_tools_name_is_an_attempt_only_with_arguments_after_it(text, has_called, attempts):
    assert count_attempts(text, ("play",), has_called=has_called) == attempts


@pytest.mark.parametrize(
    "content",
    [
        "<|channel|>analysis<|message|>Draft<|end|><|start|>assistant<|channel|>final<|message|>Answer<|return|>",
        "analysisDraftassistantfinalAnswer",
        "<|channel>thought\nDraft<channel|>Answer",
        "<|START_THINKING|>Draft<|END_THINKING|>Answer",
        "\u25c1think\u25b7Draft\u25c1/think\u25b7Answer",
        "<reasoning>Draft</reasoning>Answer",
        "Here is my thought process: Draft Here is my response: Answer",
    ],
)
def test_reasoning_is_never_the_answer(content):
    assert split_reasoning(content) == ("Answer", "Draft")


@pytest.mark.parametrize("content", ["analysis shows 3", "Use the `<thinking>` tag. The answer is 5"])
def test_a_reply_that_only_speaks_of_reasoning_stays_whole(content):
    assert split_reasoning(content) == (content, "")


def test_reasoning_that_cannot_be_found_is_named(cli, server):
    assert "no reasoning can be told from the answer" in cli("doctor", *server.overrides, *ONE, "model.thinking=true")


def cutting(window):
    """Drops the oldest messages but the system's until the rest fit, and reports what it kept."""

    def respond(request):
        kept = list(request["messages"])
        while len(json.dumps(kept)) // 4 > window and len(kept) > 2:
            del kept[1]
        return SOUND(request) | {"usage": {"prompt_tokens": len(json.dumps([kept, request.get("tools")])) // 4}}

    return respond


def test_a_prompt_that_is_cut_in_silence_stops_the_run(cli, server):
    long = ["run", *server.overrides, *SMALL, "task=analysis", "shots=8", "task.analysis.max_rows=20"]
    server.respond = cutting(2048)
    assert "cuts the longest analysis prompt" in cli(*long, code=3)
    server.respond = cutting(100_000)
    cli(*long)


def test_a_prompt_that_is_cut_later_in_a_turn_is_not_scored(cli, server):
    def respond(request):
        is_last = "Compute" in str(request) and request["messages"][-1]["role"] == "tool"
        return cutting(0 if is_last else 100_000)(request) | ({"usage": {"prompt_tokens": 9}} if is_last else {})

    server.respond = respond
    assert "the server cut the prompt" in cli("run", *server.overrides, *ONE, code=3)
    assert scores()["success"].isna().all()


def refusing(is_bad, words, respond=SOUND):
    error = 400, {"error": {"message": words, "type": "invalid_request_error"}}
    return lambda request: error if any(map(is_bad, request["messages"])) else respond(request)


def test_an_empty_reply_never_goes_back_to_the_server_empty(server):
    server.respond = refusing(lambda m: not (m["content"] or m.get("tool_calls")), "no content", agent("idle"))
    play_and_score(*server.overrides, *SMALL, "task=routing")
    assert scores()["success"].tolist() == [False] * 8


def thinking_aloud(request):
    reply = SOUND(request) if "tools" in request else completion("Hello.")
    reply["choices"][0]["message"]["reasoning_content"] = "Hm."
    return reply


@pytest.mark.parametrize(
    ("is_bad", "words", "rewrite"),
    [
        (lambda message: message["content"] == "", "text content must be non-empty", "null_for_no_text"),
        (lambda message: "reasoning_content" in message, "reasoning_content is unsupported", "no_reasoning_sent_back"),
    ],
)
def test_a_history_that_a_strict_server_refuses_is_written_another_way(server, is_bad, words, rewrite):
    server.respond = refusing(is_bad, words, thinking_aloud)
    play_and_score(*server.overrides, *QUIET)
    assert (scores()["success"].all(), report("run")["traffic"]["history_rewrites"]) == (True, [rewrite])


def test_recorded_ids_and_empty_results_are_written_another_way_too(server):
    call = {"id": "call_0123456789abc", "function": {"name": "f", "arguments": "{}"}}
    messages = [{"role": "user", "content": "Go"}, {"role": "assistant", "tool_calls": [call]}, {"role": "tool"}]
    Path("cases.jsonl").write_text(json.dumps({"tools": [{"name": "f"}], "messages": messages, "expect": []}))
    ids = refusing(
        lambda m: len(m.get("tool_call_id", "9 letters")) != 9, "bad tool call id", lambda _: completion("Ok")
    )
    server.respond = refusing(lambda m: m["role"] == "tool" and not m["content"], "content is empty", ids)
    play_and_score(*server.overrides, *SMALL, "task=cases", "task.cases.file=cases.jsonl", "rollout.preflight=false")
    assert report("run")["traffic"]["history_rewrites"] == ["no_empty_results", "short_call_ids"]


@pytest.mark.parametrize("preflight", ["true", "false"])
@pytest.mark.parametrize(
    ("on_call", "field"), [(False, "reasoning_content"), (False, "state"), (True, "extra_content")]
)
def test_fields_that_a_server_wants_back_are_sent_back(server, on_call, field, preflight):
    def holders(message):
        return message.get("tool_calls", ()) if on_call else [message] * ("tool_calls" in message)

    def signing(request):
        reply = SOUND(request)
        for holder in holders(reply["choices"][0]["message"]):
            holder[field] = "signed"
        return reply

    server.respond = refusing(lambda m: any(each.get(field) != "signed" for each in holders(m)), "not signed", signing)
    play_and_score(*server.overrides, *ONE, f"rollout.preflight={preflight}")
    assert scores()["success"].all()


def test_without_the_preflight_the_advice_for_each_refused_field_makes_the_run_succeed(cli, server):
    refusals = {
        "chat_template_kwargs": {"error": {"message": "Unknown argument: chat_template_kwargs"}},
        "max_tokens": {"error": {"message": "Use 'max_completion_tokens', not 'max_tokens'.", "param": "max_tokens"}},
        "seed": {"detail": [{"loc": ["body", "seed"], "msg": "Extra inputs are not permitted"}]},
    }
    server.respond = lambda r: next(((400, body) for field, body in refusals.items() if field in r), None) or SOUND(r)
    overrides = []
    for _ in refusals:
        said = cli("run", *server.overrides, *QUIET, *overrides, code=3)
        overrides += shlex.split(re.search(r"Add: (.*)", said)[1])
    play_and_score(*server.overrides, *ONE, *overrides, "sampling.extra_body.top_k=20")
    assert (server.requests[-1]["max_completion_tokens"], server.requests[-1]["top_k"]) == (4096, 20)
    assert "cannot change the field messages" in cli("run", "sampling.omit=[messages]", code=2)


def test_extra_fields_and_streaming_are_part_of_the_journals_key(server):
    for overrides in ([], ["sampling.extra_body={top_k:1}"], ["sampling.omit=seed"], ["rollout.stream=true"]):
        for requests in (2, 0):
            play_and_score(*server.overrides, *QUIET, "model.revision=v1", *overrides)
            assert report("run")["traffic"]["requests"] == requests


def test_a_server_that_streams_by_default_is_told_not_to(server):
    server.streams_by_default = True
    play_and_score(*server.overrides, *ONE)
    assert {request["stream"] for request in server.requests} == {False}


def test_a_large_reply_is_stored_and_one_past_the_limit_is_not_read(cli, server, monkeypatch):
    server.respond = lambda request: completion("word " * 250_000)
    play_and_score(*server.overrides, *QUIET)
    assert len(turns()[0]["steps"][0]["text"]) == 1_250_000

    async def endless(request):
        response = web.StreamResponse()
        await response.prepare(server.http)
        while True:
            await response.write(b" " * (1 << 20))

    server.respond = endless
    assert "over the limit of 16 MiB" in cli("run", *server.overrides, *QUIET, code=3)


KEY = "sk/Secret+0123456789=="


@pytest.mark.parametrize("echo", [KEY, KEY.replace("/", "\\/"), KEY.replace("+", "\\u002B"), KEY.replace("/", "%2f")])
def test_a_key_that_the_server_echoes_reaches_no_file_and_no_terminal(cli, server, monkeypatch, echo):
    monkeypatch.setenv("MY_KEY", KEY)
    server.respond = lambda request: web.Response(status=400, text=f'{{"error": "bad request from {echo}"}}')
    said = cli("run", *server.overrides, *QUIET, "engine.api_key_env=MY_KEY", code=3)
    assert "bad request from [key]" in said
    assert "Secret" not in said + str(turns()) + str(report("run")) + Path("out/reports/report.html").read_text()


def test_a_key_in_the_path_reaches_no_file_and_no_terminal(cli):
    with FakeServer(prefix="/Secret0123456789") as server:
        sweep = f"engine.base_url={server.url},{server.url}/"
        said = cli("run", "-m", *server.overrides, *ONE, sweep) + cli("doctor", *server.overrides[:2])
        said += cli("doctor", *server.overrides, f"engine.base_url={server.url[:-1]}", code=3)
    assert "/[key]/v1" in said
    stored = [f"{path} {path.read_bytes() if path.is_file() else ''}" for path in Path().rglob("*")]
    assert [text[:80] for text in [said, *stored] if "Secret" in text] == []


def test_a_proxy_carries_an_endpoints_traffic_and_never_loopback(server, monkeypatch):
    proxy = f"http://127.0.0.1:{server.port}"
    for name, value in {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": ".direct.invalid"}.items():
        monkeypatch.setenv(name, value)
    play_and_score("engine=endpoint", "engine.base_url=http://model.invalid/v1", *ONE)
    assert server.http.host == "model.invalid"
    hosts = ("model.invalid", "a.direct.invalid", "127.0.0.2:8000", "localhost", "[::1]")
    assert [proxy_for(f"https://{host}/v1") for host in hosts] == [proxy, None, None, None, None]
