"""Failures by cause. Scripts make the replies."""

import json
from pathlib import Path

import pytest
from support.cases import bound_cases, tool
from support.live import call, live_task, office, turns_of
from support.runs import report
from support.server import completion

from toolgauge.core.bound_task import grade
from toolgauge.core.causes import causes_of
from toolgauge.report.causes import causes_of as causes_of_row

CITY = {"type": "string", "description": "The city, e.g. Paris or San Francisco. From 1 to 40 letters."}
TOOLS = [
    tool("get_weather", ["city"], city=CITY, days={"type": "integer"}, unit={"enum": ["C", "F"]}),
    tool("find_order", ["code"], code={"type": "string", "examples": ["A-100"]}),
    tool("cancel_order", ["id"], id={"type": "integer"}),
    tool("refund", ["amount"], amount={"type": "number"}),
]
READS = {"read_only": ["get_weather", "find_order"]}
OSLO = {
    "user": "Weather in Oslo, as I leave New-York?",
    "expect": [{"name": "get_weather", "arguments": {"city": "Oslo"}}],
}
FIND, CANCEL = {"name": "find_order", "arguments": {"code": "B-7"}}, {"name": "cancel_order", "arguments": {"id": 52}}
TWO_STEPS = {
    "user": "Cancel B-7",
    "steps": [{"expect": [FIND | {"result": {"id": 52, "parent": 9}}]}, {"expect": [CANCEL]}],
}
REFUND = {"user": "Refund $11.50", "expect": [{"name": "refund", "arguments": {"amount": 11.5}}]}
FOUND = call("find_order", code="B-7")


def words(user, **more):
    return {"user": user, "expect": [], **more}


def causes(bound, *moves):
    """Those of the first example, read back from its row of scores as a report reads them."""
    example = bound.example(1, 0)
    (turn,) = turns_of(bound, example, *moves)
    score = grade(bound, example, turn)
    stored = json.dumps(causes_of(score.diagnosis, has_called=bool(turn.calls)))
    return causes_of_row({"status": turn.status, "failed_at": score.failed_at, "turn_causes": stored})


@pytest.mark.parametrize(
    ("case", "moves", "expected"),
    [
        (OSLO, [call("get_weather", city="san francisco")], {"copied_example": ["get_weather.city"]}),
        (TWO_STEPS, [call("find_order", code="A-100")], {"copied_example": ["find_order.code"]}),
        (OSLO, [call("get_weather", city="Bergen")], {"invented_value": ["get_weather.city"]}),
        (OSLO, [call("get_weather", city="Oslo", days=40)], {"invented_value": ["get_weather.days"]}),
        (OSLO, [call("get_weather", city="new_york")], {"wrong_argument": ["get_weather.city"]}),
        (OSLO, [call("get_weather", city="Oslo", unit="F")], {"wrong_argument": ["get_weather.unit"]}),
        (OSLO, [call("get_weather")], {"wrong_argument": ["get_weather.city"]}),
        (
            OSLO | {"user": "Oslo, not Paris"},
            [call("get_weather", city="Paris")],
            {"wrong_argument": ["get_weather.city"]},
        ),
        (TWO_STEPS, [FOUND, call("cancel_order", id=9)], {"wrong_argument": ["cancel_order.id"]}),
        (TWO_STEPS, [FOUND, call("cancel_order", id=5)], {"invented_value": ["cancel_order.id"]}),
        (TWO_STEPS, [FOUND, "Done."], {"step_undone": ["cancel_order"]}),
        (
            {"user": "B-7", "steps": [{"expect": [FIND | {"result": 1}]}] * 2},
            [FOUND, "Done."],
            {"step_undone": ["find_order"]},
        ),
        (TWO_STEPS, [FOUND, call("cancel_order", id="52")], {"wrong_type": ["cancel_order.id"]}),
        (REFUND, [call("refund", amount="11.5")], {"wrong_type": ["refund.amount"]}),
        (
            TWO_STEPS,
            [call("cancel_order", id=12345)],
            {"confused_tools": ["cancel_order for find_order"], "invented_value": ["cancel_order.id"]},
        ),
        (
            TWO_STEPS,
            [call("find_order", code="Paris")],
            {"copied_example": ["get_weather (copied into find_order.code)"]},
        ),
        (OSLO, ["It is cold."], {"no_call": ["get_weather"]}),
        (OSLO, [FOUND], {"confused_tools": ["find_order for get_weather"]}),
        (OSLO, [call("forecast")], {"unknown_tool": ["forecast"]}),
        (words("Tell me a joke"), [call("get_weather", city="Rome")], {"needless_call": ["get_weather"]}),
        (words("Can you make it rain?"), [call("get_weather", city="Rome")], {"needless_call": ["get_weather"]}),
        (
            words("Can an order be cancelled?"),
            [call("cancel_order", id=1)],
            {"unasked_write": ["cancel_order"], "needless_call": ["cancel_order"]},
        ),
        (words("Hello", says="hello"), ["No."], {"answer": []}),
    ],
)
def test_each_cause_names_its_tool_or_argument(case, moves, expected):
    bound = bound_cases([case], TOOLS, READS)
    assert causes(bound, *moves) == expected


@pytest.mark.slow
@pytest.mark.usefixtures("no_clock")
def test_a_value_that_only_a_tools_error_repeats_stands_nowhere():
    route = [{"name": "archive_note", "arguments": {"name": "draft"}}]
    bound = live_task([{"id": "a", "user": "Archive the draft.", "route": route}], office())
    sketch = call("archive_note", name="sketch")
    assert causes(bound, sketch, sketch, "No.") == {
        "invented_value": ["archive_note.name"],
        "no_recovery": ["archive_note"],
    }
    moves = call("archive_note", name="the draft"), call("archive_note", name="launch"), "No."
    assert causes(bound, *moves) == {"wrong_argument": ["archive_note.name"]}


def test_the_commonest_cause_comes_first_with_a_few_cases(server, cli):
    cases = [OSLO | {"id": f"w{n}", "user": f"Weather in Oslo on day {n}?"} for n in range(5)]
    cases += [words("A joke\x1b[2J", id="joke"), words("Fine", id="right")]
    Path("cases.json").write_text(json.dumps({"tools": TOOLS, "cases": cases}))
    server.respond = lambda r: (
        completion("Yes.") if "Fine" in str(r) else completion(calls=[("get_weather", {"city": "Paris"})])
    )
    own = ["task=cases", "task.cases.file=cases.json", "rollout.preflight=false", "out=out"]
    assert "Next: toolgauge show out --failures" in cli("run", *server.overrides, *own)
    assert report("routing_audit") == {}
    said = cli("show", "out", "--failures")
    assert "6 of 7 turns failed" in said
    assert said.index("from a tool's definition: 5 turns") < said.index("when none fits: 1 turn")
    assert "Take the example out of the description of get_weather.city" in said
    assert ([f"w{n}:" in said for n in range(5)], "\x1b" in said) == ([True] * 3 + [False] * 2, False)
    assert 'expected "Oslo", got "Paris"' in said
    cli("show", "out", "--failures", "--json")
    assert [(e["cause"], len(e["examples"])) for e in json.loads(cli.out)["causes"]] == [
        ("copied_example", 5),
        ("needless_call", 1),
    ]
    page = Path("out/reports/report.html").read_text()
    assert page.index('id="causes"') < page.index("Take the example out") < page.index('id="summary"')
