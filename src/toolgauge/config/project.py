"""Recognise a project's folder, and read its params.yaml, without loading Hydra."""

from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from toolgauge.config.schema import Config
from toolgauge.config.values import parse_config, with_task_sizes
from toolgauge.errors import InputError
from toolgauge.io.hashing import digest
from toolgauge.io.yaml import YamlFile

# The settings that make DVC ask the model again.
SHAPING = ("task", "seed", "tool_mode", "shots", "repeats", "sampling", "model")
SHAPING_ENGINE = ("name", "agent", "base_url", "command", "extra_args", "tensor_parallel_size", "batch_invariant")
PARAMS = Path("params.yaml")
PIPELINE = Path("dvc.yaml")
CONF = Path("conf")


def shipped_project() -> Path:
    """Return the folder with toolgauge's own conf/ and dvc.yaml: the top of a checkout, or inside the wheel."""
    packaged = Path(__file__).parents[1] / "_project"
    return packaged if packaged.is_dir() else Path(__file__).parents[3]


def runs_our_stages(dvc_yaml: bytes | None) -> bool:
    """True if this dvc.yaml calls `toolgauge stage`, which is what makes a folder a project."""
    return b"toolgauge stage" in (dvc_yaml or b"")


def is_project() -> bool:
    """True if the current folder is a toolgauge project."""
    return PIPELINE.is_file() and runs_our_stages(PIPELINE.read_bytes())


def has_own_conf() -> bool:
    """True if the current folder is a project whose conf/ replaces toolgauge's."""
    return is_project() and (CONF / "config.yaml").is_file()


def resolved_params(path: Path = PARAMS) -> Any:
    """Read params.yaml, with its interpolations filled in."""
    if not path.exists():
        raise InputError("There is no params.yaml here. Go to the project's folder, or make one with `toolgauge init`.")
    values = YamlFile(path).values
    if not isinstance(values, dict):
        return values
    try:
        return OmegaConf.to_container(OmegaConf.create(values), resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise InputError(f"params.yaml: {error.full_key} needs a value. Write one in place of ???.") from None
    except OmegaConfBaseException as error:
        raise InputError(f"params.yaml: {str(error).strip()}") from None


def params_hash(path: Path = PARAMS) -> str | None:
    """Hash the settings in params.yaml that shape replies. It shows the edit of a secret, which no run records."""
    values = YamlFile(path).values if path.is_file() else None
    match values:
        case dict({"engine": dict(engine)}) as settings:
            others = with_task_sizes(settings)
            return digest(repr([*map(others.get, SHAPING), *map(engine.get, SHAPING_ENGINE)]))
    return None


def read_params() -> Config:
    """Read and check the settings of the project in the current folder."""
    config = parse_config(resolved_params())
    if config.out is not None:
        raise InputError("params.yaml: under DVC the run folder is the project's own. Set `out: null`.")
    return config
