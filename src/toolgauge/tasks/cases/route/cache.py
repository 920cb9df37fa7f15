"""A cache of the states that routes leave, so that a later run need not play them again.

An entry holds for as long as nothing that it depends on has changed.
"""

import hashlib
import shutil
from contextlib import suppress
from datetime import date
from pathlib import Path

import msgspec

from toolgauge.io.files import default_cache, write_bytes
from toolgauge.io.hashing import digest
from toolgauge.tasks.cases.case import RouteCase
from toolgauge.tasks.cases.file.live import LiveFile
from toolgauge.toolboxes.live.state import Outcome

_OUR_CODE = ("toolboxes/live", "tasks/cases")


def _stamp(path: Path) -> tuple[str, int, int] | None:
    """Return a file's path, size and time of change, or None if it cannot be read.

    This stands in for a hash where there is too much to read, as with installed code.
    """
    with suppress(OSError):
        status = path.stat()
        return str(path), status.st_size, status.st_mtime_ns
    return None


def _content(path: Path) -> tuple[str, str]:
    """Return a path with a hash of its bytes, or for a folder of the names in it.

    The names count because an empty folder or a link is a part of the state too.
    """
    if path.is_dir():
        return str(path), digest(sorted((str(inner), str(inner.resolve())) for inner in path.rglob("*")))
    return str(path), hashlib.sha256(path.read_bytes()).hexdigest()


def _dependencies(file: LiveFile) -> str:
    """Hash all that a route's outcome depends on besides the route: the config, the workspace and the code."""
    # Importing the package to find its folder would put all of its code into this task's fingerprint.
    package_folder = Path(__file__).parents[3]
    toolgauge_files: list[Path] = []
    for folder in _OUR_CODE:
        toolgauge_files += (package_folder / folder).rglob("*.py")
    toolgauge_files.sort()
    servers = [(server.command, server.env, server.cwd, server.functions) for server in file.config.servers]
    git_files = sorted(file.config.workspace.source.glob(".git/**/*")) if file.config.workspace else []
    return digest(
        msgspec.to_builtins(file.written),
        sorted(file.config.read_only_tools),
        servers,
        file.listing.listed,
        list(map(_content, file.named_files)),
        list(map(_stamp, (*toolgauge_files, *file.listing.installed_files, *git_files))),
    )


class RehearsalCache:
    """Saves and loads the outcomes of one case file's routes.

    Nothing is kept for tools whose state lies outside a workspace. Nothing is kept past midnight, since tools write the
    date.
    """

    def __init__(self, file: LiveFile) -> None:
        config = file.config
        is_self_contained = config.workspace is not None and config.is_confined and not config.lock_names
        self._dependencies = _dependencies(file) if is_self_contained else None
        self._folder = default_cache() / "rehearsals" / date.today().isoformat()

    def _path(self, case: RouteCase) -> Path:
        return self._folder / f"{digest(self._dependencies, msgspec.to_builtins(case.routes), case.rules.exact)}.json"

    def load(self, case: RouteCase) -> tuple[Outcome, ...] | None:
        """Return the saved outcome of each of the case's turns, or None if there is no valid entry."""
        if self._dependencies:
            with suppress(OSError, msgspec.DecodeError):
                return msgspec.json.decode(self._path(case).read_bytes(), type=tuple[Outcome, ...])
        return None

    def save(self, case: RouteCase, outcomes: tuple[Outcome, ...]) -> None:
        """Save the outcome of each of the case's turns. The first save of a day removes earlier days."""
        if not self._dependencies:
            return
        if not self._folder.exists():
            shutil.rmtree(self._folder.parent, ignore_errors=True)  # earlier days
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds the workspace's data
        write_bytes(self._path(case), msgspec.json.encode(outcomes))
