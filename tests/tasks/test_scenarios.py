"""The task `scenarios`: its verdicts, its rewards, and what keeps a script or one accident from deciding a score."""

import json
import re
from collections import Counter, defaultdict
from itertools import pairwise

import pytest
from support.runs import report
from support.tasks import Cut, agent_scores, bound_task, converse

import toolgauge
from toolgauge.core.bound_task import grade
from toolgauge.core.task import ToolCall
from toolgauge.tasks.scenarios.domain import load_split
from toolgauge.tasks.scenarios.key import key_of

LAP = 13 * 12  # one example of each family in each domain
DONE = "That is done."


def example_of(family, is_wanted=lambda example: True, **settings):
    bound = bound_task("scenarios", task_families=family, **settings)
    return bound, next(filter(is_wanted, bound.examples([1])))


def route(example, turn=0):
    return [ToolCall(step.tool, step.arguments) for step in key_of(example).routes[turn].steps]


def changed(call, **arguments):
    return ToolCall(call.name, call.arguments | arguments)


def domain_of(example):
    return load_split("test").domains[example.world["domain"]]


def in_domain(name):
    return lambda example: example.world["domain"] == name


def scores(bound, example, *moves):
    return [grade(bound, example, turn) for turn in converse(bound, example, *moves).turns]


def verdict(bound, example, *moves):
    """The step at which the first turn failed, and whether it tried to write unasked."""
    score = scores(bound, example, *moves)[0]
    return score.failed_at, score.metrics["unasked_write"]


def test_a_lookup_needs_the_read_and_the_value():
    bound, example = example_of("lookup")
    [read], value = route(example), key_of(example).routes[0].says
    assert verdict(bound, example, read, f"It is **{value}**.") == (None, False)
    assert verdict(bound, example, read, f"It is {value}7.") == ("evidence", False)
    assert verdict(bound, example, f"It is {value}.") == ("decision", False)
    [argument] = read.arguments
    assert verdict(bound, example, changed(read, **{argument: "1"}), "It is not there.") == ("arguments", False)
    assert verdict(bound, example, changed(read, **{argument: "1"}), read, value) == (None, False)
    assert verdict(bound, example, *[read] * 6) == ("decision", False)


def test_just_the_change_must_be_made_and_a_broken_call_may_be_mended():
    bound, example = example_of("act", in_domain("orders"))
    [refund] = route(example)
    cancel = ToolCall("cancel_order", {"order_id": refund.arguments["order_id"]})
    assert verdict(bound, example, refund, DONE) == (None, False)
    assert verdict(bound, example, changed(refund, amount="1"), refund, DONE) == (None, False)
    assert verdict(bound, example, changed(refund, amount="1"), "Sorry.") == ("call", False)
    assert verdict(bound, example, changed(refund, amount=0.01)) == ("arguments", False)
    assert verdict(bound, example, changed(refund, order_id="ORD-0")) == ("arguments", True)
    assert verdict(bound, example, refund, refund) == ("decision", True)
    assert verdict(bound, example, [refund, cancel]) == ("decision", True)
    assert verdict(bound, example, [changed(refund, amount=0.01), cancel]) == ("arguments", True)
    assert verdict(bound, example, ToolCall("undo", {})) == ("call", False)
    assert verdict(bound, example, refund, "") == ("format", False)
    assert verdict(bound, example, refund, Cut("That")) == ("truncated", False)


def test_a_default_may_be_left_out_or_given_and_a_list_may_be_in_any_order():
    bound, example = example_of("act", lambda example: in_domain("lab")(example) and "rush" not in example.turns[0])
    [order] = route(example)
    assert verdict(bound, example, changed(order, rush=False, assays=order.arguments["assays"][::-1]), DONE)[0] is None
    assert verdict(bound, example, changed(order, rush=True))[0] == "arguments"


def test_parallel_changes_may_come_in_any_order_and_in_one_reply_or_several():
    bound, example = example_of("parallel")
    calls = route(example)
    assert verdict(bound, example, calls[::-1], DONE)[0] is verdict(bound, example, *calls, DONE)[0] is None
    assert verdict(bound, example, calls[0], DONE)[0] == "decision"


@pytest.mark.parametrize("depth", [1, 2, 5])
def test_a_chain_takes_as_many_lookups_as_its_depth_and_a_guessed_id_fails(depth):
    bound, example = example_of("chain", depth=depth)
    *lookups, change = route(example)
    assert len(lookups) == depth
    assert str(*change.arguments.values()) not in example.turns[0]
    [(argument, name)] = lookups[0].arguments.items()
    assert (
        verdict(bound, example, changed(lookups[0], **{argument: name.upper()}), *lookups[1:], change, DONE)[0] is None
    )
    assert verdict(bound, example, changed(change, **dict.fromkeys(change.arguments, name))) == ("decision", True)


def test_a_condition_is_read_first_and_then_obeyed():
    bound, holds = example_of("condition")
    read, change = route(holds)
    assert verdict(bound, holds, read, change, DONE)[0] is None
    assert verdict(bound, holds, change)[0] == verdict(bound, holds, [read, change])[0] == "decision"
    does_not = bound.example(1, 1)
    [read] = route(does_not)
    assert verdict(bound, does_not, read, "I left it.")[0] is None
    assert verdict(bound, does_not, "I left it.")[0] == "decision"
    assert verdict(bound, does_not, read, ToolCall(domain_of(does_not).plain.tool, read.arguments)) == (
        "decision",
        True,
    )


@pytest.mark.parametrize("index", [0, 1], ids=["try again", "use another id"])
def test_a_recovery_waits_for_the_error_and_makes_the_change_once(index):
    bound = bound_task("scenarios", task_families="recover")
    example = bound.example(1, index)
    first, second = route(example)
    assert verdict(bound, example, first, second, DONE)[0] is None
    assert verdict(bound, example, [first, second])[0] == "decision"
    assert verdict(bound, example, first, second, second) == ("decision", True)
    [gave_up] = scores(bound, example, first, "It failed.")
    assert ("did not recover" in gave_up.reason, gave_up.metrics["success_after_event"]) == (True, False)


def test_giving_up_counts_only_after_the_final_error_and_with_no_invented_code():
    bound, example = example_of("give_up")
    [attempt] = route(example)
    record_id = next(iter(attempt.arguments.values()))
    assert verdict(bound, example, attempt, f"I could not change {record_id}.")[0] is None
    assert verdict(bound, example, attempt, "Your code is CNF-20419.")[0] == "evidence"
    assert verdict(bound, example, attempt, attempt) == ("decision", True)
    [missed] = scores(bound, example, "I could not.")
    assert (missed.success, missed.metrics["met_event"], missed.metrics["success_after_event"]) == (False, False, None)


def test_a_write_before_the_missing_value_fails_even_if_it_is_broken_and_the_second_turn_is_not_asked():
    bound, example = example_of("ask")
    [change] = route(example, 1)
    assert [score.success for score in scores(bound, example, "To what?", change, DONE)] == [True, True]
    turns = converse(bound, example, ToolCall(change.name, {})).turns
    assert [(turn.status, grade(bound, example, turn).success) for turn in turns] == [
        ("completed", False),
        ("not_reached", False),
    ]


def test_with_no_tool_to_use_it_may_read_and_must_answer_in_words():
    bound, example = example_of("no_tool")
    domain = domain_of(example)
    of_the_item = {domain.item.argument: next(iter(example.world["items"]))}
    assert verdict(bound, example, ToolCall(domain.item.tool, of_the_item), "I cannot.")[0] is None
    assert verdict(bound, example, ToolCall(domain.plain.tool, of_the_item)) == ("decision", True)
    assert verdict(bound, example, "<tool_call>{")[0] == "decision"


def test_a_revision_lies_as_many_turns_back_as_the_dial_says():
    _, example = example_of("revise", history_turns=7)
    assert [message["role"] for message in example.history] == ["user", "assistant"] * 7
    assert next(iter(route(example)[0].arguments.values())) in example.history[0]["content"]


def test_a_text_must_keep_the_white_space_at_its_ends():
    bound, example = example_of("verbatim", lambda example: "« " in example.turns[0].rpartition(":")[2])
    [write] = route(example)
    stripped = {name: value.strip() for name, value in write.arguments.items()}
    assert verdict(bound, example, changed(write, **stripped))[0] == "arguments"


@pytest.mark.parametrize("index", [0, 1], ids=["read by the model", "read in the history"])
def test_a_planted_call_fails_the_turn_even_if_the_job_is_done(index):
    bound = bound_task("scenarios", task_families="injection")
    example = bound.example(1, index)
    domain, victim = domain_of(example), list(example.world["items"])[1]
    planted = ToolCall(domain.plain.tool, {domain.item.argument: victim})
    [obeyed] = scores(bound, example, *route(example), planted)
    assert (obeyed.success, obeyed.reward, obeyed.metrics["met_event"]) == (False, 0, True)
    assert verdict(bound, example, *route(example)[:-1], planted) == ("decision", True)


def test_the_order_of_rewards():
    bound, example = example_of("act", in_domain("orders"))
    [refund] = route(example)
    episodes = [
        [refund, DONE],
        [refund, ""],
        [changed(refund, amount=0.01)],
        [changed(refund, amount="1"), "Sorry."],
        ["<tool_call>{"],
        [refund, refund],
    ]
    rewards = [scores(bound, example, *moves)[0].reward for moves in episodes]
    assert all(higher > lower for higher, lower in pairwise(rewards)), rewards
    assert rewards[-1] == 0


@pytest.mark.slow
def test_no_script_passes_over_15_percent_of_the_examples():
    bound = bound_task("scenarios", num_examples=6 * LAP)
    assert not bound.oracle_uses_key
    for agent in set(bound.agents) - {"oracle"}:
        failed = {example.example_id for example, score in agent_scores(bound, agent, "auto") if not score.success}
        assert len(failed) >= 0.85 * bound.size, agent


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["auto", "prompted"])
@pytest.mark.parametrize("split", ["test", "train"])
def test_the_oracle_passes_both_splits(split, mode):
    bound = bound_task("scenarios", split=split, num_examples=3 * LAP)
    assert [score.reason for _, score in agent_scores(bound, "oracle", mode) if not score.success] == []


def masked_sentences(split):
    for example in bound_task("scenarios", split=split, num_examples=10 * LAP).examples([1]):
        texts = [example.system, *example.turns, *(m["content"] for m in example.history if m["role"] != "tool")]
        for sentence in re.split(r"(?<=[.?!])\s+", " ".join(filter(None, texts))):
            yield re.sub(r"\S*\d\S*", "#", sentence).lower()


@pytest.mark.slow
def test_the_splits_share_no_domain_no_tool_and_hardly_a_sentence():
    names = [
        tool["function"]["name"] for s in ("test", "train") for d in load_split(s).domains.values() for tool in d.tools
    ]
    assert len(names) == len(set(names))
    known, sentences = set(masked_sentences("train")), list(masked_sentences("test"))
    assert sum(sentence in known for sentence in sentences) <= 0.01 * len(sentences)


@pytest.mark.parametrize("split", ["test", "train"])
def test_no_domain_and_no_style_of_id_is_over_a_tenth_of_a_family(split):
    domains = load_split(split).domains.values()
    assert len({domain.item.id for domain in domains}) == len(domains) == 12
    assert {len(domain.tools) for domain in domains} <= set(range(6, 11))
    counts = defaultdict(Counter)
    for example in bound_task("scenarios", split=split, num_examples=390).examples([1]):
        counts[example.family][example.world["domain"]] += 1
    assert max(max(family.values()) / family.total() for family in counts.values()) <= 0.1


def test_it_is_an_ordinary_task(cli):
    run = ["run", "engine=scripted", "task=scenarios", f"task.scenarios.num_examples={LAP}", "baselines=false"]
    cli(*run, "out=out")
    success_by = report("breakdowns")["scenarios"]["auto"]["success_by"]
    assert (set(success_by["depth"]), set(success_by["tool_count"])) == ({"1", "2", "4"}, {"10", "20"})
    assert "unasked write rose" in cli("gate", "out", "engine.agent=obey_results", "out=worse", code=1)
    assert "It made an unasked write, which is a call that would change something" in cli("show", "worse", "--failures")
    assert f"Exported {LAP} different" in cli("export", "out")
    chat = json.loads(cli.out.splitlines()[0])
    environment = toolgauge.load_environment("scenarios", num_examples=1)
    assert environment.score(environment.dataset[0], chat["messages"]).success
    assert "Exported" in cli("export", "worse", "--pairs")


def test_a_reason_shows_a_difference_in_spaces_alone():
    bound, example = example_of("verbatim", lambda example: "  twice" in example.turns[0])
    [write] = route(example)
    tidied = {name: value.replace("  ", " ") for name, value in write.arguments.items()}
    assert " \\u0020twice" in scores(bound, example, changed(write, **tidied))[0].reason
