import json
from pathlib import Path

import pytest
from support.runs import report
from support.tasks import agent_scores, bound_task, score_of

from toolgauge.errors import InputError
from toolgauge.tasks.repair.generate import split_prompt

SCHEMA = {
    "type": "object",
    "$defs": {"Seat": {"type": "object", "properties": {"row": {"type": "integer"}, "aisle": {"default": False}}}},
    "properties": {"city": {"type": "string"}, "code": {"type": "string"}, "seat": {"$ref": "#/$defs/Seat"}},
    "required": ["city", "code", "seat"],
}
TOOL = {"name": "book", "description": "Book a seat.", "parameters": SCHEMA}
CALL = {"name": "book", "arguments": {"city": "Zürich", "code": "ZRH", "seat": {"row": 12}}}
CASE = {"request": "A seat in row 12 to Zürich, please.", "tool": TOOL, "call": CALL}
CASES = [CASE, CASE | {"request": "Row 12 again."}]


def lines(cases=CASES, **changes):
    return "".join(json.dumps(case | changes, ensure_ascii=False) + "\n" for case in cases)


def load(content, **settings):
    Path("calls.jsonl").unlink(missing_ok=True)
    Path("calls.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    return bound_task("repair", **{"calls": "calls.jsonl", "num_examples": 12} | settings)


SAVED = {
    **{name: lines().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
    "crlf": lines().replace("\n", "\r\n"),
    "blank lines": "\n \n" + lines().replace("\n", "\n\n"),
    "array": json.dumps(CASES, indent=2),
    "string arguments": lines(call=CALL | {"arguments": json.dumps(CALL["arguments"])}),
    "openai": lines(tool={"type": "function", "function": TOOL}, call={"id": "a", "function": CALL}),
    "anthropic": lines(
        tool={"name": "book", "description": "Book a seat.", "input_schema": SCHEMA},
        call={"type": "tool_use", "name": "book", "input": CALL["arguments"]},
    ),
    "mcp": lines(tool={"name": "book", "description": "Book a seat.", "inputSchema": SCHEMA}),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_gives_the_same_examples(form):
    clean = list(load(lines()).examples([1]))
    assert list(load(SAVED[form]).examples([1])) == clean


def with_schema(schema):
    return lines([CASE], tool=TOOL | {"parameters": schema})


BAD = {
    "not valid JSON": '{"request": \n',
    'lacks "call"': '{"request": "x", "tool": {}}',
    "a key is repeated": '{"request": "x", "request": "y"}',
    "nested more than 64": '{"a":' * 100_000,
    "over the limit of 1,000,000": lines([CASE], request="x" * 1_000_001),
    "the call is to other": lines([CASE], call=CALL | {"name": "other"}),
    "breaks its schema at": lines([CASE], call=CALL | {"arguments": {}}),
    "schema is invalid": with_schema({"type": "dict"}),
    "none is fetched": with_schema({"$ref": "http://127.0.0.1:1/schema.json"}),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_case_is_named_with_its_line(cause):
    with pytest.raises(InputError, match=f"calls.jsonl, line 3: .*{cause}"):
        load(lines() + BAD[cause])


def test_a_file_over_the_size_limit_is_refused_unread():
    with Path("huge.jsonl").open("wb") as file:
        file.truncate(257 << 20)
    with pytest.raises(InputError, match="limit of 256 MiB"):
        bound_task("repair", calls="huge.jsonl")


def test_only_a_value_that_the_request_states_is_dropped(capsys):
    bound = load(lines(), task_families="missing_required_args")
    assert "1 of 2 cases are left out" in capsys.readouterr().err
    for example in bound.examples([1]):
        assert list(json.loads(split_prompt(example.turns[0])[3])["arguments"]) == ["code", "seat"]


def test_a_default_behind_a_reference_may_be_written_out():
    bound = load(lines())
    call = CALL | {"arguments": CALL["arguments"] | {"seat": {"row": 12, "aisle": False}}}
    assert score_of(bound, bound.example(1, 0), json.dumps(call), mode="none").success


def test_the_oracle_is_labelled_as_using_the_key(cli):
    load(lines())
    own = ["task.repair.calls=calls.jsonl", "task.repair.num_examples=null"]
    assert "reads the expected answer" in cli("run", "engine=scripted", "task=repair", *own, "out=out", "--all")
    assert report("baselines")["repair"]["none"]["oracle"] == {"n": 2, "reward": 1, "success": 1, "uses_key": True}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string", "pattern": "^[\\p{L} ]+$"}, "Épices"),
        ({"type": "string", "pattern": "^(?<shelf>[0-9]+)$"}, "4"),
        ({"type": "number", "multipleOf": 0.01}, 19.99),
        ({"type": "string", "pattern": "^([a-zA-Z0-9]+\\s?)*$"}, "Quarterly report for the finance department meeting"),
    ],
)
def test_a_schema_means_what_the_standard_says_and_cannot_hang(schema, value):
    tool = {"name": "f", "parameters": {"type": "object", "properties": {"x": schema}, "required": ["x"]}}
    case = {"request": f"Set it to {value}", "tool": tool, "call": {"name": "f", "arguments": {"x": value}}}
    Path("calls.jsonl").write_text(json.dumps(case))
    bound = bound_task("repair", calls="calls.jsonl", num_examples=8)
    for name, success in (("oracle", True), ("copy", False)):
        assert {score.success for _, score in agent_scores(bound, name, "none")} == {success}
