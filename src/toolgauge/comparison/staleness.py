"""Are a run's reports those of the settings, the code and the files beside them?"""

import hashlib
from pathlib import Path

from toolgauge.comparison.records import Fact
from toolgauge.config.compose import resolved_params
from toolgauge.config.schema import differences, parse_config, recorded
from toolgauge.core.records import Json
from toolgauge.engines.checkpoint import files_revision
from toolgauge.errors import InputError
from toolgauge.io.hashing import text_hash
from toolgauge.io.yaml import YamlFile
from toolgauge.store.reader import StoredRun, find_folder
from toolgauge.store.run_dir import FINGERPRINTS, OUTCOMES, RUN

_PARAMS, _LOCK = "params.yaml", "dvc.lock"
_SHAPING = ("task", "seed", "tool_mode", "shots", "repeats", "sampling", "model")
_SHAPING_ENGINE = ("name", "agent", "base_url", "command", "extra_args", "tensor_parallel_size", "batch_invariant")
_STAGES = ("generate", "rollout", "score", "aggregate")


def _shaping(values: object) -> Json:
    """The settings that make DVC ask the model again."""
    config = parse_config(values)
    plain: Json = recorded(config) | {"seed": config.seeds, "tool_mode": config.tool_modes}
    engine = {key: plain["engine"][key] for key in _SHAPING_ENGINE}
    return {key: plain[key] for key in _SHAPING} | {"engine": engine, "rollout": {"stream": config.rollout.stream}}


def _unfinished_stage(run: StoredRun) -> Fact | None:
    lock = YamlFile(run.file(_LOCK).path).values if run.has(_LOCK) else None
    for stage in _STAGES:
        name = f"{FINGERPRINTS}/{stage}.json"
        match lock:
            case {"stages": dict(stages)} if isinstance(stages.get(stage), dict):
                locked = {each.get("path"): each.get("md5") for each in stages[stage].get("deps", ())}.get(name)
                if locked and not run.has(name):
                    return Fact("no_fingerprints", run.name)  # DVC removes them before it runs `resolve`
                if locked and locked != hashlib.md5(run.read(name) or b"", usedforsecurity=False).hexdigest():
                    return Fact("unfinished_stage", run.name, names=(stage,))
    return None


def _other_params(run: StoredRun) -> Fact | None:
    try:
        wanted = _shaping(resolved_params(run.file(_PARAMS).path))
    except InputError:
        return Fact("invalid_params", run.name)
    if unfinished := _unfinished_stage(run):
        return unfinished
    try:
        ran = _shaping(run.record.config)
    except InputError:
        return Fact("no_record", run.name)
    differing = ((key, str(now), str(then)) for key, (now, then) in differences(wanted, ran).items())
    return next((Fact("other_params", run.name, names=each) for each in differing), None)


def _other_file(run: StoredRun) -> str | None:
    """A file that is not there shows nothing, since a clone lacks what git ignores."""
    for name, then in run.record.input_files.items():
        if (content := run.read(name)) is not None and text_hash(content) != then:
            return name
    folder = find_folder(run.name)
    if folder.newest(OUTCOMES).exists():  # git would hold only a pointer to weights
        for name, then in run.record.model_files.items():
            path: Path = folder / name
            if path.exists() and files_revision(path, parse_config(run.record.config).rollout.cache) != then:
                return name
    return None


def why_stale(run: StoredRun) -> Fact | None:
    if b"tool_mode" in (run.read(_PARAMS) or b"") and (found := _other_params(run)):
        return found
    if not run.has(RUN):  # nothing else says whether the run is whole
        return Fact("no_record", run.name)
    return Fact("other_file", run.name, names=(name,)) if (name := _other_file(run)) else None
