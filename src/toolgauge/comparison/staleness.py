"""Are a run's reports those of the settings, the code and the files beside them?"""

import hashlib
from pathlib import Path

from toolgauge.comparison.facts import (
    Fact,
    NamedFact,
    RunFact,
    StaleSetting,
)
from toolgauge.config.compose import (
    PARAMS,
    PIPELINE,
    SHAPING,
    SHAPING_ENGINE,
    params_hash,
    resolved_params,
    runs_our_stages,
)
from toolgauge.config.drift import conf_settings
from toolgauge.config.schema import differences, parse_config, recorded
from toolgauge.core.records import Json
from toolgauge.engines.checkpoint import files_revision
from toolgauge.errors import InputError
from toolgauge.io.hashing import text_hash
from toolgauge.io.secrets import HIDDEN
from toolgauge.io.yaml import YamlFile
from toolgauge.store.reader import StoredRun, find_folder
from toolgauge.store.revisions import belongs_in_git
from toolgauge.store.run_dir import FINGERPRINTS, OUTCOMES, RUN

_LOCK = "dvc.lock"
_STAGES = ("generate", "rollout", "score", "aggregate")


def _shaping(values: object) -> Json:
    config = parse_config(values)
    plain: Json = recorded(config) | {"seed": config.seeds, "tool_mode": config.tool_modes}
    engine = {key: plain["engine"][key] for key in SHAPING_ENGINE}
    return {key: plain[key] for key in SHAPING} | {"engine": engine, "rollout": {"stream": config.rollout.stream}}


def _unfinished_stage(run: StoredRun) -> Fact | None:
    lock = YamlFile(run.file(_LOCK).path).values if run.has(_LOCK) else None
    for stage in _STAGES:
        name = f"{FINGERPRINTS}/{stage}.json"
        match lock:
            case {"stages": dict(stages)} if isinstance(stages.get(stage), dict):
                locked = {each.get("path"): each.get("md5") for each in stages[stage].get("deps", ())}.get(name)
                if locked and not run.has(name):
                    return RunFact("no_fingerprints", run.name)  # DVC removes them before it runs `resolve`
                if locked and locked != hashlib.md5(run.read(name) or b"", usedforsecurity=False).hexdigest():
                    return NamedFact("unfinished_stage", run.name, names=(stage,))
    return None


def _other_params(run: StoredRun) -> Fact | None:
    try:
        wanted = _shaping(resolved_params(path := run.file(PARAMS.name).path))
    except InputError:
        return RunFact("invalid_params", run.name)
    if unfinished := _unfinished_stage(run):
        return unfinished
    try:
        ran = _shaping(run.record.config)
    except InputError:
        return RunFact("no_record", run.name)
    for key, (now, then) in differences(wanted, ran).items():
        return StaleSetting(run.name, key, in_params=str(now), in_run=str(then))
    is_edited = HIDDEN in str(wanted) and run.record.params_hash not in (None, params_hash(path))
    return NamedFact("other_file", run.name, names=(PARAMS.name,)) if is_edited else None


def _other_file(run: StoredRun) -> str | None:
    folder = find_folder(run.name)
    is_here = folder.newest(OUTCOMES).exists()
    for name, then in run.record.input_files.items():
        content = run.read(name)  # a clone lacks what git ignores, so such a file's absence shows nothing
        if belongs_in_git(folder / name if is_here else Path(name)) if content is None else text_hash(content) != then:
            return name
    for name, then in run.record.model_files.items() if is_here else ():  # git would hold only a pointer to weights
        path = folder / name
        if path.exists() and files_revision(path, parse_config(run.record.config).rollout.cache) != then:
            return name
    return None


def is_of_a_project(run: StoredRun) -> bool:
    """Whether `dvc repro` made the run, from a params.yaml that lies beside it."""
    return runs_our_stages(run.read(PIPELINE.name))


def why_stale(run: StoredRun) -> Fact | None:
    if is_of_a_project(run) and (found := _other_params(run)):
        return found
    if not run.has(RUN):  # nothing else says whether the run is whole
        return RunFact("no_record", run.name)
    return NamedFact("other_file", run.name, names=(name,)) if (name := _other_file(run)) else None


def current_conf(run: StoredRun) -> Json | None:
    """What the conf/ of a project's run says. Only that of the current folder can have changed since it ran."""
    if run.record.conf is None or not is_of_a_project(run):
        return None
    is_here = find_folder(run.name).root.resolve() == Path.cwd().resolve()
    return conf_settings(run.record.config) if is_here else run.record.conf


def conf_edit_fact(run: str, edits: Json) -> NamedFact:
    return NamedFact("conf_edit_left_out", run, names=tuple(f"{key}={value}" for key, value in edits.items()))
