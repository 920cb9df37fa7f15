"""The process that owns an engine, and ends it when no run wants it any longer.

Runs hold a shared lock on the lease's `keep` file. The kernel drops a lock however its holder dies,
so even `kill -9` leaves no engine on the GPU.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from toolgauge.io import processes
from toolgauge.io.files import is_locked

_GRACE_S = 10
_PR_SET_PDEATHSIG = 1


def _follow_parent() -> None:
    # For when the watchdog is killed too.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _end(engine: "subprocess.Popen[bytes]", tree: processes.ProcessTree) -> None:
    for stop in (signal.SIGTERM, signal.SIGKILL):
        tree.send(stop)
        deadline = time.monotonic() + _GRACE_S
        while tree.is_alive() and time.monotonic() < deadline:
            time.sleep(0.05)
    engine.wait()


def guard(folder: Path, command: list[str]) -> None:
    """Run the engine until it ends, is told to stop, or no run holds its lease. Then end all its processes."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    engine = processes.start(command, preexec_fn=_follow_parent)
    tree = processes.ProcessTree(engine.pid)
    abandoned = False
    try:
        while engine.poll() is None and not abandoned:
            time.sleep(0.25)
            tree.update()
            if (folder / "stop").exists():
                break
            abandoned = not folder.exists() or not is_locked(folder.parent / "keep")
    finally:
        with contextlib.suppress(OSError):
            (folder / "stop").touch()  # tells the runs at once, while its children may take long to end
        _end(engine, tree)
    if abandoned:
        shutil.rmtree(folder.parent, ignore_errors=True)


if __name__ == "__main__":
    if os.fork() == 0:  # nobody's child, so that it outlives a worker that other jobs share it with
        guard(Path(sys.argv[1]), sys.argv[2:])
