"""Settle which engine and which weights a config means, and refuse what they cannot honour."""

import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from toolgauge.config import Config, Engine, Model
from toolgauge.errors import InputError, install_hint
from toolgauge.hashing import digest
from toolgauge.rollout.engines import weights

_TEMPLATES = Path(__file__).parent / "templates"
HERMES_RESPONSE = _TEMPLATES / "hermes_response.json"
_EXTRAS = {"vllm": "vllm", "transformers": "cpu"}


@dataclass(frozen=True)
class Target:
    engine: str
    subject: str  # who is measured, as every output names them
    identity: str  # a hash of everything on the server's side that can change a reply
    notes: tuple[str, ...] = ()
    served_name: str = ""
    version: str | None = None
    revision: str | None = None
    lora_revision: str | None = None
    command: tuple[str, ...] = ()
    template: Path | None = None

    @property
    def managed(self) -> bool:
        return self.engine in _EXTRAS

    @property
    def pinned(self) -> bool:
        """Whether we can know that a later run meets the same weights."""
        return self.engine != "endpoint" or self.revision is not None

    def journal(self, cache: Path) -> Path:
        return cache / "journals" / f"{self.identity}.sqlite"


def gpus() -> list[str]:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    found = subprocess.run(query, capture_output=True, text=True, check=False)
    return found.stdout.splitlines() if found.returncode == 0 else []


def api_key(engine: Engine) -> str | None:
    if engine.api_key_env is None:
        return None
    key = os.environ.get(engine.api_key_env, "").strip()
    if not key or not key.isprintable():
        raise InputError("The variable that engine.api_key_env names is unset or unusable. Export the key in it.")
    return key


def _refuse(engine: str, fix: str, **settings: object) -> None:
    for name, value in settings.items():
        if value:
            raise InputError(f"engine={engine} cannot honour model.{name}={value}. {fix}")


def _revision(model: Model) -> str | None:
    return None if model.revision is None else str(model.revision)


def _endpoint(config: Config) -> Target:
    model, url = config.model, config.engine.base_url.rstrip("/")
    _refuse(
        "endpoint",
        "The server decides that: set it there, and name what it serves in model.name.",
        dtype=model.dtype != "auto" and model.dtype,
        quantization=model.quantization,
        lora=model.lora,
    )
    api_key(config.engine)
    notes = [f"Engine: the server at {url}, with its own chat template and parsers."]
    if model.revision is None:
        notes.append("Its weights cannot be seen, so every run asks again. Set model.revision to reuse replies.")
    identity = digest("endpoint", url, model.name, _revision(model))
    return Target("endpoint", model.name, identity, tuple(notes), model.name, revision=_revision(model))


def _check_embedded(config: Config) -> None:
    model = config.model
    _refuse(
        "transformers",
        "Use engine=vllm, or remove the setting.",
        lora=model.lora,
        quantization=model.quantization not in ("bnb-4bit", "bnb-8bit") and model.quantization,
        tool_parser=model.tool_parser not in ("hermes", "qwen3_coder") and model.tool_parser,
        reasoning_parser=model.reasoning_parser != "qwen3" and model.reasoning_parser,
    )
    if "required" in config.tool_modes:
        raise InputError(
            "The embedded engine ignores tool_choice, so it cannot run tool_mode=required. "
            "Leave that mode out, or use engine=vllm."
        )


def _command(name: str, engine: Engine) -> tuple[str, ...]:
    given = shlex.split(engine.command) if isinstance(engine.command, str) else engine.command
    program, *rest = given or (name, "serve")
    # Our own environment first, since it need not be activated.
    found = shutil.which(program, path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if found is None:
        fix = "Check engine.command." if given else install_hint(_EXTRAS[name])
        raise InputError(f"engine={name} needs the program {program}, which is not installed. {fix}")
    return (str(Path(found).absolute()), *rest)


def _version(name: str, program: str) -> str | None:
    """Read from the program's own environment, since importing an engine takes seconds."""
    places = [str(path) for path in Path(program).parent.parent.glob("lib/python*/site-packages")]
    for package in (name, f"{name}-cpu"):
        for found in importlib.metadata.distributions(name=package, path=places or sys.path):
            return found.version
    return None


def _template(name: str | None) -> Path | None:
    if name is None:
        return None
    for path in (_TEMPLATES / f"{name}.jinja", Path(name).expanduser().absolute()):
        if path.is_file():
            return path
    raise InputError(f"model.chat_template: {name} is not a file. Give a Jinja file, or `hermes` for ours.")


def identify_weights(config: Config) -> tuple[str, str | None]:
    """The revisions of the model and of its adapter."""
    model, cache = config.model, config.rollout.cache
    return (
        weights.identify("model.name", model.name, _revision(model), "config.json", cache),
        model.lora and weights.identify("model.lora", model.lora, None, "adapter_config.json", cache),
    )


def _named_files(words: list[str], cache: Path) -> list[str]:
    """A wrapper script, or a template or config given as a flag, can change replies as weights do."""
    names = [word.rpartition("=")[2] for word in words]
    return [weights.file_hash(Path(name), cache) for name in names if os.path.isfile(name)]  # noqa: PTH113 (never raises)


def _managed(config: Config, name: str, note: str) -> Target:
    engine, model = config.engine, config.model
    if name == "transformers":
        _check_embedded(config)
    command = _command(name, engine)
    version, template = _version(name, command[0]), _template(model.chat_template)
    revision, lora_revision = identify_weights(config)
    identity = digest(
        (name, version, command[1:], engine.extra_args, revision, lora_revision),
        (model.dtype, model.quantization, model.max_model_len, model.language_model_only),
        (model.tool_parser, model.reasoning_parser, template and template.read_bytes()),
        (engine.tensor_parallel_size, engine.data_parallel_size, engine.batch_invariant),
        os.environ.get("VLLM_BATCH_INVARIANT"),
        _named_files([*(command if engine.command else ()), *map(str, engine.extra_args)], config.rollout.cache),
        # The embedded engine parses with our template, and is started in another way to sample.
        name == "transformers" and (HERMES_RESPONSE.read_bytes(), config.sampling.temperature > 0),
    )
    subject, served = (f"{model.name} + {model.lora}", "adapter") if model.lora else (model.name, "model")
    return Target(name, subject, identity, (note,), served, version, revision, lora_revision, command, template)


def resolve_target(config: Config) -> Target:
    engine = config.engine
    if engine.name == "scripted":
        subject = f"scripted agent {engine.agent} (not a model)"
        return Target("scripted", subject, digest("scripted", engine.agent), (f"Engine: {subject}.",))
    if engine.name == "endpoint":
        return _endpoint(config)
    if engine.name != "auto":
        return _managed(config, engine.name, f"Engine: {engine.name}.")
    if found := gpus():
        return _managed(config, "vllm", f"Engine: vllm, since there is a GPU ({found[0]}).")
    return _managed(config, "transformers", "Engine: transformers on the CPU, since there is no NVIDIA GPU.")
