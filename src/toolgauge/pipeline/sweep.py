"""`toolgauge run -m`: Hydra launches the jobs; this checks them first and gathers them after."""

import os
import secrets
import traceback
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from toolgauge.config.compose import compose_config
from toolgauge.config.schema import Config
from toolgauge.config.values import recorded
from toolgauge.core.bound_task import project_on_path
from toolgauge.core.resources import Resources
from toolgauge.engines.lease import claiming, lease_folder
from toolgauge.errors import INTERNAL_ERROR, InputError, ToolgaugeError, explain
from toolgauge.io.console import notice, notices_to_the_log
from toolgauge.io.files import write_json
from toolgauge.io.hashing import digest
from toolgauge.io.privacy import as_private_as
from toolgauge.pipeline.chain import check_error_rate, check_scored, run_all
from toolgauge.pipeline.launching import check_launcher, launch, refuse_hydras_own_folders
from toolgauge.pipeline.setup import RunSetup, checked_setup
from toolgauge.pipeline.sweep_jobs import Job, jobs_for
from toolgauge.store.history import differs, keep_copy, run_folder
from toolgauge.store.metadata import SweepJob
from toolgauge.store.ownership import check_sweep_folder
from toolgauge.store.run_dir import EPISODES, SWEEP_OUTPUTS, SWEEP_REPORT, SWEEP_TABLE, RunDir
from toolgauge.store.stored_file import StoredFile

Form = Literal["summary", "all", "json"]


class _PlannedJob(NamedTuple):
    name: str
    config: Config
    adapters: tuple[str, ...]  # of all the jobs that share its server


def _server_of(setup: RunSetup) -> str | None:
    """Identify the server that a job needs. Return None if this machine cannot tell, as on a cluster."""
    try:
        with notices_to_the_log():
            return setup.engine.server_identity
    except ToolgaugeError:
        return None


def _in_running_order(jobs: Sequence[Job], setups: Sequence[RunSetup]) -> list[_PlannedJob]:
    """Put the jobs that can share a server one after another, so that each server starts once."""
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


class _JobOutcome(Struct, frozen=True):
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
    """Run one job, in the launcher's worker, and leave its outcome in its folder."""
    job = planned[number]
    folder = RunDir.at(out / job.name)
    outcome = _JobOutcome(token)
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
        outcome = _JobOutcome(token, *explain(error))
        notice(f"Job {job.name} failed: {outcome.error}")
    except Exception as error:  # a bug in one job must not cost the others
        outcome = _JobOutcome(token, repr(error), INTERNAL_ERROR)
        notice(traceback.format_exc())
    write_json(folder.state / "job.json", outcome)


def _finished(job: Job, sweep: RunDir, token: str) -> SweepJob:
    with suppress(InputError):
        outcome = StoredFile.at(RunDir.at(sweep / job.name).state / "job.json").json(_JobOutcome)
        if outcome.sweep == token:
            return SweepJob(job.name, job.swept, outcome.error, outcome.exit_code)
    return SweepJob(job.name, job.swept, "It did not report back. Is `out` on a disk that every node shares?", 3)


@dataclass
class _JobsFailed(Exception):
    exit_code: int


def run_sweep(overrides: Sequence[str], form: Form) -> int:
    """Check every job, run them, and print the sweep's table. Return the exit code."""
    check_launcher(overrides)
    try:
        with Resources() as resources:
            _run_sweep(overrides, form, resources)
    except _JobsFailed as failure:
        return failure.exit_code
    return 0


def _run_sweep(overrides: Sequence[str], form: Form, resources: Resources) -> None:
    refuse_hydras_own_folders(overrides)
    jobs = jobs_for(overrides)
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
