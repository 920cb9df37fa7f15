from argparse import Namespace
from pathlib import Path

from toolgauge.folder import Folder
from toolgauge.report.terminal import print_example, print_run


def main(arguments: Namespace) -> None:
    folder = Folder.at(Path(arguments.run))
    if arguments.example is None:
        print_run(folder)
    else:
        print_example(folder, arguments.example)
