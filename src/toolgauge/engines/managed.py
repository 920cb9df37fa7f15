"""What the engines that a run starts have in common: their program, their identity and their flags."""

import importlib.metadata
import json
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from toolgauge.config.schema import READ_FROM_TEXT, Config
from toolgauge.engines import checkpoint
from toolgauge.engines.chat_template import AUTO, OUR_TEMPLATE, template_file
from toolgauge.engines.checkpoint import Checkpoint
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.errors import InputError
from toolgauge.io.files import user_path
from toolgauge.io.hashing import digest
from toolgauge.io.variables import with_variables

SETTINGS = frozenset({"command", "extra_args", "startup_timeout_s"})
# These would hide the server from the run, or hold a key.
_RESERVED_FLAGS = {"--host", "--port", "--served-model-name", "--alias", "--api-key", "--hf-token", "-hft"}
_MODEL_FLAGS = {"--model", "-m", "--model-url", "-mu", "--hf-repo", "-hf", "-hfr"}
_CHECKPOINT_FILES = ("config.json", "adapter_config.json", "tokenizer_config.json")
_NO_TELEMETRY = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def check(config: Config) -> None:
    """Refuse a run with no model, and flags that would hide the server or swap its model."""
    if config.model.name is None:
        raise InputError("model.name needs a value. Add model.name=ID_OR_PATH to the command.")
    for word in map(str, config.engine.extra_args):
        if (flag := word.partition("=")[0].replace("_", "-")) in _RESERVED_FLAGS:
            raise InputError(f"engine.extra_args may not hold {flag}. Serve the model yourself, with engine=endpoint.")
        if flag in _MODEL_FLAGS:
            raise InputError(f"engine.extra_args may not hold {flag}, or another model would answer. Use model.name.")


def flags(**values: object) -> list[str]:
    """Turn keyword arguments into command-line flags. True gives a bare flag, and None or False gives none."""
    words = []
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words += [flag, str(value)]
    return words


def environment() -> dict[str, str]:
    """Return the environment variables for a server, with telemetry turned off."""
    # A server that finds a key in its environment would demand it of us.
    inherited = {name: value for name, value in os.environ.items() if name not in ("VLLM_API_KEY", "LLAMA_API_KEY")}
    return inherited | _NO_TELEMETRY


def find_program(name: str) -> str | None:
    """Return the full path of a program, or None if it is not installed."""
    # Our own environment comes first, since it need not be activated.
    places = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    found = shutil.which(user_path(name) if os.sep in name else name, path=places)
    return found and str(Path(found).absolute())


def _distribution(program: str, *packages: str) -> importlib.metadata.Distribution | None:
    """Find a package in the program's own environment, without importing it, which would take seconds."""
    places = [str(path) for path in Path(program).parent.parent.glob("lib/python*/site-packages")]
    for package in packages:
        for found in importlib.metadata.distributions(name=package, path=places or sys.path):
            return found
    return None


def package_version(program: str, *packages: str) -> str | None:
    """Return the version of the first of these packages that the program's environment has."""
    found = _distribution(program, *packages)
    return found.version if found else None


def own_build(program: str, *packages: str) -> list[str]:
    """Return a list with the hash of a package built from source, whose version an edit leaves alone, or else []."""
    found = _distribution(program, *packages)
    origin = json.loads(found.read_text("direct_url.json") or "{}") if found else {}
    if not (found and origin):
        return []
    if not origin.get("dir_info", {}).get("editable"):
        return [digest(found.read_text("RECORD"))]
    checkout = Path(unquote(urlsplit(origin["url"]).path))
    sources = (file for place in (checkout, checkout / "src") for file in (place / packages[0]).rglob("*"))
    code = sorted(file for file in sources if file.suffix in (".py", ".so"))
    return [digest([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in code])]


def _named_file(word: str) -> Path | None:
    path = user_path(word.rpartition("=")[2])
    return path if os.path.isfile(path) else None  # noqa: PTH113 (this one never raises)


def _paths_within(word: str) -> Iterator[Path]:
    """The files and checkpoints that a word names in any way: `a,b`, `FILE:0.5`, `NAME=FOLDER`, or in JSON."""
    pieces = [word, *re.findall(r'"([^"]*)"', word), *word.split(",")]
    pieces += [piece.rpartition(":")[0] for piece in pieces]
    pieces += [piece.partition("=")[2] for piece in pieces] + [piece.rpartition("=")[2] for piece in pieces]
    for path in map(user_path, filter(None, dict.fromkeys(pieces))):
        if any(map(os.path.isfile, (path, *(path / name for name in _CHECKPOINT_FILES)))):
            yield path


def _with_full_path(word: str) -> str:
    """Make a file's path in a word absolute, since the server may run in another folder."""
    flag, equals, _ = word.rpartition("=")
    return f"{flag}{equals}{path.absolute()}" if (path := _named_file(word)) else word


@dataclass(frozen=True)
class ServerSetup:
    """The program and the files that a config names."""

    config: Config
    command: tuple[str, ...]
    template: Path | None  # in place of the checkpoint's own
    model: Checkpoint
    adapter: Checkpoint | None
    reasoning_parser: str | None  # None for `auto`, until an engine has chosen one
    variables: tuple[str, ...] = ()  # the values of those that the server reads as flags

    @cached_property
    def extra_args(self) -> list[str]:
        """The user's flags, with each file named by its full path."""
        return [_with_full_path(str(word)) for word in self.config.engine.extra_args]

    @property
    def reads_text(self) -> bool:
        """True if toolgauge reads calls from the model's text. No server's parser is made for its own template."""
        model = self.config.model
        return model.tool_parser == READ_FROM_TEXT or model.chat_template == OUR_TEMPLATE

    def extra_arg(self, flag: str) -> str | None:
        """Return the value that engine.extra_args gives to a flag."""
        words = []
        for word in self.extra_args:
            words += word.split("=", 1) if word.startswith("--") else [word]
        return next((value for name, value in pairwise(words) if name.replace("_", "-") == flag), None)

    def command_line(self, arguments: list[str]) -> list[str]:
        """Return the command that starts the server: the program, these arguments, and the user's flags."""
        program, *rest = self.command
        given = map(_with_full_path, rest) if self.config.engine.command else rest
        return [program, *with_variables(list(given)), *arguments, *with_variables(self.extra_args)]

    @property
    def _given_words(self) -> list[str]:
        engine = self.config.engine
        return [*(self.command if engine.command else ()), *map(str, engine.extra_args)]

    @cached_property
    def _named_paths(self) -> list[Path]:
        """The files that flags name. A wrapper script, a template or an adapter can change replies too."""
        return [path for word in (*self._given_words, *self.variables) for path in _paths_within(word)]

    def resolved(self, **own: Any) -> ResolvedEngine:
        """Describe the engine. `own` has the fields that differ between engines."""
        weights = [self.model, self.adapter] if self.adapter else [self.model]
        files = [*(part.path for part in weights), self.template, *self._named_paths]
        return ResolvedEngine(
            subject=" + ".join(part.name for part in weights),
            model_name=self.model.name,
            revision=self.model.revision,
            files=tuple(filter(None, files)),
            context=self.config.model.max_model_len,
            reads_text=self.reads_text,
            weights_changed=lambda: any(part.has_changed(self.config.rollout.cache) for part in weights),
            weights_bytes=self.model.weights_bytes,
            **own,
        )

    def identity(self, name: str, version: str | None, parser: str | None, own: object, *later: object) -> str:
        """Hash all that can change the server's replies.

        Journals are filed under this hash, so its parts and their order must not change. `own` is what else can
        change this engine's replies. Anything new goes into `later`, and only when it applies.
        """
        engine = self.config.engine
        model = self.config.model
        cache = self.config.rollout.cache
        named = list(filter(None, map(_named_file, self._given_words)))
        others = [checkpoint.files_revision(path, cache) for path in self._named_paths if path not in named]
        revisions = self.model.revision, self.adapter and self.adapter.revision
        return digest(
            (name, version, self.command[1:], engine.extra_args, *revisions),
            (model.dtype, model.quantization, model.max_model_len, model.language_model_only),
            (parser, self.reasoning_parser, self.template and self.template.read_bytes()),
            (engine.tensor_parallel_size, engine.data_parallel_size, engine.batch_invariant),
            os.environ.get("VLLM_BATCH_INVARIANT"),
            [checkpoint.file_hash(path, cache) for path in named],
            own,
            *later,
            *others,
        )


def _command(config: Config, usual: tuple[str, ...], how_to_install: Callable[[], str]) -> tuple[str, ...]:
    given = config.engine.command
    program, *rest = (shlex.split(given) if isinstance(given, str) else given) or usual
    found = find_program(program)
    if found is None:
        fix = "Check engine.command." if given else how_to_install()
        raise InputError(f"The engine needs the program {program}, which is not installed. {fix}")
    return (found, *rest)


def set_up(
    config: Config,
    usual_command: tuple[str, ...],
    how_to_install: Callable[[], str],
    find: Callable[[str, str, str | None, Path], Checkpoint] = checkpoint.find,
) -> ServerSetup:
    """Find the program, the template, the model and the adapter that a config names."""
    model = config.model
    cache = config.rollout.cache
    command = _command(config, usual_command, how_to_install)
    template = template_file(model.chat_template)
    name = str(model.name)
    is_local_copy = model.revision is None and checkpoint.local_path(name)  # which a preset's pin is not about
    weights = find("model.name", name, None if is_local_copy else model.wanted_revision, cache)
    adapter = find("model.lora", model.lora, None, cache) if model.lora else None
    reasoning_parser = None if model.reasoning_parser == AUTO else model.reasoning_parser
    return ServerSetup(config, command, template, weights, adapter, reasoning_parser)
