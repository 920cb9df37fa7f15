from argparse import Namespace
from pathlib import Path

from toolgauge.folder import SWEEP, Folder
from toolgauge.report.sweep import read_jobs, sweep_tables
from toolgauge.report.terminal import print_example, print_run, print_tables


def main(arguments: Namespace) -> None:
    folder = Folder.at(Path(arguments.run))
    if (folder / SWEEP).exists() and arguments.example is None:
        print_tables(sweep_tables(folder, read_jobs(folder)))
    elif arguments.example is None:
        print_run(folder)
    else:
        print_example(folder, arguments.example)
