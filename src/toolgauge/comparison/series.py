"""Three or more runs along an axis, such as the checkpoints of a training: which to ship, and where a skill broke."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from toolgauge.comparison.evidence import Change
from toolgauge.comparison.records import Part
from toolgauge.comparison.several import Entry
from toolgauge.core.metric import Metric

SIZE = "size"
_FEWEST_RUNS = 3
_PROGRESS = re.compile(r"(checkpoint|ckpt|step|iter|epoch|percent)[-_=]?(\d+(?:\.\d+)?)([km](?![a-z]))?", re.IGNORECASE)
_MULTIPLES = {"": 1, "k": 1_000, "m": 1_000_000}
_UNITS = {"epoch": "epoch", "percent": "percent of the training"}


@dataclass(frozen=True)
class Series:
    """Runs along one axis, each with its place on it."""

    axis: str  # SIZE, or the unit in which the training's progress is counted
    points: tuple[tuple[float, Entry], ...]  # from the least trained to the most, or from the largest to the smallest

    @property
    def baseline(self) -> Entry:
        """The run that the others are compared with."""
        return next(entry for _, entry in self.points if entry.result is None)

    def _with_gate(self, gate: str) -> list[Entry]:
        return [entry for _, entry in self.points if entry.result and entry.result.gate == gate]

    def _best_of(self, entries: Sequence[Entry]) -> Entry | None:
        """Return the smallest run, or the checkpoint with the largest gain. A tie goes to the less trained."""
        if self.axis == SIZE:
            return entries[-1] if entries else None
        gains = {entry.name: entry.result.success_change for entry in entries if entry.result}
        gaining = [entry for entry in entries if gains[entry.name] > 0]
        return max(gaining, key=lambda entry: gains[entry.name], default=None)

    @property
    def choice(self) -> Entry | None:
        """The run to ship. It must pass the gate, and a trained one must have gained."""
        return self._best_of(self._with_gate("pass"))

    @property
    def most_promising(self) -> Entry | None:
        """Of the undecided runs, the one that comes nearest to being shipped."""
        undecided = self._with_gate("undecided")
        return self._best_of(undecided[:1] if self.axis == SIZE else undecided)

    @property
    def breaks(self) -> list[tuple[Entry, list[Change]]]:
        """Each run at which a task or a family is first shown to be worse than in the baseline, with those losses."""
        seen: set[tuple[Part, Metric | None]] = set()
        found = []
        for _, entry in self.points:
            harms = entry.result.verdict.harms if entry.result else ()
            new = [harm for harm in harms if harm.part.task and (harm.part, harm.fault) not in seen]
            seen.update((harm.part, harm.fault) for harm in new)
            if new:
                found.append((entry, new))
        return found


def _progress_of(entry: Entry) -> tuple[str, float] | None:
    """Read the unit and the amount of training from the last folder of the run's name, or of its model's."""
    for name in (entry.name, *reversed(entry.side.metadata.subject.split(" + "))):
        if found := _PROGRESS.findall(PurePath(name).name):
            word, digits, multiple = found[-1]
            number = float(digits) * _MULTIPLES[multiple.lower()]
            return _UNITS.get(word.lower(), "step"), int(number) if number.is_integer() else number
    return None


def _along_training(entries: Sequence[Entry]) -> Series | None:
    first, *later = map(_progress_of, entries)
    known = [progress for progress in later if progress]
    if len(known) < len(later) or len({unit for unit, _ in known}) > 1:
        return None
    baseline_step = first[1] if first else 0  # it may be the untrained model
    steps = [baseline_step, *(number for _, number in known)]
    if len(set(steps)) < len(steps):
        return None
    return Series(known[0][0], tuple(sorted(zip(steps, entries, strict=True), key=lambda point: point[0])))


def _along_size(entries: Sequence[Entry]) -> Series | None:
    sizes = [entry.run.weights_bytes or 0 for entry in entries]
    if not all(sizes) or len(set(sizes)) < _FEWEST_RUNS:
        return None
    return Series(SIZE, tuple(sorted(zip(sizes, entries, strict=True), key=lambda point: -point[0])))


def series_of(entries: Sequence[Entry]) -> Series | None:
    """Return the runs as a series, or None unless they share a baseline, are compared by success, and have an axis."""
    results = [entry.result for entry in entries if entry.result]
    if len(entries) < _FEWEST_RUNS or len(results) != len(entries) - 1 or results[0].overall.metric.name != "success":
        return None
    return _along_training(entries) or _along_size(entries)
