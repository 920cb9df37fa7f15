"""Several runs at once: each one's success by task and family, and its comparison with a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from toolgauge.comparison.evidence import Change
from toolgauge.comparison.pairing import pair
from toolgauge.comparison.pooling import load_group
from toolgauge.comparison.records import ALL_TASKS, Part, Rule
from toolgauge.comparison.result import ComparedRun, ComparisonResult, compare, compared_run
from toolgauge.comparison.side import Side, parts_of, success_of
from toolgauge.stats.figure import Figure
from toolgauge.store.run_group import RunGroup


@dataclass(frozen=True)
class Entry:
    """One of the runs that are compared, or a sweep's jobs that are pooled into one."""

    group: RunGroup
    side: Side
    result: ComparisonResult | None  # None for a baseline

    @property
    def name(self) -> str:
        """The name under which reports show it."""
        return self.side.name

    @cached_property
    def run(self) -> ComparedRun:
        """Its own figures."""
        return self.result.b if self.result else compared_run(self.side)

    @cached_property
    def successes(self) -> dict[Part, Figure | None]:
        """Its success rate in each part. A run that stopped early has none, as it was not asked a fair sample."""
        turns = self.side.turns
        parts = parts_of(turns, list(self.side.metadata.tasks))
        if self.side.stopped_early:
            return dict.fromkeys(parts)
        successes = {part: success_of(turns.iloc[positions]) for part, positions in parts.items()}
        return successes | {ALL_TASKS: self.side.success}

    @cached_property
    def _changes(self) -> dict[Part, Change]:
        changes = self.result.verdict.changes if self.result else ()
        return {change.part: change for change in changes if not change.fault}

    def change_in(self, part: Part) -> Change | None:
        """Return its paired change from the baseline in one part. A task's only family has that task's change."""
        if not self.result or part not in self.successes:
            return None
        if part == ALL_TASKS:
            return self.result.overall
        if part in self._changes:
            return self._changes[part]
        detail = self.result.details.get(part.row)
        is_only_family = detail is not None and detail.families == (part.family,)
        return self._changes.get(part.row) if is_only_family else None


def against_first(groups: Sequence[RunGroup], rule: Rule, metric: str) -> list[Entry]:
    """Compare each later one with the first, and refuse one that shares no example with it."""
    first = Entry(groups[0], load_group(groups[0], metric), None)
    entries = [first]
    for group in groups[1:]:
        side = load_group(group, metric)
        entries.append(Entry(group, side, compare(pair(first.side, side, metric), rule, (first.group, group))))
    return entries


def against_first_that_pairs(groups: Sequence[RunGroup]) -> Iterator[Entry]:
    """Compare each group with the first baseline that shares its examples. One with none becomes a baseline."""
    baselines: list[Side] = []
    for group in groups:
        side = load_group(group, "success")
        candidates = (pair(baseline, side, "success") for baseline in baselines)
        pairs = next((pairs for pairs in candidates if pairs.has_values), None)
        if pairs is None:
            baselines.append(side)
        yield Entry(group, side, compare(pairs, Rule()) if pairs else None)


def results_of(entries: Sequence[Entry]) -> list[ComparisonResult]:
    """Return the comparison of each entry that is not a baseline."""
    return [entry.result for entry in entries if entry.result]


def parts_in(entries: Sequence[Entry]) -> list[Part]:
    """Return every part that any entry has: all tasks, and then each task followed by its families."""
    parts = dict.fromkeys(part for entry in entries for part in entry.successes)
    rows = list(dict.fromkeys(part.row for part in parts))
    return sorted(parts, key=lambda part: rows.index(part.row))
