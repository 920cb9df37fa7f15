"""What the gate says of whole runs, through `toolgauge compare`."""

import asyncio
import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from support.runs import SMALL, TOOLGAUGE, commit, new_repository, report
from support.server import completion, patchy

pytestmark = pytest.mark.slow

QUIET = ["rollout.preflight=false", "rollout.max_retries=0"]


def test_a_family_that_collapses_is_worse_although_the_task_stays_level(cli, scripted, gate):
    runs = scripted("a", "always_call"), scripted("b", "never_call")
    result = gate(*runs, code=1)
    assert [row["change"] for row in result["comparisons"]] == [0, 0]
    assert (result["gate"], result["findings"][0]["family"]) == ("worse", "lookup_required")
    assert (result["pooled"]["right_to_wrong"], result["pooled"]["wrong_to_right"]) == (20, 20)
    assert result["cause"] == (
        "WORSE: the success rate fell from 100.0% to 0.0% on the lookup_required family of coherence/auto."
    )
    assert "the commonest new failure is at the decision step." in cli("compare", *runs)


def test_broken_calls_are_worse_although_neither_side_succeeds(cli, server, gate):
    def calling(arguments):
        def respond(request):
            asked = request["messages"][-1]["role"] == "user"
            return completion(calls=[("lookup_signal", arguments)]) if asked else completion("It is stored.")

        return respond

    for out, arguments in (("a", {"record_id": "x"}), ("b", {"id": "x"})):
        server.respond = calling(arguments)
        cli("run", *server.overrides, *SMALL, *QUIET, "tool_mode=auto", "task.coherence.num_examples=54", f"out={out}")
    assert "turns with a broken call rose from 0.0% to 100.0%" in gate("a", "b", code=1)["cause"]
    assert "succeeds on none of 54 turns" in gate("a", "a", code=4)["cause"]
    assert gate("a", "b", "--metric", "failed_at.call", code=1)["comparisons"][0]["verdict"] == "worse"


@pytest.mark.parametrize("task", ["analysis", "routing"])
def test_a_collapse_on_too_few_examples_is_undecided_and_says_what_would_settle_it(scripted, gate, task):
    runs = scripted("a", task=task, size=None), scripted("b", "idle", task=task, size=None)
    result = gate(*runs, code=4)
    assert "fell from 100.0% to 0.0%" in result["cause"]
    assert "independent examples are too few to rule out chance" in result["cause"]
    assert "--max-broken 0" in result["reasons"][0]
    assert "is real, they confirm it" in result["reasons"][1]
    size = 4 + result["more_examples"]
    gate(scripted("a", task=task, size=size), scripted("b", "idle", task=task, size=size), code=1)


def test_its_advice_leads_to_a_pass(cli, scripted, gate):
    advice = gate(scripted("a", size=150), "a", code=4)
    assert "they give a pass 80% of the time" in advice["reasons"][1]
    tolerance = advice["passing_tolerance"]
    gate("a", "a", "--tolerance", tolerance, code=0)
    gate("a", "a", "--tolerance", tolerance - 0.002, code=4)
    for command in advice["more_examples_command"].split(" && "):
        cli(*shlex.split(command)[1:])


def _run_cases(cli, out, *, available, size):
    tools = [{"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}]
    cases = [
        {"user": f"Weather in town {number}?", "expect": [{"name": "weather", "arguments": {"city": f"town {number}"}}]}
        for number in range(available)
    ]
    Path("cases.json").write_text(json.dumps({"tools": tools, "cases": cases}))
    settings = ["engine=scripted", "task=cases", "task.cases.file=cases.json", "baselines=false"]
    cli("run", *settings, f"task.cases.num_examples={size}", f"out={out}")


@pytest.mark.parametrize("size", [8, "null"])
def test_its_advice_never_asks_for_more_cases_than_the_file_has(cli, gate, size):
    _run_cases(cli, "a", available=48, size=size)
    advice = gate("a", "a", code=4)
    assert advice["more_examples_command"] is None
    assert "these tasks do not have that many. Write more cases" in advice["reasons"][1]


def test_its_advice_uses_the_rest_of_a_large_file(cli, gate):
    _run_cases(cli, "a", available=900, size=60)
    *runs, compare = gate("a", "a", code=4)["more_examples_command"].split(" && ")
    for command in runs:
        assert "of 900 examples" in cli(*shlex.split(command)[1:])
    assert "PASS" in cli(*shlex.split(compare)[1:])


def test_a_test_suite_is_gated_by_counting(cli, scripted, gate):
    runs = scripted("a", size=12), scripted("b", "never_call", size=12)
    assert "4 turns broke, and --max-broken allows 3" in gate(*runs, "--max-broken", 3, code=1)["cause"]
    gate(*runs, "--max-broken", 4, code=0)
    gate(*runs, "--max-broken", 4, "--min-success", 0.8, code=0)
    assert "success rate is 80.0%" in gate(*runs, "--max-broken", 4, "--min-success", 0.81, code=1)["cause"]
    gate(scripted("idle", "idle", size=12), "idle", "--max-broken", 0, code=4)
    for flags in (["--tolerance", 3], ["--min-success", 90], ["--max-broken=-1"], ["--max-broken=1", "--tolerance=.1"]):
        assert flags[0].partition("=")[0] in cli("compare", *runs, *flags, code=2)


def test_each_later_run_is_compared_with_the_first(cli, scripted, gate):
    runs = scripted("a"), scripted("b", "idle")
    assert [each["gate"] for each in gate("a", *runs, code=1)["runs"]] == ["undecided", "worse"]
    assert gate("a", "a", "a", code=4)["gate"] == "undecided"
    assert cli("compare", "a", *runs).startswith("WORSE: of 2 candidates, 1 is undecided and 1 is worse.")


def test_a_closed_pipe_does_not_change_the_exit_code(scripted):
    runs = scripted("a"), scripted("b", "idle")
    for other, flags, code in (("a", [], 4), ("b", ["--json"], 1)):
        words = [*TOOLGAUGE, "compare", runs[0], other, "--gate", *flags]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            process.stdout.close()
        assert process.returncode == code


def test_examples_that_broke_are_shown_from_git_alone(cli, scripted, gate, monkeypatch):
    runs = scripted("a", size=900), scripted("b", "never_call", size=900)
    assert pd.read_parquet("a/reports/outcomes.parquet")["turn_excerpt"].count() < 250
    Path("project").mkdir()
    monkeypatch.chdir("project")
    new_repository()
    for name in runs:
        shutil.copytree(f"../{name}/reports", "reports", dirs_exist_ok=True)
        commit()
    first, *others = gate("HEAD~1", "HEAD", code=1)["examples"]
    assert len(others) == 2
    assert "rec-vnxtd" in first["request"]
    assert first["expected"].startswith("a call to lookup_signal for rec-vnxtd")
    assert first["a"]["reply"].startswith('lookup_signal({"record_id": "rec-vnxtd"})')
    assert (first["b"]["failed_at"], first["b"]["reason"]) == ("decision", "lookup_signal was offered and not called")


def test_a_turn_without_an_excerpt_is_read_from_the_transcripts(scripted, gate, monkeypatch):
    monkeypatch.setattr("toolgauge.store.excerpts.ExcerptSampler.stored_text", lambda *_: None)
    result = gate(scripted("a"), scripted("b", "never_call"), code=1)
    assert [each["a"]["reply"][:13] for each in result["examples"]] == ["lookup_signal"] * 3


def test_the_comment_has_the_result_and_one_table_with_the_rest_folded(cli, server, scripted):
    server.respond = lambda request: completion("</details> @team `x` | <img src=x>")
    cli("run", *server.overrides, *SMALL, *QUIET, "task.coherence.num_examples=60")
    cli("compare", scripted("a"), "out", "--markdown")
    visible = cli.out.partition("<details>")[0]
    assert visible.startswith("### WORSE: the success rate fell")
    assert visible.count("| --- |\n") == 1
    assert cli.out.count("\n</details>") == cli.out.count("<details>") == 3
    assert r"\</details\> <!---->@<!---->team \`x\` \| \<img src=x\>" in cli.out


def test_tokens_and_latency_are_shown_and_compared(cli, server, gate):
    async def costly(request):
        await asyncio.sleep(0.2)
        reply = patchy(request)
        return reply | {"usage": {"prompt_tokens": 100, "completion_tokens": 40}}

    run = ["run", *server.overrides, *SMALL, *QUIET, "task=repair", "task.repair.num_examples=22"]
    server.respond = patchy
    cli(*run, "model.revision=fast", "rollout.concurrency=1", "out=a")
    server.respond = costly
    assert "Cost of a turn" in cli(*run, "model.revision=slow", "out=b", "--all")
    cost = gate("a", "b", code=4)["comparisons"][0]["cost"]
    assert cost["completion_tokens"] == {"a": {"median": 10, "p95": 10}, "b": {"median": 40, "p95": 40}}
    assert cost["latency_s"]["b"]["median"] >= 0.2  # the server's own sleep
    said = cli("compare", "a", "b", "--all")
    assert "The candidate writes 4.0 times as many tokens" in said
    assert "different concurrency (the baseline at 1, the candidate at 22)" in said
    assert "completion_tokens rose from 10.0 to 40.0" in gate("a", "b", "--metric=completion_tokens", code=1)["cause"]
    assert gate("b", "b", "--metric", "latency_s", code=4)["comparisons"][0]["unit"] == "seconds"

    cli(*run, "model.revision=slow", "rollout.concurrency=2", "out=again")
    assert report("run", "again")["traffic"]["requests"] == 0
    assert Path("again/reports/timings.parquet").read_bytes() == Path("b/reports/timings.parquet").read_bytes()


def test_each_job_of_a_sweep_is_gated_against_the_first_that_has_its_examples(cli):
    sweep = ["engine.agent=oracle,idle", "seed=1,2", "task.coherence.num_examples=60"]
    assert "-100.0 [" in cli("run", "-m", "engine=scripted", *SMALL, *sweep)
    jobs = json.loads(Path("out/sweep.json").read_text())["jobs"]
    assert [(job["baseline"], job["gate"]) for job in jobs] == [
        (None, None),
        (None, None),
        ("engine.agent=oracle", "worse"),
        ("engine.agent=oracle", "worse"),
    ]
