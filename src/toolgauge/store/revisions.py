"""The files of a run that lives in a git revision or a DVC experiment."""

import shutil
import subprocess
import tempfile
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from toolgauge.errors import InputError
from toolgauge.io.files import write_bytes
from toolgauge.io.hashing import digest
from toolgauge.io.yaml import YamlFile
from toolgauge.store.stored_file import StoredFile


def _git(*words: str, code: int = 0) -> bytes | None:
    """Run git, and return its output. Return None if git is missing, or does not exit with `code`."""
    if not shutil.which("git"):
        return None
    done = subprocess.run(["git", *words], capture_output=True, check=False)
    return done.stdout if done.returncode == code else None


def belongs_in_git(path: Path) -> bool:
    """True if the path lies in this repository, and is not ignored."""
    return _git("check-ignore", "--quiet", "--", str(path), code=1) is not None


def is_tracked(path: Path) -> bool:
    """Whether git tracks the file, or every file of the folder, in the repository of the current folder."""
    wanted = ("--", f":(literal){path.resolve()}")
    return bool(_git("ls-files", *wanted)) and _git("ls-files", "--others", *wanted) == b""


def _commit(name: str) -> str | None:
    found = _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
    return found.decode().strip() if found else None


def _experiment(name: str) -> str | None:
    """Find a DVC experiment's commit. Its ref is refs/exps/<the commit that it started from, split in two>/<name>."""
    refs = (_git("for-each-ref", "--format=%(refname)", "refs/exps") or b"").decode().split()
    named = [ref for ref in refs if ref.split("/", 4)[4:] == [name]]
    on_head = [ref for ref in named if "".join(ref.split("/")[2:4]) == _commit("HEAD")]
    if len(named) > 1 and not on_head:
        raise InputError(f"Several experiments are named {name}. Give one of: {', '.join(named)}.")
    return _commit((on_head or named)[0]) if named else None


def find_commit(name: str) -> str | None:
    """Return the commit of a git revision or of a DVC experiment, or None if there is neither."""
    return _commit(name) or _experiment(name)


class Revision:
    """The files of one commit. Each is fetched when first needed, from git or from DVC's cache."""

    def __init__(self, name: str, commit: str) -> None:
        self._name = name
        self._commit = commit
        self._scratch = Path(tempfile.mkdtemp(prefix="toolgauge-revision-"))
        weakref.finalize(self, shutil.rmtree, self._scratch, ignore_errors=True)
        self._project = Path.cwd()

    def _copy(self, name: str) -> Path:
        """Return where a file's copy goes: inside the scratch folder, even if its name leads out of the project."""
        return self._scratch / digest(name) / Path(name).name.replace("..", "_")

    def _from_git(self, name: str) -> bool:
        content = _git("-C", str(self._project), "cat-file", "--filters", f"{self._commit}:./{name}")
        if content is not None:
            write_bytes(self._copy(name), content)
        return content is not None

    @cached_property
    def _dvc_outputs(self) -> set[str]:
        """The files that DVC tracks. DVC takes a second to import, so it is asked only for these."""
        paths: set[str] = set()
        if self._from_git("dvc.lock"):
            match YamlFile(self._copy("dvc.lock")).values:
                case {"stages": dict(stages)}:
                    for stage in stages.values():
                        paths.update(output["path"] for output in stage.get("outs", ()))
        return paths

    def _from_dvc(self, name: str) -> None:
        from dvc.api import DVCFileSystem
        from dvc.exceptions import DvcException
        from dvc.repo import Repo

        path = self._copy(name)
        path.parent.mkdir(exist_ok=True)
        # With no remote, a file that is not in the cache is missing, and nothing is downloaded unasked.
        settings = {"core": {"remote": ""}}
        # Given only a revision, DVCFileSystem would look for the project at the root of the git repository.
        with (
            suppress(DvcException, FileNotFoundError),
            Repo(str(self._project), config=settings) as project,
        ):
            within = self._project.resolve().relative_to(Path(project.root_dir).resolve())  # if it joined a larger one
            with project.switch(self._commit):
                DVCFileSystem(project).get_file(f"/{(within / name).as_posix()}", str(path))

    def locate(self, name: str) -> StoredFile:
        """Fetch a file, and return its copy. The copy does not exist if the revision lacks the file."""
        path = self._copy(name)
        if not path.exists() and not self._from_git(name) and name in self._dvc_outputs:
            self._from_dvc(name)
        return StoredFile(path, f"{self._name}:{name}")
