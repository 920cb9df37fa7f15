"""Hashes that are the same on every machine and under every PYTHONHASHSEED, and a memo that needs none."""

import hashlib
import random
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakSet

import msgspec

_canonical = msgspec.json.Encoder(order="sorted").encode
A = TypeVar("A")
T = TypeVar("T")
_KEPT = 128


def digest(*parts: object) -> str:
    return hashlib.sha256(_canonical(parts)).hexdigest()[:16]


def generator(*parts: object) -> random.Random:
    return random.Random(int(digest(*parts), 16))


def text_hash(content: bytes) -> str:
    """The same with either line end, which git may change."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


_identity_caches: WeakSet["_IdentityCache[Any, Any]"] = WeakSet()
_listing_caches = threading.RLock()


class _IdentityCache(Generic[A, T]):
    """It needs no lock: each step is one operation on a dict, and at worst two threads compute the same result."""

    def __init__(self, function: Callable[[A], T]) -> None:
        self._function = function
        self.entries: dict[int, tuple[A, T]] = {}  # holding each value keeps its id from being used again

    def __call__(self, value: A) -> T:
        entry = self.entries.get(id(value))
        if entry is None:
            entry = value, self._function(value)
            if len(self.entries) >= _KEPT:
                self.entries.clear()
            self.entries[id(value)] = entry
        return entry[1]


def by_identity(function: Callable[[A], T]) -> Callable[[A], T]:
    """Cache a function of a large value that many examples share and none changes, such as a catalog.

    Hashing such a value would cost as much as the function does, so the cache goes by the object itself.
    """
    cache = _IdentityCache(function)
    with _listing_caches:
        _identity_caches.add(cache)
    return cache


def clear_identity_caches() -> None:
    """Let go of every value, as a run does when it ends."""
    with _listing_caches:
        for cache in _identity_caches:
            cache.entries.clear()
