"""Starting and stopping an engine, with the test server standing in for it."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.runs import ROOT, SMALL, TOOLGAUGE, checkpoint, engine_is_gone, logged, program, report, scores, wait_until
from support.stages import play_and_score

from toolgauge.config.compose import compose_config
from toolgauge.engines.choose import resolve_engine

pytestmark = pytest.mark.slow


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


def test_an_edited_file_in_extra_args_is_asked_again():
    for text in ("one", "two"):
        Path("serve.yaml").write_text(text)
        play_and_score(*checkpoint("oracle"), *SMALL, "engine.extra_args=[--config,serve.yaml]")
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
    program("nvidia-smi", "echo Test GPU")
    program("vllm", "echo started as $1")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    said = cli("run", *checkpoint("oracle")[2:], *SMALL, code=3)
    assert "Engine: vllm, since there is a GPU (Test GPU)" in said
    assert "started as serve" in said


def test_auto_stays_on_the_cpu_where_a_gpu_machine_has_no_vllm(monkeypatch):
    monkeypatch.setattr("toolgauge.engines.choose.gpu_names", lambda: ["Test GPU"])
    monkeypatch.setenv("PATH", "")
    engine = resolve_engine(compose_config(checkpoint("oracle")[2:]), True)
    assert (engine.name, engine.notes[0].endswith("but no vLLM.")) == ("transformers", True)


@pytest.mark.parametrize(("gpus", "advice"), [([], "It also needs an NVIDIA GPU"), (["Test GPU"], "Add it with")])
def test_a_missing_vllm_is_worth_installing_only_where_there_is_a_gpu(cli, monkeypatch, gpus, advice):
    monkeypatch.setattr("toolgauge.engines.gpu.gpu_names", lambda: gpus)
    monkeypatch.setenv("PATH", "")
    assert f"which is not installed. {advice}" in cli("run", "engine=vllm", *SMALL, code=2)


@pytest.mark.parametrize(("own", "seen"), [(None, "0"), ("1", "1")])
def test_the_sampler_that_needs_no_compiler_is_the_default(monkeypatch, own, seen):
    monkeypatch.delenv("VLLM_USE_FLASHINFER_SAMPLER", raising=False)
    if own:
        monkeypatch.setenv("VLLM_USE_FLASHINFER_SAMPLER", own)
    play_and_score(*checkpoint("oracle"), *SMALL, "engine.gpu_memory_utilization=0.4")
    (start,) = logged("starts")
    assert start["VLLM_USE_FLASHINFER_SAMPLER"] == seen
    assert "--gpu-memory-utilization 0.4" in " ".join(start["arguments"])


@pytest.mark.parametrize(
    ("cause", "advice"),
    [
        ("ValueError: Free memory on device cuda:0 (3/24 GiB) on startup is less than desired", "utilization=0.5"),
        ("ValueError: No available memory for the cache blocks.", "Lower model.max_model_len"),
        ("torch.OutOfMemoryError: CUDA out of memory.", "If the weights do not fit"),
        ("KeyError: 'new_architecture'", "Fix the cause"),
    ],
)
def test_a_failed_start_shows_the_first_error_and_the_logs_path(cli, cause, advice):
    lines = ["WARNING 12:00 ImportError: harmless", f"(EngineCore pid=7) ERROR 12:01 [core.py:9] {cause}"]
    lines += ["  File a.py, line 1, in start"] * 60 + ["RuntimeError: Engine core initialization failed."]
    Path("log").write_text("\n".join(lines))
    said = cli("run", *checkpoint("oracle"), f"engine.command={program('bin/engine', 'cat log')}", *SMALL, code=3)
    assert f"The first error in its log:\n  {cause}" in said
    assert advice in said
    assert Path(re.search(r"The engine's log is in (.*)\.", said)[1]).read_text() == "\n".join(lines)


@pytest.fixture
def llama_server(monkeypatch, tmp_path):
    """The test server under llama-server's name. It follows the script in the folder beside the file."""
    stand_in = f'exec {sys.executable} {ROOT}/tests/support/server.py "${{2%.gguf}}" "$@"'
    program("bin/llama-server", f'[ "$1" = --version ] && echo "version: 1 (abc)" >&2 || {stand_in}')
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    for name in ("oracle", "idle"):
        checkpoint(name, name)
        Path(f"{name}.gguf").write_text(f"GGUF {name}")


def test_a_sweep_over_gguf_files_starts_a_server_for_each(cli, llama_server):
    cli("run", "-m", "engine=llamacpp", "model.name=oracle.gguf,idle.gguf", *SMALL)
    assert [scores(f"out/model.name={name}.gguf")["success"].any() for name in ("oracle", "idle")] == [True, False]
    assert report("run", "out/model.name=idle.gguf")["engine"] == {
        "name": "llamacpp",
        "version": "1 (abc)",
        "samplers": ["temperature", "top_p"],
        "slots": 1,
    }
    assert all("--host 127.0.0.1" in " ".join(start["arguments"]) for start in logged("starts"))
    assert engine_is_gone()


@pytest.mark.parametrize(
    ("setting", "samplers"),
    [
        ("sampling.extra_body={top_k:20}", "temperature;top_k;top_p"),
        ("sampling.extra_body={min_p:0.1,presence_penalty:1.5}", "penalties;temperature;min_p;top_p"),
        ("engine.extra_args=[--dry-multiplier,0.8]", "dry;temperature;top_p"),
    ],
)
def test_a_sampler_that_is_set_takes_effect_and_older_replies_are_not_reused(llama_server, tmp_path, setting, samplers):
    plain, engine = (resolve_engine(compose_config(["model.name=oracle.gguf", *s]), True) for s in ([], [setting]))
    assert f"--samplers {samplers} " in " ".join(engine.launch(tmp_path, ()).command)
    assert engine.identity != plain.identity


def test_llama_servers_config_file_and_variables_are_in_its_identity_and_record(llama_server, monkeypatch, tmp_path):
    def resolve():
        return resolve_engine(compose_config(["model.name=oracle.gguf"]), True)

    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    identities = {resolve().identity}
    Path("llama.cpp").mkdir()
    for kind in ("q4_0", "q8_0"):
        Path("llama.cpp/config.ini").write_text(f"[*]\n; a = b\ncache-type-k = {kind}\napi-key = sesame-0123\n")
        identities.add(resolve().identity)
    monkeypatch.setenv("LLAMA_ARG_FLASH_ATTN", "off")
    engine = resolve()
    assert len({*identities, engine.identity}) == 4
    assert engine.details["environment"] == {"LLAMA_ARG_FLASH_ATTN": "off"}
    assert engine.details["config_files"]["user"]["cache-type-k"] == "q8_0"
    assert "sesame" not in str(engine.details)


def test_a_gguf_files_identity_is_its_contents(llama_server):
    def identity(name):
        return resolve_engine(compose_config([f"model.name={name}"]), True).identity

    shutil.copy("oracle.gguf", "renamed.gguf")
    assert identity("oracle.gguf") == identity("renamed.gguf") != identity("idle.gguf")
    shutil.copy("oracle.gguf", "big-00001-of-00002.gguf")
    found = set()
    for second_part in ("one", "two"):
        Path("big-00002-of-00002.gguf").write_text(second_part)
        found.add(identity("big-00001-of-00002.gguf"))
    assert len(found) == 2


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.name=missing.gguf", "needs a GGUF file on this machine"),
        ("engine=llamacpp model.name=oracle/config.json", "not in the GGUF format"),
        ("engine=llamacpp", "model.name needs a value"),
        ("model.name=oracle.gguf model.quantization=awq", "The GGUF file decides"),
        ("model.name=oracle.gguf engine.gpu_memory_utilization=0.5", "auto, which chose llamacpp, has no use"),
        ("model.name=oracle.gguf sampling.extra_body={repetition_penalty:1.1}", "Its name there is repeat_penalty"),
        ("engine=transformers model.name=oracle.gguf", "Use engine=llamacpp"),
    ],
)
def test_a_bad_gguf_setting_is_refused(cli, llama_server, overrides, message):
    assert message in cli("run", *overrides.split(), *SMALL, code=2)


def test_a_missing_llama_server_is_explained(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "brew install llama.cpp" in cli("run", "model.name=a.gguf", *SMALL, code=2)


def test_an_endpoints_only_model_is_the_default(cli, server):
    assert "Model: fake, the only one" in cli("run", *server.overrides[:2], *SMALL)
    assert report("run")["model"]["name"] == server.requests[-1]["model"] == "fake"
    server.models = ["one", "two"]
    assert "lists 2 models (one, two)" in cli("run", *server.overrides[:2], *SMALL, code=2)
    assert "ends in /v1" in cli("run", "engine=endpoint", f"engine.base_url={server.url[:-3]}", *SMALL, code=3)
