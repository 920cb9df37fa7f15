import asyncio
import copy
import sys
from pathlib import Path

import pytest
from support.runs import SMALL, scores
from support.server import completion

import toolgauge

TASK = """
import asyncio, toolgauge as tg

RAN, WAITING = [], []

def add(world, arguments):
    RAN.append(arguments["n"])
    world["sum"] += arguments["n"]
    return world["sum"]

async def add_later(world, arguments):
    WAITING.append(1)
    while len(WAITING) < arguments.get("with", 0):
        await asyncio.sleep(0.001)
    return add(world, {"n": 6 // arguments["n"]})

TASK = tg.Task(
    settings=tg.Settings,
    families=("sum",),
    draw=lambda _, draw: tg.Problem(family="sum", system=None, turns=(f"Add {draw.index}",), key={}, world={"sum": 0}),
    score=lambda _, turn: tg.Score(None if turn.world["sum"] == 6 else "answer", 1, str(turn.world)),
    agents=lambda _: {"oracle": lambda view: "Done." if view.calls else tg.ToolCall("add_later", {"n": 1})},
    tools=tuple(tg.Tool(each.__name__, "", {"type": "object"}, each) for each in (add, add_later)),
    modes=("auto",),
)
"""
OWN = ["~task.coherence", "+task.sums._target_=sums.TASK", "+task.sums.num_examples=12"]


@pytest.fixture
def environment():
    Path("sums.py").write_text(TASK)
    yield toolgauge.load_environment("sums.TASK", num_examples=1)
    del sys.modules["sums"]


def calling(name, *numbers):
    return [completion(calls=[(name, {"n": each})])["choices"][0]["message"] for each in numbers]


def test_an_environment_runs_each_call_once_however_often_it_is_asked(environment):
    (example,), replies = environment.dataset, calling("add", 1, 2, 3)
    results = [environment.next_request(example, replies[:end])["messages"][-1]["content"] for end in (1, 2, 3, 2)]
    assert environment.score(example, [*replies, {"role": "assistant", "content": "Done."}]).success
    assert (results, sys.modules["sums"].RAN) == (["1", "3", "6", "3"], [1, 2, 3])


def test_rollouts_that_begin_alike_do_not_share_a_world(environment):
    (example,) = environment.dataset
    for own in (environment, copy.copy(environment)):
        for numbers in ((1,), (1, 5), (1, 2), (1, 5, 1), (1, 2, 3)):
            assert own.next_request(example, calling("add", *numbers))["messages"][-1]["content"] == str(sum(numbers))


def test_an_async_tool_runs_inside_a_running_loop_and_its_exception_is_located(environment):
    async def ask(number):
        return environment.next_request(environment.dataset[0], calling("add_later", number))["messages"][-1]

    assert asyncio.run(ask(2))["content"] == "3"
    with pytest.raises(ValueError, match=r"raised ZeroDivisionError.* at sums.py:\d+"):
        asyncio.run(ask(0))


def test_the_async_tools_of_a_run_wait_side_by_side(cli, server, environment):
    """Each call returns only once all twelve have begun."""
    call = completion(calls=[("add_later", {"n": 1, "with": 12})])
    server.respond = lambda request: completion("Done.") if request["messages"][-1]["role"] == "tool" else call
    cli("run", *SMALL, *server.overrides, *OWN, "rollout.preflight=false", "rollout.concurrency=12")
    assert scores()["success"].tolist() == [True] * 12
