"""What must hold for each task."""

import json
import os
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.runs import ALL_MODES, ROOT, TOOLGAUGE, shell
from support.sizes import sample_size
from support.tasks import agent_scores, bound_task, score_of

from toolgauge.conversation.scripted import play, worked_examples
from toolgauge.core.toolbox import ToolKind
from toolgauge.errors import InputError
from toolgauge.tasks.answers import FORM_OPENS

EVERY_TASK = sorted(path.stem for path in (ROOT / "conf/task").glob("*.yaml") if path.stem != "bfcl")  # it needs data
TASKS = [task for task in EVERY_TASK if task != "cases"]  # those that generate their examples
FOUNDING = [task for task in TASKS if task != "scenarios"]  # whose examples share one list of tools
WIDEST = {
    "scenarios": {"depth": [1, 3, 8], "tool_count": [10, 100], "history_turns": [1, 30]},
    "coherence": {"stale_rate": 0.8},
    "analysis": {"task_families": "base,tool_routing", "min_rows": 2, "distractor_columns": True},
    # A typo can defeat the router, and then the oracle too; test_routing.py covers that matrix.
    "routing": {"task_families": "standard,single_item"},
    "repair": {"task_families": "default,hard,already_valid"},
}
FRAGMENTS = ["<result>", "</result>", "<think>", "</think>", "<tool_call>", "```json", "{", "}", "[", "]", ":", ","]
FRAGMENTS += ['"answer"', '"source"', '"name"', '"arguments"', "1e999", "NaN", "9" * 5000, '"\\ud800"', "true", "7"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
).map(json.dumps)
REPLIES = st.one_of(
    st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=12).map("".join),
    st.builds('<result>{{"answer": {}, "source": {}}}</result>'.format, VALUES | st.sampled_from(FRAGMENTS), VALUES),
    st.builds('{{"name": {}, "arguments": {}}}'.format, VALUES, VALUES),
)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow
def test_the_oracle_is_perfect_on_many_examples(task):
    bound = bound_task(task, num_examples=sample_size(600, thorough=10_000), **WIDEST.get(task, {}))
    mode = "none" if bound.tool_kind is ToolKind.NONE else "auto"
    assert {(score.success, score.reward) for _, score in agent_scores(bound, "oracle", mode)} == {(True, 1.0)}
    assert not any(score.success for _, score in agent_scores(bound, "idle", mode))


@pytest.mark.parametrize("task", TASKS)
def test_the_oracle_is_perfect_in_every_mode(task):
    bound = bound_task(task, num_examples=50, **WIDEST.get(task, {}))
    for mode in bound.task.modes:
        assert {score.reward for _, score in agent_scores(bound, "oracle", mode)} == {1.0}


@pytest.mark.parametrize("task", TASKS)
def test_more_examples_keep_the_earlier_ones_and_seeds_share_none(task):
    few, many = (list(bound_task(task, num_examples=n).examples([1])) for n in (20, 60))
    assert many[:20] == few
    other = list(bound_task(task, num_examples=60).examples([2]))
    assert not {example.example_id for example in many} & {example.example_id for example in other}
    assert [example.turns for example in many[1:]] != [example.turns for example in other[:-1]]


@pytest.mark.parametrize("task", FOUNDING)
def test_wordings_vary_and_a_prompt_that_repeats_is_one_cluster(task):
    examples = list(bound_task(task, num_examples=130).examples([1, 2, 3]))
    clusters = defaultdict(set)
    for example in examples:
        clusters[example.turns[0]].add(example.cluster_id)
    assert {len(ids) for ids in clusters.values()} == {1}
    last_lines = (re.split(f"\n\nTool:|{FORM_OPENS}", example.turns[0])[0].splitlines()[-1] for example in examples)
    assert len({re.sub(r"rec-\w+|\d+", "", line) for line in last_lines}) > 240


@pytest.mark.parametrize("task", FOUNDING)
def test_an_example_says_whether_a_call_is_recommended(task):
    bound = bound_task(task, num_examples=24, **WIDEST.get(task, {}))
    for example in bound.examples([1]):
        called = any(turn.calls for turn in play(bound, example, "auto", "oracle").turns)
        if bound.tools and None not in example.key.get("reads", ()):
            assert example.tool_policy == ("recommended" if called else "unnecessary")
        elif not bound.tools:
            assert example.tool_policy is None


usual_task = cache(bound_task)


@pytest.mark.parametrize("task", EVERY_TASK)
@given(reply=REPLIES, index=st.integers(0, 20))
def test_no_reply_makes_a_scorer_raise_or_leave_the_range(task, reply, index):
    bound = usual_task(task)
    assert 0 <= score_of(bound, bound.example(1, index), reply, mode=bound.task.modes[0]).reward <= 1


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("unit", ["<result>", '<result>{"answer": 1}</result>', "[", '{"a":', "<think>", "<tool_call>"])
@pytest.mark.slow
def test_a_megabyte_of_repeats_is_scored_and_fails(task, unit):
    bound = bound_task(task)
    reply = unit * (1_000_000 // len(unit))
    for text in (reply, f"<result>{reply}</result>"):
        assert not score_of(bound, bound.example(1, 0), text, mode=bound.task.modes[0]).success


@pytest.mark.parametrize("task", FOUNDING)
def test_worked_examples_avoid_the_scored_ones(task):
    bound = bound_task(task)
    mode = "auto" if bound.tools else "none"

    def questions(is_scored):
        return [m["content"] for m in worked_examples(bound, mode, 3, is_scored) if m["role"] == "user"]

    usual = questions(lambda example: False)
    assert not set(usual) & {example.turns[0] for example in bound.examples([0, 1, 2])}
    assert usual[0] not in questions(lambda example: usual[0] in example.turns)
    with pytest.raises(InputError, match="Lower `shots`"):
        questions(lambda example: True)


@pytest.mark.slow
def test_hash_seeds_change_no_file():
    for hash_seed in ("1", "2"):
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        shell(*TOOLGAUGE, "run", "engine=scripted", ALL_MODES, "seed=[1,2]", f"out=h{hash_seed}", env=environment)
    files = [path.relative_to("h1") for path in Path("h1").glob("[dr]*/*.*") if path.name != "run.json"]
    assert len(files) >= 7
    assert [name for name in files if Path("h1", name).read_bytes() != Path("h2", name).read_bytes()] == []
