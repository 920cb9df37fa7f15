"""A sweep as one table, and a series as a curve and a choice."""

import base64
import json
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from support.runs import report
from support.server import agent
from support.sides import judged, side, turns

import toolgauge
from toolgauge.comparison.pairing import pair
from toolgauge.comparison.records import Rule
from toolgauge.comparison.result import compare
from toolgauge.comparison.series import series_of
from toolgauge.comparison.several import Entry
from toolgauge.report.comparison.series_words import break_sentences, choice_sentence
from toolgauge.report.comparison.text import candidate_lines
from toolgauge.store.run_group import RunGroup

SCRIPTED = ["engine=scripted", "baselines=false", "audit.enabled=false"]
PARTS = ["seed=1,2", "task=coherence,analysis", "tool_mode=none,auto"]
SIZES = ["num_examples=6", "task.analysis.num_examples=8"]


def test_a_sweep_pooled_over_its_parts_is_the_one_run_of_them_all(cli):
    said = cli("run", "-m", *SCRIPTED, *PARTS, *SIZES, "engine.agent=oracle,always_call", "out=sweep")
    assert "Sweep of 16 jobs, comparing engine.agent, over seed, task and tool_mode" in said
    for name in ("oracle", "always_call"):
        lists = ["seed=[1,2]", "task=[coherence,analysis]", "tool_mode=[none,auto]"]
        cli("run", *SCRIPTED, *lists, *SIZES, f"engine.agent={name}", f"out={name}")
    rows = pd.read_csv("sweep/sweep.csv").query("`swept.engine.agent` == 'always_call' and family == 'all'")
    metrics = report("metrics", "always_call")
    assert metrics["analysis"]["auto"]["n"] == 16
    assert len(rows) == 5
    for row in rows.itertuples():
        whole = metrics["overall"] if row.task == "all" else metrics[row.task][row.tool_mode]
        assert (row.success, row.low, row.high, row.n) == tuple(
            whole[key] for key in ("success", "success_low", "success_high", "n")
        )
    pooled = toolgauge.compare("sweep/engine.agent=oracle", "sweep/engine.agent=always_call")
    whole = toolgauge.compare("oracle", "always_call")
    assert (pooled.cause, pooled.details["pooled"]) == (whole.cause, pytest.approx(whole.details["pooled"]))
    assert rows.iloc[0]["change"] == pytest.approx(whole.details["pooled"]["change"], abs=1e-4)
    assert "compares 2 things. Name one of them: sweep/engine.agent=oracle" in cli("compare", "sweep", "oracle", code=2)


def test_two_sweeps_compare_as_two_runs_do_and_a_task_with_one_mode_counts_once(cli):
    for name in ("oracle", "idle"):
        cli(
            "run",
            "-m",
            *SCRIPTED,
            "task=repair",
            "seed=1,2",
            "tool_mode=none,auto",
            "num_examples=11",
            f"engine.agent={name}",
            f"out={name}",
        )
    assert "Overall success: 0.0%" in cli.out
    cli("compare", "oracle", "idle", "--gate", "--json", "--html", "page.html", code=1)
    assert json.loads(cli.out)["pooled"]["n"] == 22


def test_a_sweep_with_a_failed_job_is_not_compared(cli, server):
    server.respond = lambda request: (
        (401, {}) if "CSV" in request["messages"][0]["content"] else agent("oracle")(request)
    )
    words = [*server.overrides, "task=coherence,analysis", "num_examples=3", "rollout.preflight=false", "out=out"]
    assert "The figures of all lack those jobs" in cli("run", "-m", *words, code=3)
    assert "out is unfinished" in cli("compare", "out", "out", code=2)


def test_nothing_passes_against_a_baseline_that_lacks_a_job(cli):
    families = "task.coherence.task_families"
    blocked = Path(f"out/engine.agent=oracle,{families}=tool_conflict")
    blocked.mkdir(parents=True)
    (blocked / "data").touch()
    swept = ["engine.agent=oracle,always_call", f"{families}=lookup_required,tool_conflict"]
    cli("run", "-m", *SCRIPTED, "task=coherence", "tool_mode=auto", "num_examples=150", *swept, "out=out", code=2)
    assert set(pd.read_csv("out/sweep.csv")["gate"]) == {"baseline", "undecided"}


def test_a_job_that_an_earlier_sweep_left_is_not_taken_for_the_group_of_its_name(cli):
    sweep = ["run", "-m", *SCRIPTED, "task=coherence", "num_examples=3", "engine.agent=oracle,liar", "out=out"]
    cli(*sweep, "tool_mode=auto")
    cli(*sweep, "tool_mode=auto", "seed=1,2")
    result = toolgauge.compare("out/engine.agent=oracle", "out/engine.agent=oracle")
    assert result.details["pooled"]["n"] == 6
    assert "Run the sweep again with more seeds" in str(result)


def test_a_setting_of_a_task_that_no_job_has_is_refused(cli):
    assert "task.repair" in cli(
        "run", "-m", *SCRIPTED, "task=coherence,analysis", "task.repair.shots=1", code=2
    ).replace("task repair", "task.repair")


def test_jobs_on_one_server_share_its_preflight(cli, server):
    cli("run", "-m", *server.overrides, "task=coherence", "num_examples=3", "seed=1,2,3", "out=out")
    assert sum("long story" in str(request) for request in server.requests) == 2  # the reply, and its repetition
    assert report("run", "out/seed=3")["unchecked"] == report("run", "out/seed=1")["unchecked"] != []


def series(**outcomes):
    """Each run has the families `lookup` and `restraint`, of 300 examples each, and passes so many of them."""
    sides = [
        side(
            name.replace("_", "-"),
            turns("." * a + "x" * (300 - a), "lookup") + turns("." * b + "x" * (300 - b), "restraint"),
        )
        for name, (a, b) in outcomes.items()
    ]
    results = [None, *(compare(pair(sides[0], later, "success"), Rule()) for later in sides[1:])]
    return series_of([Entry(RunGroup(own.name, ()), own, result) for own, result in zip(sides, results, strict=True)])


def test_the_run_to_ship_is_the_best_that_broke_nothing():
    found = series(base=(100, 250), step_300=(300, 150), step_100=(150, 250), step_200=(190, 250), step_400=(300, 100))
    assert [x for x, _ in found.points] == [0, 100, 200, 300, 400]
    assert choice_sentence(found).startswith("Ship step-200: it is the best run that passes the gate, at +15.0 points")
    assert break_sentences(found) == ["First worse at step-300: t/auto restraint."]


def test_a_step_may_be_in_thousands_and_an_epoch_a_fraction():
    assert [x for x, _ in series(**dict.fromkeys(("base", "step_10k", "step_500"), (200, 200))).points] == [
        0,
        500,
        10_000,
    ]
    assert [x for x, _ in series(**dict.fromkeys(("base", "epoch_1", "epoch_0.5"), (200, 200))).points] == [0, 0.5, 1]


def test_a_training_that_gained_nothing_ships_nothing():
    found = series(base=(200, 200), step_1=(200, 200), step_2=(100, 200))
    assert choice_sentence(found) == "Keep the baseline, base: no candidate both gains and passes the gate."


def test_a_gain_that_the_gate_cannot_pass_is_named_with_the_cause():
    found = series(base=(0, 0), step_1=(100, 100), step_2=(200, 200))
    assert choice_sentence(found) == (
        "No candidate both gains and passes the gate yet. The nearest is step-2, undecided at +66.7 points."
    )
    lines = candidate_lines([entry for _, entry in found.points])
    assert any(line.startswith("UNDECIDED (step-2): the baseline succeeds on none") for line in lines)


@pytest.mark.parametrize("names", [("base", "step_1"), ("base", "step_1", "other"), ("a", "step_1", "epoch_2")])
def test_runs_along_no_one_axis_are_no_series(names):
    assert series(**dict.fromkeys(names, (200, 200))) is None


def test_a_series_gives_its_table_its_figures_and_a_command_that_confirms_it(cli):
    names = {"base": "always_call", "=step-10": "oracle", "step-20<b>": "idle"}
    for name, script in names.items():
        cli("run", *SCRIPTED, "task=coherence", "num_examples=60", f"engine.agent={script}", f"out='{name}'")
    said = cli("compare", *names, "--min-success", "0.1", "--csv", "series.csv", "--html", "page.html", code=1)
    assert "--gate --min-success=0.1\n" in said
    assert said.splitlines()[1].startswith("Ship =step-10")
    assert "Next: toolgauge compare base =step-10 --min-success=0.1 --all" in said
    table = pd.read_csv("series.csv").query("task == 'all'")
    assert table[["run", "x", "gate"]].to_numpy().tolist()[:2] == [["base", 0, "baseline"], ["'=step-10", 10, "pass"]]

    saved = re.findall(r'download="(\w+).svg" href="data:image/svg\+xml;base64,([^"]+)"', Path("page.html").read_text())
    assert {name for name, _ in saved} == {"curve", "success", "changes"}
    figures = [ElementTree.fromstring(base64.b64decode(text)) for _, text in saved]
    assert any("step-20<b>" in "".join(figure.itertext()) for figure in figures)

    for command in re.search("fresh seed:(.*)Next:", said, re.DOTALL)[1].split("&&"):
        said = cli(*shlex.split(command)[1:])
    assert said.startswith("PASS: the success rate rose")
    assert report("run", "runs/confirm-2/candidate")["config"]["seed"] == 2


def test_a_model_that_fails_early_does_not_look_cheap():
    before = turns("." * 40, completion_tokens=100.0)
    after = turns("." * 10, completion_tokens=120.0) + turns(" " * 10 + "x" * 30, completion_tokens=5.0)
    result = judged(before, after)
    assert result["comparisons"][0]["cost"]["completion_tokens"]["b"].median == 120
    assert (result["a"]["completion_tokens"], result["b"]["completion_tokens"]) == (100, 120)
    assert judged(before, after, "completion_tokens")["pooled"]["change"] == pytest.approx(20)
