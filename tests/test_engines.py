"""Starting and stopping an engine, with the test server standing in for it."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from support.runs import SMALL, TOOLGAUGE, checkpoint, engine_is_gone, logged, report, wait_until


def test_the_engine_starts_on_loopback_only_when_needed_and_is_stopped(cli):
    for _ in range(2):
        cli("run", *checkpoint("oracle"), *SMALL)
    (start,) = logged("starts")
    assert "--host 127.0.0.1" in " ".join(start["arguments"])
    assert engine_is_gone()
    assert report("metrics")["coherence"]["auto"]["success"] == 1


def test_a_checkpoint_overwritten_in_place_is_asked_again(cli):
    overrides = checkpoint("liar")
    weights = Path("checkpoint/model.safetensors")
    before = weights.stat()
    cli("run", *overrides, *SMALL)
    assert report("metrics")["coherence"]["auto"]["reward"] > 0
    weights.write_text("idle")  # the same size, and below the same time
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    cli("run", *overrides, *SMALL)
    assert report("metrics")["coherence"]["auto"]["reward"] == 0


def test_an_edited_file_in_extra_args_is_asked_again(cli):
    for text in ("one", "two"):
        Path("serve.yaml").write_text(text)
        cli("run", *checkpoint("oracle"), *SMALL, "engine.extra_args=[--config,serve.yaml]")
    assert len(logged("starts")) == 2


def test_an_engine_that_dies_shows_its_log_and_leaves_no_scores(cli):
    assert "CUDA error: out of memory" in cli("run", *checkpoint("crash"), *SMALL, code=3)
    assert engine_is_gone()
    assert not Path("out/data/scores.parquet").exists()


def test_an_engine_that_cannot_start_shows_its_log(cli):
    overrides = checkpoint("oracle")
    Path("checkpoint/model.safetensors").unlink()
    assert "No such file" in cli("run", *overrides, *SMALL, code=3)


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_leaves_no_engine(stop, code):
    run = subprocess.Popen([*TOOLGAUGE, "run", *checkpoint("hang"), *SMALL], stderr=subprocess.PIPE, text=True)
    wait_until(Path("requests.jsonl").exists)
    run.send_signal(stop)
    assert "Traceback" not in run.communicate()[1]
    assert run.returncode == code
    if stop == signal.SIGKILL:
        wait_until(engine_is_gone)
    assert engine_is_gone()


def test_auto_takes_vllm_where_there_is_a_gpu(cli, monkeypatch, tmp_path):
    for name, script in (("nvidia-smi", "echo Test GPU"), ("vllm", "echo started as $1")):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    said = cli("run", *checkpoint("oracle")[2:], *SMALL, code=3)
    assert "Engine: vllm, since there is a GPU (Test GPU)" in said
    assert "started as serve" in said
