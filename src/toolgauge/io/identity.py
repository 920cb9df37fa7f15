"""Remember a result for the very object that it came from."""

from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

A = TypeVar("A")
T = TypeVar("T")
_KEPT = 64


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
