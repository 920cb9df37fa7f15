"""llama.cpp's `llama-server`, for GGUF files."""

import os
import re
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

from toolgauge.config.schema import Config
from toolgauge.engines import checkpoint, managed
from toolgauge.engines.chat_template import AUTO
from toolgauge.engines.checkpoint import Checkpoint
from toolgauge.engines.interface import Launch, ResolvedEngine, refuse_model_settings
from toolgauge.engines.managed import Setup, flags
from toolgauge.errors import InputError

SETTINGS = managed.SETTINGS

_HOW_TO_INSTALL = (
    "Install llama.cpp (`brew install llama.cpp`, `conda install -c conda-forge llama.cpp`, or a build from "
    "https://github.com/ggml-org/llama.cpp) and put it on the PATH, or give its path in engine.command."
)


def is_gguf(name: str | None) -> bool:
    return name is not None and name.lower().endswith(".gguf")


def check(config: Config) -> None:
    managed.check(config)
    model = config.model
    refuse_model_settings(
        "llamacpp",
        "The GGUF file decides that. Remove the setting.",
        dtype=model.dtype != "auto" and model.dtype,
        quantization=model.quantization,
        revision=model.revision,
    )


def _find_gguf(setting: str, name: str, revision: str | None, cache: Path) -> Checkpoint:
    path = checkpoint.local_path(name)
    if path is None or not path.is_file():
        raise InputError(
            f"{setting}: {name} is not a file, and engine=llamacpp needs a GGUF file on this machine. "
            "Check the path, or fetch one with `hf download REPO FILE --local-dir .`."
        )
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise InputError(f"{setting}: {name} is not in the GGUF format. Download or convert it again.")
    return checkpoint.find(setting, name, None, cache)


def _version(command: tuple[str, ...]) -> str | None:
    found = subprocess.run([*command, "--version"], capture_output=True, stdin=subprocess.DEVNULL, check=False)
    stated = re.search(rb"^version: ([ -~]+)", found.stdout + found.stderr, re.MULTILINE)
    return stated[1].decode() if stated else None


def _launch(setup: Setup, slots: int, work: Path) -> Launch:
    model = setup.config.model
    if setup.adapter and setup.adapter.path:
        (work / "adapter.gguf").symlink_to(setup.adapter.path)  # the flag would split a path at its commas
    arguments = flags(
        model=setup.model.path,
        alias="model",
        lora=setup.adapter and work / "adapter.gguf",
        jinja=True,
        chat_template_file=setup.template,
        parallel=slots,
        ctx_size=model.max_model_len and model.max_model_len * slots,  # the slots divide it between them
        no_context_shift=True,  # or it drops the start of a long conversation, and says nothing
        # Only what a request sets, in vLLM's order. The usual top-k and min-p, and a file's own, would apply unasked.
        samplers="temperature;top_p",
        mirostat=0,
        no_webui=True,
        offline=True,
    )
    return Launch(setup.command_line(arguments), managed.environment(), Path.cwd())


def resolve(config: Config, native_calls: bool) -> ResolvedEngine:
    # It reads any flag from the environment too.
    from_environment = {name: value for name, value in os.environ.items() if name.startswith("LLAMA_ARG_")}
    setup = managed.set_up(config, ("llama-server",), _HOW_TO_INSTALL, _find_gguf)
    setup = replace(setup, variables=tuple(from_environment[name] for name in sorted(from_environment)))
    model, version = config.model, _version(setup.command)
    notes = ["Engine: llamacpp."]
    if model.tool_parser not in (AUTO, None) or model.reasoning_parser:
        notes.append(
            "It makes its parsers from the chat template, so model.tool_parser and reasoning_parser are unused."
        )
    slots = config.rollout.concurrency or 1
    # Without model.max_model_len, more slots mean less context each.
    return setup.resolved(
        name="llamacpp",
        identity=setup.identity("llamacpp", version, None, (from_environment, model.max_model_len or slots)),
        notes=tuple(notes),
        version=version,
        details={"calls_follow_a_grammar": True},
        launch=partial(_launch, setup, slots),
        concurrency=slots,
        parser_fits_template=True,
        parser_keeps_text=True,
    )
