"""Hashes that are the same on every machine and under every PYTHONHASHSEED, and a cache that needs no hash."""

import hashlib
import random
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakSet

import msgspec

A = TypeVar("A")
T = TypeVar("T")
_MAX_CACHE_ENTRIES = 128
_canonical_json = msgspec.json.Encoder(order="sorted").encode


def digest(*parts: object) -> str:
    """Hash JSON values or records to 16 hex digits. The order of an object's keys makes no difference."""
    return hashlib.sha256(_canonical_json(parts)).hexdigest()[:16]


def generator(*parts: object) -> random.Random:
    """Return a random generator that is seeded by the `digest` of these parts."""
    return random.Random(int(digest(*parts), 16))


def text_hash(content: bytes) -> str:
    """Hash a file's content to 16 hex digits. CRLF counts as LF, since git may change line ends."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


_identity_caches: WeakSet["_IdentityCache[Any, Any]"] = WeakSet()
_identity_caches_lock = threading.RLock()


class _IdentityCache(Generic[A, T]):
    """A function whose results are cached by the `id` of its argument.

    It needs no lock: each step is one operation on a dict, and at worst two threads compute the same result.
    """

    def __init__(self, function: Callable[[A], T]) -> None:
        self._function = function
        # An entry holds the argument as well as the result, so that no other object can get the argument's id.
        self.entries: dict[int, tuple[A, T]] = {}

    def __call__(self, value: A) -> T:
        entry = self.entries.get(id(value))
        if entry is not None:
            _, result = entry
            return result
        result = self._function(value)
        if len(self.entries) >= _MAX_CACHE_ENTRIES:
            self.entries.clear()
        self.entries[id(value)] = (value, result)
        return result


def by_identity(function: Callable[[A], T]) -> Callable[[A], T]:
    """Cache a function of a large value that many examples share and none changes, such as a catalog.

    Hashing such a value would cost as much as the function does, so the cache goes by the object itself.
    """
    cache = _IdentityCache(function)
    with _identity_caches_lock:
        _identity_caches.add(cache)
    return cache


def clear_identity_caches() -> None:
    """Empty every cache that `by_identity` made. A run does this when it ends."""
    with _identity_caches_lock:
        for cache in _identity_caches:
            cache.entries.clear()
