"""`toolgauge run -m`: Hydra launches the jobs; this checks them first and gathers them after."""

import itertools
import logging
import math
import os
import re
import secrets
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep, ValueType
from hydra.types import RunMode
from msgspec import Struct
from omegaconf import DictConfig

from toolgauge.config.compose import (
    compose_config,
    composed_values,
    conf_dir,
    hydra_errors,
    hydra_on,
    search_path,
    task_named_in,
)
from toolgauge.config.schema import Config, recorded
from toolgauge.core.bound_task import project_on_path
from toolgauge.core.resources import Resources
from toolgauge.engines.lease import claiming, lease_folder
from toolgauge.errors import INTERNAL_ERROR, InputError, ToolgaugeError, explain, install_hint
from toolgauge.io.console import notice, notices_to_the_log
from toolgauge.io.files import write_json
from toolgauge.io.hashing import digest
from toolgauge.io.privacy import as_private_as
from toolgauge.io.secrets import shown_url, without_secrets
from toolgauge.pipeline.chain import check_error_rate, check_scored, run_all
from toolgauge.pipeline.setup import RunSetup, checked_setup
from toolgauge.store.history import differs, keep_copy, run_folder
from toolgauge.store.metadata import SweepJob
from toolgauge.store.ownership import check_sweep_folder
from toolgauge.store.run_dir import EPISODES, SWEEP_OUTPUTS, SWEEP_REPORT, SWEEP_TABLE, RunDir
from toolgauge.store.run_group import name_of
from toolgauge.store.stored_file import StoredFile

Form = Literal["summary", "all", "json"]
MAX_JOBS = 10_000
_UNLISTED = (ValueType.GLOB_CHOICE_SWEEP, ValueType.INTERVAL_SWEEP)


def check_launcher(overrides: Sequence[str]) -> None:
    for name in ("joblib", "ray"):
        if f"hydra/launcher={name}" in overrides and not (
            find_spec("hydra_plugins") and find_spec(f"hydra_plugins.hydra_{name}_launcher")
        ):
            raise InputError(f"The {name} launcher is not installed. {install_hint(name)}")


def _launcher_overrides(overrides: Sequence[str]) -> list[str]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if "hydra/launcher=ray" not in overrides:
        return []
    # Ray would end a worker after each job that reserves a GPU, and the node's engine with it.
    keep_workers = [] if any("max_calls" in word for word in overrides) else ["++hydra.launcher.ray.remote.max_calls=0"]
    if "RAY_ADDRESS" in os.environ or any("ray.init.address" in word for word in overrides):
        # The launcher would ask for an object store of its own, which Ray refuses on a cluster that exists.
        return [*keep_workers, "++hydra.launcher.ray.init.object_store_memory=null"]
    # A cluster that we start is for this machine alone, and Ray would listen on the network.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    local = {"address": "local", "_node_ip_address": "127.0.0.1", "include_dashboard": "false"}
    return [*keep_workers, *(f"++hydra.launcher.ray.init.{key}={value}" for key, value in local.items())]


@contextmanager
def _hydra(overrides: Sequence[str]) -> Iterator[Any]:
    """Hydra's own object. Its decorator would read the command line, with a parser that Python 3.14 refuses."""
    with hydra_errors(overrides), hydra_on(conf_dir()):
        yield GlobalHydra.instance().hydra


def describe(
    overrides: Sequence[str], *, cfg: str | None, package: str | None, info: str | None, resolve: bool
) -> None:
    """Let Hydra answer its own --cfg or --info."""
    if cfg and info:
        raise InputError("Give either --cfg or --info.")
    root = logging.getLogger()
    level, handlers = root.level, root.handlers[:]
    try:
        with _hydra(overrides) as hydra:
            if cfg:
                hydra.show_cfg("config", [*search_path(), *overrides], cfg, package, resolve)
            else:
                hydra.show_info(info, "config", [*search_path(), *overrides])
    finally:  # Hydra prints through the root logger, and leaves it printing every debug line
        root.setLevel(level)
        root.handlers[:] = handlers


def _refuse_hydras_own_folders(overrides: Sequence[str]) -> None:
    for word in overrides:
        if re.match(r"\+*hydra[./](sweep|run\.|mode|job\.chdir)", word):
            raise InputError(f"{word} has no effect here. List the values to sweep, and place the jobs with `out`.")


def _may_choose_a_launcher(overrides: Sequence[str]) -> bool:
    """The command line may choose one or add callbacks, and so may a file in conf/."""
    with _hydra(overrides) as hydra:
        settings = hydra.compose_config("config", [*search_path(), *overrides], RunMode.RUN).hydra
    return bool(settings.callbacks) or not settings.launcher._target_.endswith(".BasicLauncher")


def _run_numbered_job(task: Callable[[int], None], composed: DictConfig) -> None:
    task(composed.job)


def launch(task: Callable[[int], None], count: int, overrides: Sequence[str], scratch: Path) -> None:
    """Have Hydra's launcher run `task` so many times. `overrides` choose the launcher, whose files go to `scratch`."""
    if not _may_choose_a_launcher(overrides):  # Hydra's own would compose every job again, only to run it here
        for number in range(count):
            task(number)
        return
    quiet = [f"hydra.sweep.dir='{scratch}'", "hydra.sweep.subdir=.", "hydra.output_subdir=null"]
    quiet += ["hydra/job_logging=none", "hydra/hydra_logging=none", "hydra.mode=MULTIRUN"]
    words = [*search_path(), *quiet, *_launcher_overrides(overrides), *overrides, f"+job=range({count})"]
    with _hydra(overrides) as hydra:
        hydra.multirun("config", partial(_run_numbered_job, task), words)


@dataclass(frozen=True)
class Job:
    overrides: tuple[str, ...]
    swept: dict[str, str]

    @property
    def name(self) -> str:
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
    value = value[1:-1] if re.fullmatch(r"'.*'|\".*\"", value) and not value.isascii() else value
    hidden = without_secrets(shown_url(value) if key == "engine.base_url" else value, key)
    return value if hidden == value else f"{hidden} ({digest(value)[:6]})"


def _expand(overrides: Sequence[str]) -> list[Job]:
    """Make a job of each combination of the swept values, in Hydra's order."""
    with hydra_errors(overrides):
        given = {each.get_key_element(): each for each in OverridesParser.create().parse_overrides(list(overrides))}
    axes: list[list[tuple[str, dict[str, str]]]] = []
    for each in given.values():
        key, line = each.key_or_group, str(each.input_line)
        if not each.is_sweep_override():
            axes.append([(line, {})])
        elif key == "out" or key.startswith("hydra") or each.value_type in _UNLISTED:
            raise InputError(f"{line} cannot be swept. Sweep a setting of the run, over a list or a range().")
        else:
            values = _swept_values(each)
            axes.append([(f"{each.get_key_element()}={value}", {key: _as_shown(key, value)}) for value in values])
    if math.prod(map(len, axes)) > MAX_JOBS:
        raise InputError(f"This sweep is over the limit of {MAX_JOBS:,} jobs. Sweep fewer values.")
    jobs = [
        Job(tuple(line for line, _ in choice), {key: value for _, swept in choice for key, value in swept.items()})
        for choice in itertools.product(*axes)
    ]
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


class _PlannedJob(NamedTuple):
    name: str
    config: Config
    adapters: tuple[str, ...]  # of all the jobs that share its server


def _server_of(setup: RunSetup) -> str | None:
    """None where this machine cannot tell, as when the engine is only on a cluster's nodes, or the job will fail."""
    try:
        with notices_to_the_log():
            return setup.engine.server_identity
    except ToolgaugeError:
        return None


def _in_running_order(jobs: Sequence[Job], setups: Sequence[RunSetup]) -> list[_PlannedJob]:
    """The jobs that can share a server follow each other, so that each server starts once."""
    by_server: dict[str, list[tuple[Job, Config]]] = defaultdict(list)
    for job, setup in zip(jobs, setups, strict=True):
        config = setup.config
        server = None if config.engine.base_url else _server_of(setup)
        by_server[server or digest(config.engine, config.model)].append((job, config))
    planned = []
    for sharing in by_server.values():
        adapters = tuple(dict.fromkeys(config.model.lora for _, config in sharing if config.model.lora))
        planned += [_PlannedJob(job.name, config, adapters) for job, config in sharing]
    return planned


class _Outcome(Struct, frozen=True):
    """How a job ended. It goes through the shared folder, as no launcher returns it."""

    sweep: str  # a token, since the folder may hold the outcome of an earlier sweep
    error: str | None = None
    exit_code: int = 0


def _run_job(
    planned: Sequence[_PlannedJob],
    out: Path,
    home: Path,
    leases: Path,
    token: str,
    resources: Resources,
    number: int,
) -> None:
    """Runs in the launcher's worker."""
    job = planned[number]
    folder = RunDir.at(out / job.name)
    outcome = _Outcome(token)
    notice(f"\nJob {number + 1} of {len(planned)}: {job.name}")
    with suppress(OSError):
        os.chdir(home)  # relative paths mean what they meant to the user, where the node has that folder
    try:
        # The sweep closes its own resources. A launcher with workers sends each a copy, which only the job can close.
        closing_a_copy = resources if resources.is_a_copy else nullcontext()
        with project_on_path(), claiming(leases, number, job.adapters) as lease, closing_a_copy:
            setup = RunSetup(job.config, resources, lease, job.name)
            run_all(setup, folder)
        check_error_rate(folder)
        check_scored(folder)
    except (ToolgaugeError, OSError) as error:
        outcome = _Outcome(token, *explain(error))
        notice(f"Job {job.name} failed: {outcome.error}")
    except Exception as error:  # a bug in one job must not cost the others
        outcome = _Outcome(token, repr(error), INTERNAL_ERROR)
        notice(traceback.format_exc())
    write_json(folder.state / "job.json", outcome)


def _finished(job: Job, sweep: RunDir, token: str) -> SweepJob:
    with suppress(InputError):
        outcome = StoredFile.at(RunDir.at(sweep / job.name).state / "job.json").json(_Outcome)
        if outcome.sweep == token:
            return SweepJob(job.name, job.swept, outcome.error, outcome.exit_code)
    return SweepJob(job.name, job.swept, "It did not report back. Is `out` on a disk that every node shares?", 3)


@dataclass
class _JobsFailed(Exception):
    exit_code: int


def run_sweep(overrides: Sequence[str], form: Form) -> int:
    check_launcher(overrides)
    try:
        with Resources() as resources:
            _run_sweep(overrides, form, resources)
    except _JobsFailed as failure:
        return failure.exit_code
    return 0


def _run_sweep(overrides: Sequence[str], form: Form, resources: Resources) -> None:
    _refuse_hydras_own_folders(overrides)
    jobs = _expand(overrides)
    jobs = _without_other_tasks_settings(jobs)
    setups = [checked_setup(compose_config(job.overrides), resources) for job in jobs]
    configs = [setup.config for setup in setups]
    with run_folder(configs[0].out, "sweep", list(map(recorded, configs))) as sweep:
        _run_jobs(jobs, setups, sweep, form, resources)


def _gather(sweep: RunDir, records: list[SweepJob], form: Form) -> None:
    from toolgauge.report.comparison.jobs import Sweep, print_sweep, write_sweep

    gathered = Sweep(sweep, records)
    done = [sweep / record.folder / EPISODES for record in records if not record.error]
    with as_private_as(done), sweep.draft() as draft:
        write_sweep(gathered, draft)
        if (sweep / SWEEP_TABLE).exists() and differs(sweep, draft, SWEEP_TABLE):
            keep_copy(sweep, SWEEP_OUTPUTS, known_by=SWEEP_TABLE)
    print_sweep(gathered, form)
    notice(f"The sweep's page is {sweep / SWEEP_REPORT}.")


def _run_jobs(
    jobs: Sequence[Job],
    setups: Sequence[RunSetup],
    sweep: RunDir,
    form: Form,
    resources: Resources,
) -> None:
    check_sweep_folder(sweep, [job.name for job in jobs])
    token = secrets.token_hex(8)

    with sweep.locked():
        with lease_folder() as leases:
            planned = _in_running_order(jobs, setups)
            task = partial(_run_job, planned, sweep.root.absolute(), Path.cwd(), leases, token, resources)
            launch(task, len(jobs), jobs[0].overrides, scratch=leases)
        records = [_finished(job, sweep, token) for job in jobs]
        _gather(sweep, records, form)
        if failed := [record for record in records if record.error]:
            notice(f"toolgauge: {len(failed)} of {len(jobs)} jobs failed. Run the same command again to finish them.")
            raise _JobsFailed(max(record.exit_code for record in failed))
        # Only now, so that a sweep that is run again after a failure asks for nothing twice.
        for job in planned:
            RunDir.at(sweep / job.name).finish(job.config.rollout.cache)
