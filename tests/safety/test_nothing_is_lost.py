"""Every command that writes, against a file and a run that exist."""

import json
import re
from pathlib import Path

import pytest
from support.cases import tool
from support.runs import report, scores
from support.server import completion

import toolgauge

CASES = ["task=cases", "task.cases.file=cases.json", "rollout.preflight=false", "baselines=false", "tool_mode=auto"]
RIGHT, WRONG, REFUSED = completion(calls=[("ring", {})]), completion("No."), (400, {"error": {"message": "Refused."}})


@pytest.fixture
def settings(server):
    cases = [{"user": f"Ring {number}", "expect": [{"name": "ring"}]} for number in range(3)]
    Path("cases.json").write_text(json.dumps({"tools": [tool("ring")], "cases": cases}))
    reply_with(server, RIGHT)
    return [*server.overrides, *CASES]


def reply_with(server, reply):
    server.respond, server.requests = lambda _: reply, []


def success(run):
    return report("metrics", run)["cases"]["auto"]["success"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["export", "out", "-o"], "mine.jsonl"),
        (["export", "out", "-o"], "mine.parquet"),
        (["compare", "out", "out", "--html"], "index.html"),
        (["gate", "out", "--max-broken=0", "--html"], "index.html"),
        (["import", "out", "-o"], "mine.jsonl"),
        (["tools", "--python", "shop:look", "-o"], "mine.json"),
    ],
)
def test_no_command_replaces_a_file_that_it_did_not_write(cli, settings, command, name):
    cli("run", *settings, "out=out")
    Path("shop.py").write_text("def look():\n    return 1\n")
    Path(name).write_text("<!doctype html>Mine.")
    assert "Add --force" in cli(*command, name, code=2)
    assert Path(name).read_text() == "<!doctype html>Mine."
    cli(*command, name, "--force")
    cli(*command, name, code=2 if command[0] in ("import", "tools") else 0)  # users keep those two, and edit them
    with Path(name).open("a") as edited:
        edited.write("\n")
    cli(*command, name, code=2)


def test_an_output_for_one_purpose_is_not_replaced_for_another(cli, settings):
    cli("run", *settings, "out=out")
    assert "is a folder" in cli("export", "out", "-o", "out", "--force", code=2)
    cli("export", "out", "-o", "file")
    with pytest.raises(ValueError, match="exists already"):
        toolgauge.compare("out", "out", html="file")
    toolgauge.compare("out", "out", html="file", force=True)
    assert "not a log of `toolgauge record`" in cli("record", "--upstream=http://127.0.0.1:1", "-o", "file", code=2)


@pytest.mark.parametrize("link", ["latest", "gate", "sweep/job", "pytest"])
def test_without_out_each_run_gets_a_new_folder(cli, run_pytest, server, settings, link):
    cli("run", *settings, "out=base")
    commands = {
        "latest": lambda code: cli("run", *settings),
        "gate": lambda code: cli("gate", "base", "--max-broken=0", code=code),
        "sweep/job": lambda code: cli("run", "-m", *settings),
        "pytest": lambda code: run_pytest(
            "--toolgauge=cases.json", *(f"--toolgauge-set={s}" for s in settings), code=code
        ),
    }
    commands[link](0)
    first = Path("runs", link).resolve()
    reply_with(server, WRONG)
    commands[link](1)
    assert (success(first), success(f"runs/{link}")) == (1, 0)


def test_a_folder_with_a_links_name_is_moved_aside_and_a_link_can_be_the_baseline(cli, server, settings):
    cli("run", *settings, "out=runs/gate")
    cli("run", *settings, "out=base")
    moved = re.search(r"is now in (\S+)\.", cli("gate", "base", "--max-broken=0"))[1]
    assert success(moved) == 1
    reply_with(server, WRONG)
    assert "Broke" in cli("gate", "runs/gate", "--max-broken=0", code=1)


def test_a_run_without_out_goes_on_where_it_stopped_and_one_that_never_began_leaves_nothing(cli, server, settings):
    cli("run", *settings, "engine.api_key_env=UNSET", code=2)
    assert not list(Path().glob("runs/2*"))
    server.respond = lambda request: REFUSED if "Ring 1" in str(request) else RIGHT
    cli("run", *settings, code=3)
    reply_with(server, RIGHT)
    cli("run", *settings)
    assert (len(server.requests), len(list(Path().glob("runs/2*")))) == (1, 1)


@pytest.mark.parametrize("command", [["run"], ["run", "-m"], ["gate", "base", "--max-broken=0"]])
def test_a_failed_run_never_replaces_a_whole_one_and_other_results_keep_it(cli, server, settings, command):
    cli("run", *settings, "out=base")
    words, run = [*command, *settings, "out=main"], "main/job" if "-m" in command else "main"
    cli(*words)
    assert "are kept in" not in cli(*words)
    reply_with(server, REFUSED)
    failed = re.search(r"This attempt is in (\S+)\.", cli(*words, code=3))[1]
    assert (success(run), set(scores(failed)["status"])) == (1, {"request_error"})
    reply_with(server, WRONG)
    kept = re.search(r"are kept in (\S+)\.", cli(*words, code=int("gate" in command)))[1]
    assert (success(run), success(kept)) == (0, 1)
    cli("show", kept, scores(kept)["example_id"][0])


def test_a_run_in_which_every_request_failed_says_so_whatever_its_limit(cli, server, settings):
    reply_with(server, REFUSED)
    assert "3 of 3 episodes failed through no fault" in cli("run", *settings, "rollout.max_error_rate=1", code=3)


def test_a_projects_last_run_outlives_a_stage_that_fails(cli, server, settings):
    cli("run", "--cfg", "job", *settings)
    Path("params.yaml").write_text(cli.out)
    for stage in ("generate", "rollout", "score", "aggregate"):
        cli("stage", stage)
    reply_with(server, REFUSED)
    assert "are kept in" not in cli("stage", "generate")
    assert "left as they were" in cli("stage", "rollout", code=3)
    example = scores(".")["example_id"][0]
    assert "as expected" in cli("show", ".", example)
    Path("cases.json").write_text(Path("cases.json").read_text().replace("Ring", "Knock"))
    kept = re.search(r"are kept in (\S+)\.", cli("stage", "generate"))[1]
    assert "as expected" in cli("show", kept, example)
