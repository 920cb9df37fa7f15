"""Keep what a new run would replace."""

import filecmp
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.io.files import expanded, is_locked, write_text
from toolgauge.io.hashing import digest, text_hash
from toolgauge.io.privacy import restrict
from toolgauge.store.metadata import RunRecord
from toolgauge.store.reader import StoredRun, open_run, own_run
from toolgauge.store.run_dir import EPISODES, EXAMPLES, OUTCOMES, OUTPUTS, RUN, SCORES, RunDir

RUNS = Path("runs")
_STAMP = "%Y%m%d-%H%M%S-"
_MOST_FILTERED = 0.02  # of a run's episodes


def new_folder(kind: str = "") -> Path:
    """Make a folder under runs/, named by the time and by the `kind` of run."""
    RUNS.mkdir(exist_ok=True)
    label = f"{kind}-" if kind else ""
    folder = RUNS / f"{time.strftime(_STAMP)}{label}{secrets.token_hex(3)}"
    folder.mkdir()
    return folder


def _point_at(link: Path, folder: Path) -> None:
    if link.exists() and not link.is_symlink():  # as an earlier release, or `out`, left it
        moved = link.with_name(f"{time.strftime(_STAMP, time.localtime(link.stat().st_mtime))}{link.name}")
        link.rename(moved)
        notice(f"What was in {link} is now in {moved}.")
    partial = link.with_name(f".{folder.name}.link")
    partial.symlink_to(folder.name)
    partial.replace(link)


def _unfinished_folder(mark: Path) -> Path | None:
    if not mark.is_file():
        return None
    folder = RunDir.at(RUNS / mark.read_text())
    is_free = folder.state.is_dir() and not is_locked(folder.state / "lock")
    return folder.root if is_free else None


@contextmanager
def run_folder(out: object, link: str, settings: object = None) -> Iterator[RunDir]:
    """Yield the folder that `out` names, or else a new one. runs/LINK leads to a new one once it holds results.

    After a block that failed, the same `settings` get the same folder, so that the run goes on where it stopped.
    """
    if out:
        yield RunDir.at(expanded(str(out)))
        return
    mark = RUNS / ".unfinished" / digest(link, settings)
    folder = _unfinished_folder(mark) or new_folder("" if link == "latest" else link)
    if settings:
        write_text(mark, folder.name)
    try:
        yield RunDir.at(folder)
        mark.unlink(missing_ok=True)
    finally:
        if any(path.name != ".toolgauge" for path in folder.iterdir()):
            _point_at(RUNS / link, folder)
        elif not (settings and (RunDir.at(folder).state / "attempt").exists()):
            shutil.rmtree(folder)
            mark.unlink(missing_ok=True)


def has_failed(record: RunRecord) -> bool:
    """Whether the server's errors cost it more episodes than its settings allow, or all of them."""
    errors = record.errors
    total = sum(record.episodes.values())
    if errors == total:
        return True
    # Running again cannot mend a prompt that the provider's filter refuses, so a few of those cost only their turns.
    filtered = record.episodes.get("filtered", 0)
    if filtered <= max(1, _MOST_FILTERED * total):
        errors -= filtered
    return errors / total > float(record.config["rollout"]["max_error_rate"])


def holds_whole_run(folder: RunDir) -> bool:
    """True if the folder holds a run that did not fail. A damaged run counts, since it may still be restored."""
    if not (folder / OUTCOMES).exists():
        return False
    with suppress(InputError):
        return not has_failed(own_run(folder).record)
    return True


def keep_copy(folder: RunDir, names: Sequence[str], known_by: str) -> None:
    """Copy these files of the folder to a place that is named by the content of one of them."""
    kept = folder.state / "replaced" / text_hash((folder / known_by).read_bytes())
    if not kept.exists():
        partial = kept.with_suffix(".partial")
        partial.mkdir(parents=True, exist_ok=True)
        restrict(partial)
        for name in names:
            if (folder / name).exists():
                (partial / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(folder / name, partial / name)
        partial.rename(kept)
    notice(f"The results that were in {folder.root} are kept in {kept}.")


def differs(folder: RunDir, draft: RunDir, name: str) -> bool:
    """True if the draft would add this file to the folder, or change it."""
    return not ((folder / name).exists() and filecmp.cmp(folder / name, draft / name, shallow=False))


def keep_whole_run(folder: RunDir) -> None:
    """Keep a copy of the folder's run, unless it failed."""
    if holds_whole_run(folder):
        keep_copy(folder, OUTPUTS, known_by=OUTCOMES)


def has_one_runs_files(folder: RunDir) -> bool:
    """True if the folder's files are all from one run. Between two DVC stages, a project has files of two."""
    if not (folder / OUTCOMES).exists():
        return False
    try:
        run: StoredRun = open_run(str(folder.root))
        return all(run.file(name) for name in (EXAMPLES, EPISODES, SCORES, RUN))
    except InputError:
        return False
