"""Draw every task's examples."""

from toolgauge.io.console import notice
from toolgauge.pipeline.oracle_check import check_oracle
from toolgauge.pipeline.setup import RunSetup, unselected
from toolgauge.store.rows import write_examples
from toolgauge.store.run_dir import EXAMPLES, RunDir


def generate(setup: RunSetup, folder: RunDir) -> None:
    if unused := unselected(setup.config):
        notice(f"These tasks are not selected, so their settings are unused: {', '.join(unused)}.")
    for name, bound in setup.tasks.items():
        if bound.size < (bound.natural_size or 0):
            notice(f"{name}: using {bound.size} of {bound.natural_size}; task.{name}.num_examples=null uses all.")
        elif bound.task.finite and len(bound.seeds(setup.config.seeds)) > 1:
            notice(
                f"{name}: each seed takes every case again, and adds none; task.{name}.every_seed=false asks them once."
            )
        check_oracle(bound, setup.config.seeds[0], setup.config.tool_modes)
    write_examples(folder / EXAMPLES, setup.examples(), setup.tasks_with_own_tools)
