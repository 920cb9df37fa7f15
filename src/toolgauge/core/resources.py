"""What a run loads or starts: case files, tool servers and their scratch folders. All of it ends with the run."""

import os
import threading
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from typing import Any, Protocol, Self, TypeVar, cast

from toolgauge.io.hashing import clear_identity_caches


class Closeable(Protocol):
    """Something that must be closed when the run ends, such as a tool server."""

    def close(self) -> None:
        """Stop it, and release what it holds."""


T = TypeVar("T")
C = TypeVar("C", bound=Closeable)


def _close_in_its_own_process(resource: Closeable, owner_pid: int) -> None:
    """Close the resource, unless this is a forked process, whose parent still uses it."""
    if os.getpid() == owner_pid:
        resource.close()


class Resources:
    """The files that a run has loaded and the programs that it has started, each made only once.

    Use it in a `with` block around a run. The jobs of a sweep share one, and so read a case file once.
    `is_a_copy` is true for one that was sent to another process, which must close it itself.
    """

    def __init__(self, is_a_copy: bool = False) -> None:
        self.is_a_copy = is_a_copy
        self._made: dict[Hashable, Any] = {}
        self._to_close = ExitStack()
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[type["Resources"], tuple[bool]]:
        """Pickle as an empty copy, since a running server cannot be sent to another process."""
        return Resources, (True,)

    def loaded(self, key: Hashable, load: Callable[[], T]) -> T:
        """Return the value under `key`. Only the first request for it calls `load`."""
        with self._lock:
            if key not in self._made:
                self._made[key] = load()
            return cast(T, self._made[key])

    def started(self, key: Hashable, start: Callable[[], C]) -> C:
        """Return the resource under `key`, as `loaded` does, and close it when the run ends.

        A forked process starts one of its own.
        """

        def start_and_register() -> C:
            resource = start()
            self._to_close.callback(_close_in_its_own_process, resource, os.getpid())
            return resource

        return self.loaded((key, os.getpid()), start_and_register)

    def close(self) -> None:
        """Forget what was loaded, and close what was started, the latest first."""
        self._made.clear()
        clear_identity_caches()
        self._to_close.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
