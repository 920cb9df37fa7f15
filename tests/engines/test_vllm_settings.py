"""What a run decides for vLLM, on GPUs that a stand-in for nvidia-smi describes."""

import json
import os
from pathlib import Path

import pytest
from support.runs import SMALL, checkpoint, logged, program
from support.scripts import scripted_adapter

from toolgauge.config.compose import compose_config
from toolgauge.engines.choose import resolve_engine
from toolgauge.errors import InputError

GPUS = {
    "T4": ("Tesla T4", "7.5", "15360 MiB"),
    "A100": ("NVIDIA A100-SXM4-80GB", "8.0", "81920 MiB"),
    "H100": ("NVIDIA H100 80GB HBM3", "9.0", "81559 MiB"),
}


@pytest.fixture
def on_gpu(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def resolve(gpu, *overrides, **settings):
        name, capability, memory = GPUS[gpu]
        answers = f"*=name) echo {name};; *=compute_cap) echo {capability};; *=memory.total) echo {memory};;"
        program("bin/nvidia-smi", f"case $1 in {answers} esac")
        engine = checkpoint("oracle")
        Path("checkpoint/config.json").write_text(json.dumps(settings))
        return resolve_engine(compose_config([*engine, "rollout.preflight=false", *overrides]), True)

    return resolve


def command_of(engine):
    return " ".join(engine.launch(Path.cwd(), ()).command)


@pytest.mark.parametrize(
    ("gpu", "settings", "asked", "dtype"),
    [
        ("H100", {"dtype": "bfloat16"}, "auto", "bfloat16"),
        ("H100", {"text_config": {"torch_dtype": "float16"}}, "auto", "float16"),
        ("T4", {"torch_dtype": "bfloat16"}, "auto", "float32"),
        ("T4", {"dtype": "float32"}, "auto", "float32"),
        ("T4", {"dtype": "float16"}, "auto", "float16"),
        ("T4", {"dtype": "bfloat16"}, "float16", "float16"),
    ],
)
def test_f16_is_only_for_a_checkpoint_that_has_it_or_a_user_who_asks(on_gpu, gpu, settings, asked, dtype):
    engine = on_gpu(gpu, f"model.dtype={asked}", **settings)
    assert engine.details["dtype"] == dtype
    assert f"--dtype {dtype} " in command_of(engine)


def test_the_gpu_and_a_variable_that_swaps_the_parsers_are_part_of_the_identity(on_gpu, monkeypatch):
    usual = on_gpu("H100").identity
    assert on_gpu("A100").identity != usual
    monkeypatch.setenv("VLLM_LOGGING_LEVEL", "DEBUG")
    monkeypatch.setenv("VLLM_API_KEY", "secret")
    assert on_gpu("H100").identity == usual
    monkeypatch.setenv("VLLM_USE_RUST_FRONTEND", "1")
    monkeypatch.setenv("VLLM_TUNED_CONFIG_FOLDER", "/home/someone/tuned")
    engine = on_gpu("H100")
    assert engine.identity != usual
    assert engine.details["environment"] == {"VLLM_USE_RUST_FRONTEND": "1", "VLLM_TUNED_CONFIG_FOLDER": "(a path)"}


@pytest.mark.parametrize(
    ("gpu", "overrides", "concurrency"),
    [
        ("H100", [], 1280),
        ("A100", [], 320),
        ("T4", ["engine.data_parallel_size=2"], 640),
        ("H100", ["engine.extra_args=[--max-num-seqs,32]"], 40),
    ],
)
def test_the_concurrency_follows_what_the_server_runs_at_once(on_gpu, gpu, overrides, concurrency):
    assert on_gpu(gpu, *overrides).concurrency == concurrency


@pytest.mark.parametrize(("tensor", "is_enabled"), [("q_proj", False), ("embed_tokens", True), ("lm_head", True)])
def test_all_of_an_adapters_modules_are_loaded(on_gpu, tensor, is_enabled):
    engine = on_gpu("H100", f"model.lora={scripted_adapter('adapter', 1, tensor)}")
    assert ("--enable-lora-embedding-modules" in command_of(engine)) == is_enabled


def test_an_adapter_with_weights_that_vllm_cannot_load_is_refused(on_gpu):
    Path(scripted_adapter("adapter", 1), "adapter_config.json").write_text('{"modules_to_save": ["lm_head"]}')
    with pytest.raises(InputError, match=r"modules_to_save.*Merge"):
        command_of(on_gpu("H100", "model.lora=adapter"))


def test_a_sweep_starts_one_server_for_each_model_whatever_else_it_sweeps(cli):
    checkpoint("idle", "a")
    engine = checkpoint("oracle", "b")[:-1]
    swept = ["model.thinking=false,null", "sampling.temperature=0,0.5", "model.name=a,b"]
    cli("run", "-m", *engine, *SMALL, "num_examples=1", *swept)
    assert len(logged("starts")) == 2


def test_an_adapter_that_kills_the_server_fails_only_its_own_job(cli):
    adapters = [scripted_adapter("fatal", 1), scripted_adapter("sound", 1)]
    said = cli("run", "-m", *checkpoint("oracle"), *SMALL, "num_examples=1", f"model.lora={','.join(adapters)}", code=3)
    assert "Job model.lora=fatal failed" in said
    assert "1 of 2 jobs failed" in said
