"""A scratch folder that goes, with every server that was started in it, however its owner ends.

This file also runs as the process that sees to that. It waits on a pipe, which the kernel closes even after `kill -9`.
"""

import atexit
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import psutil


@cache
def _scratch_of(process: int) -> Path:
    root = Path(tempfile.mkdtemp(prefix="toolgauge-live-")).resolve()
    janitor = subprocess.Popen(
        [sys.executable, "-P", __file__, str(root)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    atexit.register(janitor.communicate, b"\n")
    return root


def new_folder() -> Path:
    return Path(tempfile.mkdtemp(dir=_scratch_of(os.getpid())))


def tracked(command: Sequence[str], note: Path, without: Iterable[str] = ()) -> list[str]:
    """The command, made to write its process id beside `note` first, and to run `without` these variables.

    Start it in a session of its own, so that the id is that of its group.
    """
    unset = "".join(f"unset {name}; " for name in without)
    return ["/bin/sh", "-c", f'{unset}echo $$ > "$0" && exec "$@"', str(note.with_suffix(".pid")), *command]


def processes_in(folder: Path) -> dict[int, list[psutil.Process]]:
    """Each tracked group, with the children of its leader, some of which may have left it."""
    found: dict[int, list[psutil.Process]] = {}
    for note in folder.glob("*.pid"):
        with contextlib.suppress(OSError, ValueError, psutil.Error):
            found[leader := int(note.read_text())] = []
            found[leader] = psutil.Process(leader).children(recursive=True)
    return found


def clear_away(folder: Path, processes: dict[int, list[psutil.Process]]) -> None:
    for leader, children in processes.items():
        with contextlib.suppress(OSError):
            os.killpg(leader, signal.SIGKILL)
        for child in children:
            with contextlib.suppress(psutil.Error):
                child.kill()
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # a folder without write permission keeps its files
        subprocess.run(["chmod", "-R", "u+rwx", folder], check=False, stderr=subprocess.DEVNULL)
        shutil.rmtree(folder, ignore_errors=True)


def _stand_by(root: Path) -> None:
    sys.stdin.buffer.read(1)
    # A server that is only just starting can then no longer write its id, and so never runs.
    root = root.rename(root.with_name(f"{root.name}.ended"))
    clear_away(root, {leader: own for each in root.iterdir() for leader, own in processes_in(each).items()})


if __name__ == "__main__":
    _stand_by(Path(sys.argv[1]))
