"""A run's progress: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as rich
from rich.console import Console

from toolgauge.core.metric import counted
from toolgauge.core.records import SCORED, Episode
from toolgauge.io.console import is_quiet, notice

_LOG_EVERY_S = 30.0
_SLOW_RUN_S = 600  # a run with more than this left says so, once
_UPDATE_EVERY_S = 0.1  # so that a fast run does not pay for each episode


class Progress:
    """Counts finished episodes, and shows the count with the time that is left."""

    def __init__(self, bar: rich.Progress, total: int) -> None:
        self._bar = bar
        self._task = bar.add_task("", total=total, errors="")
        self._done = 0
        self._errors = 0
        self._updated = self._logged = self._started = time.monotonic()
        self._total = total
        self._done_at_start = 0
        self._concurrency = 1
        self._has_said_how_long = False

    def _errors_clause(self) -> str:
        """Return the words that follow the count of episodes. There are none until an episode ends in an error."""
        return f", with {counted(self._errors, 'error')}" if self._errors else ""

    def restart_clock(self, concurrency: int) -> None:
        """Leave the engine's start, and the episodes found in the journal, out of the rate."""
        self._bar.reset(self._task, completed=self._done, errors=self._errors_clause())
        self._logged = self._started = time.monotonic()
        self._done_at_start = self._done
        self._concurrency = concurrency

    def count(self, episode: Episode) -> None:
        """Count a finished episode, and redraw if the last drawing is old enough."""
        self._done += 1
        if episode.status not in SCORED:
            self._errors += 1
        if time.monotonic() - self._updated > _UPDATE_EVERY_S:
            self.show()

    def _seconds_left(self) -> float | None:
        """Estimate how long the rest of the run will take, or return None if it is too early to tell."""
        elapsed_s = self._updated - self._started
        timed = self._done - self._done_at_start
        # Episodes that run side by side end in a wave, so the first few would make the rate look too low.
        if elapsed_s < _LOG_EVERY_S or timed < self._concurrency:
            return None
        return (self._total - self._done) * elapsed_s / timed

    def _say_if_slow(self) -> None:
        """Tell the user, once, how to shorten a run that will take long."""
        left_s = self._seconds_left()
        if left_s and left_s > _SLOW_RUN_S and not self._has_said_how_long:
            self._has_said_how_long = True
            notice(
                f"At this rate the run will take about {left_s / 60:,.0f} more minutes. For a shorter one, "
                "press Ctrl-C and give fewer tasks or a smaller num_examples. The replies so far are kept."
            )

    def _log_line(self) -> None:
        self._logged = self._updated
        left_s = self._seconds_left()
        left = f", about {timedelta(seconds=round(left_s))} left" if left_s else ""
        notice(f"{self._done} of {self._total} episodes are done{self._errors_clause()}{left}.")

    def show(self) -> None:
        """Redraw the bar. Where there is no terminal, log a line if one is due."""
        self._updated = time.monotonic()
        self._bar.update(self._task, completed=self._done, errors=self._errors_clause())
        self._say_if_slow()
        if not self._bar.disable:
            self._bar.start()  # only now, so that it does not stand among the engine's messages
        elif self._updated - self._logged > _LOG_EVERY_S:
            self._log_line()


@contextmanager
def showing_progress(total: int) -> Iterator[Progress]:
    """Show the progress of `total` episodes on standard error, and clear the bar at the end."""
    bar = rich.Progress(
        rich.BarColumn(),
        rich.MofNCompleteColumn(),
        "episodes{task.fields[errors]},",
        rich.TimeRemainingColumn(),
        "left",
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=600,  # a slow engine may finish no episode in the usual 30 seconds
        disable=is_quiet.get() or not sys.stderr.isatty(),
    )
    try:
        yield Progress(bar, total)
    finally:
        if not bar.disable:
            bar.stop()
