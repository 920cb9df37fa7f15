"""Write the recorder's log file. No failure here reaches the app."""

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

_MAX_WAITING_BYTES = 256 << 20
_OWNER_ONLY = 0o600


def _append(file: IO[bytes], line: bytes) -> None:
    """Write the whole line, or none of it."""
    size_before = os.fstat(file.fileno()).st_size
    try:
        while line:
            bytes_written = file.write(line)
            line = line[bytes_written:]
    except OSError:
        with suppress(OSError):
            file.truncate(size_before)
        raise


class Log:
    """An open log. One thread writes its lines in order, so that a slow disk does not hold up the app.

    Attributes:
        written: How many exchanges have been written.
        lost: How many could not be, by reason.
    """

    def __init__(self, file: IO[bytes], writer: ThreadPoolExecutor) -> None:
        self._file = file
        self._writer = writer
        self._lock = threading.Lock()
        self._waiting_bytes = 0
        self.written = 0
        self.lost = Counter[str]()

    def add(self, line: bytes) -> None:
        """Queue a line to be written, or count it as lost if too much is waiting already."""
        if self._waiting_bytes > _MAX_WAITING_BYTES:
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
        """Count an exchange that was not recorded, and tell the user the first time for each reason."""
        with self._lock:
            self.lost[reason] += 1
            if self.lost[reason] == 1:
                notice(f"An exchange was passed on, but not recorded: {reason}.")


def _open_for_owner_only(name: str, flags: int) -> int:
    return os.open(name, flags, _OWNER_ONLY)


def _begins_like_a_log(file: IO[bytes]) -> bool:
    """Return whether a file starts as a line of the recorder does. A crash may have left only a part of that."""
    expected_start = f'{{"{RECORD_MARK}"'.encode()
    return expected_start.startswith(os.pread(file.fileno(), len(RECORD_MARK), 0))


def _prepare_for_appending(file: IO[bytes], path: Path) -> None:
    """Lock the file and make it private. Raises InputError if it is in use, or holds anything but a log."""
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):  # A pipe or a device is written to as it is.
        return
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"Another `toolgauge record` is writing to {path}. Choose another -o.") from None
    size = status.st_size
    if size and not _begins_like_a_log(file):
        raise InputError(f"{path} exists, and is not a log of `toolgauge record`. Choose another -o.")
    os.fchmod(file.fileno(), _OWNER_ONLY)
    # A crash may have left the last line unfinished.
    if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
        file.write(b"\n")


@contextmanager
def open_log(path: Path) -> Iterator[Log]:
    """Open a log to append to, creating it if need be. Leaving the context waits until every line is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a+b", buffering=0, opener=_open_for_owner_only) as file:
        _prepare_for_appending(file, path)
        with ThreadPoolExecutor(max_workers=1) as writer:
            yield Log(file, writer)
