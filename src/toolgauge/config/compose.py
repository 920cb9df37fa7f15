"""Compose a config from conf/ and overrides, with Hydra."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, OverrideParseException
from hydra.initialize import get_gh_backup, restore_gh_from_backup
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError  # Hydra reads conf/ itself, and raises these

from toolgauge.config.flat import flatten
from toolgauge.config.project import CONF, has_own_conf, shipped_project
from toolgauge.config.schema import Config
from toolgauge.config.values import check_task_names, parse_config
from toolgauge.core.records import Json
from toolgauge.errors import InputError, suggest
from toolgauge.io.files import expanded
from toolgauge.io.secrets import without_typed_secrets

_hydra_lock = threading.RLock()


def _refuse_shadowed_files() -> None:
    """Outside a project, conf/ can add a file to a group. One with the name of ours would be ignored."""
    for path in CONF.glob("task/*.yaml"):
        if (shipped_project() / path).exists() and b"toolgauge.tasks" in path.read_bytes():
            raise InputError(
                f"{path} would be ignored, since only a project's conf/ can replace toolgauge's own files. "
                "Give its settings as overrides, or work in a project from `toolgauge init`."
            )


def conf_dir() -> Path:
    """Return the conf/ folder that Hydra composes from."""
    return CONF.absolute() if has_own_conf() else shipped_project() / "conf"


def search_path(config_dir: str | None = None) -> list[str]:
    """Return the override that lets a file under conf/, or under `config_dir`, add a task or a model."""
    if config_dir and not expanded(config_dir).is_dir():
        raise InputError(f"--config-dir: {config_dir} is not a folder. Check the path.")
    folders = [expanded(config_dir)] if config_dir else []
    if CONF.is_dir() and not has_own_conf():
        _refuse_shadowed_files()
        folders.append(CONF)
    if not folders:
        return []
    escaped = [str(folder.absolute()).replace("'", "\\'") for folder in folders]
    quoted = ",".join(f"'file://{path}'" for path in escaped)
    return [f"hydra.searchpath=[{quoted}]"]


def _explain(error: Exception, overrides: Sequence[str]) -> str:
    text = str(error).split("Config search path:")[0].strip()
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} needs a value. Add {error.full_key}=... to the command."
    if unknown := re.match(r"Could not override '([^']+)'", text):
        key = unknown[1]
        groups = [word for word in overrides if (conf_dir() / word.partition("=")[0]).is_dir()]
        if not key.startswith("hydra"):
            known = flatten(_plain(_compose([word for word in groups if word.partition("=")[0] != key]), strict=False))
            hint = suggest(key, known) if not key.startswith(("task.", "engine.")) else _group_hint(key, known)
            return f"Unknown setting {key}. {hint}"
    if isinstance(error, OverrideParseException):
        text = f"Cannot parse an override ({error.override}). Write KEY=VALUE, or \"KEY='ODD VALUE'\"."
    return without_typed_secrets(re.sub(r"\n\s*\n", "\n", text), overrides)


def _group_hint(key: str, known: dict[str, Any]) -> str:
    section = key.rpartition(".")[0]
    siblings = [name for name in known if name.startswith(f"{section}.") and not name.endswith("_target_")]
    if siblings:
        return suggest(key, siblings)
    return f"That task is not selected; add task={section.partition('.')[2] or key.partition('.')[2]}."


@contextmanager
def hydra_errors(overrides: Sequence[str] = ()) -> Iterator[None]:
    """Turn an error from Hydra or OmegaConf into a short message about these overrides."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError, UnicodeDecodeError) as error:
        raise InputError(_explain(error, overrides)) from None


@contextmanager
def hydra_on(conf: Path) -> Iterator[None]:
    """Point Hydra at this folder, and then restore its global state, which a training script may be using."""
    with _hydra_lock:
        theirs = get_gh_backup()
        GlobalHydra.instance().clear()
        try:
            with initialize_config_dir(str(conf.absolute()), version_base="1.3"):
                yield
        finally:
            restore_gh_from_backup(theirs)


def _compose(overrides: Sequence[str]) -> DictConfig:
    with hydra_on(conf_dir()):
        composed = compose("config", [*search_path(), *overrides])
    check_task_names(_plain(composed, strict=False).get("task"))
    keep_given_sizes(composed, overrides)
    return composed


def _plain(composed: DictConfig, strict: bool = True, *, resolve: bool = False) -> Any:
    return OmegaConf.to_container(composed, resolve=strict or resolve, throw_on_missing=strict)


def from_hydra(composed: DictConfig) -> Config:
    """Check a composed config, and return it as a `Config`."""
    with hydra_errors():
        return parse_config(_plain(composed))


def task_named_in(override: str) -> str | None:
    """Return the task whose setting an override gives, or None if it gives none."""
    found = re.match(r"\+*task\.([^.=]+)\.", override)
    return found[1] if found else None


def keep_given_sizes(values: DictConfig, overrides: Sequence[str]) -> None:
    """Let a task's size in the overrides win over the top-level `num_examples`, which then sizes only the others."""
    sized = {task_named_in(word) for word in overrides if word.partition("=")[0].endswith(".num_examples")}
    if values.get("num_examples") is None or not sized:
        return
    for name, settings in values.task.items():
        if name not in sized and "_target_" in settings:
            OmegaConf.update(settings, "num_examples", values.num_examples, force_add=True)
    values.num_examples = None


def compose_config(overrides: Sequence[str]) -> Config:
    """Compose conf/ with these overrides, and check the result."""
    with hydra_errors(overrides):
        composed = _compose(overrides)
        for task in filter(None, map(task_named_in, overrides)):
            if "_target_" not in composed.task.get(task, ()):
                hint = suggest(task, [name for name, settings in composed.task.items() if "_target_" in settings])
                raise InputError(f"The task {task} is not selected. Add task={task}, or leave out its settings. {hint}")
        return from_hydra(composed)


def composed_values(overrides: Sequence[str], *, resolve: bool = False) -> Json:
    """Compose conf/ with these overrides, without checking it. A value that is still to be given is `???`."""
    with hydra_errors(overrides):
        return dict(_plain(_compose(overrides), strict=False, resolve=resolve))


def composed_yaml(overrides: Sequence[str], *, resolve: bool = False) -> str:
    """Compose conf/ with these overrides, and return it as YAML."""
    with hydra_errors(overrides):
        return OmegaConf.to_yaml(_compose(overrides), resolve=resolve)


def default_params(conf: Path) -> str:
    """Return what `dvc exp run` would write to params.yaml with no overrides."""
    with hydra_on(conf):
        return OmegaConf.to_yaml(compose("config"), resolve=True)
