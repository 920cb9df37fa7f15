"""A run's or a sweep's hold on the engines that it starts.

A lease is a folder. Inside it, each machine and set of GPUs has a folder that holds at most one
engine, which the jobs of a sweep share from any process. They agree through locks on files,
which the kernel drops when a process dies:

    keep           shared by all who may still want an engine (see watchdog.py)
    GPUS/job-N     held by job N while it runs, so that no later job takes its engine away
    GPUS/start     held by the one job that is looking at the engine, or replacing it
    GPUS/use       shared by the jobs that are sending it requests now
    GPUS/watchdog  held for as long as the engine lives
"""

import os
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from toolgauge.io.files import is_locked, wait_for_lock, write_text
from toolgauge.io.hashing import digest

_kept: dict[Path, IO[str]] = {}


@dataclass(frozen=True)
class EngineLease:
    """One job's hold on a set of GPUs, and on the engine that runs there."""

    path: Path  # the folder for one set of GPUs
    rank: int = 0  # the job's place in its sweep
    adapters: tuple[str, ...] = ()  # those of the sweep's jobs that can share this job's server

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def running(self) -> bool:
        """True if an engine is alive here, and has not been told to stop."""
        return is_locked(self / "watchdog", shared=True) and not (self / "stop").exists()

    @property
    def is_next(self) -> bool:
        """Whether no earlier job is still at work on these GPUs."""
        return not any(is_locked(self / f"job-{rank}", shared=True) for rank in range(self.rank))

    def overlapping(self) -> list["EngineLease"]:
        """Return this lease, and any other whose engine sits on one of its GPUs."""
        own = set((self / "gpus").read_text().split())
        others = (path for path in self.path.parent.glob("*/gpus") if path.parent != self.path)
        return [self, *(EngineLease(path.parent) for path in others if own & set(path.read_text().split()))]

    def stop(self) -> None:
        """Stop the engine, and wait until it has ended."""
        (self / "stop").touch()
        while is_locked(self / "watchdog", shared=True):
            time.sleep(0.05)
        (self / "ready.json").unlink(missing_ok=True)
        (self / "stop").unlink(missing_ok=True)


def _keep(root: Path) -> None:
    """Hold the lease until this process ends, so that a worker's next job finds the engine still there."""
    if root not in _kept:
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        _kept[root] = wait_for_lock(root / "keep", shared=True)


@contextmanager
def claiming(root: Path, rank: int = 0, adapters: tuple[str, ...] = ()) -> Iterator[EngineLease]:
    """Yield the lease on the GPUs that this process may use. Ray gives each job its own through the environment."""
    _keep(root)
    gpus = [f"{socket.gethostname()}/{gpu.strip()}" for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    lease = EngineLease(root / digest(sorted(gpus)), rank, adapters)
    lease.path.mkdir(exist_ok=True)
    write_text(lease / "gpus", " ".join(gpus))
    with wait_for_lock(lease / f"job-{rank}"):
        yield lease


@contextmanager
def lease_folder() -> Iterator[Path]:
    """Yield a new folder for leases. When the block ends, so do its engines on this machine."""
    root = Path(tempfile.mkdtemp(prefix="toolgauge-"))
    _keep(root)
    try:
        yield root
    finally:
        for path in root.glob("*/gpus"):
            with suppress(FileNotFoundError):
                EngineLease(path.parent).stop()
        _kept.pop(root).close()
        shutil.rmtree(root, ignore_errors=True)
