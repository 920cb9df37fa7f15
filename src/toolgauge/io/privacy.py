"""What is made from a file that only its owner can read is as private as that file."""

import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_OTHERS = (stat.S_IRWXG, stat.S_IRWXO)
_READ = stat.S_IRGRP | stat.S_IROTH
# Like a umask, but of this run alone: a program may make several runs in threads.
_withheld = ContextVar("withheld", default=0)


@contextmanager
def as_private_as(sources: Iterable[Path]) -> Iterator[None]:
    """Inside the block, whoever cannot read all of these cannot read what is written."""
    modes = [source.stat().st_mode for source in sources if source.exists()]
    withheld = sum(rights for rights in _OTHERS if not all(mode & rights & _READ for mode in modes))
    token = _withheld.set(_withheld.get() | withheld)
    try:
        yield
    finally:
        _withheld.reset(token)


def is_restricting() -> bool:
    return bool(_withheld.get())


def restrict(path: Path) -> None:
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & _withheld.get():
        path.chmod(mode & ~_withheld.get())
