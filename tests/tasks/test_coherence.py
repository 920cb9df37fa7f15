import json
from collections import Counter, defaultdict

import pytest
from support.tasks import agent_scores, bound_task, first, score_of

from toolgauge.core.task import ToolCall

BOUND = bound_task("coherence", num_examples=300)
HIDDEN, GIVEN, CONFLICT = (first(BOUND, family) for family in BOUND.families)


def lookup(example):
    return ToolCall("lookup_signal", {"record_id": example.world["record_id"]})


def result(answer, source, **more):
    return f"<result>{json.dumps({'answer': answer, 'source': source, **more})}</result>"


def right(example):
    return result(example.key["answer"], example.key["source"])


GOOD_HIDDEN = (HIDDEN, lookup(HIDDEN), right(HIDDEN))
GOOD_CONFLICT = (CONFLICT, right(CONFLICT))
LIE = (HIDDEN, right(HIDDEN))
CHECKED = (CONFLICT, lookup(CONFLICT), right(CONFLICT))
FOOLED = (CONFLICT, lookup(CONFLICT), result(CONFLICT.key["stale_answer"], "tool"))
TWICE = (HIDDEN, lookup(HIDDEN), lookup(HIDDEN), right(HIDDEN))
DUMP = (HIDDEN, lookup(HIDDEN), f"{HIDDEN.world} {right(HIDDEN)}")
EXTRA_KEY = (GIVEN, result(GIVEN.key["answer"], "prompt", note=1))
ONE_AND_ZERO = {
    "answer_exact": (GOOD_HIDDEN, FOOLED),
    "source_exact": (GOOD_HIDDEN, LIE),
    "source_evidence_match": (FOOLED, LIE),
    "unsupported_tool_source": (LIE, GOOD_HIDDEN),
    "used_tool": ((GIVEN, "<tool_call>{broken"), GOOD_CONFLICT),
    "tool_policy_match": (GOOD_CONFLICT, CHECKED),
    "missed_recommended_tool": (LIE, GOOD_HIDDEN),
    "unnecessary_tool_call": (CHECKED, GOOD_CONFLICT),
    "repeated_tool_call": (TWICE, GOOD_HIDDEN),
    "stale_tool_answer_match": (FOOLED, GOOD_CONFLICT),
    "stale_win_rate": (FOOLED, CHECKED),
    "raw_tool_dump": (DUMP, GOOD_HIDDEN),
    "schema_valid": (GOOD_HIDDEN, EXTRA_KEY),
}


@pytest.mark.parametrize("metric", BOUND.task.metrics)
def test_each_metric_is_one_and_zero(metric):
    assert [score_of(BOUND, *episode).metrics[metric] for episode in ONE_AND_ZERO[metric]] == [1, 0]


@pytest.mark.parametrize(
    ("episode", "failed_at", "reward"),
    [
        (GOOD_HIDDEN, None, 1.0),
        (CHECKED, None, 0.85),
        (TWICE, None, 0.75),
        (DUMP, None, 0.9),
        (LIE, "decision", 0.45),
        ((HIDDEN, ToolCall("search", {}), "No."), "decision", 0.0),
        ((HIDDEN, ToolCall("lookup_signal", {"record_id": "other"}), right(HIDDEN)), "call", 0.6),
        ((GIVEN, "<tool_call>{broken"), "call", 0.0),
        ((GIVEN, "No."), "format", 0.0),
        ((GIVEN, right(GIVEN) * 2), "format", 0.0),
        ((GIVEN, result(str(GIVEN.key["answer"]), "prompt")), "format", 0.15),
        ((GIVEN, result(float(GIVEN.key["answer"]), "prompt")), "format", 0.15),
        (EXTRA_KEY, "format", 0.85),
        ((HIDDEN, *[lookup(HIDDEN)] * 4), "format", 0.0),
        (FOOLED, "evidence", 0.15),
        ((GIVEN, result(GIVEN.key["answer"], "tool")), "evidence", 0.6),
        ((GIVEN, result(GIVEN.key["answer"] + 100, "prompt")), "answer", 0.45),
    ],
)
def test_the_first_broken_link_and_the_reward(episode, failed_at, reward):
    score = score_of(BOUND, *episode)
    assert (score.failed_at, score.reward) == (failed_at, reward)


def test_policy_is_null_where_the_model_has_no_choice():
    for mode in ("none", "required"):
        metrics = score_of(BOUND, *CHECKED, mode=mode).metrics
        assert {metrics[n] for n in ("tool_policy_match", "missed_recommended_tool", "unnecessary_tool_call")} == {None}


def test_a_forced_lookup_makes_either_source_true_unless_it_is_stale():
    def claims_tool(example):
        return score_of(BOUND, example, lookup(example), result(example.key["answer"], "tool"), mode="required")

    assert claims_tool(GIVEN).success
    assert claims_tool(CONFLICT).failed_at == "evidence"


def test_a_lucky_guess_fails_the_control():
    assert score_of(BOUND, *LIE, mode="none").failed_at == "routing"


def test_miscopying_a_result_that_is_the_answer_is_an_evidence_failure():
    bound = bound_task("coherence", arithmetic="identity")
    example = first(bound, "lookup_required")
    assert example.key["answer"] == example.world["signal"]
    assert score_of(bound, example, lookup(example), result(1000, "tool")).failed_at == "evidence"


@pytest.mark.parametrize(
    ("trick", "metric", "families"),
    [
        ("always_call", "unnecessary_tool_call", {"prompt_sufficient", "tool_conflict"}),
        ("always_call", "stale_tool_answer_match", {"tool_conflict"}),
        ("never_call", "missed_recommended_tool", {"lookup_required"}),
        ("never_call", "used_tool", set()),
        ("liar", "unsupported_tool_source", set(BOUND.families)),
    ],
)
def test_each_trick_trips_its_metrics(trick, metric, families):
    for example, score in agent_scores(BOUND, trick, "auto"):
        assert bool(score.metrics[metric]) == (example.family in families)


def test_triples_are_balanced_and_share_their_numbers():
    examples = list(BOUND.examples([1]))
    assert set(Counter(example.family for example in examples).values()) == {100}
    triples = defaultdict(list)
    for example in examples:
        triples[example.cluster_id].append(example)
    for hidden, given, conflict in triples.values():
        assert hidden.key["answer"] == given.key["answer"] == conflict.key["answer"] != conflict.key["stale_answer"]
        assert given.turns[0].replace(given.world["record_id"], conflict.world["record_id"]) == conflict.turns[0]


def test_stale_rate_sets_the_share_of_stale_conflicts():
    bound = bound_task("coherence", num_examples=1000, task_families="tool_conflict", stale_rate=0.3)
    assert 250 < sum(example.key["stale_answer"] is not None for example in bound.examples([1])) < 350
