"""Checkpoints for `scripted_vllm.py`, whose "weights" are a table of replies."""

import json
from pathlib import Path

from support.models import stand_in
from support.runs import ROOT
from toolgauge.config.compose import compose_config
from toolgauge.conversation.markup import write_call
from toolgauge.conversation.scripted import play
from toolgauge.core.resources import Resources
from toolgauge.io.hashing import digest
from toolgauge.pipeline.setup import RunSetup

ENGINE = ["engine=vllm", f"engine.command=['{ROOT}/.venv-vllm/bin/python',-m,support.scripted_vllm]"]
ENVIRONMENT = {"VLLM_TARGET_DEVICE": "cpu", "PYTHONPATH": str(ROOT / "tests")}
# vLLM reads a checkpoint's architecture before it starts its core.
ARCHITECTURE = {"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"], "dtype": "bfloat16", "vocab_size": 101000}


def conversation_key(request):
    tools = [tool["function"]["name"] for tool in request.get("tools", ())]
    return digest(request["messages"], tools, request.get("tool_choice"))


def oracles_replies(overrides):
    """What the oracle says in each conversation of a run: a text, or a list of calls."""
    replies = {}
    with Resources() as resources:
        setup = RunSetup(compose_config(overrides), resources)
        for example in setup.examples():
            bound = setup.tasks[example.task]
            for mode in bound.modes(setup.config.tool_modes):
                requests = []
                turns = play(bound, example, mode, "oracle", requests=requests).turns
                for request, step in zip(requests, (step for turn in turns for step in turn.steps), strict=True):
                    calls = [{"name": call.name, "arguments": call.arguments} for call in step.calls]
                    if mode == "prompted":
                        calls = "\n".join(write_call(**call) for call in calls)
                    as_asked = (bound.task.edit_request or dict)(request | {"temperature": 0})
                    replies[conversation_key(as_asked)] = calls or step.text
    return replies


def scripted_checkpoint(replies, folder="checkpoint", step_s=0):
    """It has Qwen3.5's chat template. Returns the override that names it."""
    name = stand_in("Qwen3.5-4B", "qwen3", "<|im_end|>", ["<|im_start|>"], folder)
    Path(folder, "config.json").write_text(json.dumps(ARCHITECTURE))
    Path(folder, "script.json").write_text(json.dumps({"replies": replies, "step_s": step_s}))
    return name


def scripted_adapter(folder, effect, tensor="q_proj", rank=8):
    header = json.dumps({f"model.{tensor}.lora_A.weight": {}, "__metadata__": {"name": folder}}).encode()
    Path(folder).mkdir()
    Path(folder, "adapter_config.json").write_text(json.dumps({"r": rank}))
    Path(folder, "adapter_model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    Path(folder, "effect").write_text(str(effect))
    return folder
