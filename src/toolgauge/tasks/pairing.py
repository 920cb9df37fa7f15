"""Pair as many given items as possible with expected ones, so that their order never decides a verdict."""

from collections.abc import Callable
from functools import cache

Pairs = dict[int, int]  # from the position of an expected item to that of the given item which matches it
Fits = Callable[[int, int], bool]  # takes the positions of a given item and of an expected one


def add_pair(given: int, pairs: Pairs, expected_count: int, fits: Fits) -> bool:
    """Add one given item to `pairs`, moving earlier ones if that makes room. Return False if it has no place."""
    tried: set[int] = set()

    def find_place(item: int) -> bool:
        free_first = sorted(range(expected_count), key=lambda expected: expected in pairs)
        for expected in free_first:
            if expected in tried or not fits(item, expected):
                continue
            tried.add(expected)
            if expected not in pairs or find_place(pairs[expected]):
                pairs[expected] = item
                return True
        return False

    return find_place(given)


def best_pairs(given_count: int, expected_count: int, fits: Fits) -> Pairs:
    """Return the most pairs of a given and an expected item that fit: a maximum bipartite matching."""
    pairs: Pairs = {}
    cached_fits = cache(fits)
    for given in range(given_count):
        if len(pairs) == expected_count:
            break
        add_pair(given, pairs, expected_count, cached_fits)
    return pairs
