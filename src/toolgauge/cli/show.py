"""`toolgauge show`: print a run that has been made."""

from argparse import Namespace

from toolgauge.errors import InputError
from toolgauge.report.comparison.jobs import print_sweep, read_sweep
from toolgauge.report.run.text import print_example, print_failures, print_run
from toolgauge.store.reader import find_folder, open_run
from toolgauge.store.run_dir import SWEEP


def main(arguments: Namespace) -> None:
    """Print a run's failures, one of its examples, or the summary of a run or a sweep."""
    folder = find_folder(arguments.run)
    if arguments.failures and arguments.example is not None:
        raise InputError("--failures is about a whole run. Leave it out to read one example.")
    if arguments.failures:
        print_failures(open_run(arguments.run), arguments.form)
    elif arguments.example is not None:
        print_example(open_run(arguments.run), arguments.example, arguments.form)
    elif (folder / SWEEP).exists():
        print_sweep(read_sweep(folder), arguments.form)
    else:
        print_run(open_run(arguments.run), arguments.form)
