from argparse import Namespace
from pathlib import Path

from toolgauge.console import notice
from toolgauge.engines.choose import check_engine
from toolgauge.errors import InputError
from toolgauge.folder import REPORT, SWEEP, Folder
from toolgauge.plan import load_plans
from toolgauge.project import compose_config, composed_yaml
from toolgauge.stages.chain import run_all
from toolgauge.stages.rollout import check_error_rate


def main(arguments: Namespace) -> int:
    overrides = arguments.overrides
    if arguments.cfg:
        print(composed_yaml(overrides), end="")
        return 0
    if arguments.multirun:
        from toolgauge.cli.sweep import run_sweep

        return run_sweep(overrides)
    if launcher := next((word for word in overrides if word.lstrip("+~").startswith("hydra")), None):
        raise InputError(f"{launcher} means something only in a sweep. Add -m, or use `out` to place the run.")

    config = compose_config(overrides)
    load_plans(config)  # these two refuse a bad setting before a folder is made
    check_engine(config)
    folder = Folder.at(Path(str(config.out or "runs/latest")).expanduser())
    if (folder / SWEEP).exists():
        raise InputError(f"{folder.root} holds a sweep. Choose another `out`.")
    run_all(config, folder)

    from toolgauge.report.terminal import print_run

    print_run(folder)
    notice(f"The run is in {folder.root}; its page is {folder / REPORT}.")
    check_error_rate(config, folder)
    folder.finish(config.rollout.cache)
    return 0
