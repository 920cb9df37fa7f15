"""The user's folder or archive, and the copies of it that tools work on."""

import hashlib
import os
import re
import shutil
import stat
import tarfile
import weakref
import zipfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from toolgauge.errors import InputError
from toolgauge.toolboxes.live.janitor import clear_away, new_folder

VARIABLE = "${workspace}"
SHOWN_PATH = "/workspace"  # what the model sees, so that its requests repeat
MAX_ENTRIES, MAX_BYTES = 10_000, 100 << 20
_LARGEST_READ = 1 << 20


class Entry(NamedTuple):
    kind: str  # folder, link, file, or bytes for a file that is too large to read
    content: bytes = b""


def _entries(folder: Path, *, with_git: bool = True) -> Iterator[tuple[Path, os.stat_result]]:
    for path in sorted(folder.iterdir()):
        if with_git or path.name != ".git":
            yield path, (found := path.lstat())
            if stat.S_ISDIR(found.st_mode):
                yield from _entries(path, with_git=with_git)


def _entry(path: Path, found: os.stat_result) -> Entry:
    if stat.S_ISLNK(found.st_mode):
        return Entry("link", os.fsencode(path.readlink()))
    if not stat.S_ISREG(found.st_mode):
        return Entry("folder" if stat.S_ISDIR(found.st_mode) else "bytes")
    if found.st_size <= _LARGEST_READ:
        return Entry("file", path.read_bytes())
    with path.open("rb") as large:
        return Entry("bytes", hashlib.file_digest(large, "sha256").digest())


def snapshot(copy: Path) -> dict[str, Entry]:
    """Without `.git`, whose index even a read rewrites."""
    entries = _entries(copy, with_git=False) if copy.is_dir() else ()
    return {str(path.relative_to(copy)): _entry(path, found) for path, found in entries}


def whole_path(path: str) -> re.Pattern[str]:
    """Matches it in `PATH/a.md` and `file://PATH`, and not in `PATHs`, `PATH.md` or `/srvPATH`."""
    return re.compile(rf"(?:(?<![\w./~-])|(?<=file://)|(?<=\\n)){re.escape(path)}(?![\w-]|\.\w)")


def _check_size(source: Path, sizes: Iterator[int]) -> None:
    total = 0
    for count, size in enumerate(sizes, 1):
        if count > MAX_ENTRIES or (total := total + size) > MAX_BYTES:
            raise InputError(
                f"{source} is over the limit of {MAX_ENTRIES:,} files or {MAX_BYTES >> 20} MiB, and each episode would "
                "copy it. Keep only what the cases need."
            )


def _unpack(archive: Path, folder: Path) -> None:
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                _check_size(archive, (each.file_size for each in zipped.infolist()))
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as packed:
                _check_size(archive, (each.size for each in packed))
                packed.extractall(folder, filter="data")
    except tarfile.FilterError as error:
        raise InputError(f"{archive} cannot be unpacked safely: {error}. Pack it without that.") from None
    except (tarfile.TarError, zipfile.BadZipFile, EOFError):
        raise InputError(f"{archive} is neither a folder nor a whole tar or zip archive. Pack it again.") from None


def _check_contents(source: Path, folder: Path) -> None:
    """A copy that leads back to the user's files would let a tool write to them."""
    for path, found in _entries(folder):
        name = f"{path.relative_to(folder)} in {source}"
        if stat.S_ISLNK(found.st_mode):
            target = Path(os.path.normpath(path.parent.relative_to(folder) / path.readlink()))
            is_inside = Path(os.path.realpath(path)).is_relative_to(folder)
            if target.is_absolute() or target.parts[:1] == ("..",) or not is_inside:
                raise InputError(f"{name} is a link that leads out of a copy. Put the file there, or make it relative.")
        elif path.name == ".git" and not path.is_dir():
            raise InputError(f"{name} points to another repository, which a tool would change. Use a full clone.")
        elif not (stat.S_ISREG(found.st_mode) or stat.S_ISDIR(found.st_mode)):
            raise InputError(f"{name} is neither a file nor a folder, and cannot be copied. Remove it.")


class Workspace:
    def __init__(self, source: Path) -> None:
        self.source = self._original = source.resolve()
        if source.is_dir():
            _check_size(source, (found.st_size for _, found in _entries(source)))
        else:
            weakref.finalize(self, clear_away, folder := new_folder(), {}).atexit = False
            self._original = folder / "unpacked"
            self._original.mkdir()
            _unpack(source, self._original)
        _check_contents(source, self._original)
        self._stamps = self._stamps_now()

    def _stamps_now(self) -> list[tuple[Path, int, int]]:
        entries = _entries(self.source, with_git=False) if self.source.is_dir() else [(self.source, self.source.stat())]
        return [(path, found.st_size, found.st_ctime_ns) for path, found in entries if not stat.S_ISDIR(found.st_mode)]

    @property
    def files(self) -> list[Path]:
        return [self.source, *(path for path, *_ in self._stamps if path != self.source and path.is_file())]

    def check_unchanged(self) -> None:
        if changed := set(self._stamps) ^ set(self._stamps_now()):
            raise InputError(
                f"{min(changed)[0]} changed during the run. If you did not edit it, a tool works on the workspace "
                f"itself and not on its copy: restore the file, and give the tool its paths through {VARIABLE}."
            )

    @cached_property
    def _contents(self) -> bytes:
        return b"\0".join(os.fsencode(name) + b"\0" + each.content for name, each in snapshot(self._original).items())

    def holds(self, text: str) -> bool:
        return text.encode(errors="replace") in self._contents

    def copy_to(self, copy: Path) -> None:
        shutil.copytree(self._original, copy, symlinks=True)
