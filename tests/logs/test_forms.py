"""Traces, datasets, and the files that hold a log."""

import gzip
import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.cases import lines_of, tool
from support.logs import ARGUMENTS, ASK, FUNCTION, TELL, WEATHER, chat

CLOCK = tool("clock", ["zone"], zone={"type": "string", "const": "CET"}, hours={"type": "integer", "default": 24})
ROWS = [chat("Is it cold in Tromsø?"), chat("What time is it in 马上?", {"zone": "CET"})]
ROWS[1]["messages"][2]["tool_calls"][0]["function"]["name"] = "clock"
for row in ROWS:
    row["tools"] = [WEATHER, CLOCK | {"description": "The time."}]
    function = row["messages"][2]["tool_calls"][0]["function"]
    function["arguments"] = json.loads(function["arguments"])
LINES = [json.dumps(row, ensure_ascii=False).encode() + b"\n" for row in ROWS]
CUT = LINES[1][: LINES[1].index("马".encode()) + 2]
TABLE = pd.DataFrame([{name: json.dumps(each) for name, each in row.items()} for row in ROWS])


def parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), sink := pa.BufferOutputStream())
    return sink.getvalue().to_pybytes()


HOLDERS = {
    "log.jsonl.gz": gzip.compress(b"".join(LINES)),
    "cut.jsonl.gz": gzip.compress(b"".join(LINES))[:-8],
    "log.parquet": parquet(ROWS),
    "text.parquet": TABLE.to_parquet(),
    "padded.json": json.dumps(pa.Table.from_pylist(ROWS).to_pylist()).encode(),
    "log.csv": TABLE.to_csv().encode("utf-8-sig"),
    "semicolons.csv": TABLE.rename(columns=str.title).to_csv(sep=";").encode(),
    "titled.csv": b"sep=;\nLast week's requests\n\n" + TABLE.to_csv(sep=";").encode(),
    "log.tsv.gz": gzip.compress(TABLE.to_csv(sep="\t").encode()),
    "utf-16.jsonl": b"".join(LINES).decode().encode("utf-16"),
    "cut in the middle.jsonl": LINES[0] + CUT + b"\n" + LINES[1],
    "cut at the end.jsonl": b"".join(LINES) + CUT,
    "cut and added to.jsonl": LINES[0] + CUT + LINES[0] + LINES[1],
    "chatter.log": b"[INFO] started\n" + LINES[0] + b"2026-01-05 10:00 retrying\n" + LINES[1],
}


def essence(cases):
    """Arrow orders the keys of an object by its column."""
    return [(case["tools"], case.get("user") or case["messages"][-1]["content"], case["expect"]) for case in cases]


@pytest.mark.parametrize("name", HOLDERS)
def test_whatever_holds_a_log_gives_the_same_cases(cli, imported, name):
    plain = imported(ROWS)
    Path(name).write_bytes(HOLDERS[name])
    said = cli("import", name, "--force")
    assert essence(lines_of()) == essence(plain)
    assert said.count(f"  {name}") == {"cut": 1, "cha": 2}.get(name[:3], 0)


def test_a_folder_is_read_whole_and_a_file_that_cannot_be_read_loses_only_itself(cli, imported):
    plain = imported(ROWS)
    Path("logs/old").mkdir(parents=True)
    files = {
        "a.jsonl.1": LINES[0],
        "old/b.jsonl.gz": gzip.compress(LINES[1]),
        "c.json": b"[{",
        "d.png": b"",
        ".e.json": b"[",
    }
    for name, content in files.items():
        Path("logs", name).write_bytes(content)
    said = cli("import", "logs", "--force")
    assert lines_of() == plain
    assert [name for name in files if name in said] == ["c.json", "d.png"]
    assert "Choose an -o outside it" in cli("import", "logs", "-o", "logs/cases.jsonl", code=2)


def test_what_unpacks_to_more_than_the_limit_is_refused(cli, monkeypatch):
    monkeypatch.setattr("toolgauge.logs.containers.MAX_BYTES", 500)
    for name in ("log.jsonl.gz", "log.parquet"):
        Path(name).write_bytes(HOLDERS[name])
        assert "unpacks to over the limit" in cli("import", name, code=2)


def test_a_row_of_xlam_gets_a_json_schema_and_its_answers_as_the_key(imported):
    listed = {"city": {"type": "str", "description": "A city."}, "days": {"type": "List[int], optional"}}
    tools = json.dumps([{"name": "weather", "parameters": listed}])
    (case,) = imported([{"id": 1, "query": ASK, "tools": tools, "answers": json.dumps([FUNCTION])}])
    assert case["expect"] == [{"name": "weather", "arguments": ARGUMENTS}]
    assert case["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"city": {"type": "string", "description": "A city."}, "days": {"type": "array"}},
        "required": ["city"],
    }


def test_a_null_that_may_be_padding_is_not_demanded_and_a_real_default_stays(imported):
    nullable = {"type": ["string", "null"]}
    tools = [tool("weather", a=nullable, b=nullable | {"default": "x"}, c=nullable | {"default": None})]
    case, _ = imported([chat(ASK, dict.fromkeys("abc"), tools=tools)])
    assert case["expect"][0]["arguments"] == {"a": {"$optional": None}, "b": None, "c": None}


def span(start, attributes, status="UNSET", trace="0x1", **fields):
    head = {"name": "span", "context": {"trace_id": trace}, "start_time": start, "status": {"status_code": status}}
    return head | {"attributes": attributes, **fields}


def older(start, *messages, **fields):
    """A span in GenAI's older attributes, whose last message is the reply."""
    flat = {f"llm.request.functions.0.{k}": v if k == "name" else json.dumps(v) for k, v in WEATHER.items() if v}
    for at, message in enumerate(messages):
        prefix = "gen_ai.completion.0" if at == len(messages) - 1 else f"gen_ai.prompt.{at}"
        flat |= {f"{prefix}.{name}": each for name, each in message.items()}
    return span(start, flat | fields.pop("more", {}), **fields)


USER, RESULT = {"role": "user", "content": ASK}, {"role": "tool", "content": "3"}
CALLS = {"role": "assistant"} | {f"tool_calls.0.{name}": each for name, each in FUNCTION.items()}
WORDS = {"role": "assistant", "content": TELL}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weather"}


def test_spans_are_grouped_by_trace_and_a_tool_that_failed_is_seen_in_its_own_span(imported):
    helper = older(3, USER | {"content": "A job for a second agent"}, WORDS)
    spans = [older(20, USER, CALLS, RESULT, WORDS), helper, older(1, USER, CALLS)]
    cases = imported([*spans, span(2, TOOL), older(1, USER | {"content": "Hi"}, WORDS, trace="0x2")])
    assert [(bool(each["expect"]), each["cluster"] == cases[0]["cluster"]) for each in cases] == [
        *[(True, True), (False, True), (False, True), (False, False)]
    ]
    assert [each["expect"] for each in imported([*spans, span(4, TOOL, "ERROR")])] == [[], []]


AGENT = {
    "gen_ai.operation.name": "invoke_agent",
    "gen_ai.tool.definitions": json.dumps([WEATHER]),
    "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": ASK}]}]),
    "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": TELL}]}]),
}
CHAT = AGENT | {"gen_ai.operation.name": "chat"}
BY_NAME = {"gen_ai.tool.definitions": '[{"type": "function", "name": "weather"}]'}


def test_a_span_with_tools_by_name_takes_just_their_schemas_from_the_catalog(imported):
    Path("tools.json").write_text(json.dumps([tool("clock"), WEATHER]))
    (case,) = imported([span(1, CHAT | BY_NAME)], "--tools", "tools.json")
    assert [offered["function"] for offered in case["tools"]] == [WEATHER]


@pytest.mark.parametrize(
    ("record", "why"),
    [
        (span(1, AGENT), "no span is a call to a model"),
        (span(1, {"gen_ai.operation.name": "chat"}), "turn on the capture of content"),
        (span(1, CHAT, "ERROR"), "the request failed"),
        (span(1, CHAT | {"gen_ai.response.finish_reasons": ["length"]}), "cut off"),
        (span(1, CHAT | {"gen_ai.tool.definitions": '[{"name": "wea'}), "a limit on the length"),
        (span(1, CHAT | {"llm.invocation_parameters": '{"tool_choice": "none"}'}), "no choice"),
        (span(1, CHAT | {"model_request_parameters": '{"allow_text_output": false}'}), "no choice"),
        (span(1, CHAT, droppedAttributesCount=2), "has lost attributes"),
        (span(1, CHAT | {f"a{n}": n for n in range(124)}), "has lost attributes"),
        (older(1, USER, WORDS, more={"gen_ai.prompt.2.role": "user"}), "lacks some of gen_ai.prompt"),
        ({"trace": {}, "observations": []}, "seems to be a Langfuse trace"),
        ({"contents": [{"role": "user", "parts": []}], "candidates": []}, "Gemini"),
        (span(1, {"gcp.vertex.agent.llm_request": '{"contents": []}'}), "Google ADK's own attributes"),
        (span(1, {"gen_ai.operation.name": "chat", "ai.prompt.messages": "[{}]"}), "the Vercel AI SDK's"),
        ({"data": [{"traceID": "1", "spans": []}]}, "Jaeger's own JSON"),
        (span(1, CHAT | {"gen_ai.output.type": "json"}), "no choice (response_format)"),
        (span(1, CHAT | {"gen_ai.request.previous_response.id": "r1"}), "with the provider"),
        (span(1, CHAT | {"gen_ai.request.structured_output_schema": "[1]"}), "unknown field"),
        (span(1, CHAT | {"litellm.request.tools.declared": 9}), "only 1 of the 9 tools"),
        (span(1, CHAT | BY_NAME), "no schema for the tool weather"),
        (chat(toolConfig={}), "Bedrock"),
        (chat(expect=[]), "a case file already"),
        (chat(toolgauge_record=2), "a newer toolgauge"),
    ],
)
def test_a_span_or_a_form_that_cannot_be_trusted_is_refused_with_the_way_in(cli, record, why):
    Path("log.json").write_text(json.dumps(record))
    said = cli("import", "log.json", code=2)
    assert why in said
    assert ("`toolgauge record`" in said) == ("cannot be read" in said)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("otel_tempo_kagent.json", "1 with calls, and 1 in words"),
        ("openinference_any_agent.json", "2 with calls, and 1 in words"),
        ("xlam_nemo_gym.jsonl", "Expected replies: 4 with calls."),  # the fifth breaks its own schema
        ("langfuse_langgraph.json", "seems to be a Langfuse trace"),
        ("vcr_bedrock_converse.yaml", "seems to be YAML, such as a cassette"),
    ],
)
def test_a_public_trace_is_read_or_named(cli, public_data, name, expected):
    Path("tools.json").write_text(json.dumps([tool("search_web"), tool("write_file")]))
    code = 2 if "seems" in expected else 0
    flags = ["--tools", "tools.json"]
    if "any_agent" in name:
        flags += ["--ignore-field", "model_impl", "--keep", "search_web.query", "--free", "write_file.content"]
    assert expected in cli("import", public_data / "traces" / name, *flags, code=code)
