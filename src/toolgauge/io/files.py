"""Finding, writing and locking files, so that a crash or a second run never leaves half of one."""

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

_INSTALLED = Path(__file__).parents[1].resolve(), Path(sys.prefix).resolve() / "lib"


def expanded(name: str | os.PathLike[str]) -> Path:
    """With `~` written out. Unlike Path.expanduser, it never raises."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def is_file(path: Path) -> bool:
    """Unlike Path.is_file, it never raises, even for a text that is too long to be a name."""
    return os.path.isfile(path)  # noqa: PTH113


def is_installed(path: Path) -> bool:
    """Whether the file is part of toolgauge or of another package, and so not the user's own."""
    return any(path.resolve().is_relative_to(place) for place in _INSTALLED)


def default_cache() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "toolgauge")
    return expanded(os.environ.get("TOOLGAUGE_CACHE_DIR") or usual).absolute()


def places_of(name: str | os.PathLike[str]) -> list[Path]:
    """Where a path that the user gave may lie.

    DVC runs a queued or temporary experiment in a copy of the project without its untracked files,
    and names the project itself in DVC_ROOT.
    """
    path, project = expanded(name), os.environ.get("DVC_ROOT")
    return [path, Path(project) / path] if project else [path]


def user_path(name: str | os.PathLike[str]) -> Path:
    places = places_of(name)
    return next(filter(os.path.exists, places), places[0])


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if the block ends well."""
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
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def _indented(value: object, levels: int, indent: str = "") -> str:
    if not (levels and value and isinstance(value, dict)):
        return json.dumps(value, sort_keys=True, allow_nan=False, ensure_ascii=False)
    inner = indent + "  "
    members = (f"{inner}{_indented(key, 0)}: {_indented(value[key], levels - 1, inner)}" for key in sorted(value))
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def write_json(path: Path, value: object, levels: int = 9) -> None:
    """What lies deeper than `levels` stays on one line, so that a file of many figures makes a short diff."""
    write_text(path, _indented(msgspec.to_builtins(value, str_keys=True), levels) + "\n")


def try_lock(path: Path, *, shared: bool = False) -> IO[str] | None:
    """Lock `path` until the returned file is closed or its process dies. None if it is taken."""
    handle = path.open("a+")
    try:
        fcntl.flock(handle, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        handle.close()
        return None
    return handle


def wait_for_lock(path: Path, *, shared: bool = False) -> IO[str]:
    handle = path.open("a+")
    fcntl.flock(handle, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
    return handle


def is_locked(path: Path, *, shared: bool = False) -> bool:
    handle = try_lock(path, shared=shared)
    if handle:
        handle.close()
    return handle is None
