"""Change one value of a call, and know whether the request would restore it. The call may stay valid."""

import copy
import random
import re
from collections.abc import Callable, Iterator
from functools import reduce
from itertools import combinations
from operator import getitem
from typing import Any

from toolgauge.core.records import Json
from toolgauge.io.schema import Place, violations, walk
from toolgauge.tasks.repair.cases import ValidCall
from toolgauge.tasks.repair.schema import leaves, without_defaults


def parent_of(arguments: Any, place: Place) -> Any:
    return reduce(getitem, place[:-1], arguments)


def changed(arguments: Json, place: Place, *members: tuple[Any, Any]) -> Json:
    """A copy in which these members replace the one at `place`."""
    edited = copy.deepcopy(arguments)
    parent = parent_of(edited, place)
    if isinstance(parent, list):
        parent[int(place[-1])] = members[0][1]
        return edited
    pairs = [pair for old in parent.items() for pair in (members if old[0] == place[-1] else [old])]
    parent.clear()
    parent.update(pairs)
    return edited


def places(rng: random.Random, arguments: Json, *kinds: type) -> list[tuple[Place, Any]]:
    found = [(place, value) for place, value in walk(arguments) if place and type(value) in kinds]
    return rng.sample(found, len(found))


def stands_in(request: str, value: Any) -> bool:
    if type(value) not in (str, int, float) or not str(value).strip():
        return False
    # Not as a part of a longer word or number. Scripts without spaces have no such boundary.
    return bool(re.search(rf"(?<![\w-])(?<!\d[.,:]){re.escape(str(value))}(?!\w|[.,:]\d)", request, re.ASCII))


def _stated(rng: random.Random, case: ValidCall, *kinds: type) -> list[tuple[Place, Any]]:
    found = places(rng, case.arguments, *kinds)
    return [pair for pair in found if all(stands_in(case.request, leaf) for _, leaf in leaves(pair[1]).values())]


def _with_another_digit(rng: random.Random, value: str | float) -> Iterator[Any]:
    text = str(value)
    for digit in list(re.finditer("[0-9]", text))[-1:]:
        for other in rng.sample("123456789", 9):
            yield type(value)(text[: digit.start()] + other + text[digit.end() :])


def _change_value(rng: random.Random, case: ValidCall) -> Iterator[Json]:
    enums = [options for place, options in walk(case.parameters) if place[-1:] == ("enum",) and type(options) is list]
    for place, value in _stated(rng, case, str, int, float):
        options = next((options for options in enums if value in options), None)
        for other in rng.sample(options, len(options)) if options else _with_another_digit(rng, value):
            if not stands_in(case.request, other):
                yield changed(case.arguments, place, (place[-1], other))


def _swap_values(rng: random.Random, case: ValidCall) -> Iterator[Json]:
    # In a user's own call, such as a sum, two values may be just as right the other way round.
    for (first, one), (second, other) in combinations(_stated(rng, case, str, int, float) if case.ours else (), 2):
        in_one_list = first[:-1] == second[:-1] and isinstance(first[-1], int)
        if type(one) is type(other) and not in_one_list:
            yield changed(changed(case.arguments, first, (first[-1], other)), second, (second[-1], one))


def _drop_optional(rng: random.Random, case: ValidCall) -> Iterator[Json]:
    for place, _ in _stated(rng, case, str, int, float, list, dict):
        if isinstance(place[-1], str):
            yield changed(case.arguments, place)


_EDITS: dict[str, Callable[[random.Random, ValidCall], Iterator[Json]]] = {
    "wrong_value": _change_value,
    "swapped_values": _swap_values,
    "missing_optional_args": _drop_optional,
}
CONTRADICTIONS = tuple(_EDITS)


def contradict(rng: random.Random, case: ValidCall, mode: str) -> Json | None:
    """Valid arguments that ask for something else, or None if this way does not apply."""
    meant = without_defaults(case.parameters, case.arguments)
    valid = (edit for edit in _EDITS[mode](rng, case) if next(violations(case.parameters, edit), None) is None)
    return next((edit for edit in valid if without_defaults(case.parameters, edit) != meant), None)
