"""The user's folder or archive, and the copies of it that tools work on."""

import hashlib
import os
import re
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from toolgauge.errors import InputError
from toolgauge.io.console import excerpt
from toolgauge.toolboxes.live.scratch import Scratch

WORKSPACE_VARIABLE = "${workspace}"
SHOWN_PATH = "/workspace"  # what the model sees in place of a copy's path, so that its requests repeat
MAX_ENTRIES = 10_000
MAX_BYTES = 100 << 20
# This matches in /workspace/a.md and file:///workspace, and not in /workspaces, /workspace.md or /srv/workspace.
_SHOWN_PATH_IN_TEXT = re.compile(rf"(?:(?<![\w./~-])|(?<=file://)|(?<=\\n)){SHOWN_PATH}(?![\w-]|\.\w)")


class FileEntry(NamedTuple):
    """A file, folder or link in a workspace, with its bytes or the link's target.

    The kind `bytes` is a file that is too large to read, whose content is then a hash, or a pipe or socket, which has
    none.
    """

    kind: Literal["folder", "link", "file", "bytes"]
    content: bytes = b""


Entry = FileEntry


class _Stamp(NamedTuple):
    """A file's size and time of change, which differ whenever the file has been written to."""

    path: Path
    size: int
    changed_ns: int


def _stamp(path: Path, status: os.stat_result) -> _Stamp:
    return _Stamp(path, status.st_size, status.st_ctime_ns)


def with_real_path(text: str, copy: Path) -> str:
    """Replace /workspace in a text of the model's with the real path of the episode's copy."""
    return _SHOWN_PATH_IN_TEXT.sub(lambda _: str(copy), text)


def _walk(folder: Path, *, with_git: bool = True) -> Iterator[tuple[Path, os.stat_result]]:
    """Everything in a folder, in order. It follows no link."""
    for path in sorted(folder.iterdir()):
        if path.name == ".git" and not with_git:
            continue
        status = path.lstat()
        yield path, status
        if stat.S_ISDIR(status.st_mode):
            yield from _walk(path, with_git=with_git)


def _entry(path: Path, status: os.stat_result) -> FileEntry:
    if stat.S_ISLNK(status.st_mode):
        return FileEntry("link", os.fsencode(path.readlink()))
    if stat.S_ISDIR(status.st_mode):
        return FileEntry("folder")
    if not stat.S_ISREG(status.st_mode):  # a pipe or a socket, which has nothing to read
        return FileEntry("bytes")
    if status.st_size <= MAX_BYTES:
        return FileEntry("file", path.read_bytes())
    with path.open("rb") as large:
        return FileEntry("bytes", hashlib.file_digest(large, "sha256").digest())


def files_in(folder: Path, original: Mapping[str, FileEntry]) -> dict[str, FileEntry]:
    """Read every entry in a folder, by its path. `.git` is left out, since even a read rewrites its index.

    An entry that equals the `original` is that very object, so that all episodes hold one copy of it between them.
    """
    if not folder.is_dir():  # a tool may have removed it
        return {}
    files = {}
    for path, status in _walk(folder, with_git=False):
        name = str(path.relative_to(folder))
        entry = _entry(path, status)
        files[name] = original[name] if original.get(name) == entry else entry
    return files


def _check_size(source: Path, sizes: Iterable[int]) -> None:
    """Raise InputError if a workspace with files of these sizes is too large to copy for each episode."""
    total = 0
    for count, size in enumerate(sizes, 1):
        total += size
        if count > MAX_ENTRIES or total > MAX_BYTES:
            raise InputError(
                f"{source} is over the limit of {MAX_ENTRIES:,} files or {MAX_BYTES >> 20} MiB, and each episode would "
                "copy it. Keep only what the cases need."
            )


def _unpack_member(packed: tarfile.TarFile, member: tarfile.TarInfo, folder: Path, archive: Path) -> None:
    """Unpack one member of a tar archive, and refuse a device or a path that leads out of the folder.

    `tarfile` has a safe filter of its own only from Python 3.11.4, and Debian 12 has 3.11.2.
    """
    target = Path(os.path.realpath(folder / member.name))
    if member.isdev() or not target.is_relative_to(folder):
        raise InputError(
            f"{archive} cannot be unpacked safely, because of {excerpt(member.name)}. Pack it without that."
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    if member.isdir():
        target.mkdir(exist_ok=True)
    elif member.issym():
        target.symlink_to(member.linkname)
    elif content := packed.extractfile(member):
        target.write_bytes(content.read())
        target.chmod(0o755 if member.mode & stat.S_IXUSR else 0o644)


def _unpack(archive: Path, folder: Path) -> None:
    """Unpack a zip or tar archive into the folder. Raises InputError if it is damaged or too large."""
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                _check_size(archive, (member.file_size for member in zipped.infolist()))
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as packed:
                _check_size(archive, (member.size for member in packed))
                for member in packed:
                    _unpack_member(packed, member, folder, archive)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, KeyError, FileExistsError):
        raise InputError(f"{archive} is neither a folder nor a complete tar or zip archive. Pack it again.") from None


def _leads_out(link: Path, folder: Path) -> bool:
    """Whether the link leads out of the folder now, or would do so in a copy that lies elsewhere."""
    target = Path(os.path.normpath(link.parent.relative_to(folder) / link.readlink()))
    leaves_a_copy = target.is_absolute() or target.parts[:1] == ("..",)
    return leaves_a_copy or not Path(os.path.realpath(link)).is_relative_to(folder)


def _check_can_be_copied(source: Path, folder: Path) -> None:
    """Raise InputError for what cannot be copied safely, such as a link that leads out of the folder.

    A copy that leads back to the user's files would let a tool write to them.
    """
    for path, status in _walk(folder):
        name = f"{path.relative_to(folder)} in {source}"
        if stat.S_ISLNK(status.st_mode):
            if _leads_out(path, folder):
                raise InputError(
                    f"{name} is a link that leads out of a copy of the workspace. "
                    "Replace it with the file, or make it relative."
                )
        elif path.name == ".git" and not path.is_dir():
            raise InputError(f"{name} points to another repository, which a tool would change. Use a full clone.")
        elif not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
            raise InputError(f"{name} is neither a file nor a folder, and cannot be copied. Remove it.")


class Workspace:
    """The user's folder or archive, checked and ready to be copied for each episode."""

    def __init__(self, source: Path, scratch: Scratch) -> None:
        self.source = source.resolve()
        if source.is_dir():
            _check_size(source, (status.st_size for _, status in _walk(source)))
            self._folder = self.source
        else:
            self._folder = scratch.new_folder() / "unpacked"
            self._folder.mkdir()
            _unpack(source, self._folder)
        _check_can_be_copied(source, self._folder)
        self._stamps = self._read_stamps()

    def _read_stamps(self) -> list[_Stamp]:
        """Return a stamp for each file in the user's folder, or for the archive."""
        if not self.source.is_dir():
            return [_stamp(self.source, self.source.stat())]
        entries = _walk(self.source, with_git=False)
        return [_stamp(path, status) for path, status in entries if not stat.S_ISDIR(status.st_mode)]

    @property
    def files(self) -> list[Path]:
        """The folder or the archive, and every file in the folder."""
        inside = [stamp.path for stamp in self._stamps if stamp.path != self.source and stamp.path.is_file()]
        return [self.source, *inside]

    def check_unchanged(self) -> None:
        """Raise InputError if any of the user's own files has changed since the workspace was opened."""
        changed = set(self._stamps) ^ set(self._read_stamps())
        if changed:
            raise InputError(
                f"{min(changed).path} changed during the run. If you did not edit it, a tool works on the workspace "
                "itself and not on its copy: restore the file, and give the tool its paths through "
                f"{WORKSPACE_VARIABLE}."
            )

    @cached_property
    def entries(self) -> dict[str, FileEntry]:
        """What each copy starts with, by path."""
        return files_in(self._folder, {})

    def copy_to(self, copy: Path) -> None:
        """Copy the workspace to this path, which must not exist yet."""
        shutil.copytree(self._folder, copy, symlinks=True)
