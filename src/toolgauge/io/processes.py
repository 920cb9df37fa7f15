"""Start a child process, and end it together with every process that it started."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from typing import Any

import psutil


def start(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """Start a process in a session of its own. Its id is then also its group's, and Ctrl-C does not reach it."""
    return subprocess.Popen(command, start_new_session=True, **options)


class ProcessTree:
    """The leader of a process group, with its descendants, some of which may have left that group."""

    def __init__(self, leader: int) -> None:
        self._leader = leader
        self._members: set[psutil.Process] = set()
        self.update()

    def update(self) -> None:
        """Note the present descendants. Once the leader has died, they can no longer be traced to it."""
        with contextlib.suppress(psutil.Error):
            leader = psutil.Process(self._leader)
            self._members |= {leader, *leader.children(recursive=True)}

    def send(self, stop: signal.Signals) -> None:
        """Send a signal to the whole group and to every noted descendant, ignoring those that have ended."""
        with contextlib.suppress(OSError):
            os.killpg(self._leader, stop)
        for member in self._members:
            with contextlib.suppress(psutil.Error):
                member.send_signal(stop)

    def is_alive(self) -> bool:
        """Whether the leader or any noted descendant is still running. A zombie does not count."""
        for member in self._members:
            with contextlib.suppress(psutil.Error):
                if member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                    return True
        return False
