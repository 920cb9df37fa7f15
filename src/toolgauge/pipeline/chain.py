"""Run one stage for DVC, or all of them in a row, without losing the results that are there."""

import importlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from toolgauge.core.records import SCORED
from toolgauge.errors import EngineError, InputError
from toolgauge.io.privacy import as_private_as, is_restricting, restrict
from toolgauge.pipeline.setup import RunSetup
from toolgauge.pipeline.upstream import dvc_root
from toolgauge.store import history
from toolgauge.store.ownership import check_run_folder
from toolgauge.store.reader import own_run
from toolgauge.store.rows import episode_from
from toolgauge.store.run_dir import EPISODES, EXAMPLES, OUTCOMES, SCORES, RunDir

STAGES = ("resolve", "generate", "rollout", "score", "baseline", "audit", "aggregate", "report")
# The stages that can make a project's last run unreadable, each with what it reads and what it writes.
_REPLACING = {
    "generate": ((), EXAMPLES),
    "rollout": ((EXAMPLES,), EPISODES),
    "score": ((EXAMPLES, EPISODES), SCORES),
}
_FOLDERS_OF_A_PROJECT = ("data", "reports")


def call_stage(name: str, setup: RunSetup, folder: RunDir) -> None:
    """Import a stage's module, and call its function."""
    # Imported late, so that the first request does not wait for the statistics to load.
    getattr(importlib.import_module(f"{__package__}.stages.{name}"), name)(setup, folder)


def _failure(folder: RunDir) -> str | None:
    """Say why the run counts as failed, or return None if it does not."""
    run = own_run(folder)
    record = run.record
    if not history.has_failed(record):
        return None
    first_errors: dict[str, str | None] = {}
    for episode in run.file(EPISODES).rows(episode_from):
        if episode.status not in SCORED:
            first_errors.setdefault(episode.status, episode.turns[-1].error)
    total = sum(record.episodes.values())
    limit = record.config["rollout"]["max_error_rate"]
    beyond = f", which is above rollout.max_error_rate={limit:g}" if limit < 1 else ""
    lines = [f"{record.errors} of {total} episodes failed through no fault of the model{beyond}."]
    lines += [f"  {record.episodes[status]} {status}: {error}" for status, error in first_errors.items()]
    return "\n".join([*lines, "Fix the cause and run again. Only these episodes are sent to the model again."])


def check_error_rate(folder: RunDir) -> None:
    """Fail if the server's errors cost the run more episodes than its settings allow."""
    if failure := _failure(folder):
        raise EngineError(failure)


def check_scored(folder: RunDir) -> None:
    """Fail if no turn has a score, since a script would take exit code 0 for a measured success."""
    success = own_run(folder).file(OUTCOMES).table(["success"])["success"]
    if success.null_count == len(success):
        raise InputError(
            "No turn that got a reply has an expected one, so the run shows only whether calls were valid. "
            "Give the cases an `expect`."
        )


def _spare_whole_run(folder: RunDir, draft: RunDir) -> None:
    """Set a failed draft aside, and fail, if it would replace a whole run."""
    if history.holds_whole_run(folder) and (failure := _failure(draft)):
        failed = folder.state / "failed"
        shutil.rmtree(failed, ignore_errors=True)
        draft.root.rename(failed)
        raise EngineError(
            f"{failure}\nThe results in {folder.root} are left as they were. This attempt is in {failed}."
        )


def _dvc_cache() -> list[Path]:
    """Find DVC's cache, which is in a folder above if this project is part of a larger one."""
    root = dvc_root(Path())
    return [root / ".dvc/cache"] if root else []


def restrict_project(other_folders: Sequence[Path] = ()) -> None:
    """Make a project's folders private, since DVC gives the files that it caches permissions of its own."""
    for path in (*map(Path, _FOLDERS_OF_A_PROJECT), *other_folders, *_dvc_cache()):
        if path.parent.is_dir():
            path.mkdir(exist_ok=True)
            restrict(path)


def _run_replacing_stage(name: str, setup: RunSetup, folder: RunDir) -> None:
    inputs, output = _REPLACING[name]
    with folder.draft() as draft:
        links = [draft / source for source in inputs]
        for source, link in zip(inputs, links, strict=True):
            own_run(folder).file(source).schema  # noqa: B018 (a missing or damaged one is refused under its own name)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to((folder / source).absolute())
        call_stage(name, setup, draft)
        for link in links:
            link.unlink()
        if name == "rollout":
            _spare_whole_run(folder, draft)
        if history.differs(folder, draft, output) and history.has_one_runs_files(folder):
            history.keep_whole_run(folder)


def run_stage(name: str, setup: RunSetup, folder: RunDir) -> None:
    """Run one stage of a project, as DVC asks."""
    # The other stages read no file of the user's, and would take long to bind the tasks just to list them.
    sources = setup.user_files if name in ("resolve", "generate") else [folder / "data"]
    with folder.locked(), as_private_as(sources):
        if is_restricting():
            restrict_project()
        if name in _REPLACING:
            _run_replacing_stage(name, setup, folder)
        else:
            call_stage(name, setup, folder)
        if name == "rollout":
            # Failing here keeps DVC from taking a run with holes in it as up to date.
            check_error_rate(folder)
            folder.finish(setup.config.rollout.cache)


@contextmanager
def drafting(setup: RunSetup, folder: RunDir) -> Iterator[RunDir]:
    """Check all that can be refused early, and then yield a draft folder for a whole run."""
    audit = setup.config.audit
    check_run_folder(folder)
    if audit.enabled and (audit.prompts or audit.catalog):
        from toolgauge.pipeline.audit_inputs import check_inputs

        check_inputs(audit)
    _ = setup.engine  # a missing program or checkpoint is refused before a folder is made
    with as_private_as(setup.user_files), folder.locked(), folder.draft() as draft:
        yield draft
        _spare_whole_run(folder, draft)
        if history.differs(folder, draft, OUTCOMES):
            history.keep_whole_run(folder)


def run_all(setup: RunSetup, folder: RunDir) -> None:
    """Run every stage but `resolve`, whose fingerprints only DVC needs."""
    with drafting(setup, folder) as draft:
        for name in STAGES[1:]:
            call_stage(name, setup, draft)
