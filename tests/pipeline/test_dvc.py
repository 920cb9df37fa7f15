"""The DVC pipeline, on a copy of the project whose source the test may edit."""

import re
from pathlib import Path

import pytest
from support.runs import checkpoint, commit, dvc_project, logged, shell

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


def repro():
    return set(re.findall(r"Running stage '(\w+)'", shell("dvc", "repro")))


def test_only_the_stages_that_a_change_reaches_run_again(project):
    settings = [*checkpoint("liar"), "task=coherence", "audit.enabled=false"]
    shell("dvc", "exp", "run", *(word for setting in settings for word in ("-S", setting)))
    commit()
    asked = len(logged("requests"))

    assert repro() == {"resolve"}
    assert shell("git", "status", "--porcelain") == ""

    edit("src/toolgauge/tasks/coherence/score.py", '"answer_stated": 0.55', '"answer_stated": 0.5')
    assert {"score", "baseline", "aggregate"} <= (ran := repro())
    assert not {"generate", "rollout"} & ran
    assert "coherence.auto.reward" in shell("dvc", "metrics", "diff")
    assert len(logged("requests")) == asked

    edit("params.yaml", "seed: 1", "seed: [1, 2]")
    assert {"generate", "rollout"} <= repro()
    before, after = (
        {str(r) for r in part if r["max_tokens"] == 256}
        for part in (logged("requests")[:asked], logged("requests")[asked:])
    )
    assert len(before) == len(after) == 12
    assert not before & after

    Path("checkpoint/model.safetensors").write_text("idle")
    assert "rollout" in repro()

    assert "stale" not in shell("toolgauge", "compare", ".", ".")
    Path("checkpoint/model.safetensors").write_text("crash")
    shell("dvc", "repro", code=255)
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


def test_an_edit_of_conf_is_noticed_and_a_bad_param_is_refused(project):
    edit(
        "params.yaml", "  name: auto\n  extra_args: []\n  startup_timeout_s: 1800", "  name: scripted\n  agent: oracle"
    )
    assert "differs" not in shell("toolgauge", "stage", "resolve")
    edit("conf/task/coherence.yaml", "stale_rate: 1.0", "stale_rate: 0.5")
    assert "task.coherence.stale_rate: 1.0 (conf/: 0.5)" in shell("toolgauge", "stage", "resolve")
    edit("params.yaml", "shots:", "shot:")
    assert "Unknown setting shot. Did you mean shots?" in shell("toolgauge", "stage", "resolve", code=2)


def test_queued_experiments_run_and_compare_by_name(project):
    settings = ["engine=scripted", "task=coherence", "task.coherence.num_examples=60", "audit.enabled=false"]
    common = [word for setting in settings for word in ("-S", setting)]
    shell("dvc", "exp", "run", "--queue", "--name", "try", *common, "-S", "engine.agent=oracle,never_call")
    shell("dvc", "exp", "run", "--run-all")
    assert "worse on coherence/auto" in shell("toolgauge", "compare", "try-1", "try-2", "--fail-on-regression", code=1)
    example = toolgauge.load_run("try-2").scores["example_id"][0]
    assert "was offered and not called" in shell("toolgauge", "show", "try-2", example)
    assert "coherence.auto.success" in shell("dvc", "exp", "show", "--csv")
    shell("dvc", "plots", "diff", "try-1", "try-2")
    assert "coherence auto" in Path("dvc_plots/index.html").read_text()


def test_an_untracked_checkpoint_is_found_from_dvcs_copy_of_the_project(project):
    settings = [
        word for setting in (*checkpoint("oracle"), "task=coherence", "audit.enabled=false") for word in ("-S", setting)
    ]
    with Path(".gitignore").open("a") as ignored:
        ignored.write("*.safetensors\n")  # so the copy has the folder, and not the weights
    commit()
    shell("dvc", "exp", "run", "--temp", "--name", "first", *settings)
    shell("dvc", "exp", "run", "--queue", "--name", "second", *settings, "-S", "shots=1")
    shell("dvc", "exp", "run", "--run-all")
    assert len(logged("starts")) == 2
    assert "first had 0 worked examples before each question (shots), and second had 1" in shell(
        "toolgauge", "compare", "first", "second"
    )
