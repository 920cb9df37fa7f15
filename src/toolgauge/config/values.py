"""Convert between a `Config` and the plain values of params.yaml, of Hydra, or of a stored run."""

import os
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from toolgauge.config.schema import Config
from toolgauge.core.records import Json
from toolgauge.core.task import Positive
from toolgauge.errors import InputError
from toolgauge.io.convert import convert
from toolgauge.io.secrets import shown_url, without_secrets


def recorded(config: Config) -> Json:
    """Return the config as a run stores it, with no secret in it."""
    values: Json = without_secrets(msgspec.to_builtins(config))
    values["engine"]["base_url"] = shown_url(
        values["engine"]["base_url"], os.environ.get(config.engine.api_key_env or "")
    )
    return values


def check_task_names(tasks: object) -> None:
    """Refuse a task's file whose settings do not stand under the task's name, or any other setting in that place."""
    if not isinstance(tasks, Mapping):
        return
    for name, settings in tasks.items():
        if not isinstance(settings, Mapping):
            raise InputError(
                f"task.{name} belongs to no task. In conf/task/NAME.yaml, put it under `NAME:`. "
                f"As an override, write task.NAME.{name}."
            )


def with_task_sizes(values: Json) -> Json:
    """Move the top-level `num_examples` into every task, so that a run's settings have each size in one place."""
    others = {key: value for key, value in values.items() if key != "num_examples"}
    if values.get("num_examples") is None:
        return others
    size = convert(values["num_examples"], Positive, "num_examples")
    tasks = convert(values.get("task"), dict[str, Json], "task")
    sized = {name: task | {"num_examples": size} for name, task in tasks.items() if "_target_" in task}
    return others | {"task": tasks | sized}


def parse_config(values: object) -> Config:
    """Check plain settings, and return them as a `Config`."""
    if isinstance(values, dict):
        check_task_names(values.get("task"))
        values = with_task_sizes(values)
    config = convert(values, Config)
    # In an older project's conf/, a model's preset may lift the token limit of a task that is not selected.
    return replace(config, task={name: task for name, task in config.task.items() if task != {"max_tokens": None}})
