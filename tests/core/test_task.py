"""What a task may be, and what is refused when it is made."""

import json
import sys
import types
from dataclasses import replace

import pytest
from msgspec.structs import replace as replace_fields
from support.runs import SMALL, report, scores, turns
from support.server import completion
from support.stages import play_and_score

import toolgauge
from toolgauge import Problem, Score, Settings, Task, Tool, ToolCall

PRESS = Tool(
    "press", "Press a button.", {"type": "object"}, lambda world, given: world["pressed"].append(given["name"])
)
BUTTONS = Task(
    settings=Settings,
    families=("two",),
    draw=lambda _, place: Problem(family="two", system="Be brief.", turns=("Go.",), key={}, world={"pressed": []}),
    tools=(PRESS,),
    modes=("auto", "prompted", "none"),
    score=lambda example, turn: Score(
        None if turn.world["pressed"] == ["a", "b"] else "call", 0, "", {"presses": 10 * len(turn.world["pressed"])}
    ),
    metrics=("presses",),
    highlights=("presses",),
    contrasts=("presses",),
    lower_is_better=("presses",),
    units={"presses": "count"},
    agents=lambda _: {
        "oracle": lambda view: (
            "Done." if view.calls or not view.tools else [ToolCall("press", {"name": n}) for n in "ab"]
        )
    },
)
EARLIER = ({"role": "user", "content": "Go."}, {"role": "assistant", "content": "Which lamp?", "tool_calls": None})


def always_right(example, turn):
    return Score(None, 1, "")


def own_tool(index):
    return {"type": "function", "function": {"name": f"lamp{index}", "parameters": {"required": ["on"]}}}


RECORDED = Task(
    settings=Settings,
    families=("case",),
    draw=lambda _, place: Problem(
        family="case", system=None, turns=("Go.",), key={}, tools=(own_tool(place.index),), history=EARLIER
    ),
    modes=("auto",),
    answer_calls=lambda example, steps: [{"error": "Busy."}] if len(steps) == 1 else None,
    score=lambda example, turn: Score(
        None if [(call.ran, call.tool_error) for call in turn.calls] == [(True, "Busy."), (True, None)] else "call",
        0,
        "",
    ),
    agents=lambda _: {"oracle": lambda view: ToolCall(view.tools[0], {"on": True})},
)


@pytest.fixture
def select(monkeypatch):
    def overrides(task):
        monkeypatch.setitem(sys.modules, "mine", types.SimpleNamespace(TASK=task))
        return [*SMALL, "~task.coherence", "+task.mine._target_=mine.TASK", "+task.mine.num_examples=8"]

    return overrides


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"families": ("all",)}, "no family can have that name"),
        ({"families": "two"}, "needs its comma"),
        ({"families": ()}, "at least one name"),
        ({"modes": ("autp",)}, "Did you mean auto"),
        ({"highlights": ("press",)}, "highlights has the unknown name 'press'"),
        ({"lower_is_better": ("press",)}, "Did you mean presses"),
        ({"family_groups": {"default": ("three",)}}, "family_groups has the unknown name"),
        ({"units": {"presses": "metres"}}, "Choose from: share"),
        ({"tools": (PRESS, PRESS)}, "two tools are called press"),
        ({"tools": (PRESS.schema,)}, "tuple of toolgauge.Tool"),
        ({"settings": dict}, "toolgauge.Settings"),
        ({"score": None}, "score must be a function"),
    ],
)
def test_a_task_is_validated_when_it_is_made(fields, message):
    with pytest.raises(ValueError, match=message):
        replace(BUTTONS, **fields)


def test_a_script_calls_in_parallel_and_the_scorer_sees_the_final_world(select):
    play_and_score("engine=scripted", *select(BUTTONS), "tool_mode=[none,auto,prompted]")
    assert scores().groupby("tool_mode")["success"].mean().to_dict() == {"none": 0, "auto": 1, "prompted": 1}
    assert {(turn["tool_mode"], len(turn["steps"]), "world" in turn) for turn in turns()} == {
        ("none", 1, False),
        ("auto", 2, True),
        ("prompted", 2, True),
    }


def test_any_task_with_tools_gets_the_figures_of_its_calls(cli, select):
    def draw(settings, place):
        return replace_fields(BUTTONS.draw(settings, place), tool_policy="recommended")

    cli("run", "engine=scripted", *select(replace(BUTTONS, draw=draw)), "tool_mode=auto")
    assert {name: report("metrics")["mine"]["auto"][name] for name in ("right_decision", "valid_calls")} == {
        "right_decision": 1,
        "valid_calls": 1,
    }


def test_a_metric_with_a_unit_is_reported_and_compared_in_it(cli, select):
    for agent in ("idle", "oracle"):
        said = cli("run", "engine=scripted", *select(BUTTONS), f"engine.agent={agent}", f"out={agent}", "--all")
    assert "20.0 count" in said
    assert report("tool_effects", "oracle")["mine"]["auto"]["all"]["presses"]["change"] == 20
    gate = ["compare", "idle", "oracle", "--metric", "presses", "--gate"]
    cli(*gate, "--json", code=1)
    worse = json.loads(cli.out)["comparisons"][1]
    assert (worse["unit"], worse["change"], worse["verdict"]) == ("count", 20, "worse")
    assert 3 < worse["low"] < 20


def test_an_example_brings_its_own_tools_and_messages_and_no_tool_is_run(cli, server, select):
    server.respond = lambda request: completion(calls=[(request["tools"][0]["function"]["name"], {"on": True})])
    cli(
        "run",
        *server.overrides,
        *select(RECORDED),
        "rollout.preflight=false",
        "rollout.concurrency=1",
        "baselines=true",
    )
    assert scores()["success"].all()
    assert report("baselines")["mine"]["auto"]["oracle"]["success"] == 1
    first, second = server.requests[-2:]
    assert (first["tools"], first["messages"]) == ([own_tool(7)], [*EARLIER, {"role": "user", "content": "Go."}])
    assert json.loads(second["messages"][-1]["content"]) == {"error": "Busy."}
    assert "Which lamp?" in cli("show", "out", scores()["example_id"][0])
    cli("export", "out")
    roles = [message["role"] for message in json.loads(cli.out.splitlines()[0])["messages"]]
    assert roles == ["user", "assistant", "user", "assistant", "tool", "assistant"]

    environment = toolgauge.load_environment("mine.TASK", num_examples=8)
    whole = [*second["messages"], server.respond(second)["choices"][0]["message"]]
    assert environment.score(environment.dataset[7], whole).success


def test_a_remote_reference_in_a_tools_schema_is_not_fetched(cli, server, select):
    remote = replace(PRESS, parameters={"$ref": f"{server.url}/models"})
    assert "none is fetched" in cli("run", "engine=scripted", *select(replace(BUTTONS, tools=(remote,))), code=2)


def test_a_worked_example_shows_the_calls_that_ended_its_turn(server, select):
    def draw(settings, place):
        return Problem(family="case", system=None, turns=(f"Go {place.rng.random()}.",), key={}, tools=(own_tool(0),))

    server.respond = lambda request: completion("No.")
    only_scored = replace(RECORDED, draw=draw, answer_calls=lambda example, steps: None, score=always_right)
    play_and_score(*server.overrides, *select(only_scored), "rollout.preflight=false", "shots=1")
    assert server.requests[0]["messages"][1]["tool_calls"][0]["function"]["name"] == "lamp0"


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        ({"name": "flat"}, "a tool must look like"),
        ({"function": {"name": "f", "parameters": {"type": "dict"}}}, "invalid"),
    ],
)
def test_an_examples_own_tools_are_checked(cli, select, tool, message):
    problem = Problem(family="case", system=None, turns=("Go.",), key={}, tools=(tool,))
    assert message in cli("run", "engine=scripted", *select(replace(RECORDED, draw=lambda *_: problem)), code=2)


def test_a_world_may_hold_what_json_cannot(select):
    odd = replace(PRESS, run=lambda world, given: world.update({(1, 2): {given["name"], "z"}, "at": object()}))
    play_and_score(
        "engine=scripted",
        *select(replace(BUTTONS, tools=(odd,), score=always_right, lower_is_better=("failed_at.call",))),
    )
    assert turns()[-1]["world"] == {"pressed": [], "(1, 2)": ["b", "z"], "at": "object"}
