"""What a sweep asks of Hydra itself: its launchers, and its --cfg and --info."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode
from omegaconf import DictConfig

from toolgauge.config.compose import conf_dir, hydra_errors, hydra_on, search_path
from toolgauge.errors import InputError, install_hint


def check_launcher(overrides: Sequence[str]) -> None:
    """Refuse a launcher that is not installed."""
    for name in ("joblib", "ray"):
        if f"hydra/launcher={name}" not in overrides:
            continue
        if not (find_spec("hydra_plugins") and find_spec(f"hydra_plugins.hydra_{name}_launcher")):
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


@contextmanager
def _hydra(overrides: Sequence[str]) -> Iterator[Any]:
    """Yield Hydra's own object. Its decorator would read the command line, with a parser that Python 3.14 refuses."""
    with hydra_errors(overrides), hydra_on(conf_dir()):
        yield GlobalHydra.instance().hydra


def describe(
    overrides: Sequence[str], *, cfg: str | None, package: str | None, info: str | None, resolve: bool
) -> None:
    """Let Hydra answer its own --cfg or --info."""
    if cfg and info:
        raise InputError("Give either --cfg or --info.")
    root = logging.getLogger()
    level = root.level
    handlers = root.handlers[:]
    try:
        with _hydra(overrides) as hydra:
            if cfg:
                hydra.show_cfg("config", [*search_path(), *overrides], cfg, package, resolve)
            else:
                hydra.show_info(info, "config", [*search_path(), *overrides])
    finally:  # Hydra prints through the root logger, and leaves it printing every debug line
        root.setLevel(level)
        root.handlers[:] = handlers


def refuse_hydras_own_folders(overrides: Sequence[str]) -> None:
    """Refuse the settings of Hydra's output folders, which a sweep does not use."""
    for word in overrides:
        if re.match(r"\+*hydra[./](sweep|run\.|mode|job\.chdir)", word):
            raise InputError(f"{word} has no effect here. List the values to sweep, and place the jobs with `out`.")


def _may_choose_a_launcher(overrides: Sequence[str]) -> bool:
    """True if the command line or a file in conf/ chooses a launcher, or adds callbacks."""
    with _hydra(overrides) as hydra:
        settings = hydra.compose_config("config", [*search_path(), *overrides], RunMode.RUN).hydra
    return bool(settings.callbacks) or not settings.launcher._target_.endswith(".BasicLauncher")


def _run_numbered_job(task: Callable[[int], None], composed: DictConfig) -> None:
    task(composed.job)


def launch(task: Callable[[int], None], count: int, overrides: Sequence[str], scratch: Path) -> None:
    """Have Hydra's launcher run `task` so many times. `overrides` choose the launcher, whose files go to `scratch`."""
    if not _may_choose_a_launcher(overrides):  # Hydra's own would compose every job again, only to run it here
        for number in range(count):
            task(number)
        return
    quiet = [f"hydra.sweep.dir='{scratch}'", "hydra.sweep.subdir=.", "hydra.output_subdir=null"]
    quiet += ["hydra/job_logging=none", "hydra/hydra_logging=none", "hydra.mode=MULTIRUN"]
    words = [*search_path(), *quiet, *_launcher_overrides(overrides), *overrides, f"+job=range({count})"]
    with _hydra(overrides) as hydra:
        hydra.multirun("config", partial(_run_numbered_job, task), words)
