"""Our checker and our requests against BFCL's own code."""

import json
from collections import Counter
from random import Random

import pytest
from support.bfcl import Official, seeded_reply
from support.sizes import sample_size
from support.tasks import Cut, bound_task, score_of

from toolgauge.conversation.loop import Conversation
from toolgauge.core.task import ToolCall

pytestmark = pytest.mark.slow

REPLIES_PER_CASE = sample_size(4, thorough=18)


@pytest.fixture(scope="module")
def official(bfcl_wheel):
    return Official(bfcl_wheel)


@pytest.fixture(scope="module")
def bound(bfcl_wheel):
    return bound_task("bfcl", source=str(bfcl_wheel), task_families="all")


@pytest.fixture(scope="module")
def examples(bound):
    return {example.key["case"]: example for example in bound.examples([1])}


def judged(bound, example, calls):
    return score_of(bound, example, [ToolCall(*call) for call in calls] or "I cannot.")


def test_the_checker_agrees_with_the_official_one_on_every_case(official, bound, examples):
    seen, disagreements = Counter(), []
    for name, example in examples.items():
        random = Random(name)
        for _ in range(REPLIES_PER_CASE):
            calls = seeded_reply(random, official.cases[name], official.keys.get(name))
            passed, why = official.verdict(name, example.family, calls)
            seen["passed" if passed else why] += 1
            if judged(bound, example, calls).metrics["bfcl_accuracy"] != passed:
                disagreements.append((name, calls, passed, why))
    assert disagreements == []
    assert len(examples) == 3491
    assert seen.total() == 3491 * REPLIES_PER_CASE
    assert 0.25 < seen["passed"] / seen.total() < 0.6
    # The near misses reach every way in which the official checker can refuse a reply to these cases.
    rules = ["wrong_count", "wrong_func_name", "missing_required", "unexpected_param", "missing_optional"]
    kinds = ["decoding", "relevance", "type_error:simple", "type_error:nested"]
    kinds += [f"simple_function_checker:{rule}" for rule in rules] + ["multiple_function_checker:wrong_count"]
    kinds += [f"parallel_function_checker_no_order:{rule}" for rule in ("wrong_count", "cannot_find_match")]
    kinds += [f"value_error:{rule}" for rule in ("string", "list/tuple", "dict_key", "dict_value", "others")]
    assert [kind for kind in [*kinds, "value_error:list_dict_count"] if not seen[kind]] == []


def test_every_case_has_the_tools_and_messages_that_bfcl_sends(official, bound, examples):
    for name, example in examples.items():
        request = Conversation(bound, example, "auto").request()
        assert request["messages"] == official.cases[name]["question"][0], name
        # As text, since the order of keys reaches the prompt.
        assert json.dumps(request.get("tools", [])) == json.dumps(official.tools(name, example.family)), name


def test_the_oracle_passes_the_official_checker_but_for_the_four_controls(official, examples):
    def passes(example):
        calls = [(call["name"], json.dumps(call["arguments"])) for call in example.key.get("sample", ())]
        return official.verdict(example.key["case"], example.family, calls)[0]

    controls = {name for name, example in examples.items() if example.is_control("auto")}
    assert controls == {name for name, example in examples.items() if not passes(example)}
    assert controls == {
        *("live_simple_106-63-0", "live_simple_112-68-0"),
        *("live_multiple_862-181-3", "live_multiple_964-207-0"),
    }


def test_order_never_decides_success(official, bound, examples):
    example, verdicts = examples["parallel_178"], set()
    random = Random(1)
    for _ in range(300):
        calls = seeded_reply(random, official.cases["parallel_178"], official.keys["parallel_178"])
        scores = [judged(bound, example, random.sample(calls, len(calls))) for _ in range(4)]
        assert len({score.success for score in scores}) == 1
        verdicts |= {(score.success, score.metrics["bfcl_accuracy"]) for score in scores}
    assert verdicts == {(True, True), (True, False), (False, False)}


@pytest.mark.parametrize(
    ("reply", "step"),
    [
        ("No tool here can do that.", None),
        ("", "format"),
        (Cut("the the the the"), "truncated"),
        ('<tool_call>{"name": "determine_body_mass_index", "arguments": {', "decision"),
        (ToolCall("determine_body_mass_index", '{"weight": '), "decision"),
    ],
)
def test_only_a_reply_in_words_is_restraint(bound, examples, reply, step):
    score = score_of(bound, examples["irrelevance_0"], reply)
    assert score.failed_at == step
    assert (score.metrics["bfcl_accuracy"], score.metrics["bfcl_disagreement"]) == (True, step is not None)
    assert bool(score.metrics["right_decision"]) == (step is None)
    assert ("though BFCL passes it" in score.reason) == (step is not None)


@pytest.mark.parametrize(
    ("reply", "step", "reason"),
    [
        (ToolCall("calculate_triangle_area", {"base": 10, "height": 5}), None, "as expected"),
        (ToolCall("calculate_triangle_area", {"base": 10, "height": 6}), "arguments", ".height: expected 5, got 6"),
        (ToolCall("calculate_triangle_area", {"base": 10.0, "height": 5}), "arguments", "the exact type integer"),
        (ToolCall("calculate_triangle_area", {"base": 10}), "call", ".height: expected 5, got nothing"),
        (ToolCall("area", {}), "call", "a tool that does not exist"),
        ([ToolCall("calculate_triangle_area", {"base": 10, "height": 5})] * 2, "decision", "extra call"),
        ("It is 25.", "decision", "missing call: calculate_triangle_area"),
    ],
)
def test_a_failure_names_its_step_and_its_case(bound, examples, reply, step, reason):
    score = score_of(bound, examples["simple_python_0"], reply)
    assert (score.failed_at, score.metrics["bfcl_accuracy"]) == (step, step is None)
    assert reason in score.reason
    assert score.reason.endswith("(simple_python_0)")


def test_whole_numbers_in_a_list_of_floats_fail_and_the_reason_says_why(bound, examples):
    def reason(numbers):
        call = ToolCall("array_sort", {"list": numbers, "order": "ascending"})
        return score_of(bound, examples["simple_python_87"], call).reason

    assert "got [5, 3, 4, 1, 2] (BFCL wants the exact type array of float)" in reason([5, 3, 4, 1, 2])
    assert reason([5.0, 3.0, 4.0, 1.0, 2.0]).startswith("as expected")


def test_live_cases_are_clustered_and_the_others_stand_alone(examples):
    def sizes(family):
        return Counter(example.cluster_id for example in examples.values() if example.family == family).values()

    found = {
        family: (len(sizes(family)), max(sizes(family))) for family in ("live_simple", "live_multiple", "multiple")
    }
    assert found == {"live_simple": (138, 18), "live_multiple": (280, 29), "multiple": (200, 1)}


def test_a_sample_covers_the_categories_and_grows_without_changing(bfcl_wheel):
    def sample(size, seed=1):
        return list(bound_task("bfcl", source=str(bfcl_wheel), task_families="all", num_examples=size).examples([seed]))

    few, many = sample(22), sample(300)
    assert many[:22] == few
    assert set(Counter(example.family for example in few).values()) == {2}
    assert len({example.key["case"] for example in many}) == 300
    assert {example.key["case"] for example in sample(22, seed=2)} != {example.key["case"] for example in few}
