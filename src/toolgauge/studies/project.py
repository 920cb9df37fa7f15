"""Write the files of a new study."""

import json
import re
from pathlib import Path

from jinja2 import StrictUndefined, Template

from toolgauge.config.compose import compose_config
from toolgauge.config.project import PARAMS, PIPELINE, shipped_project
from toolgauge.errors import InputError
from toolgauge.io.files import expanded
from toolgauge.io.strictjson import load_object
from toolgauge.studies.models import TRAINER
from toolgauge.studies.settings import BASELINES, Kind, as_seen_from, is_adapter

_TEMPLATES = Path(__file__).with_name("templates")
# The default model, granite, needs no more tokens, and a damaged copy of it would fill any limit.
_DEFAULT_MODEL_TOKEN_LIMIT = "sampling.max_tokens=512"


def _numbers_in_name(path: Path) -> list[int]:
    """Return the numbers in a checkpoint's name, which sort checkpoint-200 before checkpoint-1000."""
    return [int(number) for number in re.findall(r"\d+", path.name)]


def _is_checkpoint(path: Path) -> bool:
    return path.suffix == ".gguf" or is_adapter(path) or (path / "config.json").is_file()


def _saved_checkpoints(trainer_folder: str | None) -> list[Path]:
    """Return the checkpoints in a folder, in the order of training. There are none if it is not a folder."""
    if not trainer_folder or not expanded(trainer_folder).is_dir():
        return []
    paths = sorted(expanded(trainer_folder).iterdir(), key=_numbers_in_name)
    return [path for path in paths if _is_checkpoint(path)]


def _base_model_of(adapter: Path) -> object:
    """Return what an adapter's settings give as its base model, which may be missing or not a text."""
    settings = load_object((adapter / "adapter_config.json").read_text(encoding="utf-8")) or {}
    return settings.get("base_model_name_or_path")


def _baseline_and_candidates(trainer_folder: str | None, project: Path) -> tuple[str, dict[str, str]]:
    """Return the baseline's path, and each candidate's by the name of its run, as the project must name them.

    The baseline is the base model if the trainer saved adapters, and otherwise the earliest checkpoint.
    """
    checkpoints = _saved_checkpoints(trainer_folder)
    baseline: object = None
    if checkpoints and is_adapter(checkpoints[0]):
        baseline = _base_model_of(checkpoints[0])
    elif checkpoints:
        baseline = str(checkpoints.pop(0))
    if not checkpoints or not isinstance(baseline, str):
        raise InputError(
            "--study checkpoints needs --model FOLDER, where a trainer has saved two or more checkpoints, "
            "or adapters that name their base model."
        )
    candidates = {}
    for path in checkpoints:
        run_name = re.sub(r"[^\w.-]+", "_", path.name.removesuffix(".gguf"))
        candidates[run_name] = as_seen_from(project, str(path))
    return as_seen_from(project, baseline), candidates


def _rendered(name: str, **values: object) -> str:
    """Fill in the template for the file of this name."""
    text = (_TEMPLATES / f"{name}.jinja").read_text(encoding="utf-8")
    template = Template(
        text,
        # DVC's own interpolations have Jinja's usual brackets.
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    return str(template.render(values, quoted=lambda value: json.dumps(value, ensure_ascii=False)))


def study_files(kind: Kind, model: str | None, overrides: list[str], folder: Path) -> dict[Path, str]:
    """Return the text of each file of a new study in `folder`, by its path in the project.

    Nothing is written, so a bad `model` leaves no trace.
    """
    models: dict[str, str] = {}
    if kind == "checkpoints":
        checkpoint, models = _baseline_and_candidates(model, folder)
    elif model:
        checkpoint = as_seen_from(folder, model)
    else:
        checkpoint = str(compose_config(["model=granite"]).model.pin)
        overrides = [_DEFAULT_MODEL_TOKEN_LIMIT, *overrides]
    values = {"study": kind, "baseline": BASELINES[kind], "checkpoint": checkpoint, "models": models}
    files = {
        PARAMS: _rendered(PARAMS.name, **values, overrides=overrides),
        PIPELINE: _rendered(PIPELINE.name, **values),
    }
    if kind == "finetune":
        files[Path(TRAINER)] = (shipped_project() / "examples/finetune.py").read_text(encoding="utf-8")
    return files
