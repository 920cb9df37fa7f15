"""Make a run. `toolgauge run` and the pytest plugin call this too."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from toolgauge.config.compose import compose_config
from toolgauge.config.overrides import as_hydra_takes
from toolgauge.config.schema import Config
from toolgauge.core.bound_task import project_on_path
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io.console import notices_to_the_log
from toolgauge.io.files import expanded
from toolgauge.pipeline.chain import check_error_rate, check_scored, run_all
from toolgauge.pipeline.setup import RunSetup, checked_setup
from toolgauge.store.history import new_folder
from toolgauge.store.reader import open_run
from toolgauge.store.run_dir import RunDir

if TYPE_CHECKING:
    from toolgauge.api.frames import Run


def config_of(overrides: list[str]) -> Config:
    """Compose the settings of a single run. Raises InputError for an override of Hydra's own, which needs a sweep."""
    for override in overrides:
        if override.lstrip("+~").startswith("hydra"):
            raise InputError(f"{override} means something only in a sweep. Add -m, or use `out` to place the run.")
    return compose_config(overrides)


def evaluate(setup: RunSetup, folder: RunDir, when_written: Callable[[], None] = lambda: None) -> None:
    """Run every stage into `folder`, and call `when_written` once its files are there.

    A run with too many errors raises. It is written first, unless the folder already holds a complete run.
    """
    run_all(setup, folder)
    when_written()
    check_error_rate(folder)
    folder.finish(setup.config.rollout.cache)
    check_scored(folder)


def run(*overrides: str) -> "Run":
    """Evaluate a model as `toolgauge run` does, with the same overrides, such as "task=cases".

    Without `out=FOLDER`, each run gets a new folder under runs/. It prints nothing: its messages go to the logger
    `toolgauge`, at the level INFO. It blocks until the run has ended, also inside a running event loop.

    Raises ValueError for a bad setting or file, and RuntimeError if the model's server fails.
    """
    if not all(isinstance(override, str) for override in overrides):
        raise InputError('Give each override as a text of its own, as in run("task=cases", "seed=2").')
    with notices_to_the_log(), project_on_path(), Resources() as resources:
        setup = checked_setup(config_of(as_hydra_takes(overrides)), resources)
        _ = setup.engine  # a missing checkpoint is refused before a folder is made
        path = expanded(str(setup.config.out)) if setup.config.out else new_folder()
        folder = RunDir.at(path)
        evaluate(setup, folder)
    from toolgauge.api.frames import Run  # imported late, since it loads pandas

    return Run(open_run(str(folder.root.absolute())))
