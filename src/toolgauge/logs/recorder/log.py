"""The log's file. No failure here reaches the app."""

import asyncio
import fcntl
import os
import stat
import sys
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO

from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.logs.recorder import writer
from toolgauge.logs.records import RECORD_MARK

_MOST_WAITING = 256 << 20  # bytes


class Log:
    def __init__(self, pipe: asyncio.StreamWriter) -> None:
        self._pipe = pipe
        self.sent = self.written = 0
        self.lost = Counter[str]()

    def add(self, line: bytes) -> None:
        if self._pipe.is_closing():
            self.lose("the process that writes the log has ended")
        elif self._pipe.transport.get_write_buffer_size() > _MOST_WAITING:
            self.lose("the disk does not keep up")
        else:
            self.sent += 1
            self._pipe.write(line)

    def lose(self, reason: str) -> None:
        if not self.lost[reason]:
            notice(f"An exchange was passed on, but not recorded: {reason}.")
        self.lost[reason] += 1

    async def follow(self, reports: asyncio.StreamReader) -> None:
        heard = 0
        async for report in reports:
            heard += 1
            if problem := report.decode(errors="replace").strip():
                self.lose(problem)
            else:
                self.written += 1
        for _ in range(self.sent - heard):
            self.lose("the process that writes the log has ended")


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
    if found.st_size and os.pread(file.fileno(), 1, found.st_size - 1) != b"\n":  # as a power cut leaves it
        file.write(b"\n")
    return file


@asynccontextmanager
async def open_log(path: Path) -> AsyncIterator[Log]:
    with _opened(path) as file:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-IS", writer.__file__, stdin=pipe, stdout=file, stderr=pipe, start_new_session=True
        )
    assert process.stdin
    assert process.stderr
    log = Log(process.stdin)
    following = asyncio.create_task(log.follow(process.stderr))
    try:
        yield log
    finally:
        process.stdin.close()
        await following
        await process.wait()
