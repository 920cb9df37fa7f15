"""The gate's one rule, on scores that are written out."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.sides import judged, side, turns

from toolgauge.comparison.records import Rule
from toolgauge.comparison.stopping import Planned, ask_in_rounds, plan_rounds


def lost(count, size, gained=0):
    return "." * (size - gained) + "x" * gained, "x" * count + "." * (size - count)


def test_identical_replies_pass_from_125_examples():
    assert [judged("." * size, "." * size)["gate"] for size in (124, 125)] == ["undecided", "pass"]


def test_a_loss_that_is_shown_to_be_small_passes():
    result = judged(*lost(30, 3000))
    assert (result["gate"], result["comparisons"][0]["verdict"]) == ("pass", "worse")
    assert "fell from 100.0% to 99.0%, which is within the tolerance of 3 points" in result["cause"]
    assert judged(*lost(30, 3000), tolerance=0.01)["gate"] == "worse"


def test_more_examples_never_turn_a_pass_within_the_tolerance_into_a_failure():
    assert {judged(*lost(size // 100, size), tolerance=0.1)["gate"] for size in (100, 400, 1000, 5000)} == {"pass"}


def test_a_task_that_loses_what_another_gains_is_worse():
    before, after = lost(38, 250)
    result = judged(turns(before) + turns(after, "up", task="u"), turns(after) + turns(before, "up", task="u"))
    assert (result["gate"], result["pooled"]["change"]) == ("worse", 0)
    assert [each["task"] for each in result["findings"]] == ["t"]


def test_a_small_task_that_collapses_cannot_hide_behind_a_large_one():
    large = turns("." * 900)
    result = judged(large + turns("....", "small", task="u"), large + turns("xxxx", "small", task="u"))
    assert result["gate"] == "undecided"
    assert "on u/" in result["cause"]


def test_a_part_may_lose_three_times_the_tolerance():
    def with_loss(count):
        return judged(*(turns(each, "part") + turns("." * 9000) for each in lost(count, 1000)))["gate"]

    assert (with_loss(50), with_loss(80)) == ("pass", "worse")


def test_the_intervals_of_parts_are_widened_for_their_number():
    def among(families):
        others = [row for at in range(families) for row in turns("." * (2000 // families), f"f{at}-")]
        return judged(*(turns(each, "part") + others for each in lost(8, 100, 0)), tolerance=0.02)

    few, many = (among(count)["comparisons"][0]["families"][0] for count in (1, 40))
    assert many["low"] < few["low"] < few["high"] < 0 < many["high"]


@pytest.mark.parametrize(
    ("before", "after", "gate"),
    [
        (".....", "xx...", "undecided"),  # 40 points and two clusters
        ("......", "xx....", "pass"),
        ("..", "x.", "pass"),
        (*lost(7, 20), "undecided"),  # its plain interval lies beyond 9 points
        ("xxxxx", "bbxxx", "pass"),
    ],
)
def test_a_part_that_looks_collapsed_blocks_a_pass(before, after, gate):
    others = [row for at in range(30) for row in turns("." * 90 + "x" * 10, f"f{at}-")]
    gained = [row | {"success": True} if row["example_id"][-3:] == "-99" else row for row in others]
    assert judged(turns(before, "part") + others, turns(after, "part") + gained)["gate"] == gate


def test_no_tolerance_above_ten_points_is_advised():
    others = turns("." * 3000)
    collapse = judged(*(turns(each, "part", task="small") + others for each in ("......", "xxx...")))
    for result in (collapse, judged("." * 30, "." * 30)):
        assert (result["passing_tolerance"], "--tolerance" in str(result["reasons"])) == (None, False)
    assert judged("." * 40, "." * 40)["passing_tolerance"] == 0.088


def test_a_rise_in_broken_calls_is_not_offset_by_turns_that_offered_no_tools():
    def run(with_tools, without):
        return turns(with_tools + "." * 60) + turns(without, "repair", task="r", tool_mode="none")

    result = judged(run("x" * 11, "b" * 11), run("b" * 11, "x" * 11))
    assert result["gate"] == "worse"
    assert "turns with a broken call rose" in result["cause"]
    assert judged(run("x" * 11, "x" * 11), run("x" * 11, "b" * 11))["gate"] != "worse"


def test_broken_calls_and_unasked_writes_share_one_chance_of_a_false_alarm():
    def low(**columns):
        return judged(turns("x" * 60, **columns), turns("b" * 20 + "x" * 40, **columns))["broken_calls"][0]["low"]

    assert 0 < low(unasked_write=0.0) < low()


def test_one_large_cluster_is_one_piece_of_evidence_and_its_loss_cannot_hide():
    before, after = (turns(each, size=100) + turns("." * 1000, "rest", family="main") for each in lost(100, 100))
    assert judged(before, after)["gate"] == "undecided"


@pytest.mark.parametrize("sizes", [(1, 50), (50, 1)])
def test_the_side_that_claims_less_independence_counts(sizes):
    assert judged(*(turns("." * 200, size=size) for size in sizes))["pooled"]["clusters"] == 4


def test_a_baseline_needs_something_to_lose():
    assert (
        "a regression could not be detected"
        in judged("x" * 292 + "." * 8, "x" * 292 + "." * 8, tolerance=0.02)["cause"]
    )
    assert judged("x" * 990 + "." * 10, "x" * 990 + "." * 10)["gate"] == "undecided"
    assert judged("xxx", "xxx", max_broken=0)["gate"] == "undecided"


_COUNTS = st.tuples(st.integers(1, 400), st.integers(0, 25), st.integers(0, 12))


@pytest.mark.slow
@given(st.lists(_COUNTS, min_size=2, max_size=3), st.sampled_from([0.03, 0.1]))
def test_the_result_can_be_read_from_the_printed_intervals(counts, tolerance):
    before, after = [], []
    for at, (kept, fell, rose) in enumerate(counts):
        before += turns("." * (kept + fell) + "x" * rose, f"f{at}-")
        after += turns("." * kept + "x" * fell + "." * rose, f"f{at}-")
    result = judged(before, after, tolerance=tolerance)
    overall, (task,) = result["pooled"], result["comparisons"]
    assert (overall["low"], overall["high"]) == (task["low"], task["high"])
    limits = [(overall, tolerance), *((family, 3 * tolerance) for family in task["families"])]
    assert (result["gate"] == "worse") == any(each["high"] < 0 and each["low"] < -limit for each, limit in limits)
    assert result["gate"] != "pass" or overall["low"] > -tolerance


def test_a_case_that_failed_before_still_fails_the_gate_but_is_no_change_and_hides_none():
    old = turns("x", "old", must_pass=True, family="main")
    alone = judged(old + turns("." * 200), old + turns("." * 200))
    assert alone["gate"] == "worse"
    assert "failed in both runs" in alone["cause"]
    assert "not a regression" in alone["reasons"][0]
    beside = judged(*(old + turns(each) for each in lost(40, 200)))
    assert "success rate fell" in beside["cause"]
    assert "not a regression" in beside["reasons"][0]
    new = judged(*(old + turns(each, must_pass=True) for each in lost(1, 200)))
    assert "1 turn that must pass failed, in example main0" in new["cause"]


def stopped(rows, left=500):
    return replace(side("B", rows), stopped_early=True, turns_left=left)


def test_a_run_that_stopped_early_never_passes_and_is_worse_only_when_that_is_certain():
    whole = "." * 1000
    assert "A pass needs two whole runs" in judged(whole, stopped("." * 900, 100))["reasons"][0]
    assert judged(stopped("." * 152), "." * 152 + "x" * 248, max_broken=0)["gate"] == "undecided"
    assert judged("." * 100, lost(10, 100)[1])["gate"] == "worse"
    assert judged(whole, stopped(lost(10, 100)[1]))["gate"] == "undecided"
    certain = judged(whole, stopped(lost(40, 100)[1]))
    assert certain["gate"] == "worse"
    assert (certain["b"]["success"], certain["b"]["fails_most_at"]) == (None, None)


def asked(before, after, **rule):
    """How many turns the gate's loop asks of a candidate with these scores."""
    planned = [Planned("t", row["cluster_id"], 1, at, 1, row["must_pass"]) for at, row in enumerate(after)]
    rows = []
    for step in ask_in_rounds(planned, side("A", before), Rule(**rule), lambda: side("B", rows)):
        rows.extend(after[example.number] for example in step.examples)
    return len(rows)


def test_cases_that_must_pass_cannot_buy_a_pass_for_a_ruined_model():
    easy = turns("." * 160, "easy", must_pass=True)
    assert 160 < asked(easy + turns("." * 440), easy + turns("x" * 440)) < 300


@pytest.mark.parametrize(
    ("after", "rule", "stops"),
    [
        ("." * 400, {}, False),
        ("x" * 400, {}, True),
        ("x......." * 50, {"tolerance": 0.2}, False),
        ("x" * 400, {"max_broken": 400}, False),
        ("x" * 5 + "." * 395, {"max_broken": 0}, True),
        ("x......." * 50, {"tolerance": 0.2, "min_success": 0.95}, True),
    ],
)
def test_it_stops_only_when_the_rest_cannot_save_the_candidate(after, rule, stops):
    assert (asked(turns("." * 400), turns(after), **rule) < 400) == stops


@pytest.mark.parametrize("rule", [{}, {"max_broken": 0}])
def test_a_small_suite_is_asked_to_its_end(rule):
    assert asked(turns("." * 200), turns("x" * 200), **rule) == 200
    assert asked(turns("." * 201), turns("x" * 201), **rule) < 40


def test_it_stops_for_broken_calls_and_for_a_case_that_newly_fails_but_not_for_one_that_failed_before():
    assert asked(turns("x" * 400), turns("b" * 400)) < 40
    right, wrong = (turns(each, "must", must_pass=True) + turns("." * 400) for each in ".x")
    assert (asked(right, wrong), asked(wrong, wrong)) == (8, 401)


def test_it_does_not_stop_on_losses_that_are_no_fair_sample_of_the_turns():
    def with_siblings(each):  # of the cases that must pass, which are asked first
        return turns("." * 60, must_pass=True) + [
            row | {"example_id": f"s{row['example_id']}"} for row in turns(each * 60)
        ]

    rest = turns("." * 4000, "rest", family="main")
    assert asked(with_siblings(".") + rest, with_siblings("x") + rest) == 4120
    large = turns("." * 6000, "large", size=60, family="main")
    assert asked(turns("." * 100) + large, turns("x" * 100) + large) == 6100


def test_rounds_hold_whole_clusters_in_a_random_order_after_those_that_must_pass():
    planned = [Planned("t", str(at // 2), 1, at, 1, must_pass=at == 599, paired=at > 9) for at in range(600)]
    rounds = list(plan_rounds(planned))
    assert sorted(each for examples in rounds for each in examples) == sorted(planned)
    assert planned[-1] in rounds[0]
    assert set(planned[:10]) <= set(rounds[-1])
    assert all(len(examples) == 2 * len({each.cluster_id for each in examples}) for examples in rounds)
    first = [each.number for examples in rounds[:6] for each in examples]
    assert sum(first) / len(first) == pytest.approx(300, abs=60)
