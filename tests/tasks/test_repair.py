import json
import tomllib
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tasks import agent_scores, bound_task, score_of

from toolgauge.tasks.repair.corrupt import MODES
from toolgauge.tasks.repair.generate import split_prompt

BOUND = bound_task("repair")
EXAMPLE = next(
    example
    for example in bound_task("repair", num_examples=500).examples([1])
    if example.key["name"] == "database_query"
    and "limit" in example.key["arguments"]
    and "distinct" not in example.key["arguments"]
)
TARGET = EXAMPLE.key["arguments"]


def reply(name="database_query", **changes):
    return json.dumps({"name": name, "arguments": TARGET | changes})


def score(text):
    return score_of(BOUND, EXAMPLE, text, mode="none")


def is_valid(example, text):
    try:
        jsonschema.Draft202012Validator(split_prompt(example.turns[0])[2]).validate(json.loads(text)["arguments"])
    except (ValueError, jsonschema.ValidationError):
        return False
    return True


def assert_really_broken(bound):
    for example in bound.examples([1]):
        assert is_valid(example, json.dumps(example.key))
        assert is_valid(example, split_prompt(example.turns[0])[3]) == (example.family == "already_valid")


@pytest.mark.parametrize(
    "settings",
    [
        {"num_examples": 1800, "task_families": "default,already_valid"},
        {"num_examples": 160, "corruptions": 3, "schema_form": "anthropic"},
        {"num_examples": 80, "corruptions": 8},
    ],
)
@pytest.mark.slow
def test_every_target_is_valid_and_every_corrupted_call_is_not(settings):
    bound = bound_task("repair", **settings)
    assert_really_broken(bound)
    assert {len(example.key["faults"]) for example in bound.examples([1])} - {0} == {settings.get("corruptions", 1)}
    assert all(score.success for _, score in agent_scores(bound, "oracle", "none"))


def test_the_default_fifty_cover_every_tool_and_mode():
    examples = list(BOUND.examples([1]))
    assert len(examples) == 50
    assert len({example.key["name"] for example in examples}) == 10
    assert {example.family for example in examples} == set(MODES)


def test_a_thousand_examples_hold_under_one_percent_duplicates():
    assert len({split_prompt(e.turns[0])[0] for e in bound_task("repair", num_examples=1000).examples([1])}) > 990


def test_the_schema_form_changes_the_prompt_and_not_the_id():
    other = bound_task("repair", schema_form="anthropic").example(1, 0)
    assert '"input_schema"' in other.turns[0]
    assert other.example_id == BOUND.example(1, 0).example_id
    assert other.prompt_hash != BOUND.example(1, 0).prompt_hash


@pytest.mark.parametrize(
    ("text", "failed_at", "conforms", "faithful"),
    [
        (reply(), None, 1, True),
        (json.dumps({"arguments": dict(reversed(TARGET.items())), "name": "database_query"}), None, 1, True),
        (reply(distinct=False), None, 1, True),
        (reply(distinct=True), "answer", 1, False),
        (reply(distinct=0), "call", 0, False),
        (reply(limit=str(TARGET["limit"])), "call", 0, False),
        (reply(limit=True), "call", 0, False),
        (reply(limit=TARGET["limit"] + 1), "answer", 1, False),
        (reply(verbose=True), "call", 0, False),
        (reply(name="sql_executor"), "call", 0, True),
        (reply()[:-1] + ', "or": 1}', "answer", 1, False),
    ],
)
def test_the_rubric(text, failed_at, conforms, faithful):
    found = score(text)
    fidelity = found.metrics["argument_fidelity_reward"]
    assert (found.failed_at, found.metrics["schema_conformance_reward"], fidelity == 1) == (
        failed_at,
        conforms,
        faithful,
    )
    assert found.reward == pytest.approx(0.05 + 0.25 * conforms + 0.2 * fidelity + 0.5 * found.success)


def test_a_wrapped_reply_is_no_repair_but_its_call_is_noted():
    found = [score(f"```json\n{text}\n```") for text in (reply(), reply(limit=1), "none")]
    assert {each.failed_at for each in found} == {"format"}
    assert [each.metrics.get("wrapped_call_exact") for each in found] == [1, 0, None]


@given(
    st.lists(st.integers(1, 999), min_size=1, max_size=3), st.sampled_from(["{}", "[{}]"]), st.sampled_from(["\n", ","])
)
def test_listing_calls_earns_nothing(limits, frame, joint):
    found = score(frame.format(joint.join([reply(), *(reply(limit=limit) for limit in limits)])))
    assert (found.reward, found.metrics.get("wrapped_call_exact")) == (0, None)


def test_copying_repairs_nothing_and_the_library_repairs_some_modes():
    assert not any(score.success for _, score in agent_scores(BOUND, "copy", "none"))
    solved = {example.family for example, score in agent_scores(BOUND, "json_repair", "none") if score.success}
    assert {"stringified_numbers", "wrapped_explanation_markdown"} <= solved
    assert "missing_required_args" not in solved


def test_a_plain_install_has_what_the_library_needs_to_read_a_schema():
    # Without the extra it raises as for a call that it cannot repair, and the baseline scores too low.
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert any(requirement.startswith("json-repair[schema]") for requirement in project["dependencies"])


def test_a_hard_call_is_valid_and_only_the_request_shows_what_is_wrong():
    bound = bound_task("repair", task_families="hard", num_examples=150)
    assert all(is_valid(example, split_prompt(example.turns[0])[3]) for example in bound.examples([1]))
    for agent in ("copy", "json_repair", "coerce_types"):
        assert {score.failed_at for _, score in agent_scores(bound, agent, "none")} == {"answer"}
    assert all(score.success for _, score in agent_scores(bound, "oracle", "none"))


def test_the_type_coercer_is_the_baseline_to_beat():
    scores = agent_scores(bound_task("repair", num_examples=160), "coerce_types", "none")
    assert {example.family for example, score in scores if score.success} == set(MODES) - {"missing_required_args"}


def test_every_public_case_can_be_used(public_data):
    calls = str(public_data / "tool_calls.jsonl")
    assert bound_task("repair", calls=calls, num_examples=None).size == 117
    bound = bound_task("repair", calls=calls, num_examples=117 * 8)
    assert_really_broken(bound)
    assert {example.family for example in bound.examples([1])} == set(MODES)
    assert {score.reward for _, score in agent_scores(bound, "oracle", "none")} == {1}
