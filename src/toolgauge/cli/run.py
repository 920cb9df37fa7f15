from argparse import Namespace
from pathlib import Path

from toolgauge.console import notice
from toolgauge.folder import Folder
from toolgauge.plan import load_plans
from toolgauge.project import compose_config
from toolgauge.stages.chain import run_all


def main(arguments: Namespace) -> None:
    config = compose_config(arguments.overrides)
    load_plans(config)
    folder = Folder.at(Path(str(config.out or "runs/latest")).expanduser())
    run_all(config, folder)

    from toolgauge.report.terminal import print_run
    from toolgauge.stages.rollout import check_error_rate

    print_run(folder)
    notice(f"The run is in {folder.root}.")
    check_error_rate(config, folder)
    folder.finish(config.rollout.cache)
