"""Where a project's conf/ says something else than a run's settings."""

import re
from collections.abc import Collection

from toolgauge.config.compose import composed_values
from toolgauge.config.flat import differences, flatten
from toolgauge.config.project import CONF, SHAPING, SHAPING_ENGINE, has_own_conf, resolved_params
from toolgauge.config.schema import Config
from toolgauge.config.values import with_task_sizes
from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.io.secrets import shown_url, without_secrets


def _group_overrides(settings: Json) -> list[str]:
    """Return the overrides that select the files of conf/ from which these settings came."""
    chosen = {
        "experiment": settings.get("experiment"),
        "model": settings["model"].get("preset"),
        "engine": settings.get("engine", {}).get("name"),
    }
    overrides = [f"{group}={name}" for group, name in chosen.items() if (CONF / group / f"{name}.yaml").is_file()]
    tasks = _tasks_in_conf(settings)
    return [*overrides, f"task=[{','.join(tasks)}]"] if tasks else overrides


def _tasks_in_conf(settings: Json) -> list[str]:
    return [name for name in settings["task"] if (CONF / "task" / f"{name}.yaml").is_file()]


def _choices(values: Json) -> Json:
    """Return which file of each group these values come from, under the name of the override that selects it."""
    return {
        "model": values["model"].get("preset"),
        "engine": values["engine"].get("name"),
        "task": sorted(name for name, settings in values["task"].items() if "_target_" in settings),
        "experiment": values.get("experiment"),
    }


def _shaping_replies(values: Json) -> Json:
    engine = {key: value for key, value in values["engine"].items() if key in SHAPING_ENGINE}
    if engine.get("base_url"):
        engine["base_url"] = shown_url(str(engine["base_url"]))
    others = {"engine": engine, "rollout": {"stream": values.get("rollout", {}).get("stream", False)}}
    sized = with_task_sizes(values)
    return flatten({key: sized[key] for key in SHAPING if key in sized} | others)


def conf_settings(settings: Json) -> Json | None:
    """Return what conf/ now says of the settings that shape such a run's replies, or None if there is no conf/."""
    has_files_of_ours = has_own_conf() or any((CONF / group).is_dir() for group in ("task", "model", "engine"))
    if not has_files_of_ours:
        return None
    try:
        values = without_secrets(composed_values(_group_overrides(settings)))
        return _shaping_replies(values) | _choices(composed_values([]))
    except InputError:  # which need not stop a run that takes no setting from it
        return {"conf/": "(it does not compose)"}


def conf_edits_left_out(then: Json | None, now: Json | None, candidate: Json, given: Collection[str] = ()) -> Json:
    """Return the edits between two `conf_settings` that the candidate lacks. The user overrode the `given` keys."""
    if then is None or now is None:
        return {}
    in_candidate = _shaping_replies(candidate) | _choices(candidate)
    # A task keeps its settings when it is selected again, but another group's file is read anew.
    overridden = tuple(f"{key}." for key in given if key != "task")
    edits = {key: now.get(key) for key in now | then if now.get(key) != then.get(key)}
    return {
        key: value
        for key, value in edits.items()
        if value != in_candidate.get(key) and key not in given and not key.startswith(overridden)
    }


def report_drift(config: Config) -> None:
    """Say where params.yaml and conf/ disagree, since each DVC command silently ignores one of them."""
    if not has_own_conf():
        return
    params = resolved_params()
    overrides = _group_overrides(params)
    try:
        usual_tasks = composed_values([word for word in overrides if not word.startswith("task=")])["task"]
        composed = composed_values(overrides)  # a task that only params.yaml selects is compared with its own file
    except InputError as error:
        notice(f"conf/ does not compose, so `dvc exp run` would fail: {error}")
        return
    lines = []
    if set(usual_tasks) != set(config.task):
        lines.append(f"  task: {', '.join(config.task)} (conf/: {', '.join(usual_tasks)})")
    tasks = _tasks_in_conf({"task": config.task})
    for values in (params, composed):
        values["task"] = {name: values["task"].get(name, {}) for name in tasks}
    differing = differences(without_secrets(params), without_secrets(composed))
    lines += [f"  {key}: {ours} (conf/: {theirs})" for key, (ours, theirs) in differing.items()]
    if lines:
        notice("This run uses params.yaml, which differs from conf/. A plain `dvc exp run` applies conf/ over it.")
        notice(re.sub(r"https?://[^\s)]+", lambda url: shown_url(url[0]), "\n".join(lines)))
