"""One episode's backends, in a process of their own."""

import atexit
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from toolgauge.core.records import Json
from toolgauge.core.toolbox import ToolFault
from toolgauge.errors import InputError
from toolgauge.io.console import excerpt, notice
from toolgauge.tasks.bfcl.multi_turn import host

_starting = threading.Lock()


class Scenario(Struct, frozen=True):
    classes: tuple[str, ...]
    config: Json
    long_context: bool
    earlier: tuple[Json, ...] = ()  # calls of the key that are made first


@cache
def _host(code: Path, process: int) -> socket.socket:
    if code.is_dir():
        notice(f"bfcl: running the backends' code in {code}, which no hash vouches for.")
    ours, theirs = socket.socketpair()
    # Some results list a set, and some pass through the time zone.
    environment = {name: os.environ[name] for name in os.environ.keys() & {"PYTHONPATH", "HOME"}}
    with theirs:
        started = subprocess.Popen(
            [sys.executable, "-P", "-B", host.__file__, str(code)],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=environment | {"PYTHONHASHSEED": "0", "TZ": "UTC"},
            start_new_session=True,
        )
    atexit.register(started.kill)
    with ours.makefile(errors="replace") as lines:
        if (said := lines.readline()) != "\n":
            raise InputError(
                f"BFCL's backends could not be loaded from {code} ({excerpt(said, 200) or 'their process ended'}). "
                "Name the wheel in task.bfcl.source, or a whole copy of it."
            )
    return ours


class Backends:
    def __init__(self, code: Path, scenario: Scenario) -> None:
        self._socket, theirs = socket.socketpair()
        with _starting, theirs, suppress(ConnectionError):  # which the first request then meets
            socket.send_fds(_host(code, os.getpid()), [b"."], [theirs.fileno()])
        self._lines, self._unsent = self._socket.makefile("rb"), msgspec.json.encode(scenario) + b"\n"

    def ask(self, method: str, given: object = None) -> Any:
        try:
            self._socket.sendall(self._unsent + msgspec.json.encode([method, given]) + b"\n")
            self._unsent, reply = b"", msgspec.json.decode(self._lines.readline())
        except (OSError, ValueError):
            raise ToolFault("The process of BFCL's backends has ended, perhaps at its limit of time.") from None
        if "error" in reply:
            raise ToolFault(f"BFCL's backends failed with {excerpt(reply['error'], 200)}.")
        return reply["value"]

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # which also wakes a thread that waits for a reply
        self._lines.close()
        self._socket.close()
