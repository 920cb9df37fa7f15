"""Edit the arguments of a call, and make edits that are valid under the schema but untrue to the request."""

import copy
import random
import re
from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any

from toolgauge.core.records import Json
from toolgauge.io.schema import Place, walk
from toolgauge.tasks.repair.cases import ValidCall
from toolgauge.tasks.repair.schema import is_valid, leaves, without_defaults


def parent_of(arguments: Any, place: Place) -> Any:
    """Return the object or the list that holds the value at `place`."""
    parent = arguments
    for name in place[:-1]:
        parent = parent[name]
    return parent


def with_value(arguments: Json, place: Place, value: Any) -> Json:
    """Return a copy of the arguments that has this value at `place`."""
    edited = copy.deepcopy(arguments)
    parent_of(edited, place)[place[-1]] = value
    return edited


def without_member(arguments: Json, place: Place) -> Json:
    """Return a copy of the arguments without the object's member at `place`."""
    edited = copy.deepcopy(arguments)
    del parent_of(edited, place)[place[-1]]
    return edited


def with_members(arguments: Json, place: Place, members: Json) -> Json:
    """Return a copy of the arguments in which these members stand where the object's member at `place` stood."""
    edited = copy.deepcopy(arguments)
    parent = parent_of(edited, place)
    old_members = list(parent.items())
    parent.clear()
    for name, value in old_members:
        if name == place[-1]:
            parent.update(members)
        else:
            parent[name] = value
    return edited


def shuffled_values(rng: random.Random, arguments: Json, *types: type) -> list[tuple[Place, Any]]:
    """Return the values of these types at any depth in the arguments, each with its place, in a random order."""
    values = [(place, value) for place, value in walk(arguments) if place and type(value) in types]
    return rng.sample(values, len(values))


def _stands_in(request: str, value: Any) -> bool:
    """Whether the request holds this string or number verbatim."""
    if type(value) not in (str, int, float) or not str(value).strip():
        return False
    # Not as a part of a longer word or number. Scripts without spaces have no such boundary.
    return bool(re.search(rf"(?<![\w-])(?<!\d[.,:]){re.escape(str(value))}(?!\w|[.,:]\d)", request, re.ASCII))


def is_stated(request: str, value: Any) -> bool:
    """Whether the request holds every part of this value verbatim, so that a model could restore it."""
    return all(_stands_in(request, leaf.value) for leaf in leaves(value).values())


def _stated_values(rng: random.Random, case: ValidCall, *types: type) -> list[tuple[Place, Any]]:
    """Return those of `shuffled_values` that the request states."""
    values = shuffled_values(rng, case.arguments, *types)
    return [(place, value) for place, value in values if is_stated(case.request, value)]


def _with_another_digit(rng: random.Random, value: str | float) -> Iterator[Any]:
    """Yield the value with each of 1 to 9 as its last digit, in a random order. Yield nothing if it has no digit."""
    text = str(value)
    digits = list(re.finditer("[0-9]", text))
    if not digits:
        return
    start, end = digits[-1].span()
    for other_digit in rng.sample("123456789", 9):
        yield type(value)(text[:start] + other_digit + text[end:])


def _enums_in(schema: Json) -> list[list[Any]]:
    return [options for place, options in walk(schema) if place[-1:] == ("enum",) and isinstance(options, list)]


def _similar_values(rng: random.Random, value: str | float, enums: list[list[Any]]) -> Iterator[Any]:
    """Return the options of the first enum that has the value, or else the value with other last digits."""
    for options in enums:
        if value in options:
            return iter(rng.sample(options, len(options)))
    return _with_another_digit(rng, value)


def _change_value(rng: random.Random, case: ValidCall) -> Iterator[Json]:
    """Yield arguments in which one stated value is replaced by a similar one that the request does not hold."""
    enums = _enums_in(case.parameters)
    for place, value in _stated_values(rng, case, str, int, float):
        for other in _similar_values(rng, value, enums):
            if not _stands_in(case.request, other):
                yield with_value(case.arguments, place, other)


def _swap_values(rng: random.Random, case: ValidCall) -> Iterator[Json]:
    """Yield arguments in which two stated values of one type have changed places."""
    if not case.is_generated:
        return  # in a user's own call, such as a sum, two values may be just as right the other way round
    stated = _stated_values(rng, case, str, int, float)
    for (first_place, first_value), (second_place, second_value) in combinations(stated, 2):
        in_one_list = first_place[:-1] == second_place[:-1] and isinstance(first_place[-1], int)
        if type(first_value) is type(second_value) and not in_one_list:
            half_swapped = with_value(case.arguments, first_place, second_value)
            yield with_value(half_swapped, second_place, first_value)


def _drop_optional(rng: random.Random, case: ValidCall) -> Iterator[Json]:
    """Yield arguments that lack one stated member. `contradict` discards those where that member was required."""
    for place, _ in _stated_values(rng, case, str, int, float, list, dict):
        if isinstance(place[-1], str):
            yield without_member(case.arguments, place)


_EDITS: dict[str, Callable[[random.Random, ValidCall], Iterator[Json]]] = {
    "wrong_value": _change_value,
    "swapped_values": _swap_values,
    "missing_optional_args": _drop_optional,
}
CONTRADICTIONS = tuple(_EDITS)


def contradict(rng: random.Random, case: ValidCall, mode: str) -> Json | None:
    """Return valid arguments that ask for something else than the request does, or None if `mode` does not apply."""
    intended = without_defaults(case.parameters, case.arguments)
    for edited in _EDITS[mode](rng, case):
        if is_valid(case.parameters, edited) and without_defaults(case.parameters, edited) != intended:
            return edited
    return None
