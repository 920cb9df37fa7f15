"""A slot is a folder that holds at most one engine.

A run has its own; the jobs of a sweep share one, from any process of a node. They agree through
locks on its files, which the kernel drops when a process dies:

    keep    shared by all who may still want the engine (see warden.py)
    job-N   held by job N while it runs, so that no later job takes its engine away
    start   held by the one job that is looking at the engine, or replacing it
    use     shared by the jobs that are asking it now
    warden  held for as long as the engine lives
"""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from toolgauge.files import is_locked, try_lock

_kept: dict[Path, IO[str]] = {}


@dataclass(frozen=True)
class Slot:
    path: Path
    rank: int = 0  # the job's place in its sweep

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def running(self) -> bool:
        return is_locked(self / "warden", shared=True) and not (self / "stop").exists()

    @property
    def is_next(self) -> bool:
        """Whether no earlier job is still at work on this node."""
        return not any(is_locked(self / f"job-{rank}", shared=True) for rank in range(self.rank))

    def stop(self) -> None:
        (self / "stop").touch()
        while is_locked(self / "warden", shared=True):
            time.sleep(0.05)
        (self / "ready.json").unlink(missing_ok=True)
        (self / "stop").unlink()


def _wait_for(path: Path, *, shared: bool) -> IO[str]:
    while (lock := try_lock(path, shared=shared)) is None:
        time.sleep(0.01)
    return lock


def _keep(slot: Slot) -> None:
    """Held until this process ends, so that a worker's next job finds the engine still there."""
    if slot.path not in _kept:
        slot.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        _kept[slot.path] = _wait_for(slot / "keep", shared=True)


@contextmanager
def claiming(slot: Slot) -> Iterator[Slot]:
    _keep(slot)
    with _wait_for(slot / f"job-{slot.rank}", shared=False):
        yield slot


@contextmanager
def engine_slot() -> Iterator[Slot]:
    slot = Slot(Path(tempfile.mkdtemp(prefix="toolgauge-")))
    _keep(slot)
    try:
        yield slot
    finally:
        with suppress(FileNotFoundError):
            slot.stop()
        _kept.pop(slot.path).close()
        shutil.rmtree(slot.path, ignore_errors=True)
