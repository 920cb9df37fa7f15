"""Real models on real servers."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support.models import LLAMACPP, download
from support.runs import ALL_MODES, ROOT, SMALL, report, scores, shell, turns, wait_until

from benchmarks.measure import VLLM_CPU, VLLM_CPU_ENVIRONMENT
from benchmarks.templates import outcome
from toolgauge.config.compose import compose_config
from toolgauge.engines.choose import resolve_engine

LOOKUPS = [*SMALL, "task.coherence.task_families=lookup_required", "task.coherence.num_examples=2"]
LOOKUPS += ["task.coherence.max_tokens=64"]
PARSE = """
import json, sys
from vllm.entrypoints.cli.serve import make_arg_parser, validate_parsed_serve_args
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = make_arg_parser(FlexibleArgumentParser())
for words in json.loads(sys.argv[1]):
    parsed = parser.parse_args(words)
    validate_parsed_serve_args(parsed)
    print("accepted", parsed.model_tag, parsed.max_lora_rank, parsed.gpu_memory_utilization)
"""


def round_trips(mode, run="out"):
    """How many turns looked the signal up, and then told of the value that came back."""

    def made(turn):
        results = [call.get("result", {}) for step in turn["steps"] for call in step.get("calls", ())]
        return any(str(result.get("signal", "no signal")) in turn["steps"][-1].get("text", "") for result in results)

    return sum(made(turn) for turn in turns(run) if turn["tool_mode"] == mode)


def texts(run="out"):
    return [step.get("text", "") for turn in turns(run) for step in turn["steps"]]


@pytest.mark.engines
def test_granite_makes_round_trips_on_the_embedded_engine(cli):
    whole, _ = both_ways(cli, "the chat template", "engine=transformers", "tool_mode=auto")
    assert not [text for text in texts(whole) if "<|" in text or "multiplier + offset" in text]
    assert report("run", whole)["model"]["revision"] == compose_config([]).model.pin.rpartition("@")[2]


@pytest.mark.engines
def test_granite_fails_no_task_mostly_at_format(cli):
    """If it does, the task measures its own wording.

    The sums are asked without tools, because after a tool's result granite drops any form, however it is asked for.
    """
    sizes = {"coherence": 10, "analysis": 8, "repair": 4, "routing": 2}
    words = [f"task.{task}.num_examples={size}" for task, size in sizes.items()]
    words += ["tool_mode=none", "task.coherence.task_families=prompt_sufficient", "rollout.preflight=false"]
    words += ["sampling.max_tokens=256"]
    cli("run", "engine=transformers", *SMALL, f"task=[{','.join(sizes)}]", *words)
    counted = scores().query("not control")
    shares = (counted["failed_at"] == "format").groupby(counted["task"]).mean()
    assert (set(shares.index), shares[shares > 0.5].to_dict()) == (set(sizes), {})


@pytest.mark.engines
def test_the_embedded_engine_reads_pickled_weights_and_samples_by_seed(cli):
    import torch
    from safetensors.torch import load_file

    shutil.copytree(download("smollm2"), "old", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(load_file(download("smollm2") / "model.safetensors"), "old/pytorch_model.bin")
    sampled = ["sampling.temperature=1.0", "sampling.max_tokens=12", "repeats=3", "shots=0", "tool_mode=none"]
    cli("run", "engine=transformers", "model=smollm2", "model.name=old", *LOOKUPS, *sampled)
    assert len(set(texts())) == 6


@pytest.mark.engines
def test_the_embedded_engine_serves_a_hybrid_model_whose_template_has_no_system_role(cli):
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, set_seed

    # Random weights: this is about the server, and its replies are noise.
    sizes = {"hidden_size": 32, "intermediate_size": 32, "shared_intermediate_size": 32, "mamba_n_heads": 4}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "mamba_d_state": 8, "num_hidden_layers": 2}
    settings = json.loads((download("granite") / "config.json").read_text()) | sizes
    # With tied embeddings it would repeat its last token, which a run takes for NaN logits.
    config = AutoConfig.for_model(**settings | {"layer_types": ["mamba", "attention"], "tie_word_embeddings": False})
    set_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained("hybrid")
    tokenizer = AutoTokenizer.from_pretrained(download("granite"))
    tokenizer.chat_template = (LLAMACPP / "source/models/templates/google-gemma-2-2b-it.jinja").read_text()
    tokenizer.save_pretrained("hybrid")
    cli("run", "engine=transformers", "model.name=hybrid", "tool_mode=prompted", *LOOKUPS, "sampling.max_tokens=4")
    assert scores()["success"].notna().all()
    assert report("run")["traffic"]["history_rewrites"] == ["system_in_first_message"]


@pytest.fixture
def vllm_cpu(monkeypatch):
    for name, value in VLLM_CPU_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return [*VLLM_CPU, "model.max_model_len=2048"]


def both_ways(cli, route, *overrides, least=2):
    """Run whole and streamed, on one start of the server, and return the two run folders."""
    cli("run", "-m", *overrides, *LOOKUPS, "rollout.stream=false,true")
    whole, streamed = (f"out/rollout.stream={value}" for value in (False, True))
    assert (pd.read_parquet(f"{streamed}/reports/timings.parquet")["first_token_s"] > 0).any()
    assert round_trips("auto", whole) == round_trips("auto", streamed) >= least
    assert scores(streamed)["completion_tokens"].min() > 0
    prompt = report("run", whole)["prompt"]
    assert (prompt["seen_by"], "Strike the brass disc." in prompt["rendered"]["with tools"]) == (route, True)
    assert {"tools", "enums", "earlier calls", "results"} <= set(prompt["arrives"])
    return whole, streamed


@pytest.mark.engines
def test_granite_makes_round_trips_on_vllm(cli, vllm_cpu):
    for run in both_ways(cli, "/tokenize", *vllm_cpu, ALL_MODES):
        counts = scores(run).groupby("tool_mode")["success"].count().to_dict()
        assert counts == dict.fromkeys(("none", "auto", "required", "prompted"), 2)
        assert round_trips("required", run) == 2
        assert report("run", run)["engine"]["version"].startswith("0.32")


@pytest.mark.engines
def test_prompted_calls_survive_a_parser_that_removes_them_on_vllm(cli, vllm_cpu):
    cli("run", *vllm_cpu, "model.tool_parser=qwen3_coder", "tool_mode=prompted", "shots=1", *LOOKUPS)
    first_steps = [turn["steps"][0] for turn in turns()]
    assert [step["flags"] for step in first_steps] == [["text_restored"]] * 2
    assert all("signal" in step["calls"][0]["result"] for step in first_steps)


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    path, converter = tmp_path_factory.mktemp("weights") / "granite.gguf", LLAMACPP / "source/convert_hf_to_gguf.py"
    shell(sys.executable, converter, download("granite"), "--outtype", "q8_0", "--outfile", path)
    return path


def ollama_template():
    """Ollama takes only Go templates. The words around the tools are the checkpoint's own."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(download("granite"))
    prompt = tokenizer.apply_chat_template([{"role": "system", "content": "@"}], tools=[{"a": 1}], tokenize=False)
    before, after = prompt.partition("@")[2].partition("<|end_of_text|>")[0].split('\n{"a": 1}')
    template = Path(__file__).with_name("granite.gotmpl").read_text().rstrip()
    return template.replace("BEFORE_TOOLS", before).replace("AFTER_TOOLS", after)


@pytest.fixture
def ollama(gguf, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {"OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1", "HOME": str(Path.cwd())}
    environment["OLLAMA_CONTEXT_LENGTH"] = "2048"  # half of its default, which a CPU takes minutes to fill
    Path("Modelfile").write_text(f'FROM {gguf}\nTEMPLATE """{ollama_template()}"""\n')
    program = ROOT / ".ollama/bin/ollama"
    with subprocess.Popen([program, "serve"], env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: subprocess.run([program, "list"], env=environment, capture_output=True).returncode == 0)
            shell(program, "create", "granite", env=environment)
            yield ["engine=endpoint", f"engine.base_url=http://{address}/v1"]
        finally:
            server.terminate()


@pytest.mark.engines
def test_granite_makes_round_trips_on_ollama_whose_small_context_is_caught(cli, ollama):
    # Here the model calls twice, and then ignores one result.
    both_ways(cli, "_debug_render_only", *ollama, "tool_mode=auto", least=1)
    long = ["task=analysis", "tool_mode=none", "shots=8", "task.analysis.min_rows=30", "task.analysis.max_rows=30"]
    assert "OLLAMA_CONTEXT_LENGTH" in cli("doctor", *ollama, *long, code=3)


@pytest.mark.engines
def test_granite_makes_round_trips_on_llama_server(cli, gguf, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{LLAMACPP / 'programs/bin'}")
    for run in both_ways(cli, "/apply-template", f"model.name={gguf}", "tool_mode=[auto,required]"):
        assert (report("run", run)["engine"]["name"], round_trips("required", run)) == ("llamacpp", 2)
        assert report("run", run)["engine"]["calls_follow_a_grammar"] is True
        assert report("run", run)["model"]["revision"] == "sha256:" + shell("sha256sum", gguf).split()[0]

    Path("cut.gguf").write_bytes(gguf.read_bytes()[: 50 << 20])
    assert "corrupted or incomplete" in cli(
        "run", "engine=llamacpp", "model.name=cut.gguf", *LOOKUPS, "out=cut", code=3
    )


@pytest.mark.engines
@pytest.mark.parametrize(
    ("template", "result", "why"),
    [
        ("Qwen3-Coder", "100%", ""),
        ("google-gemma-4-31B-it", "100%", ""),
        ("meta-llama-Llama-3.2-3B-Instruct", "100%", "one_call_per_message"),
        ("mistralai-Mistral-Nemo-Instruct-2407", "100%", "system_in_first_message"),
        ("deepseek-ai-DeepSeek-V3.1", "stops", "The tools never reach the model"),
        ("LFM2-8B-A1B", "stops", "earlier calls out of the prompt"),
        ("ibm-granite-granite-3.3-2B-Instruct", "stops", "left it as text"),
        ("GigaChat3-10B-A1.8B", "stops", "as its chat template does, and the server cannot read it"),
        ("Mistral-Small-3.2-24B-Instruct-2506", "stops", "as its chat template does, and the server cannot read it"),
    ],
)
def test_a_stub_that_makes_the_right_call_gets_full_marks_on_llama_server_or_the_cause(template, result, why):
    found, said = outcome(template)
    assert (found, why in said) == (result, True), said


@pytest.mark.engines
def test_official_vllm_accepts_the_qwen_command_lines(monkeypatch, tmp_path):
    monkeypatch.setenv("VLLM_TARGET_DEVICE", "cpu")
    monkeypatch.setenv("VLLM_NO_USAGE_STATS", "1")
    (tmp_path / "adapter").mkdir()
    (tmp_path / "adapter/adapter_config.json").write_text('{"r": 24, "rank_pattern": {"q_proj": 48}}')
    (tmp_path / "adapter/adapter_model.safetensors").touch()
    common = [f"engine.command={sys.executable}", f"model.revision={'a' * 40}"]
    parallel = ["engine.tensor_parallel_size=2", "engine.data_parallel_size=2", "engine.data_parallel_backend=ray"]
    studies = [
        ["experiment=qwen2b", "engine.gpu_memory_utilization=0.5"],
        ["engine=vllm", "model=qwen3_1_7b", "model.quantization=fp8", "model.lora=adapter", *parallel],
    ]
    engines = [resolve_engine(compose_config([*study, *common]), True) for study in studies]
    lines = [[*engine.launch(tmp_path, ()).command[1:], "--host", "127.0.0.1"] for engine in engines]
    said = shell(ROOT / ".venv-vllm/bin/python", "-c", PARSE, json.dumps(lines))
    assert "accepted Qwen/Qwen3.5-2B 16 0.5" in said
    assert "accepted Qwen/Qwen3-1.7B 64 None" in said


@pytest.mark.engines
def test_the_machine_is_checked_before_the_official_vllm_starts(cli, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = f"engine.command=['{ROOT}/.venv-vllm/bin/vllm',serve]"
    assert "vLLM needs an NVIDIA GPU" in cli("run", "engine=vllm", command, *SMALL, code=3)
