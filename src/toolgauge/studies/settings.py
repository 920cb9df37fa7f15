"""A study's params.yaml, and the run that it asks of each model."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from toolgauge.api.running import config_of
from toolgauge.config.overrides import as_hydra_takes, keys_in
from toolgauge.config.project import PARAMS
from toolgauge.config.schema import Config
from toolgauge.config.stored_secrets import written_secrets
from toolgauge.errors import InputError, suggest
from toolgauge.io.convert import convert
from toolgauge.io.files import expanded
from toolgauge.io.yaml import YamlFile, edited_yaml

Kind = Literal["checkpoints", "quantisation", "finetune"]
KINDS: tuple[Kind, ...] = get_args(Kind)
# A run's name becomes part of a path, of a stage's name and of a command.
RunName = Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]
BASELINES: dict[Kind, str] = {"checkpoints": "baseline", "quantisation": "original", "finetune": "percent-0"}
_CHOSEN_BY_THE_STUDY = {"model.name", "model.lora", "model.revision", "out"}


class Study(Struct, frozen=True, forbid_unknown_fields=True):
    """The settings in a study's params.yaml.

    Attributes:
        study: The kind of study.
        checkpoint: The baseline: a folder, or a hub id that may end in `@REVISION`.
        overrides: The settings of every run, as `toolgauge run` takes them.
        gate_flags: The rule that candidates are judged by, as `toolgauge gate` takes it.
        models: For `checkpoints`, the path of each candidate, by the name of its run.
        sizes: For `quantisation`, llama.cpp's types to make, such as Q4_K_M.
        percents: For `finetune`, how far into the training each candidate is saved.
        examples: For `finetune`, how many of the oracle's transcripts to train on.
        train_python: For `finetune`, the Python that runs the training script.
        train_flags: For `finetune`, further arguments of that script.
    """

    study: Kind
    checkpoint: str
    overrides: tuple[str, ...] = ()
    gate_flags: tuple[str | int | float, ...] = ()
    models: dict[RunName, str] = {}
    sizes: tuple[RunName, ...] = ()
    percents: tuple[Annotated[int, Meta(ge=1, le=100)], ...] = ()
    examples: Annotated[int, Meta(ge=1)] = 1
    train_python: str = "python"
    train_flags: tuple[str | int | float, ...] = ()

    def __post_init__(self) -> None:
        names = [self.baseline, *self.candidates]
        has_duplicate = len(set(names)) < len(names)
        if not self.candidates or has_duplicate:
            raise ValueError(f"a study needs one model or more beside {self.baseline}, each of them once")

    @property
    def baseline(self) -> str:
        """The name of the baseline's run."""
        return BASELINES[self.study]

    @property
    def candidates(self) -> list[str]:
        """The names of the runs that are compared with the baseline."""
        if self.study == "finetune":
            return [f"percent-{percent}" for percent in self.percents]
        if self.study == "quantisation":
            return list(self.sizes)
        return list(self.models)

    @property
    def source(self) -> tuple[str, str | None]:
        """The baseline's folder or hub id, and the revision that follows an id after `@`."""
        if expanded(self.checkpoint).exists():
            return self.checkpoint, None
        name, _, revision = self.checkpoint.partition("@")
        return name, revision or None

    def config_for(self, run: str) -> Config:
        """Return the settings of the run of that name. Raises InputError if `overrides` is not allowed."""
        overrides = as_hydra_takes(self.overrides)
        reserved = keys_in(overrides) & _CHOSEN_BY_THE_STUDY
        if reserved:
            raise InputError(f"A study sets {min(reserved)} for each of its runs. Remove it from `overrides`.")
        if self.study != "checkpoints":
            overrides = [f"experiment={self.study}", *overrides]
        config = config_of(overrides)
        if written_secrets(config.as_json()):
            raise InputError("`overrides` holds a secret, which DVC would store. Write env:MY_KEY in its place.")
        return replace(config, model=replace(config.model, **self._model_settings(run)))

    def _model_settings(self, run: str) -> dict[str, str | None]:
        """Return the settings under `model` that name the weights of one run."""
        if self.study != "checkpoints":
            return {"name": str(gguf_file(run))}
        name, revision = self.source
        if run == self.baseline:
            return {"name": name, "revision": revision}
        path = self.models[run]
        if is_adapter(expanded(path)):
            return {"name": name, "revision": revision, "lora": path}
        return {"name": path, "revision": None}


def gguf_file(run: str) -> Path:
    """Return where a study keeps the GGUF file of the run of that name."""
    return Path("models", f"{run}.gguf")


def is_adapter(path: Path) -> bool:
    """Return whether a folder holds a LoRA adapter, and not a whole model."""
    return (path / "adapter_config.json").is_file() and not (path / "config.json").is_file()


def read_study(folder: Path = Path()) -> Study:
    """Read the params.yaml of the study in `folder`. Raises InputError if there is none, or it is not valid."""
    file = folder / PARAMS
    values = YamlFile(file).values if file.is_file() else None
    if not (isinstance(values, dict) and "study" in values):
        raise InputError(f"There is no study in {folder.absolute()}. Make one with `toolgauge init DIR --study NAME`.")
    return convert(values, Study, str(PARAMS))


def as_seen_from(folder: Path, name: str) -> str:
    """Rewrite a relative path that was typed in the current folder, as a project in `folder` must name it.

    An absolute path is kept, and so is a name that is no file or folder, such as a hub id.
    """
    path = expanded(name)
    if path.exists() and not path.is_absolute():
        return os.path.relpath(path.absolute(), folder.resolve())
    return name


def _override_as_seen_from(folder: Path, override: str) -> str:
    """Rewrite an override whose value is a file, such as `task.cases.file=cases.yaml`. Any other is kept."""
    match = re.fullmatch(r"(?P<key>[^=]+\.[^=]+)=(?P<quote>['\"]?)(?P<value>[^'\"]+)(?P=quote)", override)
    if match and os.path.isfile(match["value"]):  # noqa: PTH113 (this one never raises)
        return f"{match['key']}='{as_seen_from(folder, match['value'])}'"
    return override


def _values_to_store(folder: Path, key: str, words: Sequence[str]) -> Sequence[str | int]:
    """Turn the words typed for a setting into its values, with any path as the project in `folder` must name it."""
    if key == "overrides":
        return [_override_as_seen_from(folder, word) for word in words]
    if key in ("checkpoint", "train_python"):
        return [as_seen_from(folder, word) for word in words]
    return [int(word) if word.isdigit() else word for word in words]


def set_setting(folder: Path, key: str, words: Sequence[str]) -> None:
    """Give one setting of the study in `folder` a new value. The file stays as it was if that value is wrong."""
    settings = msgspec.to_builtins(read_study(folder))
    known = [name for name in YamlFile(folder / PARAMS).values if name not in ("study", "models")]
    if key not in known:
        raise InputError(f"This study has no setting {key}. {suggest(key, known)}")
    values = _values_to_store(folder, key, words)
    is_list = isinstance(settings[key], list | tuple)
    if not is_list and len(values) != 1:
        raise InputError(f"{key} takes one value.")
    value = values if is_list else values[0]
    changed = convert(settings | {key: value}, Study, str(PARAMS))
    changed.config_for(changed.baseline)  # this refuses a secret before it reaches the file
    with edited_yaml(folder / PARAMS) as file:
        file[key] = value
