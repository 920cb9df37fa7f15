"""Refuse to write a run over files that are the user's own."""

from collections.abc import Sequence
from contextlib import suppress

from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.store.metadata import SweepRecord
from toolgauge.store.run_dir import EPISODES, EXAMPLES, OUTCOMES, OUTPUTS, RUN, SCORES, SWEEP, SWEEP_OUTPUTS, RunDir
from toolgauge.store.stored_file import StoredFile


def _holds_a_run(folder: RunDir) -> bool:
    """True if any one file shows that toolgauge wrote it, so that a damaged run can be made again."""
    for name in (OUTCOMES, EXAMPLES, EPISODES, SCORES):
        with suppress(InputError):
            return bool(StoredFile.at(folder.newest(name)).schema)
    with suppress(InputError):
        return "toolgauge" in StoredFile.at(folder.newest(RUN)).json(Json)
    return False


def _refuse(folder: RunDir, taken: Sequence[str]) -> InputError:
    return InputError(
        f"{folder.root} has {', '.join(taken)}, and is not a toolgauge run, so nothing was overwritten. "
        "Choose another `out`, or move those files away."
    )


def check_run_folder(folder: RunDir) -> None:
    """Refuse a folder in which a run would overwrite a sweep, or files that are not toolgauge's."""
    if _holds_a_sweep(folder):
        raise InputError(f"{folder.root} holds a sweep. Choose another `out`.")
    taken = [name for name in (*OUTPUTS, SWEEP) if (folder / name).exists()]
    if taken and not _holds_a_run(folder):
        raise _refuse(folder, taken)


def _holds_a_sweep(folder: RunDir) -> bool:
    with suppress(InputError):
        return bool(StoredFile.at(folder / SWEEP).json(SweepRecord))
    return False


def check_sweep_folder(folder: RunDir, jobs: Sequence[str]) -> None:
    """Refuse a folder in which a sweep or its jobs would overwrite a run, or files that are not toolgauge's."""
    if (folder / OUTCOMES).exists():
        raise InputError(f"{folder.root} holds a single run. Choose another `out` for the sweep.")
    taken = [name for name in SWEEP_OUTPUTS if (folder / name).exists()]
    if taken and not _holds_a_sweep(folder):
        raise _refuse(folder, taken)
    for name in jobs:
        check_run_folder(RunDir.at(folder / name))
