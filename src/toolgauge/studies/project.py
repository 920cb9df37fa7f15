"""Write the files of a new study."""

import json
import re
from pathlib import Path

from jinja2 import StrictUndefined, Template

from toolgauge.config.compose import PARAMS, PIPELINE, compose_config, shipped_project
from toolgauge.errors import InputError
from toolgauge.io.files import expanded
from toolgauge.io.strictjson import load_object
from toolgauge.studies.models import TRAINER
from toolgauge.studies.settings import BASELINES, Kind, as_seen_from, is_adapter

_TEMPLATES = Path(__file__).with_name("templates")
_DEFAULT_MODELS_LIMIT = "sampling.max_tokens=512"  # granite needs no more, and a damaged copy would fill any limit


def _in_order_of_training(path: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", path.name)]


def _checkpoints_in(name: str | None, folder: Path) -> tuple[str, dict[str, str]]:
    """The baseline and the other models, from the folder in which a trainer saved them."""
    parent = expanded(name or "")
    entries = sorted(parent.iterdir(), key=_in_order_of_training) if name and parent.is_dir() else []
    found = [path for path in entries if path.suffix == ".gguf" or is_adapter(path) or (path / "config.json").is_file()]
    if found and is_adapter(found[0]):
        settings = load_object((found[0] / "adapter_config.json").read_text(encoding="utf-8")) or {}
        baseline = settings.get("base_model_name_or_path")
    else:
        baseline = str(found.pop(0)) if found else None
    if not (found and isinstance(baseline, str)):
        raise InputError(
            "--study checkpoints needs --model FOLDER, where a trainer has saved two or more checkpoints, "
            "or adapters that name their base model."
        )
    names = (re.sub(r"[^\w.-]+", "_", path.name.removesuffix(".gguf")) for path in found)
    paths = (as_seen_from(folder, str(path)) for path in found)
    return as_seen_from(folder, baseline), dict(zip(names, paths, strict=True))


def _rendered(name: str, **values: object) -> str:
    # DVC's own interpolations have Jinja's usual brackets.
    text = (_TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")
    template = Template(
        text, "<%", "%>", "<<", ">>", trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined
    )
    return str(template.render(values, quoted=lambda value: json.dumps(value, ensure_ascii=False)))


def study_files(kind: Kind, model: str | None, overrides: list[str], folder: Path) -> dict[Path, str]:
    """The text of each file, by its path in the project. Nothing is written, so a bad `model` leaves no trace."""
    models: dict[str, str] = {}
    if kind == "checkpoints":
        checkpoint, models = _checkpoints_in(model, folder)
    elif model:
        checkpoint = as_seen_from(folder, model)
    else:
        checkpoint = str(compose_config(["model=granite"]).model.pin)
        overrides = [_DEFAULT_MODELS_LIMIT, *overrides]
    values = {"study": kind, "baseline": BASELINES[kind], "checkpoint": checkpoint, "models": models}
    files = {
        PARAMS: _rendered(PARAMS.name, **values, overrides=overrides),
        PIPELINE: _rendered(PIPELINE.name, **values),
    }
    if kind == "finetune":
        files[Path(TRAINER)] = (shipped_project() / "examples/finetune.py").read_text(encoding="utf-8")
    return files
