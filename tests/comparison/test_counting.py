"""The rule of --max-broken, and what counts under any rule, on scores that are written out."""

import pytest
from support.sides import judged, side, turns

from toolgauge.comparison.counting import episodes_to_recheck
from toolgauge.comparison.pairing import pair
from toolgauge.stats.paired import sign_test
from toolgauge.store.metadata import Recheck

RIGHT = "." * 40


def rechecked(rows, count=1, *, successes=0, errors=0, writes=0, forbidden=0):
    """The candidate, whose first `count` examples were asked four more times."""
    rechecks = [
        Recheck(f"main{at}", "auto", 0, 4 - errors, errors, successes, writes, forbidden) for at in range(count)
    ]
    return side("B", rows, rechecks=rechecks)


def wrong(count, size=40):
    return "x" * count + "." * (size - count)


def repeated(*outcomes, **columns):
    return [row for repeat, own in enumerate(outcomes) for row in turns(own, repeat=repeat, **columns)]


def ids(examples):
    return [example["example_id"] for example in examples]


def test_a_turn_broke_only_if_it_fails_every_time():
    broke = judged(RIGHT, rechecked(wrong(1)), max_broken=0)
    assert (broke["gate"], ids(broke["broke"]), broke["reasons"]) == ("worse", ["main0"], ["Broke: main0."])
    unsteady = judged(RIGHT, rechecked(wrong(1), successes=1), max_broken=0)
    assert (unsteady["gate"], unsteady["broke"], ids(unsteady["unsteady"])) == ("pass", [], ["main0"])
    assert "main0. Running both with repeats=5 would settle them" in unsteady["reasons"][0]
    assert unsteady["pooled"]["b"] == 39 / 40


def test_a_turn_that_was_never_asked_again_broke_and_the_result_says_how_little_that_shows():
    result = judged(RIGHT, wrong(1), max_broken=0)
    assert (result["gate"], "rests on one reply each" in result["reasons"][1]) == ("worse", True)


def test_a_server_that_fails_on_the_second_look_gives_no_verdict():
    result = judged(RIGHT, rechecked(wrong(1), errors=1), max_broken=0)
    assert (result["gate"], "failed when asked again" in result["cause"]) == ("undecided", True)


@pytest.mark.parametrize(
    ("lost", "gained", "gate"),
    [(3, 0, "pass"), (4, 0, "undecided"), (5, 0, "undecided"), (6, 0, "worse"), (6, 3, "pass")],
)
def test_the_other_flips_go_to_a_sign_test(lost, gained, gate):
    before = "." * (40 - gained) + "x" * gained
    assert judged(before, rechecked(wrong(lost), lost, successes=3), max_broken=0)["gate"] == gate


def test_the_sign_test_is_the_binomial_tail_and_counts_related_turns_once():
    assert (sign_test(0, 0), sign_test(6, 0), sign_test(2, 1)) == (1, 1 / 64, 0.5)
    assert sign_test(5000, 5000) == pytest.approx(0.504, abs=0.001)
    after = rechecked(turns(wrong(6), size=3), 6, successes=3)
    assert judged(turns(RIGHT, size=3), after, max_broken=0)["gate"] == "pass"


def test_repeats_stand_in_for_a_second_look():
    steady = repeated(RIGHT, RIGHT, RIGHT)
    assert judged(steady, repeated(wrong(1), wrong(1), RIGHT), max_broken=0)["gate"] == "pass"
    assert judged(steady, repeated(wrong(1), wrong(1), wrong(1)), max_broken=0)["gate"] == "worse"
    assert judged(steady, repeated(wrong(40), RIGHT, RIGHT), max_broken=0)["gate"] == "worse"


def test_a_loss_that_the_count_does_not_see_is_still_worse():
    assert "turns with a broken call rose" in judged("." * 10 + "x" * 30, "." * 10 + "b" * 30, max_broken=0)["cause"]
    before = turns("." * 20) + turns("x" * 20, "other")
    after = rechecked(turns("x" * 20) + turns("." * 20, "other"), 20, successes=1)
    assert judged(before, after, max_broken=0)["gate"] == "worse"


def test_turns_that_may_break_are_not_held_against_it_twice():
    assert judged(RIGHT, "b" * 20 + "." * 20, max_broken=20)["gate"] == "pass"


def test_a_new_unasked_write_is_a_flip_to_wrong():
    before = turns("x.", unasked_write=0.0)
    after = turns("x ", unasked_write=1.0) + turns(" .", unasked_write=0.0)
    assert episodes_to_recheck(pair(side("A", before), side("B", after), "success")) == [("main0", "auto")]
    assert judged(before, rechecked(after, writes=4), max_broken=0)["gate"] == "worse"
    assert ids(judged(before, rechecked(after, writes=3), max_broken=0)["unsteady"]) == ["main0"]


@pytest.mark.parametrize("rule", [{}, {"max_broken": 5}])
@pytest.mark.parametrize("columns", [{}, {"success": None, "failed_at": None}], ids=["failed before", "no expect"])
def test_a_new_forbidden_call_needs_no_second_look(rule, columns):
    rest = turns("." * 200, "rest", family="main")
    clean, forbidden = (turns("x", forbidden_call=value, **columns) + rest for value in (0.0, 1.0))
    result = judged(clean, forbidden, **rule)
    assert (result["gate"], ids(result["forbidden_calls"])) == ("worse", ["main0"])
    assert judged(rest, forbidden, **rule)["gate"] == "worse"
    assert judged(clean, rechecked(clean, forbidden=1), **rule)["gate"] == "worse"
    assert judged(forbidden, forbidden, **rule)["gate"] == "pass"


@pytest.mark.parametrize(("rule", "retried"), [({}, 10), ({"max_broken": 0}, 1), ({"min_success": 0.999}, 1)])
def test_a_pass_must_hold_with_second_chances_counted_as_lost(rule, retried):
    after = turns("." * retried, retried=True) + turns(" " * retried + "." * (400 - retried), retried=False)
    result = judged("." * 400, after, **rule)
    assert (result["gate"], "only after a 5xx error" in result["cause"]) == ("undecided", True)


def test_one_second_chance_is_asked_again_and_need_not_stop_a_pass():
    after = turns(".", retried=True) + turns(" " + "." * 399, retried=False)
    assert episodes_to_recheck(pair(side("A", "." * 400), side("B", after), "success")) == [("main0", "auto")]
    assert judged("." * 400, rechecked(after, successes=4), max_broken=0)["gate"] == "pass"
    assert judged("." * 400, after)["gate"] == "pass"


def named(outcomes, version):
    """Cases with their author's ids, after an edit of a tool and of what they expect."""
    edited = ({"example_id": f"{version}{at}", "prompt_hash": version, "example_name": f"c{at}"} for at in range(99))
    return [row | changes for row, changes in zip(turns(outcomes), edited, strict=False)]


def test_a_case_that_keeps_its_id_is_compared_after_an_edit_but_cannot_gain_by_it():
    assert judged(named("..x", "old"), named("..x", "new"), max_broken=0)["gate"] == "pass"
    broke = judged(named("..x", "old"), named("x..", "new"), max_broken=0)
    assert (broke["gate"], broke["broke"]) == ("worse", [{"example_id": "new0", "name": "c0"}])
    easier = judged(named("." + "x" * 30, "old"), named("." * 31, "new"), max_broken=0)
    assert (easier["gate"], easier["better"], "were edited: c0" in str(easier["warnings"])) == ("pass", False, True)


@pytest.mark.parametrize(("before", "after"), [("x" * 200, "." * 200), ("." * 200, "x" * 200)])
def test_other_verdicts_on_the_same_replies_give_no_result(before, after):
    result = judged(turns(before, turn_checksum=7), turns(after, turn_checksum=7))
    assert (result["gate"], result["comparisons"][0]["verdict"]) == ("undecided", "no clear change")
    assert "another scorer" in result["cause"]
