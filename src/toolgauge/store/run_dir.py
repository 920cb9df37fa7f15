"""Where the files of a run lie."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from toolgauge.errors import InputError
from toolgauge.io.files import try_lock, write_text

EXAMPLES = "data/examples.parquet"
EPISODES = "data/episodes.parquet"
RECHECKS = "data/rechecks.parquet"
SCORES = "data/scores.parquet"
FINGERPRINTS = "data/fingerprints"
RUN = "reports/run.json"
TIMINGS = "reports/timings.parquet"
BASELINES = "reports/baselines.json"
AUDIT = "reports/routing_audit.json"
METRICS_TABLE = "reports/metrics.parquet"
METRICS = "reports/metrics.json"
EFFECTS = "reports/tool_effects.json"
BREAKDOWNS = "reports/breakdowns.json"
PLOT = "reports/success.csv"
REPORT = "reports/report.html"
OUTCOMES = "reports/outcomes.parquet"
SWEEP = "sweep.json"
SWEEP_TABLE = "sweep.parquet"
SWEEP_CSV = "sweep.csv"
SWEEP_REPORT = "report.html"

SWEEP_OUTPUTS = (SWEEP, SWEEP_TABLE, SWEEP_CSV, SWEEP_REPORT)
OUTPUTS = (
    *(EXAMPLES, EPISODES, RECHECKS, SCORES, RUN, TIMINGS, BASELINES, AUDIT),
    *(METRICS_TABLE, METRICS, EFFECTS, BREAKDOWNS, PLOT, REPORT, OUTCOMES),
)


@dataclass(frozen=True)
class RunDir:
    """A run's folder. `folder / NAME` is the path of one of its files."""

    root: Path
    state: Path  # the lock, the work in progress, and the mark of an unfinished run

    @classmethod
    def at(cls, root: Path) -> "RunDir":
        """Return the run folder at this path, which need not exist yet."""
        return cls(root, root / ".toolgauge")

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for this process, or refuse if another run is writing to it."""
        self.state.mkdir(parents=True, exist_ok=True)
        lock = try_lock(self.state / "lock")
        if lock is None:
            raise InputError(f"Another run is writing to {self.root}. Wait for it, or choose another `out`.")
        with lock:
            if not (self.state / ".gitignore").exists():
                write_text(self.state / ".gitignore", "*\n")
            self._publish()  # in case the last run was killed while it did so
            yield

    def newest(self, name: str) -> Path:
        """Return where to read a file. A finished run counts even before its files are moved into place."""
        finished = self.state / "finished" / name
        return finished if finished.exists() else self / name

    @contextmanager
    def draft(self) -> Iterator["RunDir"]:
        """Yield a folder to work in. Earlier results stay until the block has ended well, and are then replaced."""
        work = RunDir(self.state / "draft", self.state)
        shutil.rmtree(work.root, ignore_errors=True)
        try:
            yield work
            if (work / EPISODES).exists():
                (self / RECHECKS).unlink(missing_ok=True)  # the only file that the next run may lack
            # One rename finishes the run, so a crash leaves the old run or the new one, and never a mixture.
            work.root.rename(self.state / "finished")
            self._publish()
        finally:
            shutil.rmtree(work.root, ignore_errors=True)

    def _publish(self) -> None:
        finished = self.state / "finished"
        for name in (*OUTPUTS, *SWEEP_OUTPUTS):
            if (finished / name).exists():
                (self / name).parent.mkdir(exist_ok=True)
                shutil.move(finished / name, self / name)  # a copy, if data/ is a link to another disk
        shutil.rmtree(finished, ignore_errors=True)

    def attempt_journal(self, cache: Path) -> Path:
        """Return the journal for replies that may be reused to finish this run, but by no later run."""
        mark = self.state / "attempt"
        if not mark.exists():
            write_text(mark, secrets.token_hex(8))
        return cache / "unfinished" / f"{mark.read_text().strip()}.sqlite"

    def finish(self, cache: Path) -> None:
        """Delete the journal that only this run could use."""
        if (self.state / "attempt").exists():
            journal = self.attempt_journal(cache)
            (self.state / "attempt").unlink()
            for path in journal.parent.glob(f"{journal.name}*"):
                path.unlink(missing_ok=True)
