from argparse import Namespace
from pathlib import Path

from toolgauge.errors import InputError, suggest
from toolgauge.folder import Folder
from toolgauge.project import read_params, report_drift
from toolgauge.stages.chain import STAGES, run_stage


def main(arguments: Namespace) -> None:
    if arguments.name not in STAGES:
        raise InputError(f"There is no stage {arguments.name!r}. {suggest(arguments.name, STAGES)}")
    config = read_params()
    if arguments.name == "resolve":
        report_drift(config)
    run_stage(arguments.name, config, Folder.at(Path()))
