"""The small model on real servers."""

import json

import pytest
from support.runs import ALL_MODES, ROOT, SMALL, report, scores, shell, turns

from toolgauge.project import compose_config
from toolgauge.rollout.engines.launch import vllm_arguments
from toolgauge.rollout.engines.target import Target

LOOKUPS = [*SMALL, "task.coherence.task_families=lookup_required", "task.coherence.num_examples=4"]
PARSE = """
import json, sys
from vllm.entrypoints.cli.serve import make_arg_parser, validate_parsed_serve_args
from vllm.reasoning import ReasoningParserManager
from vllm.tool_parsers import ToolParserManager
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser = make_arg_parser(FlexibleArgumentParser())
for words in json.loads(sys.argv[1]):
    parsed = parser.parse_args(words)
    validate_parsed_serve_args(parsed)
    ToolParserManager.get_tool_parser(parsed.tool_call_parser)
    ReasoningParserManager.get_reasoning_parser(parsed.reasoning_parser)
    print("accepted", parsed.model_tag)
"""


def modes_with_a_lookup():
    def found(turn):
        return any("signal" in call.get("result", {}) for step in turn["steps"] for call in step.get("calls", ()))

    return {turn["tool_mode"] for turn in turns() if found(turn)}


@pytest.mark.embedded
def test_the_embedded_engine_makes_real_calls(cli):
    cli("run", "engine=transformers", "tool_mode=auto", *LOOKUPS)
    assert modes_with_a_lookup() == {"auto"}
    assert len(report("run")["model"]["revision"]) == 40


@pytest.mark.embedded
def test_the_embedded_engine_samples_by_seed(cli):
    sampled = ["sampling.temperature=1.0", "sampling.max_tokens=12", "repeats=3", "shots=0"]
    cli("run", "engine=transformers", "tool_mode=none", *SMALL, "task.coherence.num_examples=1", *sampled)
    assert len({turn["steps"][0]["text"] for turn in turns()}) == 3


@pytest.mark.vllm
def test_vllm_runs_every_tool_mode(cli, monkeypatch):
    environment = {"VLLM_CPU_KVCACHE_SPACE": "2", "VLLM_CPU_OMP_THREADS_BIND": "nobind", "GLOO_SOCKET_IFNAME": "lo"}
    for name, value in (environment | {"OMP_NUM_THREADS": "2"}).items():
        monkeypatch.setenv(name, value)
    command = f"engine.command=['{ROOT}/.venv-vllm-cpu/bin/python',-m,vllm.entrypoints.openai.api_server,--model]"
    engine = ["engine=vllm", command, "engine.extra_args=[--enforce-eager]", "model.dtype=float32"]
    cli("run", *engine, ALL_MODES, *LOOKUPS, "task.coherence.max_tokens=96")
    assert scores().groupby("tool_mode")["success"].count().to_dict() == dict.fromkeys(
        ("none", "auto", "required", "prompted"), 4
    )
    assert {"auto", "required"} <= modes_with_a_lookup()
    assert report("run")["engine"]["version"].startswith("0.32")


@pytest.mark.vllm
def test_official_vllm_accepts_the_qwen_command_lines(monkeypatch, tmp_path):
    monkeypatch.setenv("VLLM_TARGET_DEVICE", "cpu")
    monkeypatch.setenv("VLLM_NO_USAGE_STATS", "1")
    (tmp_path / "adapter").mkdir()
    (tmp_path / "adapter/adapter_config.json").write_text('{"r": 24}')
    parallel = ["engine.tensor_parallel_size=2", "engine.data_parallel_size=2", "engine.data_parallel_backend=ray"]
    studies = [
        ["experiment=qwen2b"],
        ["engine=vllm", "model=qwen3_1_7b", "model.quantization=fp8", "model.lora=adapter", *parallel],
    ]
    target = Target("vllm", "", "", served_name="adapter", revision="0" * 40)
    lines = [[*vllm_arguments(compose_config(study), target), "--host", "127.0.0.1"] for study in studies]
    said = shell(ROOT / ".venv-vllm/bin/python", "-c", PARSE, json.dumps(lines))
    assert "accepted Qwen/Qwen3.5-2B" in said
    assert "accepted Qwen/Qwen3-1.7B" in said
