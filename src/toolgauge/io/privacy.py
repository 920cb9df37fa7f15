"""Pass a file's permissions on, so that what is made from a private file is private too."""

import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

# The permission bits that new files must not get. A umask would not do: a program may make several runs in threads.
_withheld = ContextVar("withheld", default=0)


@contextmanager
def as_private_as(sources: Iterable[Path]) -> Iterator[None]:
    """Inside the block, keep new files from the group or from others, if they cannot read all of these sources."""
    modes = [source.stat().st_mode for source in sources if source.exists()]
    withheld = _withheld.get()
    if not all(mode & stat.S_IRGRP for mode in modes):
        withheld |= stat.S_IRWXG
    if not all(mode & stat.S_IROTH for mode in modes):
        withheld |= stat.S_IRWXO
    token = _withheld.set(withheld)
    try:
        yield
    finally:
        _withheld.reset(token)


def is_restricting() -> bool:
    """Whether an enclosing `as_private_as` withholds any permission."""
    return bool(_withheld.get())


def restrict(path: Path) -> None:
    """Take from a file or a folder the permissions that an enclosing `as_private_as` withholds."""
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & _withheld.get():
        path.chmod(mode & ~_withheld.get())
