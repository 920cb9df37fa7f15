import decimal
import io
import json
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.tasks import agent_scores, bound_task, converse, first, score_of

from toolgauge.core.task import ToolCall
from toolgauge.tasks.analysis.generate import split_prompt

BOUND = bound_task("analysis", task_families="base,tool_routing", num_examples=1600)
SUM, LOOKUP = first(BOUND, "region_net_units"), first(BOUND, "row_lookup")
KEY = SUM.key["answer"]


def result(answer, **more):
    return f"<result>{json.dumps({'answer': answer, **more})}</result>"


def call(example, **changes):
    table, question = split_prompt(example.turns[0])
    return ToolCall("analyze_table", {"csv_text": table, "question": question} | changes)


def frame(example):
    table = pd.read_csv(io.StringIO(split_prompt(example.turns[0])[0]))
    return table.assign(**{name: (table[name] * 100).round().astype(int) for name in ("unit_price", "revenue")})


def with_pandas(example):
    """The answer from the prompt alone, in whole cents, and whether a tie or a half decided it."""
    table, question = frame(example), split_prompt(example.turns[0])[1]
    names = re.findall(r"north|south|east|west|lamp|desk|chair|shelf|rug|online|retail|partner", question)
    numbers = re.findall(r"(?:above|over|than|row) (\d+)", question)
    assert (table.units - table.returns == table.net_units).all()
    assert (table.net_units * table.unit_price == table.revenue).all()
    by_product = table.groupby("product").revenue.sum()
    match example.family:
        case "region_net_units":
            return table[table.region == names[0]].net_units.sum(), False
        case "product_revenue":
            return by_product[names[0]] / 100, False
        case "filtered_count":
            return ((table.channel == names[0]) & (table.units > int(numbers[0]))).sum(), False
        case "top_region":
            totals = table.groupby("region").revenue.sum().sort_index()
            return totals.idxmax(), (totals == totals.max()).sum() > 1
        case "revenue_difference":
            return (by_product[names[0]] - by_product[names[1]]) / 100, False
        case "average_price":
            prices = table[table.channel == names[0]].unit_price
            cents, rest = divmod(prices.sum(), len(prices))
            return (cents + (2 * rest >= len(prices))) / 100, 2 * rest == len(prices)
        case "row_lookup":
            return table[re.search("region|product|net_units|units", question)[0]][int(numbers[0]) - 1], False
    a, b = (table.net_units[int(number) - 1] for number in numbers[:2])
    return ("equal" if a == b else "higher" if a > b else "lower"), a == b


@pytest.mark.slow
def test_keys_agree_with_pandas_through_ties_and_halves():
    close_calls = set()
    for example in BOUND.examples([1]):
        answer, close = with_pandas(example)
        assert answer == example.key["answer"], example.turns[0]
        close_calls |= {example.family} if close else set()
    assert close_calls == {"top_region", "average_price", "row_comparison"}


def test_distractors_change_no_other_cell_answer_or_id():
    wide = bound_task("analysis", task_families="base,tool_routing", num_examples=40, distractor_columns=True)
    for plain, padded in zip(BOUND.examples([1]), wide.examples([1]), strict=False):
        narrow = frame(plain)
        assert frame(padded)[narrow.columns].equals(narrow)
        assert len(frame(padded).columns) > len(narrow.columns)
        assert (plain.key, plain.example_id) == (padded.key, padded.example_id)


SHORT_COPY = call(SUM, csv_text=split_prompt(SUM.turns[0])[0].splitlines()[0])


COUNT = first(BOUND, "filtered_count")


@pytest.mark.parametrize(
    ("episode", "failed_at", "metric"),
    [
        ((SUM, call(SUM), result(KEY)), None, "table_copy_intact"),
        ((SUM, result(KEY)), None, "missed_recommended_tool"),
        ((SUM, f'So "answer": {KEY}. {result(KEY)}'), None, "answer_exact"),
        ((SUM, f"Here is my <result> tag: {result(KEY)}"), None, "format_valid"),
        ((SUM, "word " * 500 + result(KEY)), None, "too_long"),
        ((SUM, f"```\n{result(KEY)}\n```"), None, "code_fence"),
        ((LOOKUP, call(LOOKUP), result(LOOKUP.key["answer"])), None, "unnecessary_tool_call"),
        ((SUM, result(KEY * 1.125)), "decision", "format_valid"),
        ((SUM, result(10**400)), "decision", "schema_valid"),
        ((SUM, "No idea."), "decision", "missed_recommended_tool"),
        ((LOOKUP, call(LOOKUP), "Sorry, the tool failed."), "decision", "unnecessary_tool_call"),
        ((SUM, ToolCall("analyze_table", {}), "No idea."), "call", "used_tool"),
        ((SUM, SHORT_COPY, result(0)), "arguments", "valid_calls"),
        ((SUM, SHORT_COPY, "There are none."), "arguments", "right_decision"),
        ((SUM, result(KEY, unit="pieces")), "format", "answer_exact"),
        ((SUM, result(str(KEY))), "format", "answer_stated"),
        ((SUM, result(KEY) * 2), "format", "repeated_tag"),
        ((SUM, call(SUM), result(KEY) + result(-1)), "format", "multiple_answers"),
        ((SUM, call(SUM), result([KEY, -1])), "format", "multiple_answers"),
        ((SUM, call(SUM), '{"answer": -1} or ' + result(KEY)), "format", "multiple_answers"),
        ((SUM, call(SUM), f"It is {KEY}."), "format", "answer_stated"),
        ((COUNT, call(COUNT), f"{COUNT.key['answer']} rows have units above 31."), "format", "answer_stated"),
        ((SUM, call(SUM), result(-1)), "evidence", "tool_credit"),
    ],
)
def test_the_first_step_that_failed(episode, failed_at, metric):
    score = score_of(BOUND, *episode)
    assert (score.failed_at, score.metrics[metric]) == (failed_at, 1)


def test_a_near_miss_earns_up_to_half():
    found = [score_of(BOUND, SUM, result(KEY * off)).metrics["correctness"] for off in (1.125, 1.25)]
    assert found == [0.25, 0]


def test_without_a_tool_a_wrong_value_is_just_wrong():
    assert score_of(BOUND, SUM, result(-1), mode="none").failed_at == "answer"


def test_true_is_not_one():
    example = next(e for e in BOUND.examples([1]) if e.key["answer"] == 1)
    assert [score_of(BOUND, example, result(answer)).metrics["correctness"] for answer in (1, True, "1")] == [1, 0, 0]


@given(st.lists(st.integers(0, 200).filter(KEY.__ne__), min_size=1, max_size=3), st.randoms(use_true_random=False))
def test_listing_answers_never_earns_correctness(others, rng):
    answers = rng.sample([KEY, *others], len(others) + 1)
    repeated_key = "<result>{" + ", ".join(f'"answer": {answer}' for answer in answers) + "}</result>"
    for reply in (" ".join(map(result, answers)), result(answers), repeated_key):
        score = score_of(BOUND, SUM, reply)
        assert score.metrics["correctness"] == 0
        assert score.reward < score_of(BOUND, SUM, result(-1)).reward


def tool_result(move, example=SUM):
    return converse(BOUND, example, move, "Done.").turns[0].calls[0].result


def test_the_tool_computes_on_the_text_that_it_is_given():
    assert tool_result(call(SUM)) == {"value": KEY}
    header = split_prompt(SUM.turns[0])[0].splitlines()[0]
    assert tool_result(call(SUM, csv_text=f"{header}\nelsewhere,rug,web,1,0,1,1.00,1.00")) == {"value": 0}
    assert "every row" in tool_result(SHORT_COPY)["error"]
    assert score_of(BOUND, SUM, SHORT_COPY, "Done.").metrics["table_copy_intact"] == 0
    assert "unsupported" in tool_result(call(LOOKUP), LOOKUP)["error"]
    assert "not recognised" in tool_result(call(SUM, question="Add it up."))["error"]


@given(
    st.lists(st.sampled_from(["", "NaN", "1e999999", "-inf", '"', "\0", ",", "\n", "7", "north"]), max_size=9),
    st.integers(0, 5),
)
def test_no_table_makes_the_tool_raise(cells, index):
    example = BOUND.example(1, index)
    header, row, *_ = example.turns[0].splitlines()
    table = f"{header}\n{','.join([*row.split(',')[: 8 - len(cells)], *cells])}"
    assert list(tool_result(call(example, csv_text=table), example)) in (["value"], ["error"])


def test_the_baselines_stay_near_the_floor():
    bound = bound_task("analysis", task_families="base,tool_routing", num_examples=160)
    for example, score in agent_scores(bound, "always_call", "auto"):
        assert bool(score.metrics["unnecessary_tool_call"]) == example.family.startswith("row_") != score.success
    assert 0 < sum(score.success for _, score in agent_scores(bound, "most_common", "none")) < 48


def test_the_keys_do_not_depend_on_the_callers_decimal_precision():
    keys = [BOUND.example(1, at).key for at in range(40)]
    with decimal.localcontext(prec=2):
        assert [BOUND.example(1, at).key for at in range(40)] == keys
