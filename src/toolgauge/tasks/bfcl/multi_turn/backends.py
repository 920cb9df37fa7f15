"""One episode's backends, in a process of their own."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from toolgauge.core.records import Json
from toolgauge.core.toolbox import ToolFault
from toolgauge.errors import InputError
from toolgauge.io import processes
from toolgauge.io.console import excerpt, notice
from toolgauge.tasks.bfcl.multi_turn import host


class BackendSetup(Struct, frozen=True):
    """Which backends a case uses, and the state in which they start."""

    classes: tuple[str, ...]
    config: Json
    long_context: bool
    earlier: tuple[Json, ...] = ()  # calls of the key that are made first


class Host:
    """The process that holds BFCL's code for one run. It starts at its first use, and again if it has died."""

    def __init__(self, code: Path) -> None:
        self._code = code
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.RLock()

    def _start(self) -> socket.socket:
        if self._code.is_dir():
            notice(f"bfcl: running the backends' code in {self._code}, which no hash vouches for.")
        ours, theirs = socket.socketpair()
        environment = {name: os.environ[name] for name in os.environ.keys() & {"PYTHONPATH", "HOME"}}
        with theirs:
            process = processes.start(
                [sys.executable, "-P", "-B", host.__file__, str(self._code)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # Some results list a set, and some pass through the time zone.
                env=environment | {"PYTHONHASHSEED": "0", "TZ": "UTC"},
            )
        self._running = process, ours
        with ours.makefile(errors="replace") as lines:
            said = lines.readline()
        if said != "\n":
            self.close()
            problem = excerpt(said, 200) or "their process ended"
            raise InputError(
                f"BFCL's backends could not be loaded from {self._code} ({problem}). "
                "Name the wheel in task.bfcl.source, or a whole copy of it."
            )
        return ours

    def serve(self, episode: socket.socket) -> None:
        """Have it fork a process that answers on this socket."""
        with self._lock:
            if self._running and self._running[0].poll() is not None:
                self.close()
            control = self._running[1] if self._running else self._start()
            with suppress(ConnectionError):  # which the episode's first request then meets
                socket.send_fds(control, [b"."], [episode.fileno()])

    def close(self) -> None:
        """End the process, and every episode that it has forked."""
        with self._lock:
            if self._running:
                process, control = self._running
                self._running = None
                control.close()
                processes.ProcessTree(process.pid).send(signal.SIGKILL)
                process.wait()


class Backends:
    """The connection to one episode's backends."""

    def __init__(self, running_host: Host, scenario: BackendSetup) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            running_host.serve(theirs)
        self._lines = self._socket.makefile("rb")
        self._unsent = msgspec.json.encode(scenario) + b"\n"

    def ask(self, method: str, given: object = None) -> Any:
        """Call a method of `_Backends` in host.py, and return its result."""
        try:
            self._socket.sendall(self._unsent + msgspec.json.encode([method, given]) + b"\n")
            self._unsent = b""
            reply = msgspec.json.decode(self._lines.readline())
        except (OSError, ValueError):
            raise ToolFault("The process of BFCL's backends has ended, perhaps at its limit of time.") from None
        if "error" in reply:
            raise ToolFault(f"BFCL's backends failed with {excerpt(reply['error'], 200)}.")
        return reply["value"]

    def close(self) -> None:
        """Hang up, which ends the episode's process."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # which also wakes a thread that waits for a reply
        self._lines.close()
        self._socket.close()
