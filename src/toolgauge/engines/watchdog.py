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

import psutil

from toolgauge.io.files import is_locked

_GRACE_S = 10
_PR_SET_PDEATHSIG = 1


def _follow_parent() -> None:
    # For when the watchdog is killed too.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _end(engine: "subprocess.Popen[bytes]", family: set[psutil.Process]) -> None:
    for stop in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(OSError):
            os.killpg(engine.pid, stop)
        for member in family:  # some will have left the group
            with contextlib.suppress(psutil.Error):
                member.send_signal(stop)
        deadline = time.monotonic() + _GRACE_S
        while any(map(_alive, family)) and time.monotonic() < deadline:
            time.sleep(0.05)
    engine.wait()


def guard(folder: Path, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    engine = subprocess.Popen(command, start_new_session=True, preexec_fn=_follow_parent)
    leader = psutil.Process(engine.pid)
    family = {leader}
    abandoned = False
    try:
        while engine.poll() is None and not abandoned:
            time.sleep(0.25)
            # Kept up to date, since an engine that crashes leaves children that can no longer be traced.
            with contextlib.suppress(psutil.Error):
                family.update(leader.children(recursive=True))
            if (folder / "stop").exists():
                break
            abandoned = not folder.exists() or not is_locked(folder.parent / "keep")
    finally:
        with contextlib.suppress(OSError):
            (folder / "stop").touch()  # tells the runs at once, while its children may take long to end
        _end(engine, family)
    if abandoned:
        shutil.rmtree(folder.parent, ignore_errors=True)


if __name__ == "__main__":
    if os.fork() == 0:  # nobody's child, so that it outlives a worker that other jobs share it with
        guard(Path(sys.argv[1]), sys.argv[2:])
