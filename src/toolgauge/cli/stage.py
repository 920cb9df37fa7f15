"""`toolgauge stage`: run one stage, for DVC."""

from argparse import Namespace
from pathlib import Path

from toolgauge.config.project import read_params
from toolgauge.config.stored_secrets import refuse_secrets_in_params
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError, suggest
from toolgauge.pipeline.chain import STAGES, run_stage
from toolgauge.pipeline.setup import RunSetup
from toolgauge.pipeline.upstream import update_inputs
from toolgauge.store.run_dir import RunDir


def main(arguments: Namespace) -> None:
    """Run a stage with the settings in params.yaml. The first stage checks those settings too."""
    if arguments.name not in STAGES:
        raise InputError(f"There is no stage {arguments.name!r}. {suggest(arguments.name, STAGES)}")
    config = read_params()
    if arguments.name == "resolve":
        from toolgauge.config.drift import report_drift  # it loads Hydra, which most stages do without

        refuse_secrets_in_params(config)
        report_drift(config)
        update_inputs(config, "toolgauge stage resolve")
    with Resources() as resources:
        run_stage(arguments.name, RunSetup(config, resources), RunDir.at(Path()))
