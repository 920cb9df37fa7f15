"""What `run` and `show` print."""

import json
import shlex

import pytest
from support.runs import SMALL, scores
from support.server import agent, completion, patchy


def next_command(text):
    return shlex.split(text.partition("Next: ")[2])


def test_the_next_command_of_a_summary_shows_a_failure(cli, server):
    server.respond = patchy
    cli("run", *server.overrides, *SMALL, "out=my run")
    said = cli("show", "my run")
    assert said.count("Too few examples") == 1
    assert "router" not in said
    labels = [line.split()[0] for line in cli(*next_command(said)[1:]).splitlines() if line.strip()]
    at = labels.index("expected")
    assert labels[at : at + 3] == ["expected", "actual", "score"]


def test_a_comparison_has_a_next_command_and_the_figures_of_its_runs(cli, server):
    server.respond = patchy
    cli("run", *server.overrides, *SMALL, "task=routing", "task.routing.num_examples=30", "out=my run", "--json")
    success = json.loads(cli.out)["tasks"][0]["success"]
    cli("compare", "my run", "my run", "--json")
    assert json.loads(cli.out)["b"]["success"] == success
    assert json.loads(cli.out)["pooled"]["b"] == success["mean"]
    for runs in (2, 3):
        cli("compare", *["my run"] * runs)
        assert "Every change" in cli(*next_command(cli.out)[1:])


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
    assert "Success [95% CI] by family" in cli("show", "out", "--all")


@pytest.mark.parametrize(("name", "beats"), [("oracle", "yes"), ("never_call", "no")])
def test_only_a_run_above_every_baseline_beats_them(cli, name, beats):
    size = "task.coherence.num_examples=90"
    cli("run", "engine=scripted", f"engine.agent={name}", *SMALL, "baselines=true", "tool_mode=auto", size, "--json")
    assert json.loads(cli.out)["tasks"][0]["beats_baseline"] == beats


@pytest.mark.parametrize(("finish_reason", "is_named"), [("length", True), ("stop", False)])
def test_the_token_limit_is_named_only_where_replies_reach_it(cli, server, finish_reason, is_named):
    server.respond = lambda request: completion("Let me think.", finish_reason=finish_reason)
    cli("run", *server.overrides, *SMALL, "rollout.preflight=false")
    assert ("raise sampling.max_tokens" in cli.out) == is_named


def test_the_summary_says_how_often_a_reply_in_the_wrong_form_was_right(cli, server):
    def without_tags(request):
        text = agent("oracle")(request)["choices"][0]["message"]["content"]
        return completion(text.replace("result>", "answer>") if len(server.requests) <= 3 else "It is 100.")

    server.respond = without_tags
    quiet = ["rollout.preflight=false", "rollout.concurrency=1", "tool_mode=none"]
    said = cli("run", *server.overrides, *SMALL, *quiet, "task.coherence.task_families=prompt_sufficient")
    assert "held the right answer: 3 of 12 in coherence/none" in " ".join(said.split())


def test_the_summary_opens_with_the_figure_that_the_gate_compares_and_then_the_first_tasks_families(cli, server):
    server.respond = patchy
    cli("run", *server.overrides, "num_examples=26", "baselines=false", "audit.enabled=false", "out=out")
    overall, _, _, _, *rows = cli.out.splitlines()
    cli("compare", "out", "out", "--json")
    success = json.loads(cli.out)["b"]["success"]
    assert overall.startswith(f"Overall success: {success['mean']:.1%} of {success['n']} turns")
    assert f"{success['low']:.0%} to {success['high']:.0%}" in overall
    by_family = scores().query("task == 'scenarios'").groupby("family", sort=False)["success"].mean()
    shown = [(row.split()[0], row.split()[2].rstrip("*")) for row in rows[:13]]
    assert shown == [(family, f"{mean:.1%}") for family, mean in by_family.items()]


def test_a_run_names_its_engine_in_one_line_and_only_doctor_lists_the_checks_that_pass(cli, server):
    said = cli("run", *server.overrides, *SMALL)
    assert said.count("Engine:") == 1
    assert "a plain request is answered" not in said
    assert "a plain request is answered" in cli("doctor", *server.overrides, *SMALL)
