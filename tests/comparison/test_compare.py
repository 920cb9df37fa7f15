import json
import os
import shutil
from pathlib import Path

import pytest
from support.runs import SMALL, commit, new_repository, scores, shell
from support.server import agent, completion

import toolgauge
from toolgauge.report.render.markdown import escape

pytestmark = pytest.mark.slow

MANY = [*SMALL, "task.coherence.num_examples=60"]


@pytest.fixture
def runs(cli):
    for name in ("oracle", "never_call"):
        cli("run", "engine=scripted", f"engine.agent={name}", *MANY, f"out={name}")


def compared(cli, *words, code=0):
    cli("compare", *words, "--json", code=code)
    return json.loads(cli.out)


def test_a_regression_is_found_placed_and_gated(cli, runs):
    result = compared(cli, "oracle", "never_call", "--gate", code=1)
    none, auto = result["comparisons"]
    assert (none["verdict"], none["change"], none["p_corrected"]) == ("no clear change", 0, 1)
    assert (auto["verdict"], auto["n"], auto["clusters"]) == ("worse", 60, 20)
    assert auto["low"] < auto["change"] == pytest.approx(-1 / 3)
    assert auto["p_corrected"] < 0.05
    assert auto["failed_at"]["decision"] == pytest.approx({"a": 0, "b": 1 / 3})
    assert [flip["family"] for flip in auto["flipped"]["worse"]] == ["lookup_required"] * 20
    assert result["config_differences"] == {"engine.agent": {"a": "oracle", "b": "never_call"}}
    assert "not a model" in result["warnings"][0]

    assert "on the lookup_required family of coherence/auto" in cli("compare", "oracle", "never_call")
    assert "| coherence/auto | 100.0% | 66.7% |" in cli("compare", "oracle", "never_call", "--markdown")
    assert "better on coherence/auto" in str(toolgauge.compare("never_call", "oracle"))
    cli("compare", "oracle", "never_call", "--gate", "--metric", "missed_recommended_tool", code=1)
    for flags in (["--max-broken", 0], ["--min-success", 0.9]):  # each implies --gate
        cli("compare", "oracle", "never_call", *flags, code=1)
    assert "Did you mean reward" in cli("compare", "oracle", "never_call", "--metric", "rewad", code=2)


def test_a_note_on_nothing_to_lose_speaks_only_of_the_compared_turns(cli, runs):
    """The baseline passes the other families, so it would be false to say that it never succeeds."""
    lookups = ["task.coherence.task_families=lookup_required", "tool_mode=auto"]
    cli("run", "engine=scripted", *MANY, *lookups, "out=lookups")
    note = "The baseline passes no compared turn of coherence"
    assert note in " ".join(compared(cli, "never_call", "lookups")["warnings"])
    assert note not in " ".join(compared(cli, "never_call", "oracle")["warnings"])


def test_it_says_what_makes_two_runs_unlike(cli, server, runs, monkeypatch):
    odd = {2: (500, {}), 3: completion("Well", finish_reason="length")}
    server.respond = lambda request: odd.get(len(server.requests)) or agent("oracle")(request)
    monkeypatch.setattr("toolgauge.tasks.coherence.wording._SUM", "Take multiplier {multiplier}, offset {offset}.")
    tolerant = [
        "rollout.preflight=false",
        "rollout.max_retries=0",
        "rollout.max_error_rate=0.1",
        "rollout.concurrency=1",
    ]
    cli("run", *server.overrides, *SMALL, *tolerant)
    warnings = " ".join(compared(cli, "oracle", "out")["warnings"])
    assert "1 turn of the candidate ran out of tokens" in warnings
    for expected in (
        "1 turn of the candidate errored",
        "80 turns that only the baseline has",
        "prompts differ on 12",
    ):
        assert expected in warnings


@pytest.mark.parametrize(("change", "reason"), [("seed=2", "share no example"), ("tool_mode=prompted", "Run the same")])
def test_it_refuses_when_nothing_pairs(cli, runs, change, reason):
    cli("run", "engine=scripted", *SMALL, change)
    assert reason in cli("compare", "oracle", "out", code=2)


def test_a_git_revision_works_in_a_fresh_clone(cli, runs):
    Path("origin").mkdir()
    os.chdir("origin")
    new_repository()
    for name in ("oracle", "never_call"):
        shutil.copytree(f"../{name}/reports", "project/reports", dirs_exist_ok=True)
        commit(name)
    shell("git", "clone", "-q", ".", "../clone")
    os.chdir("../clone/project")
    assert compared(cli, "HEAD~1", ".")["gate"] == "worse"
    assert compared(cli, "HEAD", "workspace")["pooled"]["change"] == 0
    assert "is not a finished run folder" in cli("compare", "HEAD", "nowhere", code=2)


def test_markdown_keeps_text_as_text():
    assert escape("a|b <img> [x](y) *z* tool_mode\n# h") == r"a\|b \<img\> \[x\](y) \*z\* tool_mode \# h"
    assert "@team" not in escape("@team")


def test_a_revisions_transcripts_come_from_dvcs_cache_and_never_from_its_remote(cli, runs, monkeypatch):
    """The project is in a subfolder of its repository, and its cache is elsewhere."""
    new_repository()
    monkeypatch.chdir("oracle")
    example = scores(".")["example_id"][0]
    shell("dvc", "init", "--subdir")
    shell("dvc", "cache", "dir", "--local", "../elsewhere")
    shell("dvc", "remote", "add", "--default", "store", "../remote")
    outputs = [f"data/{name}.parquet" for name in ("examples", "episodes", "scores")]
    Path("dvc.yaml").write_text(json.dumps({"stages": {"all": {"cmd": "true", "outs": outputs}}}))
    shell("dvc", "commit", "--force")
    shell("dvc", "push")
    Path("../.gitignore").write_text("/*\n!/oracle\n")
    commit()
    shutil.rmtree("data")
    assert "expected" in cli("show", "HEAD", example)
    shutil.rmtree("../elsewhere")
    assert "dvc pull" in cli("show", "HEAD", example, code=2)
