"""The DVC pipeline, on a copy of the project whose source the test may edit."""

import json
import os
import re
from pathlib import Path

import pytest
from support.runs import checkpoint, commit, dvc_project, logged, new_repository, report, scores, shell
from support.sizes import IS_THOROUGH

import toolgauge

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "src"))
    dvc_project()


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new, 1))


def outdated():
    """The stages whose own inputs have changed. Asking DVC is quicker than running them."""
    shell("toolgauge", "stage", "resolve")
    return set(json.loads(shell("dvc", "status", "--json")))


def repro():
    return set(re.findall(r"Running stage '(\w+)'", shell("dvc", "repro")))


def test_only_the_stages_that_a_change_reaches_run_again(project):
    settings = [*checkpoint("liar"), "task=coherence", "audit.enabled=false"]
    shell("dvc", "exp", "run", *(word for setting in settings for word in ("-S", setting)))
    commit()
    asked = len(logged("requests"))

    assert repro() == {"resolve", "summary"}
    assert shell("git", "status", "--porcelain") == ""

    edit("src/toolgauge/tasks/coherence/score.py", '"answer_stated": 0.55', '"answer_stated": 0.5')
    assert {"score", "baseline", "aggregate"} <= (ran := repro())
    assert not {"generate", "rollout"} & ran
    assert "coherence.auto.reward" in shell("dvc", "metrics", "diff")
    assert len(logged("requests")) == asked

    assert "stale" not in shell("toolgauge", "compare", ".", ".")

    edit("params.yaml", "seed: 1", "seed: [1, 2]")
    assert "generate" in outdated()
    edit("params.yaml", "seed: [1, 2]", "seed: 1")

    Path("checkpoint/model.safetensors").write_text("crash")
    assert "Running stage 'rollout'" in shell("dvc", "repro", code=255)
    assert len(toolgauge.load_run(".").episodes) == len(scores("."))  # the last results are still there
    assert "did not finish the rollout stage" in shell("toolgauge", "compare", ".", ".", "--gate", code=4)


def test_an_edit_of_a_case_file_or_its_catalog_changes_the_fingerprint(cli):
    Path("tools.json").write_text('[{"name": "f", "description": "One."}]')
    Path("cases.yaml").write_text("tools: tools.json\ncases: [{user: Hi, expect: []}]")
    cli("run", "--cfg", "job", "engine=scripted", "task=cases", "task.cases.file=cases.yaml", "audit.enabled=false")
    Path("params.yaml").write_text(cli.out)
    seen = set()
    for name, old, new in (("cases.yaml", "Hi", "Hi"), ("cases.yaml", "Hi", "Hey"), ("tools.json", "One", "Two")):
        edit(name, old, new)
        cli("stage", "resolve")
        seen.add(Path("data/fingerprints/generate.json").read_text())
    assert len(seen) == 3


def test_an_edit_of_conf_is_noticed_and_a_bad_param_is_refused(cli, project):
    edit(
        "params.yaml", "  name: auto\n  extra_args: []\n  startup_timeout_s: 1800", "  name: scripted\n  agent: oracle"
    )
    assert "differs" not in cli("stage", "resolve")
    edit("conf/task/coherence.yaml", "stale_rate: 1.0", "stale_rate: 0.5")
    assert "task.coherence.stale_rate: 1.0 (conf/: 0.5)" in cli("stage", "resolve")
    edit("params.yaml", "shots:", "shot:")
    assert "Unknown setting shot. Did you mean shots?" in cli("stage", "resolve", code=2)


def test_experiments_run_in_dvcs_copy_of_the_project_and_compare_by_name(cli, project):
    """That copy has the checkpoint's folder, and not its weights, which git ignores."""

    def settings(script):
        overrides = *checkpoint(script, script), "task=coherence", "task.coherence.num_examples=60"
        return [word for setting in (*overrides, "audit.enabled=false") for word in ("-S", setting)]

    good, bad = settings("oracle"), settings("never_call")
    with Path(".gitignore").open("a") as ignored:
        ignored.write("*.safetensors\n")
    commit()
    shell("dvc", "exp", "run", "--temp", "--name", "first", *good)
    if IS_THOROUGH:  # the queue makes the same copy, in a worker that takes long to start
        shell("dvc", "exp", "run", "--queue", "--name", "second", *bad, "-S", "shots=1")
        shell("dvc", "exp", "run", "--run-all")
    else:
        shell("dvc", "exp", "run", "--temp", "--name", "second", *bad, "-S", "shots=1")
    assert len(logged("starts")) == 2
    said = cli("compare", "first", "second", "--gate", code=1)
    assert re.search(r"^WORSE: the success rate fell .* coherence/auto", said)
    assert "The baseline ran with shots=0, and the candidate with shots=1" in said
    example = toolgauge.load_run("second").scores["example_id"][0]
    assert "was offered and not called" in cli("show", "second", example)
    assert "coherence.auto.success" in shell("dvc", "exp", "show", "--csv")
    shell("dvc", "plots", "diff", "first", "second")
    assert "coherence auto" in Path("dvc_plots/index.html").read_text()


MAKE_CASES = """
import json
cases = [{"user": f"Ring {n}", "expect": [{"name": "ring"}]} for n in range(int(open("count.txt").read()))]
json.dump({"tools": [{"name": "ring"}], "cases": cases}, open("cases.json", "w"))
print("made", file=open("made.log", "a"))
"""


@pytest.fixture
def with_upstream_stage(cli):
    """A project inside a larger one, with a stage of the user's that writes its cases."""
    new_repository()
    shell("dvc", "init", "--quiet")
    cli("init", "evals", "--quick")
    os.chdir("evals")
    settings = ["task=cases", "task.cases.file=cases.json", "num_examples=100", "engine=scripted", "baselines=false"]
    cli("run", "--cfg", "job", *settings)
    Path("params.yaml").write_text(cli.out)
    Path("make_cases.py").write_text(MAKE_CASES)
    Path("count.txt").write_text("2")


def test_a_stage_that_writes_the_cases_runs_first_and_once(with_upstream_stage):
    shell("dvc", "stage", "add", "-n", "make_cases", "-d", "count.txt", "-o", "cases.json", "python make_cases.py")
    assert "Overall success: 100.0% of 2 turns" in shell("dvc", "repro")
    commit()
    Path("count.txt").write_text("5")
    shell("dvc", "repro")
    assert report("metrics", ".")["overall"] == {"n": 5, "success": 1, "success_low": 0.5655, "success_high": 1}
    assert Path("made.log").read_text() == "made\n" * 2
    assert len(toolgauge.load_run("HEAD").episodes) == 2
    shell("dvc", "plots", "diff", "--out", "plots")
    assert '"x2": {"field": "high"}' in Path("plots/index.html").read_text()


def test_one_that_dvc_would_run_twice_must_be_named_as_a_dependency(with_upstream_stage):
    shell("dvc", "stage", "add", "-n", "make_cases", "-d", "count.txt", "-O", "cases.json", "python make_cases.py")
    assert "add `deps: [cases.json]`" in shell("toolgauge", "stage", "resolve", code=2)
    edit("dvc.yaml", "always_changed: true", "always_changed: true\n    deps: [cases.json]")
    shell("dvc", "repro", "resolve")
    assert Path("made.log").read_text() == "made\n"


def test_a_stage_that_writes_the_catalog_which_the_cases_name_runs_first_too(with_upstream_stage):
    Path("cases.json").write_text('{"tools": "tools.json", "cases": [{"user": "Hi", "expect": []}]}')
    Path("source.json").write_text('[{"name": "ring"}]')
    shell("dvc", "stage", "add", "-n", "tools", "-d", "source.json", "-o", "tools.json", "cp source.json tools.json")
    assert "The stage tools writes a file" in shell("toolgauge", "stage", "resolve")
