from argparse import Namespace

from toolgauge.report.sweep import job_comparisons, read_jobs, sweep_tables
from toolgauge.report.terminal import print_example, print_run, print_tables
from toolgauge.store.reader import find_folder, open_run
from toolgauge.store.run_dir import SWEEP


def main(arguments: Namespace) -> None:
    folder = find_folder(arguments.run)
    if arguments.example is not None:
        print_example(open_run(arguments.run), arguments.example)
    elif (folder / SWEEP).exists():
        jobs = read_jobs(folder)
        print_tables(sweep_tables(folder, jobs, job_comparisons(folder, jobs)))
    else:
        print_run(open_run(arguments.run))
