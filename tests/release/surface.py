"""What a release offers, read through its public names and commands alone."""

import dataclasses
import importlib
import inspect
import itertools
import json
import pkgutil
import re
from pathlib import Path

from omegaconf import OmegaConf

import toolgauge

TASKS = ("coherence", "analysis", "repair", "routing")
COMMANDS = ("run", "stage", "doctor", "show", "compare", "gate", "import", "route", "audit", "export", "init")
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
CASE_FILES = ("cases.yaml", "imported.jsonl", "imported.yaml")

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
GROUPS = [
    *([f"model={name}"] for name in ("granite", "smollm2", "qwen3_1_7b", "qwen3_5_2b")),
    *([f"engine={name}"] for name in ("auto", "vllm", "transformers", "scripted")),
    ["model=custom", "model.name=x", "engine=endpoint", "engine.base_url=http://127.0.0.1:1/v1"],
    ["experiment=qwen2b"],
    ["engine=llamacpp", "model.name=x.gguf"],
    ["experiment=quantisation", "model.name=x.gguf"],
]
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


def _parameters(function):
    found = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, each.default is each.empty] for each in found if each.name != "self"]


def _describe(value):
    """Each attribute, with its parameters if it is called: their name, kind, and whether they are required."""
    if not inspect.isclass(value):
        return {"()": _parameters(value)}
    fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    members = {name: getattr(value, name, None) for name in [*fields, *dir(value)] if not name.startswith("_")}
    described = {
        name: _parameters(member) if inspect.isfunction(member) and name not in fields else None
        for name, member in members.items()
    }
    made_by_a_function = value.__name__ in ("Environment", "Run")
    return described if made_by_a_function else described | {"()": _parameters(value)}


def python_names():
    modules = map(importlib.import_module, ("toolgauge", "toolgauge.router"))
    found = {
        f"{module.__name__}.{name}": _describe(getattr(module, name)) for module in modules for name in module.__all__
    }
    for name in (*TASKS, "cases", "bfcl"):
        task = pkgutil.resolve_name(f"toolgauge.tasks.{name}.TASK")
        offered = {"family": task.families, "group": task.family_groups, "metric": task.metrics, "id": task.aliases}
        offered |= {"setting": task.settings.__struct_fields__, "agent": task.agents(task.settings())}
        found[f"task {name}"] = {f"{kind} {word}": None for kind, words in offered.items() for word in words}
    return found


def flags(run):
    return {name: sorted(set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", run(name, "--help")))) for name in COMMANDS}


def _leaves(value, prefix=""):
    if isinstance(value, dict):
        return {path: leaf for key, each in value.items() for path, leaf in _leaves(each, f"{prefix}{key}.").items()}
    return {prefix[:-1]: value}


def settings(run):
    """For each choice of config groups, every key with its value."""
    composed = {" ".join(words): OmegaConf.create(run("run", "--cfg", "job", *words)) for words in GROUPS}
    return {words: _leaves(OmegaConf.to_container(config)) for words, config in composed.items()}


def key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for each in value for path in key_paths(each, f"{prefix}[]")}
    if isinstance(value, dict):
        return {
            path for key, each in value.items() for path in (f"{prefix}.{key}", *key_paths(each, f"{prefix}.{key}"))
        }
    return set()


def json_keys(run):
    commands = ["compare sweep/engine.agent=oracle sweep/engine.agent=liar", "route calendar", "audit"]
    if Path("stopped").exists():
        commands += ["compare large stopped", "compare own_cases own_cases own_cases", "show endpoint", "show sweep"]
        commands += ["compare scripted endpoint", "show sweep/engine.agent=liar"]
    return {command: sorted(key_paths(json.loads(run(*command.split(), "--json")))) for command in commands}


def example_ids():
    return {
        f"{name} {seed}": [each.example_id for each in toolgauge.load_environment(name, seed=seed).dataset[:50]]
        for name in TASKS
        for seed in (1, 20260603)
    }


def case_verdicts(run):
    """For each case file and scripted agent: every example's id, with the step at which it fails."""
    found = {}
    for file, agent in itertools.product(CASE_FILES, ("oracle", "idle", "never_call", "first_tool")):
        settings = [f"task.cases.file={file}", "task.cases.task_families=[recorded,renamed,typo]", "baselines=false"]
        run("run", "engine=scripted", f"engine.agent={agent}", "task=cases", "audit.enabled=false", *settings)
        scores = toolgauge.load_run("runs/latest").scores.fillna({"failed_at": ""})
        found[f"{file} {agent}"] = scores[["example_id", "cluster_id", "failed_at"]].to_numpy().tolist()
    return found
