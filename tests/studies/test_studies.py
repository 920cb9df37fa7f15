"""Studies through the real DVC. Scripts stand in for llama.cpp's programs and the trainer, and no model runs."""

import json
import os
import re
from pathlib import Path

import pandas as pd
import pytest
from support.llama_cpp import install_stand_ins
from support.runs import ROOT, checkpoint, commit, logged, program, shell
from support.scripts import scripted_adapter

from toolgauge.studies.settings import read_study

pytestmark = pytest.mark.slow
SMALL = ["task=coherence", "num_examples=60", "baselines=false", "audit.enabled=false", "rollout.preflight=false"]


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    install_stand_ins(tmp_path, monkeypatch)


def start(cli, study, model, **settings):
    cli("init", "study", "--study", study, "--model", model)
    for key, values in ({"overrides": SMALL} | settings).items():
        cli("study", "set", "study", key, *values)
    os.chdir("study")


def stages_in(said):
    return set(re.findall(r"Running stage '(.+)'", said)) - {"check", "resolve", "compare"}


def test_adding_a_size_runs_only_that_size_and_shows_in_dvcs_diffs(cli):
    checkpoint("oracle")
    start(cli, "quantisation", "checkpoint", sizes=["Q8_0", "Q4_0", "Q2_K"], gate_flags=["--max-broken", "0"])
    said = shell("dvc", "repro")
    assert Path("models/original.gguf").read_text().endswith("in bf16\n")
    assert "Ship runs/Q8_0: it is the smallest run that passes the gate" in said
    assert "Q2_K failed, and has no score: 20 of 20 replies are only one token" in said
    metrics = json.loads(Path("reports/metrics.json").read_text())
    gates = {"original": "baseline", "Q8_0": "pass", "Q4_0": "worse", "Q2_K": "failed"}
    assert {name: figures["gate"] for name, figures in metrics.items()} == gates
    commit()

    cli("study", "set", ".", "sizes", "Q8_0", "Q6_K", "Q4_0", "Q2_K")
    said = shell("dvc", "repro")
    assert stages_in(said) == {"quantise@Q6_K", "evaluate@Q6_K", "evaluate@Q2_K"}  # one that failed is tried again
    assert "Ship runs/Q6_K" in said
    assert "Q6_K.overall.success" in shell("dvc", "metrics", "diff")
    shell("dvc", "plots", "diff", "--out", "plots")
    assert "runs/Q6_K" in Path("plots/index.html").read_text()


def test_checkpoints_are_found_in_a_trainers_folder(cli):
    Path("trainer").mkdir()
    for step, script in ((1000, "idle"), (0, "always_call"), (200, "oracle")):
        engine = checkpoint(script, f"trainer/checkpoint-{step}")[:2]
    start(cli, "checkpoints", "trainer", overrides=[*SMALL, *engine])
    assert read_study().checkpoint == "../trainer/checkpoint-0"
    assert "Ship runs/checkpoint-200" in shell("dvc", "repro")
    series = pd.read_csv("reports/series.csv").query("task == 'all'")
    assert series[["x", "success"]].to_numpy().tolist()[1:] == [[200, 1], [1000, 0]]
    Path("../trainer/checkpoint-1000/model.safetensors").write_text("oracle")
    assert stages_in(shell("dvc", "repro")) == {"evaluate@checkpoint-1000"}
    assert len(logged("../trainer/starts")) == 3  # the journal has these very weights already


def test_adapters_are_served_on_their_base_model(cli):
    Path("trainer").mkdir()
    Path(scripted_adapter("trainer/step-5", 1), "adapter_config.json").write_text(
        '{"base_model_name_or_path": "my/base"}'
    )
    start(cli, "checkpoints", "trainer")
    model = read_study().config_for("step-5").model
    assert (model.name, model.lora) == ("my/base", "../trainer/step-5")


def test_a_fine_tune_is_trained_on_the_training_split_and_each_checkpoint_is_measured(cli):
    checkpoint("always_call")
    settings = {
        "percents": ["50", "100"],
        "examples": ["13"],
        "train_python": ["bin/trl"],
        "train_flags": ["--rank", "4"],
    }
    start(cli, "finetune", "checkpoint", **settings)
    assert "Ship runs/percent-50" in shell("dvc", "repro")
    assert Path("train.py").read_text() == (ROOT / "examples/finetune.py").read_text()
    assert Path("trained_with.txt").read_text() == "--rank 4 --percents 50 100\n"
    assert len(pd.read_parquet("data/train.parquet")) == 13
    assert (
        json.loads(Path("data/teacher/reports/run.json").read_text())["config"]["task"]["scenarios"]["split"] == "train"
    )


def test_only_a_checkpoint_in_f16_is_converted_to_it(cli):
    checkpoint("oracle")
    Path("checkpoint/config.json").write_text('{"torch_dtype": "float16"}')
    start(cli, "quantisation", "checkpoint")
    cli("study", "convert", "original")
    assert Path("models/original.gguf").read_text().endswith("in f16\n")
    program("../bin/convert_hf_to_gguf.py", "echo Model Foo is not supported; exit 1")
    assert "Model Foo is not supported" in cli("study", "convert", "original", code=3)


@pytest.mark.parametrize(
    ("override", "complaint"),
    [
        ("sampling.temprature=1", "Unknown setting sampling.temprature"),
        ("model.name=other", "A study sets model.name"),
        ("sampling.extra_body={api_key:sk-abcdef1234567890abcdef}", "holds a secret"),
    ],
)
def test_a_wrong_override_never_reaches_the_file(cli, override, complaint):
    cli("init", "study", "--study", "quantisation")
    assert complaint in cli("study", "set", "study", "overrides", override, code=2)
    assert override not in Path("study/params.yaml").read_text()


def test_a_wrong_rule_is_refused_before_anything_is_made(cli):
    checkpoint("oracle")
    start(cli, "quantisation", "checkpoint", gate_flags=["--tolerance", "3"])
    assert "write 0.03 for three points" in cli("study", "check", code=2)


def test_a_folder_whose_files_dvc_would_delete_is_refused(cli):
    Path("models/trained").mkdir(parents=True)
    assert "already has models" in cli("init", ".", "--study", "finetune", code=2)


def test_a_setting_is_changed_only_to_a_sound_value_and_its_paths_still_lead_there(cli):
    Path("mine.yaml").touch()
    cli("init", "runs/study", "--study", "quantisation")
    before = Path("runs/study/params.yaml").read_text()
    cli("study", "set", "runs/study", "sizes", "Q8_0; rm", code=2)
    assert "no setting percents" in cli("study", "set", "runs/study", "percents", "5", code=2)
    assert Path("runs/study/params.yaml").read_text() == before
    cli("study", "set", "runs/study", "overrides", "task=cases", "task.cases.file=mine.yaml")
    assert read_study(Path("runs/study")).overrides == ("task=cases", "task.cases.file='../../mine.yaml'")


@pytest.mark.parametrize("study", ["quantisation", "finetune"])
def test_make_passes_its_variables_on(study):
    variables = ["QUANTS=Q8_0", "EXAMPLES=7", "OVERRIDES=seed=2", "GATE_FLAGS=--max-broken 1"]
    commands = shell("make", "--dry-run", "-C", ROOT, study, *variables)
    own = "sizes Q8_0" if study == "quantisation" else "examples 7"
    for words in (own, "overrides sampling.max_tokens=512 seed=2", "gate_flags --max-broken 1"):
        assert f"toolgauge study set 'runs/{study}' {words}\n" in commands
