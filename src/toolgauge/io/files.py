"""Find, write and lock files, so that a crash or a second run never leaves half of one."""

import fcntl
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from toolgauge.io.privacy import is_restricting, restrict

_PACKAGE_FOLDER = Path(__file__).parents[1].resolve()
_LIBRARY_FOLDER = Path(sys.prefix).resolve() / "lib"


def expanded(name: str | os.PathLike[str]) -> Path:
    """Return the path with `~` written out. Unlike Path.expanduser, this never raises."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def is_file(path: Path) -> bool:
    """Whether the path is a file. Unlike Path.is_file, this never raises, even for a name that is too long."""
    return os.path.isfile(path)  # noqa: PTH113


def is_installed(path: Path) -> bool:
    """Whether the file is part of toolgauge or of another package, and so not the user's own."""
    resolved = path.resolve()
    return resolved.is_relative_to(_PACKAGE_FOLDER) or resolved.is_relative_to(_LIBRARY_FOLDER)


def default_cache() -> Path:
    """Return the cache folder: `$TOOLGAUGE_CACHE_DIR`, or `toolgauge` under `$XDG_CACHE_HOME` or `~/.cache`."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "toolgauge")
    return expanded(os.environ.get("TOOLGAUGE_CACHE_DIR") or usual).absolute()


def places_of(name: str | os.PathLike[str]) -> list[Path]:
    """Return the places that a path from the user may mean, in the order in which to try them.

    DVC runs a queued or temporary experiment in a copy of the project without its untracked files,
    and names the project itself in DVC_ROOT.
    """
    path = expanded(name)
    project = os.environ.get("DVC_ROOT")
    return [path, Path(project) / path] if project else [path]


def user_path(name: str | os.PathLike[str]) -> Path:
    """Return the first of `places_of(name)` that exists, or the first of them if none does."""
    places = places_of(name)
    existing = list(filter(os.path.exists, places))  # Unlike Path.exists, this never raises.
    return existing[0] if existing else places[0]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` in one step unless the block raises."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        if is_restricting():
            partial.touch()
            restrict(partial)
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file in one step, making its folder if needed."""
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    """Write a file as UTF-8 in one step, making its folder if needed."""
    write_bytes(path, text.encode())


def _on_one_line(value: object) -> str:
    return json.dumps(value, sort_keys=True, allow_nan=False, ensure_ascii=False)


def _indented(value: object, levels: int, indent: str = "") -> str:
    """Return JSON in which the objects of the first `levels` levels have one member on each line."""
    if not isinstance(value, dict) or not value or levels == 0:
        return _on_one_line(value)
    inner_indent = indent + "  "
    members = []
    for key in sorted(value):
        member = _indented(value[key], levels - 1, inner_indent)
        members.append(f"{inner_indent}{_on_one_line(key)}: {member}")
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def write_json(path: Path, value: object, levels: int = 9) -> None:
    """Write a record or plain values as JSON with sorted keys, in one step.

    Whatever lies deeper than `levels` stays on one line, so that a file of many figures makes a short diff.
    """
    write_text(path, _indented(msgspec.to_builtins(value, str_keys=True), levels) + "\n")


def try_lock(path: Path, *, shared: bool = False) -> IO[str] | None:
    """Lock `path` until the returned file is closed or this process dies. Return None if the lock is taken."""
    handle = path.open("a+")
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(handle, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        handle.close()
        return None
    return handle


def wait_for_lock(path: Path, *, shared: bool = False) -> IO[str]:
    """Wait until `path` is free, and lock it until the returned file is closed or this process dies."""
    handle = path.open("a+")
    fcntl.flock(handle, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
    return handle


def is_locked(path: Path, *, shared: bool = False) -> bool:
    """Whether `try_lock` would fail now."""
    handle = try_lock(path, shared=shared)
    if handle:
        handle.close()
    return handle is None
