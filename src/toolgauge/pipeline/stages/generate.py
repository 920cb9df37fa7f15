"""Draw every task's examples."""

from toolgauge.config.schema import Config
from toolgauge.core.bound_task import BoundTask
from toolgauge.io.console import notice
from toolgauge.pipeline.oracle_check import check_oracle
from toolgauge.pipeline.setup import RunSetup, unselected
from toolgauge.store.rows import write_examples
from toolgauge.store.run_dir import EXAMPLES, RunDir


def _note_sample_size(name: str, bound: BoundTask, config: Config) -> None:
    """Tell the user if a task uses only some of its cases, or asks each of them once for every seed."""
    if bound.size < (bound.natural_size or 0):
        notice(
            f"{name}: using {bound.size} of {bound.natural_size} examples. For all, set task.{name}.num_examples=null."
        )
    elif bound.task.finite and len(bound.seeds(config.seeds)) > 1:
        notice(f"{name}: each seed asks the same cases again. To ask them once, set task.{name}.every_seed=false.")


def generate(setup: RunSetup, folder: RunDir) -> None:
    """Check that each task's oracle passes, and write the examples of every task and seed."""
    if unused := unselected(setup.config):
        notice(f"These tasks are not selected, so their settings are unused: {', '.join(unused)}.")
    for name, bound in setup.tasks.items():
        _note_sample_size(name, bound, setup.config)
        check_oracle(bound, setup.config.seeds[0], setup.config.tool_modes)
    write_examples(folder / EXAMPLES, setup.examples(), setup.tasks_with_own_tools)
