"""A run's scratch folder. However the run ends, it is removed and every server started in it is killed.

This file also runs as the cleanup process, which sees to that. It waits on a pipe from the run, which the kernel closes
even after `kill -9`.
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
    """A temporary folder for one run, with the process that will clean it up."""

    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="toolgauge-live-")).resolve()
        self._cleaner = processes.start(
            [sys.executable, "-P", __file__, str(self.root)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def new_folder(self) -> Path:
        """Make an empty folder inside the scratch folder."""
        return Path(tempfile.mkdtemp(dir=self.root))

    def close(self) -> None:
        """Have the cleanup process kill the servers and remove the folder, and wait until it has."""
        self._cleaner.communicate(b"\n")


def tracked(command: Sequence[str], log: Path, unset: Iterable[str] = ()) -> list[str]:
    """Wrap a command so that it first writes its process id beside its log, and runs without `unset`.

    Start it in a session of its own, so that the id is that of its process group.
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
    """Kill the servers, and remove the folder even if a tool has made parts of it read-only."""
    for server in servers:
        server.send(signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # a folder without write permission keeps its files
        subprocess.run(["chmod", "-R", "u+rwx", folder], check=False, stderr=subprocess.DEVNULL)
        shutil.rmtree(folder, ignore_errors=True)


def _clean_up_after_the_run(root: Path) -> None:
    """Wait until the run closes or writes to our stdin, and then clear its scratch folder away."""
    sys.stdin.buffer.read(1)
    # After the rename, a server that is only just starting cannot write its id, and so never runs.
    root = root.rename(root.with_name(f"{root.name}.ended"))
    servers = []
    for folder in root.iterdir():
        servers += servers_in(folder)
    clear_away(root, servers)


if __name__ == "__main__":
    _clean_up_after_the_run(Path(sys.argv[1]))
