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
from toolgauge.config.compose import PARAMS
from toolgauge.config.overrides import as_hydra_takes, keys_in
from toolgauge.config.schema import Config
from toolgauge.config.stored_secrets import written_secrets
from toolgauge.errors import InputError, suggest
from toolgauge.io.convert import convert
from toolgauge.io.files import expanded
from toolgauge.io.yaml import YamlFile, edited_yaml

Kind = Literal["checkpoints", "quantisation", "finetune"]
KINDS: tuple[Kind, ...] = get_args(Kind)
# It becomes part of a path, of a stage's name and of a command.
RunName = Annotated[str, Meta(pattern=r"^\w[\w.-]*$")]
BASELINES: dict[Kind, str] = {"checkpoints": "baseline", "quantisation": "original", "finetune": "percent-0"}
_CHOSEN_BY_THE_STUDY = {"model.name", "model.lora", "model.revision", "out"}


class Study(Struct, frozen=True, forbid_unknown_fields=True):
    study: Kind
    checkpoint: str  # the baseline
    overrides: tuple[str, ...] = ()
    gate_flags: tuple[str | int | float, ...] = ()
    models: dict[RunName, str] = {}  # these are for `checkpoints`
    sizes: tuple[RunName, ...] = ()  # for `quantisation`
    percents: tuple[Annotated[int, Meta(ge=1, le=100)], ...] = ()  # and the rest for `finetune`
    examples: Annotated[int, Meta(ge=1)] = 1
    train_python: str = "python"
    train_flags: tuple[str | int | float, ...] = ()

    def __post_init__(self) -> None:
        names = [self.baseline, *self.candidates]
        if len(names) < 2 or len(set(names)) < len(names):
            raise ValueError(f"a study needs one model or more beside {self.baseline}, each of them once")

    @property
    def baseline(self) -> str:
        return BASELINES[self.study]

    @property
    def candidates(self) -> list[str]:
        if self.study == "finetune":
            return [f"percent-{percent}" for percent in self.percents]
        return list(self.sizes if self.study == "quantisation" else self.models)

    @property
    def source(self) -> tuple[str, str | None]:
        """The baseline's folder or hub id, and the revision that follows an id after `@`."""
        if expanded(self.checkpoint).exists():
            return self.checkpoint, None
        name, _, revision = self.checkpoint.partition("@")
        return name, revision or None

    def config_for(self, run: str) -> Config:
        """The settings of the run of that name."""
        overrides = as_hydra_takes(self.overrides)
        if taken := keys_in(overrides) & _CHOSEN_BY_THE_STUDY:
            raise InputError(f"A study sets {min(taken)} for each of its runs. Remove it from `overrides`.")
        experiment = [] if self.study == "checkpoints" else [f"experiment={self.study}"]
        config = config_of([*experiment, *overrides])
        if written_secrets(config.as_json()):
            raise InputError("`overrides` holds a secret, which DVC would store. Write env:MY_KEY in its place.")
        if self.study != "checkpoints":
            return replace(config, model=replace(config.model, name=str(gguf_file(run))))
        name, revision = self.source
        model = replace(config.model, name=name, revision=revision)
        if run == self.baseline:
            return replace(config, model=model)
        if is_adapter(expanded(self.models[run])):
            return replace(config, model=replace(model, lora=self.models[run]))
        return replace(config, model=replace(model, name=self.models[run], revision=None))


def gguf_file(run: str) -> Path:
    return Path("models", f"{run}.gguf")


def is_adapter(path: Path) -> bool:
    return (path / "adapter_config.json").is_file() and not (path / "config.json").is_file()


def read_study(folder: Path = Path()) -> Study:
    file = folder / PARAMS
    values = YamlFile(file).values if file.is_file() else None
    if not (isinstance(values, dict) and "study" in values):
        raise InputError(f"There is no study in {folder.absolute()}. Make one with `toolgauge init DIR --study NAME`.")
    return convert(values, Study, str(PARAMS))


def as_seen_from(folder: Path, name: str) -> str:
    """A path that was typed in the current folder, as a project in `folder` must name it. Any other name is kept."""
    path = expanded(name)
    return os.path.relpath(path.absolute(), folder.resolve()) if path.exists() and not path.is_absolute() else name


def _override_as_seen_from(folder: Path, override: str) -> str:
    found = re.fullmatch(r"([^=]+\.[^=]+)=(['\"]?)([^'\"]+)\2", override)
    if found and os.path.isfile(found[3]):  # noqa: PTH113 (this one never raises)
        return f"{found[1]}='{as_seen_from(folder, found[3])}'"
    return override


def set_setting(folder: Path, key: str, words: Sequence[str]) -> None:
    """Give one setting of the study in `folder` a new value. The file stays as it was if that value is wrong."""
    settings = msgspec.to_builtins(read_study(folder))
    known = [name for name in YamlFile(folder / PARAMS).values if name not in ("study", "models")]
    if key not in known:
        raise InputError(f"This study has no setting {key}. {suggest(key, known)}")
    values: list[str | int] = [int(word) if word.isdigit() else word for word in words]
    if key == "overrides":
        values = [_override_as_seen_from(folder, word) for word in words]
    elif key in ("checkpoint", "train_python"):
        values = [as_seen_from(folder, word) for word in words]
    is_list = isinstance(settings[key], list | tuple)
    if not is_list and len(values) != 1:
        raise InputError(f"{key} takes one value.")
    value = values if is_list else values[0]
    changed = convert(settings | {key: value}, Study, str(PARAMS))
    changed.config_for(changed.baseline)  # which refuses a secret before it reaches the file
    with edited_yaml(folder / PARAMS) as file:
        file[key] = value
