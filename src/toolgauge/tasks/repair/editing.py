"""Change one value of a call, and know whether the request would restore it."""

import copy
import random
import re
from functools import reduce
from operator import getitem
from typing import Any

from toolgauge.core.records import Json
from toolgauge.io.schema import Place, walk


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
