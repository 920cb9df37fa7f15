"""What `run` and `show` print."""

import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from support.runs import ALL_MODES, SMALL, scores
from support.server import agent, completion, patchy

from toolgauge.report.render.tables import Table, cells
from toolgauge.report.render.terminal import print_screen
from toolgauge.report.render.transcripts import mark_differences

PROSE = " ".join(
    f"Then {at * 7919 % 1013} is divided by {at * 31 % 97}, {'which leaves'[: at % 12]}." for at in range(40)
)


def fits_a_screen(text):
    lines = text.splitlines()
    return len(lines) <= 30 and max(map(cell_len, lines)) <= 100


def next_command(text):
    return shlex.split(text.partition("Next: ")[2].replace("\\\n", ""))


def test_a_quick_run_fits_a_screen_and_its_next_command_shows_a_failure(cli, server):
    server.respond = patchy
    cli("run", *server.overrides, "audit.enabled=false", "out=my run")
    assert fits_a_screen(cli.out)
    said = cli("show", "my run")
    assert fits_a_screen(said)
    assert said.count("Too few examples") == 1
    assert "router" not in said
    labels = [line.split()[0] for line in cli(*next_command(said)[1:]).splitlines() if line.strip()]
    at = labels.index("expected")
    assert labels[at : at + 3] == ["expected", "actual", "score"]


@pytest.mark.slow
def test_every_mode_and_long_names_still_fit(cli, server):
    server.respond, server.models = patchy, [name := "模型" * 80]
    out = "a folder/" * 15
    cli("run", *server.overrides, f"model.name='{name}'", ALL_MODES, "audit.enabled=false", f"out='{out}'")
    said = cli("show", out)
    assert fits_a_screen(said)
    assert "expected" in cli(*next_command(said)[1:])


@pytest.mark.slow
def test_a_comparison_fits_a_screen_and_gives_the_figures_that_stand_elsewhere(cli, server):
    whole = ["run", *server.overrides, ALL_MODES, "audit.enabled=false"]
    cli(*whole, f"out='{'a folder/' * 9}a'")
    server.respond = patchy
    cli(*whole, "out=b")
    for words in (["compare", f"{'a folder/' * 9}a", "b"], ["compare", "b", "b", "b"], ["gate", "b", "--tolerance=.9"]):
        cli(*words, code=4 if words[0] == "gate" else 0)
        assert fits_a_screen(cli.out)
        assert "Every change" in cli(*next_command(cli.out)[1:])

    cli("run", *server.overrides, *SMALL, "task=routing", "task.routing.num_examples=30", "--json")
    success = json.loads(cli.out)["tasks"][0]["success"]
    cli("compare", "out", "out", "--json")
    assert json.loads(cli.out)["b"]["success"] == success
    assert json.loads(cli.out)["pooled"]["b"] == success["mean"]


def test_the_screen_and_the_json_give_the_figures_of_the_scores(cli, server):
    server.respond = patchy
    cli("run", *server.overrides, *SMALL, "baselines=true", "tool_mode=auto", "task.coherence.num_examples=90")
    row = next(line for line in cli.out.splitlines() if line.startswith("coherence/auto")).split()
    cli("show", "out", "--json")
    (task,), table = json.loads(cli.out)["tasks"], scores()
    assert task["success"]["mean"] == pytest.approx(table["success"].mean())
    assert task["success"]["low"] < task["success"]["mean"] < task["success"]["high"]
    assert (task["too_few_examples"], task["fails_most_at"]) == (False, table["failed_at"].mode()[0])
    assert task["latency_s"] > 0
    assert row[1:3] == ["90", f"{table['success'].mean():.1%}"]
    assert {task["beats_baseline"], task["fails_most_at"]} <= set(row)
    assert "Success by family" in cli("show", "out", "--all")


@pytest.mark.parametrize(("name", "beats"), [("oracle", "yes"), ("never_call", "no")])
def test_only_a_run_above_every_baseline_beats_them(cli, name, beats):
    size = "task.coherence.num_examples=90"
    cli("run", "engine=scripted", f"engine.agent={name}", *SMALL, "baselines=true", "tool_mode=auto", size, "--json")
    assert json.loads(cli.out)["tasks"][0]["beats_baseline"] == beats


@pytest.mark.parametrize(
    ("reply", "advised"),
    [
        (completion("", finish_reason="length", reasoning_content=PROSE), True),
        (completion("", finish_reason="length", reasoning_content="Let me think again. " * 60), False),
        (completion(PROSE, finish_reason="length"), False),  # it never answers, so nothing shows that it would
        (completion("No idea."), False),
    ],
)
def test_a_higher_token_limit_is_advised_only_where_it_would_help(cli, server, reply, advised):
    server.respond = lambda request: reply if request["messages"][0]["role"] == "system" else agent("oracle")(request)
    cli("run", *server.overrides, *SMALL)
    assert ("Raise task.coherence.max_tokens" in " ".join(cli.out.split())) == advised
    assert ("max_tokens" in cli.out) == advised


@pytest.mark.parametrize("notes", [[], ["A note. " * 30] * 20])
def test_a_long_table_gives_way_and_counts_the_rows_that_it_left_out(capsys, notes):
    table = Table("", ("job", "success"), [cells(f"seed={seed}", "50.0%") for seed in range(60)])
    print_screen("A sweep", table, "toolgauge show out --all", notes)
    said = capsys.readouterr().out
    assert fits_a_screen(said)
    assert f"and {60 - said.count('seed=')} more rows, which --all gives" in said


def test_a_page_never_replaces_another_kind_of_file(cli):
    cli("run", "engine=scripted", *SMALL)
    Path("notes.md").write_text("Mine.")
    assert "is not a page" in cli("compare", "out", "out", "--html", "notes.md", code=2)
    assert "is a folder" in cli("compare", "out", "out", "--html", "out", code=2)
    assert Path("notes.md").read_text() == "Mine."
    for _ in range(2):
        cli("compare", "out", "out", "--html", "new/page.html")
    assert Path("new/page.html").read_text().startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("expected", "actual", "names", "marks"),
    [
        ('f(a: 1, b: "x")', 'f({"b": "y", "a": 1})', {"b"}, ['b: "x"', '"b": "y"']),
        ("f(a: 1, b: 2)", 'f({"a": 1})', {"b"}, ["b: 2"]),
        ("f(a: 1)", 'f({"a": 1, "c": [1, 2]})', {"c"}, ['"c": [1, 2]']),
        ("f(a: 1 or 2) and f(a: 3)", 'f({"a": 2})\nf({"a": 4})', {"a"}, ["a: 3", '"a": 4']),
        ('{"q": {"x": "a, b: c", "y": 1}}', '{"q": {"x": "a, b: c", "y": 2', None, ['"y": 1', '"y": 2']),
        ("f(a: 1)", "I would rather not.", None, []),
    ],
)
def test_only_the_arguments_that_differ_are_marked(expected, actual, names, marks):
    assert [each for side in mark_differences(expected, actual, names) for each in side[1::2]] == marks


@given(*[st.lists(st.sampled_from([*'{}[](),:="\\ \n', "a", "b", "1"])).map("".join)] * 2)
def test_marking_never_changes_the_text(expected, actual):
    assert tuple(map("".join, mark_differences(expected, actual, None))) == (expected, actual)


def test_the_summary_says_how_often_a_reply_in_the_wrong_form_was_right(cli, server):
    def without_tags(request):
        text = agent("oracle")(request)["choices"][0]["message"]["content"]
        return completion(text.replace("result>", "answer>") if len(server.requests) <= 3 else "It is 100.")

    server.respond = without_tags
    quiet = ["rollout.preflight=false", "rollout.concurrency=1", "tool_mode=none"]
    said = cli("run", *server.overrides, *SMALL, *quiet, "task.coherence.task_families=prompt_sufficient")
    assert "fail at format: 3 of 12 in coherence/none" in " ".join(said.split())
