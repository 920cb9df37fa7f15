"""A run's scratch folder, which goes with every server that was started in it, however the run ends.

This file also runs as the janitor, the process that sees to that. It waits on a pipe from the run, which the kernel
closes even after `kill -9`.
"""

import contextlib
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from toolgauge.io import processes
from toolgauge.io.processes import ProcessTree


class Scratch:
    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="toolgauge-live-")).resolve()
        self._janitor = processes.start(
            [sys.executable, "-P", __file__, str(self.root)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.root))

    def close(self) -> None:
        """Have the janitor clear everything away, and wait until it has."""
        self._janitor.communicate(b"\n")


def tracked(command: Sequence[str], log: Path, unset: Iterable[str] = ()) -> list[str]:
    """The command, wrapped so that it first writes its process id beside its log, and runs without these variables.

    Start it in a session of its own, so that the id is that of its group.
    """
    script = "".join(f"unset {name}; " for name in unset) + 'echo $$ > "$0" && exec "$@"'
    return ["/bin/sh", "-c", script, str(log.with_suffix(".pid")), *command]


def servers_in(folder: Path) -> list[ProcessTree]:
    """The processes of each tracked command that has written its id into this folder."""
    trees = []
    for pid_file in folder.glob("*.pid"):
        with contextlib.suppress(OSError, ValueError):  # it may be half written
            trees.append(ProcessTree(int(pid_file.read_text())))
    return trees


def clear_away(folder: Path, servers: Iterable[ProcessTree]) -> None:
    for server in servers:
        server.send(signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # a folder without write permission keeps its files
        subprocess.run(["chmod", "-R", "u+rwx", folder], check=False, stderr=subprocess.DEVNULL)
        shutil.rmtree(folder, ignore_errors=True)


def _act_as_janitor(root: Path) -> None:
    sys.stdin.buffer.read(1)
    # After the rename, a server that is only just starting cannot write its id, and so never runs.
    root = root.rename(root.with_name(f"{root.name}.ended"))
    clear_away(root, [server for folder in root.iterdir() for server in servers_in(folder)])


if __name__ == "__main__":
    _act_as_janitor(Path(sys.argv[1]))
