"""Hashes that are the same on every machine and under every PYTHONHASHSEED, and a memo that needs none."""

import hashlib
import random
from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

import msgspec

_canonical = msgspec.json.Encoder(order="sorted").encode
A = TypeVar("A")
T = TypeVar("T")
_KEPT = 64


def digest(*parts: object) -> str:
    return hashlib.sha256(_canonical(parts)).hexdigest()[:16]


def generator(*parts: object) -> random.Random:
    return random.Random(int(digest(*parts), 16))


def text_hash(content: bytes) -> str:
    """The same with either line end, which git may change."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def by_identity(function: Callable[[A], T]) -> Callable[[A], T]:
    """For a large value that many examples share and none changes, which would cost as much to hash as to work on."""
    known: OrderedDict[int, tuple[A, T]] = OrderedDict()  # holding each value keeps its id from being used again

    def remembered(value: A) -> T:
        if id(value) not in known:
            known[id(value)] = value, function(value)
            if len(known) > _KEPT:
                known.popitem(last=False)
        known.move_to_end(id(value))
        return known[id(value)][1]

    return remembered
