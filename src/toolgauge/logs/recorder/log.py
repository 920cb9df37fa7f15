"""The log's file. No failure here reaches the app."""

import fcntl
import os
import stat
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.logs.forms.table import RECORD_MARK

_MOST_WAITING = 256 << 20  # bytes


def _append(file: IO[bytes], line: bytes) -> None:
    """Write the whole line, or none of it."""
    size = os.fstat(file.fileno()).st_size
    try:
        while line:
            line = line[file.write(line) :]
    except OSError:
        with suppress(OSError):
            file.truncate(size)
        raise


class Log:
    """Lines are written in order by one thread, so that a slow disk does not hold up the app."""

    def __init__(self, file: IO[bytes], writer: ThreadPoolExecutor) -> None:
        self._file = file
        self._writer = writer
        self._lock = threading.Lock()
        self._waiting_bytes = 0
        self.written = 0
        self.lost = Counter[str]()

    def add(self, line: bytes) -> None:
        if self._waiting_bytes > _MOST_WAITING:
            self.lose("the disk does not keep up")
            return
        with self._lock:
            self._waiting_bytes += len(line)
        self._writer.submit(self._write, line)

    def _write(self, line: bytes) -> None:
        try:
            _append(self._file, line)
            self.written += 1
        except OSError as error:
            self.lose(error.strerror or "the write failed")
        with self._lock:
            self._waiting_bytes -= len(line)

    def lose(self, reason: str) -> None:
        with self._lock:
            self.lost[reason] += 1
            if self.lost[reason] == 1:
                notice(f"An exchange was passed on, but not recorded: {reason}.")


def _opened(path: Path) -> IO[bytes]:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    found = os.fstat(file.fileno())
    if not stat.S_ISREG(found.st_mode):
        return file
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"Another `toolgauge record` is writing to {path}. Choose another -o.") from None
    if found.st_size and not f'{{"{RECORD_MARK}"'.encode().startswith(os.pread(file.fileno(), len(RECORD_MARK), 0)):
        raise InputError(f"{path} exists, and is not a log of `toolgauge record`. Choose another -o.")
    os.fchmod(file.fileno(), 0o600)
    if found.st_size and os.pread(file.fileno(), 1, found.st_size - 1) != b"\n":  # as a crash may leave it
        file.write(b"\n")
    return file


@contextmanager
def open_log(path: Path) -> Iterator[Log]:
    """Leaving it waits until every line is written."""
    with _opened(path) as file, ThreadPoolExecutor(max_workers=1) as writer:
        yield Log(file, writer)
