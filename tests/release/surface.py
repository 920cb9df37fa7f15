"""The settings of the stored runs, and what is read of a release through its commands."""

import itertools
import json
from pathlib import Path

import toolgauge

TASKS = ("coherence", "analysis", "repair", "routing")
PORT = 18765  # part of an endpoint's identity
ALL_MODES = "tool_mode=[none,auto,required,prompted]"
SCRIPTED = ["engine=scripted", ALL_MODES]
SWEEP = ["engine=scripted", "task=coherence", "audit.enabled=false", "engine.agent=oracle,liar"]
PROJECT = ["engine=scripted", "task=[coherence,repair]", "audit.enabled=false"]
ENDPOINT = ["engine=endpoint", f"engine.base_url=http://127.0.0.1:{PORT}/v1", "model=custom", "model.name=fake"]
ENDPOINT += ["model.revision=v1", "shots=2", "audit.enabled=false", ALL_MODES]
OWN_TASK = [*ENDPOINT, "task=units", "rollout.preflight=false"]
OWN_CASES = [*ENDPOINT, "task=cases", "task.cases.file=cases.yaml", "shots=0", "tool_mode=auto"]
LARGE = ["engine=scripted", "task=coherence", "task.coherence.num_examples=600", "audit.enabled=false"]
_PLAIN = [*ENDPOINT, "shots=0", "tool_mode=auto", "rollout.preflight=false"]
RECORDED = [*_PLAIN, "task=cases", "task.cases.file=home/cases.yaml", "task.cases.num_examples=null"]
LIVE = [*_PLAIN, "task=cases", "task.cases.file=notes/cases.yaml", "task.cases.live=true"]
MULTI_TURN = [*_PLAIN, "task=bfcl", "task.bfcl.source=lamps", "task.bfcl.task_families=multi_turn_base"]

_VLLM = ["engine=vllm", "engine.command=[env/bin/vllm,serve]"]
_EMBEDDED = ["engine=transformers", "engine.command=[env/bin/transformers,serve]"]
_LLAMACPP = ["engine=llamacpp", "engine.command=env/bin/llama-server", "model.name=model.gguf"]
_LOCAL = ["model=custom", "model.name=checkpoint"]
MANAGED = {
    "embedded": [*_EMBEDDED, *_LOCAL],
    "embedded, sampling, our template": [*_EMBEDDED, *_LOCAL, "sampling.temperature=1", "model.chat_template=hermes"],
    "vllm": [*_VLLM, *_LOCAL, "engine.extra_args=[--enforce-eager]"],
    "vllm, hub": [*_VLLM, "model=qwen3_5_2b", f"model.revision={'a' * 40}", "engine.tensor_parallel_size=2"],
    "llamacpp": [*_LLAMACPP, "engine.extra_args=[-t,1,--lora,model.gguf]", "model.max_model_len=4096"],
}
_CHATML = """{% for message in messages %}<|im_start|>{{ message.role }}
{{ tools | tojson if tools and loop.first }}{{ message.content }}
{%- for call in message.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def stand_in_engines():
    """Enough of three installed engines and a ChatML checkpoint to have an identity. Nothing here can run."""
    files = {
        "model.gguf": "GGUF",
        "env/bin/llama-server": "#!/bin/sh\necho version: 1\n",
        "checkpoint/config.json": "{}",
        "checkpoint/model.safetensors": "weights",
        "checkpoint/tokenizer_config.json": json.dumps({"eos_token": "<|im_end|>", "chat_template": _CHATML}),
    }
    for name in ("vllm", "transformers"):
        files[f"env/bin/{name}"] = "#!/bin/sh\n"
        files[f"env/lib/python3/site-packages/{name}-1.0.dist-info/METADATA"] = f"Name: {name}\nVersion: 1.0\n"
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
        Path(name).chmod(0o755)


def example_ids():
    return {
        f"{name} {seed}": [each.example_id for each in toolgauge.load_environment(name, seed=seed).dataset[:50]]
        for name in TASKS
        for seed in (1, 20260603)
    }


def case_verdicts(run, files):
    """For each case file and scripted agent: every example's id, with the step at which it fails."""
    found = {}
    for file, agent in itertools.product(files, ("oracle", "idle", "never_call", "first_tool")):
        settings = [f"task.cases.file={file}", "task.cases.task_families=[recorded,renamed,typo]", "baselines=false"]
        run("run", "engine=scripted", f"engine.agent={agent}", "task=cases", "audit.enabled=false", *settings)
        scores = toolgauge.load_run("runs/latest").scores.fillna({"failed_at": ""})
        found[f"{file} {agent}"] = scores[["example_id", "cluster_id", "failed_at"]].to_numpy().tolist()
    return found
