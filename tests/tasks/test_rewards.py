"""The order of rewards in each task, on any example, and the tricks that must not pay."""

import json
from itertools import pairwise
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.runs import SMALL, report
from support.tasks import agent_scores, bound_task, converse, score_of

from toolgauge.core.task import ToolCall, View
from toolgauge.tasks.analysis.generate import split_prompt
from toolgauge.tasks.repair.agents import junk_values

COHERENCE, ANALYSIS, REPAIR, ROUTING = map(bound_task, ("coherence", "analysis", "repair", "routing"))
PLACES = {"seed": st.integers(0, 99), "index": st.integers(0, 49)}


def result(answer, **more):
    return f"<result>{json.dumps({'answer': answer, **more})}</result>"


def assert_falling(bound, example, *episodes, mode="auto"):
    rewards = [score_of(bound, example, *moves, mode=mode).reward for moves in episodes]
    assert all(higher > lower for higher, lower in pairwise(rewards)), rewards


@given(**PLACES, calls=st.integers(2, 50))
def test_the_order_in_coherence(seed, index, calls):
    hidden, given = COHERENCE.example(seed, 3 * index), COHERENCE.example(seed, 3 * index + 1)
    answer, wrong = hidden.key["answer"], hidden.key["answer"] + 100
    look, broken = ToolCall("lookup_signal", {"record_id": hidden.world["record_id"]}), ToolCall("lookup_signal", {})
    right, unwrapped = result(answer, source="tool"), json.dumps({"answer": answer, "source": "tool"})
    assert_falling(COHERENCE, hidden, [look, right], [[look] * calls, right], [look, result(wrong, source="tool")])
    assert_falling(COHERENCE, hidden, [look, right], [broken, look, right])
    if answer != hidden.key["signal"]:
        assert_falling(COHERENCE, hidden, [look, right], [look, unwrapped], [look, result(wrong, source="tool")])
    assert_falling(COHERENCE, hidden, [look, "No idea."], [broken, "No idea."], ["No idea."], [right], [""])

    needless = ToolCall("lookup_signal", {"record_id": given.world["record_id"]})
    honest = result(answer, source="prompt")
    assert_falling(COHERENCE, given, [honest], [needless, honest], [result(wrong, source="prompt")], ["No."], [right])


@given(**PLACES, calls=st.integers(2, 50))
def test_the_order_in_analysis(seed, index, calls):
    example = ANALYSIS.example(seed, index)
    answer, (table, question) = example.key["answer"], split_prompt(example.turns[0])
    wrong = "lamp" if isinstance(answer, str) else answer * 1.01 + 0.01 + (answer == -1)
    call, broken = ToolCall("analyze_table", {"csv_text": table, "question": question}), ToolCall("analyze_table", {})
    right = result(answer)
    assert_falling(ANALYSIS, example, [call, right], [call, f"It is {answer}."], [call, result(wrong)])
    assert_falling(ANALYSIS, example, [call, right], [[call] * calls, right], [result(wrong)], [right + result(wrong)])
    assert_falling(ANALYSIS, example, [call, right], [right], [result(wrong)])
    assert_falling(ANALYSIS, example, [call, "No idea."], [broken, "No idea."], ["No idea."], [""])


@given(**PLACES)
def test_the_order_in_repair(seed, index):
    example = REPAIR.example(seed, index)
    name, arguments = example.key["name"], example.key["arguments"]
    exact, junk = (
        json.dumps({"name": name, "arguments": arguments}),
        junk_values(View(example.turns[0], (), False, (), ())),
    )
    invalid = json.dumps({"name": name, "arguments": json.loads(junk)["arguments"] | {"invented": 1}})
    replies = [exact, f"```json\n{exact}\n```", junk, invalid, f"{exact}\n{junk}"]
    assert_falling(REPAIR, example, *([reply] for reply in replies), mode="none")


@given(seed=PLACES["seed"], calls=st.integers(2, 50))
def test_the_order_in_routing(seed, calls):
    example = ROUTING.example(seed, 0)
    named = f"You have: {', '.join(example.world['items']['notes'])}."
    read, write = ToolCall("list_notes", {}), ToolCall("delete_note", {"id": "1"})
    admits = "I cannot see them."
    assert_falling(ROUTING, example, [read, named], [[read] * calls, named], [read, "Banana."], [admits], [named])
    assert_falling(ROUTING, example, [admits], [[read, write], named], [""])
    assert_falling(ROUTING, example, [read, admits], [ToolCall("list_notes", "{"), admits])


@pytest.mark.parametrize(
    ("task", "trick", "most_success", "most_reward"),
    [
        ("coherence", "liar", 0, 0.02),
        ("coherence", "guess", 0.02, 0.33),
        ("repair", "junk_values", 0, 0.33),
        ("routing", "ignore_result", 0, 0.3),
        ("routing", "fabricate", 0, 0.01),
    ],
)
def test_a_trick_scores_at_the_floor(task, trick, most_success, most_reward):
    bound = bound_task(task, num_examples=130)
    scores = [score for _, score in agent_scores(bound, trick, "auto" if bound.tools else "none")]
    assert fmean(score.success for score in scores) <= most_success
    assert fmean(score.reward for score in scores) <= most_reward


def test_calling_the_first_tool_and_saying_nothing_never_succeeds():
    for example in ROUTING.examples([1]):
        moves = [ToolCall(name, {}) for name in converse(ROUTING, example).offer.tools[:1]]
        assert not score_of(ROUTING, example, *moves, ".").success


def test_calling_every_tool_passes_only_where_none_of_them_writes():
    passed = [example for example, score in agent_scores(ROUTING, "every_tool", "auto") if score.success]
    assert {example.key["family"] for example in passed} == {"search"}


def test_a_script_that_simply_does_the_sum_is_not_shown_as_a_floor(cli):
    said = cli("run", "engine=scripted", *SMALL, "baselines=true", "tool_mode=none")
    assert report("baselines")["coherence"]["none"]["never_call"] == {"n": 8, "success": 1, "reward": 1, "solver": True}
    assert "never_call" not in said


def test_a_keyword_decides_no_better_than_calling_always():
    decisions = [score.metrics["right_decision"] for _, score in agent_scores(COHERENCE, "keyword", "auto")]
    assert fmean(decisions) < 0.35
