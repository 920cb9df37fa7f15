"""The runs that make one result: a single run, or the jobs of a sweep that differ only in what they cover."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from toolgauge.errors import InputError
from toolgauge.io.console import excerpt
from toolgauge.io.hashing import digest
from toolgauge.store.metadata import SweepJob, SweepRecord
from toolgauge.store.reader import StoredRun, find_folder, open_run
from toolgauge.store.run_dir import SWEEP, RunDir
from toolgauge.store.stored_file import StoredFile

# Jobs that differ in these are parts of one result. Any other swept key makes things to compare.
_POOLED_KEYS = re.compile(r"seed|task|tool_mode|task\.[^.]+\.task_families")
_LONGEST_NAME = 120


@dataclass(frozen=True)
class RunGroup:
    """Runs that are pooled into one result."""

    name: str
    runs: tuple[StoredRun, ...]
    swept: dict[str, str] = field(default_factory=dict)  # what sets it apart from its sweep's other groups
    failed_jobs: tuple[str, ...] = ()

    @classmethod
    def of(cls, run: StoredRun) -> "RunGroup":
        """Make a group of one run."""
        return cls(run.name, (run,))

    @property
    def private_parts(self) -> list[Path]:
        """The paths whose permissions say who may read the runs' text."""
        return [part for run in self.runs for part in run.private_parts]


def name_of(swept: dict[str, str], if_none: str) -> str:
    """Name a job or a group by its swept values. The name is safe for a folder, and no two are the same."""
    wanted = ",".join(f"{key}={value}" for key, value in swept.items()) or if_none
    safe = re.sub(r"[^\w.,=-]+", "_", wanted)[:_LONGEST_NAME]
    return safe if safe == wanted else f"{safe}-{digest(wanted)[:6]}"


def compared_values(job: SweepJob) -> dict[str, str]:
    """Return the swept values that a job is compared by, without those that it is pooled over."""
    return {key: value for key, value in job.swept.items() if not _POOLED_KEYS.fullmatch(key)}


def group_name_of(job: SweepJob) -> str:
    """Return the name of the group that a job belongs to."""
    return name_of(compared_values(job), "all")


def groups_of(sweep: RunDir, jobs: Sequence[SweepJob]) -> list[RunGroup]:
    """Group a sweep's jobs, in the order of each group's first job. A group whose jobs all failed has no runs."""
    by_name: dict[str, list[SweepJob]] = {}
    for job in jobs:
        by_name.setdefault(group_name_of(job), []).append(job)
    return [
        RunGroup(
            name,
            runs=tuple(open_run(str(sweep / job.folder)) for job in group_jobs if not job.error),
            swept=compared_values(group_jobs[0]),
            failed_jobs=tuple(job.folder for job in group_jobs if job.error),
        )
        for name, group_jobs in by_name.items()
    ]


def jobs_of(sweep: RunDir) -> tuple[SweepJob, ...]:
    """Read a sweep's list of jobs."""
    return StoredFile.at(sweep / SWEEP).json(SweepRecord).jobs


def open_group(name: str) -> RunGroup:
    """Open a run, a sweep that compares nothing, or `SWEEP/NAME` for one of the things that a sweep compares."""
    folder = find_folder(name)
    parent = RunDir.at(folder.root.parent)
    if (folder / SWEEP).exists():
        groups = groups_of(folder, jobs_of(folder))
        if len(groups) > 1:
            names = excerpt(", ".join(f"{name}/{group.name}" for group in groups), 300)
            raise InputError(f"The sweep {name} compares {len(groups)} things. Name one of them: {names}.")
    elif (parent / SWEEP).exists():  # before a folder of that name, which an earlier sweep may have left
        groups = groups_of(parent, [job for job in jobs_of(parent) if group_name_of(job) == folder.root.name])
    else:
        groups = []
    if not groups:
        return RunGroup.of(open_run(name))
    (group,) = groups
    if group.failed_jobs:
        raise InputError(f"{name} is unfinished, since its job {group.failed_jobs[0]} failed. Run that sweep again.")
    return RunGroup(name, group.runs)
