"""llama.cpp's `llama-server`, for GGUF files."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from toolgauge.config.schema import READ_FROM_TEXT, Config
from toolgauge.core.records import Json
from toolgauge.engines import checkpoint, managed
from toolgauge.engines.chat_template import AUTO
from toolgauge.engines.checkpoint import Checkpoint
from toolgauge.engines.gpu import gpu_names
from toolgauge.engines.interface import Launch, ResolvedEngine, refuse_model_settings
from toolgauge.engines.managed import ServerSetup, flags
from toolgauge.errors import InputError
from toolgauge.io.secrets import without_secrets

SETTINGS = managed.SETTINGS

_HOW_TO_INSTALL = (
    "Install llama.cpp (`brew install llama.cpp`, `conda install -c conda-forge llama.cpp`, or a build from "
    "https://github.com/ggml-org/llama.cpp) and put it on the PATH, or give its path in engine.command."
)


# Each sampler, in vLLM's order, with the fields of a request and the flags that set it.
_SAMPLERS = {
    "penalties": ("repeat_penalty", "repeat_last_n", "presence_penalty", "frequency_penalty"),
    "dry": ("dry_",),
    "top_n_sigma": ("top_n_sigma", "top_nsigma"),
    "temperature": (),
    "min_p": ("min_p",),
    "top_k": ("top_k",),
    "typ_p": ("typical",),
    "top_p": (),
    "xtc": ("xtc_",),
    "adaptive_p": ("adaptive_",),
}
_LIBRARIES = ("libllama*", "libggml*", "libmtmd*")
_ALWAYS = ("temperature", "top_p")
# Other servers' samplers. llama-server ignores a field that it does not know.
_UNKNOWN_FIELDS = ("repetition_penalty", "top_a", "tfs_z", "typ_p", "length_penalty", "min_tokens", "bad_words")


def is_gguf(name: str | None) -> bool:
    """True if a model's name is that of a GGUF file."""
    return name is not None and name.lower().endswith(".gguf")


def check(config: Config) -> None:
    """Refuse the settings that the GGUF file decides, and the samplers that llama-server would ignore."""
    managed.check(config)
    model = config.model
    refuse_model_settings(
        "llamacpp",
        "The GGUF file decides that. Remove the setting.",
        dtype=model.dtype != "auto" and model.dtype,
        quantization=model.quantization,
        revision=model.revision,
    )
    for name in _UNKNOWN_FIELDS:
        if name in (config.sampling.extra_body or {}):
            fix = "Its name there is repeat_penalty." if name == "repetition_penalty" else "Remove it."
            raise InputError(f"sampling.extra_body: llama-server would ignore {name}. {fix}")


def _samplers(config: Config) -> tuple[str, ...]:
    """Return only the samplers that the run sets. The usual top-k and min-p, and a file's own, would apply unasked."""
    flagged = (str(word)[2:].replace("-", "_") for word in config.engine.extra_args if str(word).startswith("--"))
    given = [*(config.sampling.extra_body or ()), *flagged]
    return tuple(
        sampler
        for sampler, fields in _SAMPLERS.items()
        if sampler in _ALWAYS or any(name.startswith(fields) for name in given)
    )


def _config_files() -> dict[str, Path]:
    """Find the files from which newer builds read flags. Their labels keep the user's home out of run.json."""
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    places = {"system": Path("/etc"), "user": own}
    return {name: file for name, place in places.items() if (file := place / "llama.cpp/config.ini").is_file()}


def _settings_in(file: Path) -> Json:
    lines = (line.partition("=") for line in file.read_text(errors="replace").splitlines())
    return {name.strip(): value.strip() for name, is_set, value in lines if is_set and name.strip()[:1] not in ";#"}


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


def _build_files(setup: ServerSetup) -> list[Path]:
    """Return the program and its libraries. A rebuild with a patch or another backend keeps its version."""
    program = Path(setup.command[0]).resolve()
    searched = (Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if folder)
    folders = [program.parent, program.parent.parent / "lib", program.parent.parent / "lib64", *searched]
    libraries = {file.resolve() for folder in folders for pattern in _LIBRARIES for file in folder.glob(pattern)}
    files = sorted(file for file in libraries if file.is_file() and file.suffix != ".a")
    return files if setup.config.engine.command else [program, *files]  # one in engine.command is hashed already


def _launch(setup: ServerSetup, slots: int, work: Path, other_adapters: Sequence[str]) -> Launch:
    model = setup.config.model
    samplers = _samplers(setup.config)
    if setup.adapter and setup.adapter.path:
        (work / "adapter.gguf").symlink_to(setup.adapter.path)  # the flag would split a path at its commas
    arguments = flags(
        model=setup.model.path,
        alias="model",
        lora=setup.adapter and work / "adapter.gguf",
        jinja=True,
        skip_chat_parsing=setup.reads_text,  # or its parser may refuse a reply that we can read
        chat_template_file=setup.template,
        parallel=slots,
        ctx_size=model.max_model_len and model.max_model_len * slots,  # the slots divide it between them
        no_context_shift=True,  # or it drops the start of a long conversation, and says nothing
        samplers=";".join(samplers),
        repeat_penalty=1.0 if "penalties" in samplers else None,  # or a file's own would come with the others
        mirostat=0,
        no_webui=True,
        offline=True,
    )
    return Launch(setup.command_line(arguments), managed.environment(), Path.cwd())


def resolve(config: Config, native_calls: bool) -> ResolvedEngine:
    """Find llama-server and the GGUF file, and describe the server to start."""
    # It reads any flag from the environment too.
    from_environment = {name: value for name, value in os.environ.items() if name.startswith("LLAMA_ARG_")}
    setup = managed.set_up(config, ("llama-server",), lambda: _HOW_TO_INSTALL, _find_gguf)
    files = _config_files()
    samplers = _samplers(config)
    from_files = {name: _settings_in(file) for name, file in files.items()}
    variables = [value for _, value in sorted(from_environment.items())]
    variables += map(str, files.values())
    for settings in from_files.values():
        variables += settings.values()
    setup = replace(setup, variables=tuple(variables))
    # Under `command`, they are searched for secrets as a command line is.
    outside = without_secrets({"environment": from_environment, "config_files": from_files}, "command")
    model = config.model
    version = _version(setup.command)
    notes = ["Engine: llamacpp."]
    if model.tool_parser not in (AUTO, READ_FROM_TEXT, None) or setup.reasoning_parser:
        notes.append(
            "It makes its parsers from the chat template, so model.tool_parser and reasoning_parser are unused."
        )
    slots = config.rollout.concurrency or 1
    later: list[object] = [samplers] if samplers != _ALWAYS else []
    if setup.reads_text:
        later.append("no parser")
    if files_of_build := _build_files(setup):
        later.append(sorted(checkpoint.file_hash(file, config.rollout.cache) for file in files_of_build))
    if gpus := sorted(set(gpu_names())):
        later.append(gpus)
    details = {"samplers": list(samplers), "slots": slots}
    details |= {name: values for name, values in outside.items() if values}
    # Without model.max_model_len, more slots mean less context each.
    return setup.resolved(
        name="llamacpp",
        identity=setup.identity("llamacpp", version, None, (from_environment, model.max_model_len or slots), *later),
        notes=tuple(notes),
        version=version,
        details=details,
        launch=partial(_launch, setup, slots),
        concurrency=slots,
        without_adapter=setup.adapter and {"lora": [{"id": 0, "scale": 0.0}]},
    )
