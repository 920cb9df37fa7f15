"""Find a run by name: a folder, a git revision or a DVC experiment."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolgauge.errors import InputError
from toolgauge.files import write_bytes
from toolgauge.folder import OUTCOMES, RUN, SWEEP, Folder


def _git(*words: str) -> bytes | None:
    if not shutil.which("git"):
        return None
    done = subprocess.run(["git", *words], capture_output=True, check=False)
    return done.stdout if done.returncode == 0 else None


def _commit(name: str) -> str | None:
    found = _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return found.decode().strip() if found else None


def _experiment(name: str) -> str | None:
    """DVC keeps an experiment as refs/exps/<the commit that it started from, split in two>/<name>."""
    refs = (_git("for-each-ref", "--format=%(refname)", "refs/exps") or b"").decode().split()
    named = [ref for ref in refs if ref.split("/", 4)[4:] == [name]]
    on_head = [ref for ref in named if "".join(ref.split("/")[2:4]) == _commit("HEAD")]
    if len(named) > 1 and not on_head:
        raise InputError(f"Several experiments are named {name}. Give one of: {', '.join(named)}.")
    return _commit((on_head or named)[0]) if named else None


@contextmanager
def find_run(name: str) -> Iterator[Folder]:
    folder = Folder.at(Path("." if name == "workspace" else name).expanduser())
    if (folder / OUTCOMES).exists():
        yield folder
        return
    if (folder / SWEEP).exists():
        raise InputError(f"{name} is a sweep. Compare two of the run folders inside it.")
    commit = _commit(name) or _experiment(name)
    if commit is None:
        raise InputError(f"{name} is not a finished run folder, a git revision or a DVC experiment. Check the name.")
    with tempfile.TemporaryDirectory() as scratch:
        for file in (OUTCOMES, RUN):
            if content := _git("cat-file", "blob", f"{commit}:./{file}"):
                write_bytes(Path(scratch, file), content)
            elif file == OUTCOMES:
                raise InputError(f"{name} has no {OUTCOMES} under this folder. Commit reports/ after `dvc repro`.")
        yield Folder.at(Path(scratch))
