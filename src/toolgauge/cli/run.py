from argparse import Namespace

from toolgauge.api.running import config_of, evaluate
from toolgauge.config.compose import composed_yaml, search_path
from toolgauge.config.overrides import as_hydra_takes, rerun_config
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.io.files import expanded
from toolgauge.pipeline.setup import checked_setup
from toolgauge.store.reader import open_run, own_run
from toolgauge.store.run_dir import REPORT, RunDir


def main(arguments: Namespace) -> int:
    overrides = as_hydra_takes(arguments.overrides)
    if arguments.like and (arguments.multirun or arguments.cfg or arguments.info or arguments.config_dir):
        raise InputError("--like makes one run, and reads no conf/. Leave out Hydra's flags.")
    if arguments.config_dir:
        overrides = [*search_path(arguments.config_dir), *overrides]
    if (arguments.resolve or arguments.package) and not arguments.cfg:
        raise InputError("--resolve and --package change what --cfg prints. Add --cfg job.")
    if arguments.cfg == "job" and not (arguments.package or arguments.info):
        print(composed_yaml(overrides, resolve=arguments.resolve), end="")
        return 0
    if arguments.cfg or arguments.info:
        from toolgauge.pipeline.sweep import describe

        flags = {"--cfg": arguments.cfg, "--package": arguments.package, "--info": arguments.info}
        describe(
            [f"{flag}={value}" for flag, value in flags.items() if value] + ["--resolve"] * arguments.resolve, overrides
        )
        return 0
    if arguments.multirun:
        from toolgauge.pipeline.sweep import run_sweep

        return run_sweep(overrides, arguments.form)
    config = rerun_config(open_run(arguments.like).record.config, overrides) if arguments.like else config_of(overrides)
    folder = RunDir.at(expanded(str(config.out or "runs/latest")))

    def show() -> None:
        from toolgauge.report.run.text import print_run

        print_run(own_run(folder), arguments.form)
        notice(f"The run's page is {folder / REPORT}.")

    with Resources() as resources:
        evaluate(checked_setup(config, resources), folder, show)
    return 0
