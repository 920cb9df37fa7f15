"""`toolgauge run -m`: Hydra launches the jobs; this checks them first and gathers them after."""

import itertools
import logging
import math
import os
import re
import secrets
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, RangeSweep, ValueType
from msgspec import Struct
from omegaconf import DictConfig

from toolgauge.config.compose import compose_config, conf_dir, from_hydra, hydra_errors, search_path
from toolgauge.config.schema import Config, recorded
from toolgauge.core.bound_task import project_on_path
from toolgauge.core.resources import Resources
from toolgauge.engines.lease import claiming, lease_folder
from toolgauge.errors import INTERNAL_ERROR, InputError, ToolgaugeError, explain, install_hint
from toolgauge.io.console import notice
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
from toolgauge.store.stored_file import StoredFile

Form = Literal["summary", "all", "json"]
MAX_JOBS = 10_000
_UNLISTED = (ValueType.GLOB_CHOICE_SWEEP, ValueType.INTERVAL_SWEEP)
# Swept outermost, so that the jobs of one engine follow each other.
_ENGINE_KEYS = re.compile(r"experiment|model|engine|sampling\.temperature")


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


def _run_hydra(task: Callable[[DictConfig], None], flags: Sequence[str], overrides: Sequence[str]) -> None:
    def job(composed: DictConfig) -> None:
        task(composed)

    # Hydra reads the command line itself, and exits on an error unless it is told to raise.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    given, sys.argv = sys.argv, ["toolgauge", *flags, *search_path(), *overrides]
    try:
        with hydra_errors(overrides):
            hydra.main(str(conf_dir()), "config", version_base="1.3")(job)()
    finally:
        sys.argv = given


def describe(flags: Sequence[str], overrides: Sequence[str]) -> None:
    """Let Hydra answer its own --cfg or --info."""
    root = logging.getLogger()
    level, handlers = root.level, root.handlers[:]
    try:
        _run_hydra(lambda _: None, flags, overrides)
    finally:  # Hydra prints through the root logger, and leaves it printing every debug line
        root.setLevel(level)
        root.handlers[:] = handlers


def launch(task: Callable[[DictConfig], None], overrides: Sequence[str], scratch: Path) -> None:
    """Run `task` for each job of a Hydra multirun. Hydra's own files go to `scratch`."""
    quiet = [f"hydra.sweep.dir='{scratch}'", "hydra.sweep.subdir=.", "hydra.output_subdir=null"]
    quiet += ["hydra/job_logging=none", "hydra/hydra_logging=none"]
    for word in overrides:
        if re.match(r"\+*hydra[./](sweep|run\.|mode|job\.chdir)", word):
            raise InputError(f"{word} has no effect here. List the values to sweep, and place the jobs with `out`.")
    _run_hydra(task, ["--multirun"], [*quiet, *_launcher_overrides(overrides), *overrides])


@dataclass(frozen=True)
class Job:
    overrides: tuple[str, ...]
    swept: dict[str, str]

    @property
    def name(self) -> str:
        wanted = ",".join(f"{key}={value}" for key, value in self.swept.items()) or "job"
        safe = re.sub(r"[^\w.,=-]+", "_", wanted)[:120]
        return safe if safe == wanted else f"{safe}-{digest(wanted)[:6]}"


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


def _expand(overrides: Sequence[str]) -> tuple[list[str], list[Job]]:
    """The overrides in the order to give to Hydra, and the jobs that it will make of them."""
    with hydra_errors(overrides):
        given = {each.get_key_element(): each for each in OverridesParser.create().parse_overrides(list(overrides))}
    ordered = sorted(given.values(), key=lambda each: not _ENGINE_KEYS.match(each.key_or_group))
    axes: list[list[tuple[str, dict[str, str]]]] = []
    for each in ordered:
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
    return [str(each.input_line) for each in ordered], jobs


class _Outcome(Struct, frozen=True):
    """How a job ended. It goes through the shared folder, as no launcher returns it."""

    sweep: str  # a token, since the folder may hold the outcome of an earlier sweep
    error: str | None = None
    exit_code: int = 0


def _run_job(
    names: Sequence[str], out: Path, home: Path, leases: Path, token: str, resources: Resources, composed: DictConfig
) -> None:
    """Runs in the launcher's worker."""
    number = HydraConfig.get().job.num
    folder, outcome = RunDir.at(out / names[number]), _Outcome(token)
    notice(f"\nJob {number + 1} of {len(names)}: {names[number]}")
    with suppress(OSError):
        os.chdir(home)  # relative paths mean what they meant to the user, where the node has that folder
    try:
        # The sweep closes its own resources. A launcher with workers sends each a copy, which only the job can close.
        closing_a_copy = resources if resources.is_a_copy else nullcontext()
        with project_on_path(), claiming(leases, number) as lease, closing_a_copy:
            setup = RunSetup(from_hydra(composed), resources, lease, names[number])
            run_all(setup, folder)
        check_error_rate(folder)
        check_scored(folder)
    except (ToolgaugeError, OSError) as error:
        outcome = _Outcome(token, *explain(error))
        notice(f"Job {names[number]} failed: {outcome.error}")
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
    ordered, jobs = _expand(overrides)
    configs = [checked_setup(compose_config(job.overrides), resources).config for job in jobs]
    with run_folder(configs[0].out, "sweep", list(map(recorded, configs))) as sweep:
        _run_jobs(ordered, jobs, configs, sweep, form, resources)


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
    ordered: Sequence[str],
    jobs: Sequence[Job],
    configs: Sequence[Config],
    sweep: RunDir,
    form: Form,
    resources: Resources,
) -> None:
    check_sweep_folder(sweep, [job.name for job in jobs])
    token = secrets.token_hex(8)

    with sweep.locked():
        with lease_folder() as leases:
            names = [job.name for job in jobs]
            task = partial(_run_job, names, sweep.root.absolute(), Path.cwd(), leases, token, resources)
            launch(task, ordered, scratch=leases)
        records = [_finished(job, sweep, token) for job in jobs]
        _gather(sweep, records, form)
        if failed := [record for record in records if record.error]:
            notice(f"toolgauge: {len(failed)} of {len(jobs)} jobs failed. Run the same command again to finish them.")
            raise _JobsFailed(max(record.exit_code for record in failed))
        # Only now, so that a sweep that is run again after a failure asks for nothing twice.
        for job, config in zip(jobs, configs, strict=True):
            RunDir.at(sweep / job.name).finish(config.rollout.cache)
