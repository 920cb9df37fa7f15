"""Several runs as one side of a comparison."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import pandas as pd

from toolgauge.comparison.side import TURN, Side, load_side, success_of
from toolgauge.store.metadata import RunRecord
from toolgauge.store.run_group import RunGroup


def _pooled_record(sides: Sequence[Side]) -> RunRecord | None:
    """Merge the runs' records: the first one, with the seeds and tasks of all, and the sums of their counts."""
    records = [side.record for side in sides if side.record]
    if len(records) < len(sides):
        return None
    counts = (
        "replies_after_5xx",
        "replies_from_journal",
        "replies_with_calls",
        "calls_left_as_text",
        "unverified_replies",
    )
    totals = {name: sum(getattr(record.traffic, name) for record in records) for name in counts}
    first = records[0]
    seeds: set[int] = set()
    tasks = {}
    for side, record in zip(sides, records, strict=True):
        seeds.update(map(int, side.turns["seed"].unique()))
        tasks.update(record.config["task"])
    config = first.config | {"seed": sorted(seeds), "task": tasks}
    return msgspec.structs.replace(first, config=config, traffic=msgspec.structs.replace(first.traffic, **totals))


def load_group(group: RunGroup, metric: str) -> Side:
    """Read one run, or several jobs of a sweep, as one side of a comparison."""
    sides = [load_side(run, metric) for run in group.runs]
    first = sides[0]
    if len(sides) == 1:
        return replace(first, name=group.name, failed_jobs=group.failed_jobs)
    # A task that has only one tool mode runs the same examples in the job of every mode.
    turns = pd.concat([side.turns for side in sides]).drop_duplicates(TURN, ignore_index=True)
    tasks = {name: task for side in sides for name, task in side.metadata.tasks.items()}
    return Side(
        name=group.name,
        metadata=msgspec.structs.replace(first.metadata, tasks=tasks),
        turns=turns,
        size=sum(side.size for side in sides),
        errors=sum(side.errors for side in sides),
        truncated=sum(side.truncated for side in sides),
        success=success_of(turns),
        stale=next((side.stale for side in sides if side.stale), None),
        failed_jobs=group.failed_jobs,
        is_pooled=True,
        record=_pooled_record(sides),
        concurrencies=tuple(sorted({value for side in sides for value in side.concurrencies})),
    )
