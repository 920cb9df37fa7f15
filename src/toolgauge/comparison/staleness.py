"""Are a run's reports those of the settings, the code and the files beside them?"""

import hashlib
from pathlib import Path

from toolgauge.comparison.facts import Fact, NamedFact, RunFact, StaleSetting
from toolgauge.config.drift import conf_settings
from toolgauge.config.flat import differences
from toolgauge.config.project import (
    PARAMS,
    PIPELINE,
    SHAPING,
    SHAPING_ENGINE,
    params_hash,
    resolved_params,
    runs_our_stages,
)
from toolgauge.config.values import parse_config, recorded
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
    """Return the settings that can change a run's scores."""
    config = parse_config(values)
    plain: Json = recorded(config) | {"seed": config.seeds, "tool_mode": config.tool_modes}
    engine = {key: plain["engine"][key] for key in SHAPING_ENGINE}
    return {key: plain[key] for key in SHAPING} | {"engine": engine, "rollout": {"stream": config.rollout.stream}}


def _locked_hash(lock: object, stage: str, path: str) -> str | None:
    """Return the hash that dvc.lock has for one dependency of a stage."""
    match lock:
        case {"stages": dict(stages)} if isinstance(stages.get(stage), dict):
            hashes = {dependency.get("path"): dependency.get("md5") for dependency in stages[stage].get("deps", ())}
            return hashes.get(path)
    return None


def _unfinished_stage(run: StoredRun) -> Fact | None:
    """Find a stage whose fingerprint has changed since DVC last finished it."""
    if not run.has(_LOCK):
        return None
    lock = YamlFile(run.file(_LOCK).path).values
    for stage in _STAGES:
        fingerprint = f"{FINGERPRINTS}/{stage}.json"
        locked = _locked_hash(lock, stage, fingerprint)
        if not locked:
            continue
        if not run.has(fingerprint):
            return RunFact("no_fingerprints", run.name)  # DVC removes them before it runs `resolve`
        if locked != hashlib.md5(run.read(fingerprint) or b"", usedforsecurity=False).hexdigest():
            return NamedFact("unfinished_stage", run.name, names=(stage,))
    return None


def _other_params(run: StoredRun) -> Fact | None:
    """Find why a project's reports are not those of its params.yaml."""
    try:
        path = run.file(PARAMS.name).path
        wanted = _shaping(resolved_params(path))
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


def _changed_file(run: StoredRun) -> str | None:
    """Return the name of an input file or a model that has changed since the run read it."""
    folder = find_folder(run.name)
    is_on_disk = folder.newest(OUTCOMES).exists()  # and not a git revision
    for name, recorded_hash in run.record.input_files.items():
        content = run.read(name)
        if content is None:
            # A clone lacks what git ignores, so the absence of such a file shows nothing.
            has_changed = belongs_in_git(folder / name if is_on_disk else Path(name))
        else:
            has_changed = text_hash(content) != recorded_hash
        if has_changed:
            return name
    if not is_on_disk:
        return None  # git holds only a pointer to the weights
    for name, recorded_revision in run.record.model_files.items():
        path = folder / name
        if path.exists() and files_revision(path, parse_config(run.record.config).rollout.cache) != recorded_revision:
            return name
    return None


def is_of_a_project(run: StoredRun) -> bool:
    """Whether `dvc repro` made the run, from a params.yaml that lies beside it."""
    return runs_our_stages(run.read(PIPELINE.name))


def why_stale(run: StoredRun) -> Fact | None:
    """Return the reason why a run's reports are out of date, or None if they are current."""
    if is_of_a_project(run) and (found := _other_params(run)):
        return found
    if not run.has(RUN):  # nothing else says whether the run is whole
        return RunFact("no_record", run.name)
    if name := _changed_file(run):
        return NamedFact("other_file", run.name, names=(name,))
    return None


def current_conf(run: StoredRun) -> Json | None:
    """Return what the conf/ of a project's run says. Only the current folder's can have changed since it ran."""
    if run.record.conf is None or not is_of_a_project(run):
        return None
    is_here = find_folder(run.name).root.resolve() == Path.cwd().resolve()
    return conf_settings(run.record.config) if is_here else run.record.conf


def conf_edit_fact(run: str, edits: Json) -> NamedFact:
    """Record that these edits of conf/ did not reach the run."""
    return NamedFact("conf_edit_left_out", run, names=tuple(f"{key}={value}" for key, value in edits.items()))
