"""How the system prompt and the tools differ between two runs of the same cases."""

import difflib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from toolgauge.io import strictjson
from toolgauge.io.schema import Place, walk
from toolgauge.store.metadata import Wording

SYSTEM = "the system prompt"
_SENTENCE_END = re.compile(r"(?<=[.!?:])\s+|\s*\n\s*")


class PromptEdit(msgspec.Struct, frozen=True):
    """Of sentences of the system prompt, of a whole tool, or of one place in a tool. A side that lacks it is None."""

    part: str
    place: str
    a: str | None
    b: str | None


def _of_system(a: str, b: str) -> Iterator[PromptEdit]:
    old, new = (_SENTENCE_END.split(each.strip()) for each in (a, b))
    if old == new and a != b:
        yield PromptEdit(SYSTEM, "white space", strictjson.dumps(a), strictjson.dumps(b))
    for kind, i, j, k, m in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind != "equal":
            yield PromptEdit(SYSTEM, "", " ".join(old[i:j]) or None, " ".join(new[k:m]) or None)


def _leaves(function: Any) -> dict[Place, str]:
    found = ((place, each) for place, each in walk(function) if not any(isinstance(step, int) for step in place))
    leaves = ((place, each) for place, each in found if not (isinstance(each, dict) and each))
    return {place: each if isinstance(each, str) else strictjson.dumps(each) for place, each in leaves}


def _of_tools(a: tuple[str, ...], b: tuple[str, ...]) -> Iterator[PromptEdit]:
    old, new = ({each["name"]: each for each in map(msgspec.json.decode, side)} for side in (a, b))
    for name in old | new:
        if name not in old or name not in new:
            yield PromptEdit(name, "", *("offered" if name in side else None for side in (old, new)))
            continue
        before, after = _leaves(old[name]), _leaves(new[name])
        for place in before | after:
            if before.get(place) != after.get(place):
                path = ".".join(str(step) for step in place if step not in ("parameters", "properties"))
                yield PromptEdit(name, path, before.get(place), after.get(place))
    orders = [", ".join(name for name in side if name in old and name in new) for side in (old, new)]
    if orders[0] != orders[1]:
        yield PromptEdit("the order of the tools", "", *orders)


def edits(before: Sequence[Wording], after: Sequence[Wording]) -> tuple[PromptEdit, ...]:
    """Only between wordings that an example had on both sides, so that other cases never pass for an edit."""
    shared = [(a, b) for a in before for b in after if set(a.example_ids) & set(b.example_ids)]
    found = (each for a, b in shared for each in (*_of_system(a.system, b.system), *_of_tools(a.tools, b.tools)))
    return tuple(dict.fromkeys(found))
