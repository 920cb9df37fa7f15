from argparse import Namespace

from toolgauge.report.sweep import read_jobs, sweep_tables
from toolgauge.report.terminal import print_example, print_run, print_tables
from toolgauge.store.reader import find_folder, open_run
from toolgauge.store.run_dir import SWEEP


def main(arguments: Namespace) -> None:
    folder = find_folder(arguments.run)
    if arguments.example is not None:
        print_example(open_run(arguments.run), arguments.example)
    elif (folder / SWEEP).exists():
        print_tables(sweep_tables(folder, read_jobs(folder)))
    else:
        print_run(open_run(arguments.run))
