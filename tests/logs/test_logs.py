"""`toolgauge import`. The small logs here are model-written."""

import json
import shlex
from pathlib import Path

import pytest
from support.cases import lines_of
from support.logs import ARGUMENTS, ASK, FUNCTION, TELL, WEATHER, WRITTEN, chat, part, say
from support.runs import SMALL, scores, turns
from support.server import completion, patchy
from support.tasks import bound_task

from toolgauge.core.catalog import read_catalog
from toolgauge.logs.records import ReadOptions, read_log

HERMES = (
    f"Be brief. Your tools are in <tools></tools> tags:\n<tools>\n{json.dumps(WEATHER)}\n</tools>\n"
    "Call one in <tool_call></tool_call> tags."
)
FORMS = {
    "legacy": {
        "functions": [WEATHER],
        "messages": [
            *chat()["messages"][:2],
            say("assistant", None, function_call=FUNCTION),
            say("function", "3", name="weather"),
            say("assistant", TELL),
        ],
    },
    "pair": {"request": chat(messages=chat()["messages"][:-1]), "response": completion(TELL)},
    "responses": {
        "request": {"instructions": "Be brief.", "input": ASK, "tools": [WEATHER | {"type": "function"}]},
        "response": {
            "output": [
                {"type": "reasoning", "summary": []},
                {"type": "function_call", "call_id": "c", **FUNCTION},
                {"type": "function_call_output", "call_id": "c", "output": "3"},
                say("assistant", [{"type": "output_text", "text": TELL}], type="message"),
            ]
        },
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "tools": [{"name": "weather", "input_schema": WEATHER["parameters"]}],
        "messages": [
            say("user", ASK),
            say(
                "assistant",
                [{"type": "thinking"}, {"type": "tool_use", "id": "t", "name": "weather", "input": ARGUMENTS}],
            ),
            say("user", [{"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "3"}]}]),
            say("assistant", TELL),
        ],
    },
    "sharegpt": {
        "system": "Be brief.",
        "tools": json.dumps([WEATHER]),
        "conversations": [
            {"from": who, "value": text}
            for who, text in (("human", ASK), ("function_call", WRITTEN), ("observation", "3"), ("gpt", TELL))
        ],
    },
    "hermes": [
        say("system", HERMES),
        say("user", ASK),
        say("assistant", f"<think>Look it up.</think><tool_call>\n{WRITTEN}\n</tool_call>"),
        say("user", "<tool_response>\n3\n</tool_response>"),
        say("assistant", TELL),
    ],
    "langchain": {
        "tools": [WEATHER],
        "messages": [
            {"type": "system", "data": {"content": "Be brief."}},
            {"lc": 1, "id": ["langchain", "HumanMessage"], "kwargs": {"content": ASK}},
            {
                "type": "ai",
                "content": [{"type": "tool_use", "id": "t", "name": "weather", "input": ARGUMENTS}],
                "tool_calls": [{"id": "t", "name": "weather", "args": ARGUMENTS}],
            },
            {"type": "tool", "content": "3", "tool_call_id": "t", "status": "success"},
            {"type": "AIMessageChunk", "content": TELL, "response_metadata": {"finish_reason": "stop"}},
        ],
    },
    "pydantic-ai": {
        "tools": [WEATHER],
        "history": [
            {"kind": "request", "parts": [part("system-prompt", "Be brief."), part("user-prompt", ASK)]},
            {
                "kind": "response",
                "parts": [part("thinking", "Hm."), part("tool-call", tool_name="weather", args=ARGUMENTS)],
            },
            {"kind": "request", "parts": [part("tool-return", 3, tool_name="weather")]},
            {"kind": "response", "parts": [part("text", TELL)]},
        ],
    },
    "a namespace": chat(tools=[{"type": "namespace", "name": "sky", "tools": [WEATHER | {"type": "function"}]}]),
    "NaN where it does not matter": chat(cost=float("nan"), response=float("nan")),
    "another key": {"traj": chat()["messages"], "tools": [WEATHER]},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cases(imported, form):
    plain, other = imported([chat()]), imported([FORMS[form]])
    assert [case["expect"] for case in plain] == [[{"name": "weather", "arguments": ARGUMENTS}], []]
    assert [(case["id"], case["cluster"], case["expect"]) for case in other] == [
        (case["id"], plain[0]["cluster"], case["expect"]) for case in plain
    ]


def test_other_keys_and_missing_tools_are_named_by_flags(cli, imported):
    record = {"run": {"steps": chat()["messages"]}}
    Path("tools.json").write_text(json.dumps([WEATHER]))
    assert len(imported([record], "--messages-key", "run.steps", "--tools", "tools.json")) == 2
    assert "--messages-key" in cli("import", "log.jsonl", "--force", code=2)
    assert "--tools" in cli("import", "log.jsonl", "--force", "--messages-key", "run.steps", code=2)
    assert len(lines_of()) == 2


def test_a_label_or_no_reply_at_all_makes_a_case(imported):
    asked = [{"messages": [say("user", f"Hi {n}")], "tools": [WEATHER]} for n in range(3)]
    cases = imported([asked[0] | {"should_call_tool": True}, asked[1] | {"should_call_tool": False}, asked[2]])
    assert [case.get("expect") for case in cases] == [{"$any": True}, [], None]


def test_it_says_what_it_skipped_by_line(imported):
    picture = chat([{"type": "image_url"}])
    cut = {"request": chat(messages=[say("user", "Long?")]), "response": completion("Yes", finish_reason="length")}
    records = [
        chat(),
        chat(),
        '{"messages": [',
        chat("Bad", {"city": 3}),
        picture,
        cut,
        chat("A"),
        chat("A", {"city": "B"}),
    ]
    assert len(imported(records)) == 5
    for expected in (
        "Wrote 5 cases",
        "They count as 4 independent examples",
        "Read the cases, and correct or delete those.",
        "Skipped 2 because it is a duplicate:\n  log.jsonl, line 2\n",
        "log.jsonl, line 3: this is not valid JSON",
        'breaks its schema:\n  log.jsonl, line 4: weather.city: 3 is not of type "string"',
        "log.jsonl, line 5: a message holds a part that is not text (image_url)",
        "cut off, refused or left unfinished:\n  log.jsonl, line 6",
        "answered with other calls:\n  log.jsonl, line 7\n  log.jsonl, line 8\n",
    ):
        assert expected in imported.said


def test_a_sample_is_seeded_and_grows_and_no_file_is_overwritten_unasked(cli, imported):
    records = [chat(f"Request {n}") for n in range(30)]
    few, many, other = (
        {c["id"] for c in imported(records, "--sample", n, "--seed", s)} for n, s in ((5, 1), (20, 1), (5, 2))
    )
    assert (len(few), few < many, few == other) == (5, True, False)
    assert "Add --force" in cli("import", "log.jsonl", code=2)
    assert "one of the files to read" in cli("import", "log.jsonl", "-o", "log.jsonl", "--force", code=2)


@pytest.mark.parametrize("name", ["cases.jsonl", "cases.json", "cases.yaml"])
def test_what_is_shared_is_written_once_and_every_format_reads_back_the_same(cli, imported, name):
    policy, question = "Rule: off, no, 07:45.\n  " * 100, "Why? " * 300
    rounds = [say(role, f"{role} {n}") for n in range(9) for role in ("assistant", "user")]
    records = [chat(messages=[say("system", policy), say("user", question + end), *rounds]) for end in "ab"]
    imported(records)
    cli("import", "log.jsonl", "-o", name, "--force")
    assert [Path(name).read_text().count(text) for text in ("Rule:", "Why?")] == [100, 600]
    last = list(bound_task("cases", file=name).examples([1]))[-1]
    assert (last.system, len(last.history), last.history[0]["content"]) == (policy, 16, question + "b")


def test_a_run_folder_is_a_log_whose_calls_are_the_key(cli, server):
    server.respond = patchy
    cli("run", *server.overrides, *SMALL[1:], "task=[coherence,routing,cases]", "out=teacher")
    assert "the tool mode left the model no choice" in cli("import", "teacher")
    recorded = {json.dumps(request["messages"]): patchy(request) for request in server.requests if "tools" in request}
    server.requests = []
    server.respond = lambda request: recorded.get(json.dumps(request["messages"])) or patchy(request)
    cli("run", *server.overrides, *SMALL, "task=cases", "task.cases.file=cases.jsonl", "rollout.preflight=false")
    assert scores()["success"].all()
    assert len(scores()) == len(server.requests) > 30


LOGS = {
    "anthropic_weather.json": 2,
    "evalscope_general_fc.jsonl": 3,
    "openai_legacy_stock.jsonl": 96,
    "openai_tau_airline.json": 232,  # of 246, since 14 calls got an error
    "responses_workplace.jsonl": 13,
    "sharegpt_glaive_en.json": 185,
}


def request_key(messages, tools):
    return json.dumps([[m["content"] for m in messages if m["role"] != "system"], tools])


@pytest.mark.parametrize("name", LOGS)
def test_replaying_a_public_log_scores_100_and_a_changed_value_fails_just_its_case(cli, server, public_data, name):
    log, catalog = public_data / "logs" / name, public_data / "tools" / name
    needs_tools = "tau" in name
    flags = ["--ignore-field", "reward", "--ignore-field", "parallel_tool_calls"]
    said = cli("import", log, *flags, *(["--tools", catalog] if needs_tools else []))
    if "--keep" in said:
        cli(*shlex.split(said.splitlines()[-1])[1:])
    replies = {}
    for each in read_log(log, ReadOptions(tools=read_catalog(catalog) if needs_tools else ()), lambda *_: None):
        messages = each.messages
        if each.should_call is not None:
            function = each.tools[0]["function"]
            valid = {"name": function["name"], "arguments": dict.fromkeys(function["parameters"]["required"], 1)}
            messages = [*messages, say("assistant", "Fine.", tool_calls=[{"function": valid}] * each.should_call)]
        replies |= {
            request_key(messages[:at], each.tools): m for at, m in enumerate(messages) if m["role"] == "assistant"
        }
    changed = []

    def replay(request, change=False):
        message = json.loads(json.dumps(replies[request_key(request["messages"], request["tools"])]))
        for call in message.get("tool_calls", ())[:1] if change and len(server.requests) % 2 else ():
            written = call["function"]["arguments"]
            arguments = json.loads(written) if isinstance(written, str) else {}
            if short := [key for key, value in arguments.items() if len(str(value)) < 12]:
                call["function"]["arguments"] = arguments | {short[0]: "changed"}
                changed.append(short[0])
        return completion(**{key: value for key, value in message.items() if key != "role"})

    run = ["run", *server.overrides, *SMALL, "task=cases", "task.cases.file=cases.jsonl", "rollout.preflight=false"]
    server.respond = replay
    cli(*run)
    assert scores()["success"].tolist() == [True] * LOGS[name]
    server.respond, server.requests = lambda request: replay(request, change=True), []
    cli(*run, "rollout.concurrency=1")
    is_changed = [any("changed" in c["arguments"].values() for c in t["steps"][0].get("calls", ())) for t in turns()]
    assert ((~scores()["success"]).tolist(), sum(is_changed)) == (is_changed, len(changed))
    assert changed or "evalscope" in name  # whose labels check no value


@pytest.mark.parametrize(
    ("response", "why"),
    [
        ('data: {"choices": []}\n\n', "an event stream"),
        ({"status_code": 502, "body": "Bad Gateway"}, "failed with HTTP 502"),
        ({"body": "<html>"}, "not a JSON object"),
        (completion("It is", finish_reason="content_filter"), "cut off"),
        (completion(f"<functioncall> {WRITTEN}"), "a call that is still text"),
        (completion(tool_calls=[{"name": "weather", "with": ARGUMENTS}]), "has no `arguments`"),
        (completion(calls=[("weather", ARGUMENTS | {"notes": "a"})]), "an argument that its tool lacks"),
    ],
)
def test_a_response_that_is_no_sound_reply_makes_no_case(imported, response, why):
    assert len(imported([chat(), {"request": chat(messages=[say("user", "And?")]), "response": response}])) == 2
    assert why in imported.said


def test_a_reply_that_is_logged_twice_is_expected_once_whatever_holds_its_arguments(imported):
    reply = say("assistant", "", tool_calls=[{"name": "weather", "args": ARGUMENTS}])
    (case,) = imported([chat(messages=[say("user", ASK), reply], response=reply)])
    assert case["expect"] == [{"name": "weather", "arguments": ARGUMENTS}]
