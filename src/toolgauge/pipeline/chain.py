"""Run one stage for DVC, or all of them in a row."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager

from toolgauge.errors import EngineError, InputError
from toolgauge.pipeline.setup import RunSetup
from toolgauge.store.ownership import check_run_folder
from toolgauge.store.reader import own_run
from toolgauge.store.run_dir import OUTCOMES, RunDir

STAGES = ("resolve", "generate", "rollout", "score", "baseline", "audit", "aggregate", "report")


def call_stage(name: str, setup: RunSetup, folder: RunDir) -> None:
    # Imported late, so that the first request does not wait for the statistics to load.
    getattr(importlib.import_module(f"{__package__}.stages.{name}"), name)(setup, folder)


def check_error_rate(setup: RunSetup, folder: RunDir) -> None:
    record, limit = own_run(folder).record, setup.config.rollout.max_error_rate
    counts = record.episodes
    errors, total = sum(counts[status] for status in record.first_errors), sum(counts.values())
    if errors / total > limit:
        kinds = "".join(f"\n  {counts[status]} {status}: {first}" for status, first in record.first_errors.items())
        raise EngineError(
            f"{errors} of {total} episodes failed through no fault of the model, which is above "
            f"rollout.max_error_rate={limit:g}.{kinds}\n"
            "Fix the cause and run again. Only these episodes are sent to the model again."
        )


def check_scored(folder: RunDir) -> None:
    """A script would take exit code 0 for a measured success."""
    success = own_run(folder).file(OUTCOMES).table(["success"])["success"]
    if success.null_count == len(success):
        raise InputError(
            "No turn has an expected reply, so the run shows only whether calls were valid. Give the cases an `expect`."
        )


def run_stage(name: str, setup: RunSetup, folder: RunDir) -> None:
    with folder.locked():
        call_stage(name, setup, folder)
        if name == "rollout":
            # Failing here keeps DVC from taking a run with holes in it as up to date.
            check_error_rate(setup, folder)
            folder.finish(setup.config.rollout.cache)


@contextmanager
def drafting(setup: RunSetup, folder: RunDir) -> Iterator[RunDir]:
    """A draft of a whole run, once all that can be refused early has been checked."""
    audit = setup.config.audit
    check_run_folder(folder)
    if audit.enabled and (audit.prompts or audit.catalog):
        from toolgauge.pipeline.stages.audit import check_inputs

        check_inputs(audit)
    _ = setup.engine  # a missing program or checkpoint is refused before a folder is made
    with folder.locked(), folder.draft() as draft:
        yield draft


def run_all(setup: RunSetup, folder: RunDir) -> None:
    """Only DVC needs the fingerprints, so this leaves out `resolve`."""
    with drafting(setup, folder) as draft:
        for name in STAGES[1:]:
            call_stage(name, setup, draft)
