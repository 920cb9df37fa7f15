from argparse import Namespace
from pathlib import Path

from toolgauge.config.compose import compose_config, composed_yaml
from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.pipeline.chain import check_error_rate, run_all
from toolgauge.pipeline.setup import checked_setup
from toolgauge.store.reader import own_run
from toolgauge.store.run_dir import REPORT, RunDir


def main(arguments: Namespace) -> int:
    overrides = arguments.overrides
    if arguments.cfg:
        print(composed_yaml(overrides), end="")
        return 0
    if arguments.multirun:
        from toolgauge.pipeline.sweep import run_sweep

        return run_sweep(overrides)
    if launcher := next((word for word in overrides if word.lstrip("+~").startswith("hydra")), None):
        raise InputError(f"{launcher} means something only in a sweep. Add -m, or use `out` to place the run.")

    config = compose_config(overrides)
    setup = checked_setup(config)
    folder = RunDir.at(Path(str(config.out or "runs/latest")).expanduser())
    run_all(setup, folder)

    from toolgauge.report.terminal import print_run

    print_run(own_run(folder))
    notice(f"The run is in {folder.root}; its page is {folder / REPORT}.")
    check_error_rate(setup, folder)
    folder.finish(config.rollout.cache)
    return 0
