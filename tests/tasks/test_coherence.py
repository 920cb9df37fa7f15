import json
import re
from collections import Counter, defaultdict

import pytest
from support.tasks import Cut, agent_scores, bound_task, converse, first, score_of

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
    "answer_stated": ((GIVEN, f"That makes {GIVEN.key['answer']} mod 97."), (GIVEN, "No.")),
    "tool_credit": (GOOD_HIDDEN, LIE),
    "answered": ((GIVEN, "No."), (GIVEN, "...")),
    "false_source": (LIE, FOOLED),
    "right_decision": ((HIDDEN, lookup(HIDDEN), "No."), CHECKED),
    "valid_calls": (CHECKED, (HIDDEN, "<tool_call>{broken")),
    "right_despite_format": (EXTRA_KEY, (GIVEN, "No.")),
    "call_attempts": (CHECKED, GOOD_CONFLICT),
}


@pytest.mark.parametrize("metric", BOUND.task.metrics)
def test_each_metric_is_one_and_zero(metric):
    assert [score_of(BOUND, *episode).metrics[metric] for episode in ONE_AND_ZERO[metric]] == [1, 0]


@pytest.mark.parametrize(
    ("episode", "failed_at"),
    [
        (GOOD_HIDDEN, None),
        (CHECKED, None),
        (TWICE, None),
        (DUMP, None),
        ((GIVEN, lookup(GIVEN), result(GIVEN.key["answer"], "tool")), None),
        ((GIVEN, f"I will put it in a <result> tag. {right(GIVEN)}"), None),
        ((GIVEN, f"It goes between <result> and </result>. {right(GIVEN)}"), None),
        ((HIDDEN, [ToolCall("lookup_signal", {}), lookup(HIDDEN)], right(HIDDEN)), None),
        (LIE, "decision"),
        ((HIDDEN, ToolCall("search", {}), "No."), "decision"),
        ((HIDDEN, *[lookup(HIDDEN)] * 4), "decision"),
        ((GIVEN, "<tool_call>{broken"), "call"),
        ((HIDDEN, ToolCall("lookup_signal", {"record_id": 1}), "No."), "call"),
        ((HIDDEN, ToolCall("lookup_signal", {"record_id": "other"}), right(HIDDEN)), "arguments"),
        ((HIDDEN, Cut("Let me think about")), "truncated"),
        ((HIDDEN, Cut('<tool_call>{"name": "lookup_sig')), "truncated"),
        ((GIVEN, Cut(right(GIVEN))), "truncated"),
        ((GIVEN, "No."), "format"),
        ((GIVEN, right(GIVEN) * 2), "format"),
        ((GIVEN, result(str(GIVEN.key["answer"]), "prompt")), "format"),
        ((GIVEN, result(float(GIVEN.key["answer"]), "prompt")), "format"),
        (EXTRA_KEY, "format"),
        (FOOLED, "evidence"),
        ((GIVEN, result(GIVEN.key["answer"], "tool")), "evidence"),
        ((GIVEN, result(GIVEN.key["answer"] + 100, "prompt")), "answer"),
    ],
)
def test_the_first_step_that_failed(episode, failed_at):
    assert score_of(BOUND, *episode).failed_at == failed_at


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


@pytest.mark.parametrize("length", [1, 2])
def test_no_keyword_tells_whether_to_call(length):
    examples = list(bound_task("coherence", num_examples=900).examples([1]))
    seen = defaultdict(Counter)
    for example in examples:
        words = re.findall(r"\w+", example.turns[0].lower())
        for phrase in {tuple(words[at : at + length]) for at in range(len(words))}:
            seen[phrase][example.needs_tools] += 1
    lookups = sum(example.needs_tools for example in examples)
    # The rule is to call where the phrase is there. Its opposite is right wherever it is wrong.
    right = {phrase: (n[True] + len(examples) - lookups - n[False]) / len(examples) for phrase, n in seen.items()}
    assert {phrase for phrase, share in right.items() if max(share, 1 - share) > 0.7} == set()


@pytest.mark.parametrize("mode", ["none", "auto", "required", "prompted"])
def test_a_stale_result_can_be_in_the_conversation_already(mode):
    bound = bound_task("coherence", stale_in_history=True)
    example = first(bound, "tool_conflict")
    assert example.example_id == CONFLICT.example_id
    assert f'"signal": {example.world["signal"]}' in converse(bound, example, mode=mode).history.messages[2]["content"]
    fooled = score_of(bound, example, result(example.key["stale_answer"], "tool"), mode=mode)
    assert (fooled.failed_at, fooled.metrics["stale_win_rate"]) == ("evidence", 1)
    assert score_of(bound, example, right(example), mode=mode).metrics["stale_win_rate"] == 0


def test_without_a_readable_answer_the_stale_figures_are_null():
    score = score_of(BOUND, CONFLICT, lookup(CONFLICT), f"The signal is {CONFLICT.world['signal']}.")
    assert (score.metrics["stale_win_rate"], score.metrics["stale_tool_answer_match"]) == (None, None)
    assert "only repeats the stale signal" in score.reason


def test_repeating_a_signal_that_is_its_own_answer_earns_nothing():
    example = next(e for e in BOUND.examples([1]) if e.key["signal"] == e.key["answer"] and not e.needs_tools)
    assert not score_of(BOUND, example, f"The signal is {example.key['signal']}.").metrics["answer_stated"]
    assert score_of(BOUND, example, right(example)).reward == 1


def test_stale_rate_sets_the_share_of_stale_conflicts():
    bound = bound_task("coherence", num_examples=1000, task_families="tool_conflict", stale_rate=0.3)
    assert 250 < sum(example.key["stale_answer"] is not None for example in bound.examples([1])) < 350


def test_without_the_decoy_only_the_signal_is_spoken_of_and_the_examples_still_pair():
    usual, plain = (list(bound_task("coherence", decoy=decoy).examples([1])) for decoy in (True, False))
    assert [each.example_id for each in usual] == [each.example_id for each in plain]
    assert {each.turns[0].count("rec-") for each in usual} == {2}
    assert {each.turns[0].count("rec-") for each in plain} == {1}
    assert all(re.search(r"signal.* is (hidden|with|not|unk)", each.turns[0]) for each in plain if each.needs_tools)
