"""Turn a sweep's overrides into its jobs."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep, ValueType

from toolgauge.config.compose import composed_values, hydra_errors, task_named_in
from toolgauge.errors import InputError
from toolgauge.io.hashing import digest
from toolgauge.io.secrets import shown_url, without_secrets
from toolgauge.store.run_group import name_of

MAX_JOBS = 10_000
_UNLISTED = (ValueType.GLOB_CHOICE_SWEEP, ValueType.INTERVAL_SWEEP)


@dataclass(frozen=True)
class Job:
    """One run of a sweep: all its overrides, and the swept values that set it apart."""

    overrides: tuple[str, ...]
    swept: dict[str, str]

    @property
    def name(self) -> str:
        """The name of its folder."""
        return name_of(self.swept, "job")


def _swept_values(override: Override) -> list[str]:
    sweep = override.value()
    if isinstance(sweep, RangeSweep):
        span = (sweep.stop or 0) - (sweep.start or 0)
        if not sweep.step or abs(span / sweep.step) > MAX_JOBS:
            raise InputError(
                f"{override.input_line}: a range needs a step other than 0, and at most {MAX_JOBS:,} values."
            )
    return list(override.sweep_string_iterator())


def _as_shown(key: str, value: str) -> str:
    """Return a swept value for a job's name. A secret is hidden, and a short hash then tells the values apart."""
    if re.fullmatch(r"'.*'|\".*\"", value) and not value.isascii():
        value = value[1:-1]  # the quotes were added for Hydra
    hidden = without_secrets(shown_url(value) if key == "engine.base_url" else value, key)
    return value if hidden == value else f"{hidden} ({digest(value)[:6]})"


class _Choice(NamedTuple):
    """One value of an override."""

    override: str
    swept: dict[str, str]  # its key and its value as they are shown, or nothing if it is the same in every job


def _choices(override: Override) -> list[_Choice]:
    key = override.key_or_group
    if not override.is_sweep_override():
        return [_Choice(str(override.input_line), {})]
    if key == "out" or key.startswith("hydra") or override.value_type in _UNLISTED:
        raise InputError(
            f"{override.input_line} cannot be swept. Sweep a setting of the run, over a list or a range()."
        )
    return [
        _Choice(f"{override.get_key_element()}={value}", {key: _as_shown(key, value)})
        for value in _swept_values(override)
    ]


def _job_of(choices: Sequence[_Choice]) -> Job:
    swept: dict[str, str] = {}
    for choice in choices:
        swept |= choice.swept
    return Job(tuple(choice.override for choice in choices), swept)


def _expand(overrides: Sequence[str]) -> list[Job]:
    """Make a job of each combination of the swept values, in Hydra's order."""
    with hydra_errors(overrides):
        parsed = OverridesParser.create().parse_overrides(list(overrides))
    last_for_each_key = {override.get_key_element(): override for override in parsed}
    axes = [_choices(override) for override in last_for_each_key.values()]
    if math.prod(map(len, axes)) > MAX_JOBS:
        raise InputError(f"This sweep is over the limit of {MAX_JOBS:,} jobs. Sweep fewer values.")
    jobs = [_job_of(choices) for choices in itertools.product(*axes)]
    if not jobs or len({job.name for job in jobs}) < len(jobs):
        raise InputError("A swept setting needs one value or more, each of them once.")
    return jobs


def _without_other_tasks_settings(jobs: Sequence[Job]) -> list[Job]:
    """Give a task's settings only to the jobs that have it. Those of no job's task stay, to be refused."""

    @cache
    def tasks_chosen_by(groups: tuple[str, ...]) -> set[str]:
        return {name for name, settings in composed_values(groups)["task"].items() if "_target_" in settings}

    def tasks_of(job: Job) -> set[str]:
        choosing = ("task", "experiment", "hydra.searchpath")
        return tasks_chosen_by(tuple(word for word in job.overrides if word.partition("=")[0].lstrip("+") in choosing))

    if not any(task_named_in(word) for word in jobs[0].overrides):
        return list(jobs)
    in_the_sweep = {task for job in jobs for task in tasks_of(job)}
    narrowed = []
    for job in jobs:
        others = in_the_sweep - tasks_of(job)
        narrowed.append(Job(tuple(word for word in job.overrides if task_named_in(word) not in others), job.swept))
    return narrowed


def jobs_for(overrides: Sequence[str]) -> list[Job]:
    """Return a job for each combination of the swept values, each with only the overrides that apply to it."""
    return _without_other_tasks_settings(_expand(overrides))
