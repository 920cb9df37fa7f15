"""A bar on a terminal, and a line now and then in a log."""

import sys
import time
from datetime import timedelta

from toolgauge.console import notice
from toolgauge.records import SCORED, Episode

_WIDTH = 20


class Progress:
    def __init__(self, total: int) -> None:
        self.total, self.done, self.errors = total, 0, 0
        self._live = sys.stderr.isatty()
        self._every = 0.2 if self._live else 30.0
        self._drawn = False
        self.restart_clock()

    def restart_clock(self) -> None:
        """Leave the engine's start, and the episodes found in the journal, out of the rate."""
        self._started = self._shown = time.monotonic()
        self._base = self.done

    def count(self, episode: Episode) -> None:
        self.done += 1
        self.errors += episode.status not in SCORED
        self.show()

    def line(self) -> str:
        rate = (self.done - self._base) / max(time.monotonic() - self._started, 1e-9)
        left = timedelta(seconds=round((self.total - self.done) / rate)) if rate else "?"
        filled = _WIDTH * self.done // max(self.total, 1)
        return (
            f"[{'#' * filled:.<{_WIDTH}}] {self.done}/{self.total} episodes, "
            f"{rate:.2f}/s, {left} left, {self.errors} errors"
        )

    def show(self) -> None:
        if time.monotonic() - self._shown < self._every:
            return
        self._shown = time.monotonic()
        if self._live:
            self._drawn = True
            print(f"\r{self.line()}\x1b[K", end="", file=sys.stderr, flush=True)
        else:
            notice(self.line())

    def close(self) -> None:
        if self._drawn:
            print(f"\r{self.line()}\x1b[K", file=sys.stderr)
