"""Are a DVC project's reports those of its current settings and code?"""

import hashlib

from toolgauge.config.compose import resolved_params
from toolgauge.config.schema import differences, parse_config, recorded
from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.io.yaml import YamlFile
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import FINGERPRINTS, RUN

_PARAMS, _LOCK = "params.yaml", "dvc.lock"
_SHAPING = ("task", "seed", "tool_mode", "shots", "repeats", "sampling", "model")
_SHAPING_ENGINE = ("name", "agent", "base_url", "extra_args")
_STAGES = ("generate", "rollout", "score", "aggregate")


def _shaping(values: object) -> Json:
    """The settings that make DVC ask the model again."""
    config = parse_config(values)
    plain: Json = recorded(config) | {"seed": config.seeds, "tool_mode": config.tool_modes}
    engine = {key: plain["engine"][key] for key in _SHAPING_ENGINE}
    return {key: plain[key] for key in _SHAPING} | {"engine": engine, "rollout": {"stream": config.rollout.stream}}


def _unfinished_stage(run: StoredRun) -> str | None:
    lock = YamlFile(run.file(_LOCK).path).values if run.has(_LOCK) else None
    for stage in _STAGES:
        name = f"{FINGERPRINTS}/{stage}.json"
        match lock:
            case {"stages": dict(stages)} if isinstance(stages.get(stage), dict):
                locked = {each.get("path"): each.get("md5") for each in stages[stage].get("deps", ())}.get(name)
            case _:
                continue
        if run.has(name):
            if locked not in (None, hashlib.md5(run.file(name).path.read_bytes(), usedforsecurity=False).hexdigest()):
                return stage
        elif run.has(FINGERPRINTS):
            return "resolve"  # DVC removed them, and the stage then failed
    return None


def why_stale(run: StoredRun) -> str | None:
    if not run.has(_PARAMS) or b"tool_mode" not in run.file(_PARAMS).path.read_bytes():
        return None
    try:
        wanted = _shaping(resolved_params(run.file(_PARAMS).path))
    except InputError:
        return "its params.yaml is not valid, so it is not what was run"
    if stage := _unfinished_stage(run):
        return f"its last `dvc repro` did not finish the {stage} stage"
    try:
        ran = _shaping(run.record.config)
    except InputError:
        return f"its {RUN} is missing or from another run, as after a failed `dvc repro`"
    if differing := differences(wanted, ran):
        key, (now, then) = next(iter(differing.items()))
        return f"its params.yaml has {key}={now}, and it was run with {then}"
    return None
