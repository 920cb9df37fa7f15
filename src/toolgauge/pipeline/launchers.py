"""Hand a sweep's jobs to Hydra and its launchers."""

import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

import hydra
from omegaconf import DictConfig

from toolgauge.config.compose import conf_dir, hydra_errors, search_path
from toolgauge.errors import InputError, install_hint


def check_launcher(overrides: Sequence[str]) -> None:
    for name in ("joblib", "ray"):
        if f"hydra/launcher={name}" in overrides and not (
            find_spec("hydra_plugins") and find_spec(f"hydra_plugins.hydra_{name}_launcher")
        ):
            raise InputError(f"The {name} launcher is not installed. {install_hint(name)}")


def _launcher_overrides(overrides: Sequence[str]) -> list[str]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if "hydra/launcher=ray" not in overrides:
        return []
    # Ray would end a worker after each job that reserves a GPU, and the node's engine with it.
    keep_workers = [] if any("max_calls" in word for word in overrides) else ["++hydra.launcher.ray.remote.max_calls=0"]
    if "RAY_ADDRESS" in os.environ or any("ray.init.address" in word for word in overrides):
        # The launcher would ask for an object store of its own, which Ray refuses on a cluster that exists.
        return [*keep_workers, "++hydra.launcher.ray.init.object_store_memory=null"]
    # A cluster that we start is for this machine alone, and Ray would listen on the network.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    local = {"address": "local", "_node_ip_address": "127.0.0.1", "include_dashboard": "false"}
    return [*keep_workers, *(f"++hydra.launcher.ray.init.{key}={value}" for key, value in local.items())]


def _run_hydra(task: Callable[[DictConfig], None], flags: Sequence[str], overrides: Sequence[str]) -> None:
    def job(composed: DictConfig) -> None:
        task(composed)

    # Hydra reads the command line itself, and exits on an error unless it is told to raise.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    given, sys.argv = sys.argv, ["toolgauge", *flags, *search_path(), *overrides]
    try:
        with hydra_errors(overrides):
            hydra.main(str(conf_dir()), "config", version_base="1.3")(job)()
    finally:
        sys.argv = given


def describe(flags: Sequence[str], overrides: Sequence[str]) -> None:
    """Let Hydra answer its own --cfg or --info."""
    root = logging.getLogger()
    level, handlers = root.level, root.handlers[:]
    try:
        _run_hydra(lambda _: None, flags, overrides)
    finally:  # Hydra prints through the root logger, and leaves it printing every debug line
        root.setLevel(level)
        root.handlers[:] = handlers


def launch(task: Callable[[DictConfig], None], overrides: Sequence[str], scratch: Path) -> None:
    """Run `task` for each job of a Hydra multirun. Hydra's own files go to `scratch`."""
    quiet = [f"hydra.sweep.dir='{scratch}'", "hydra.sweep.subdir=.", "hydra.output_subdir=null"]
    quiet += ["hydra/job_logging=none", "hydra/hydra_logging=none"]
    for word in overrides:
        if re.match(r"\+*hydra[./](sweep|run\.|mode|job\.chdir)", word):
            raise InputError(f"{word} has no effect here. List the values to sweep, and place the jobs with `out`.")
    _run_hydra(task, ["--multirun"], [*quiet, *_launcher_overrides(overrides), *overrides])
