"""How the system prompt and the tools differ between two runs of the same cases."""

import difflib
import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import msgspec

from toolgauge.io import strictjson
from toolgauge.io.schema import Place, walk
from toolgauge.store.metadata import Wording

SYSTEM = "the system prompt"
_SENTENCE_END = re.compile(r"(?<=[.!?:])\s+|\s*\n\s*")


class PromptEdit(msgspec.Struct, frozen=True):
    """An edit to the system prompt, to a whole tool, or to one place in a tool. A side that lacks it is None."""

    part: str
    place: str
    a: str | None
    b: str | None


def _of_system(a: str, b: str) -> Iterator[PromptEdit]:
    old = _SENTENCE_END.split(a.strip())
    new = _SENTENCE_END.split(b.strip())
    if old == new and a != b:
        yield PromptEdit(SYSTEM, "white space", strictjson.dumps(a), strictjson.dumps(b))
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if kind != "equal":
            removed = " ".join(old[old_start:old_end])
            added = " ".join(new[new_start:new_end])
            yield PromptEdit(SYSTEM, "", removed or None, added or None)


def _leaves(function: Any) -> dict[Place, str]:
    """Return each value in a tool's definition as text, by its place. A list counts as one value."""
    leaves = {}
    for place, value in walk(function):
        is_in_a_list = any(isinstance(step, int) for step in place)
        has_members = isinstance(value, dict) and value
        if not (is_in_a_list or has_members):
            leaves[place] = value if isinstance(value, str) else strictjson.dumps(value)
    return leaves


def _by_name(tools: tuple[str, ...]) -> dict[str, Any]:
    return {function["name"]: function for function in map(msgspec.json.decode, tools)}


def _of_one_tool(name: str, old: Any, new: Any) -> Iterator[PromptEdit]:
    before = _leaves(old)
    after = _leaves(new)
    for place in before | after:
        if before.get(place) != after.get(place):
            path = ".".join(str(step) for step in place if step not in ("parameters", "properties"))
            yield PromptEdit(name, path, before.get(place), after.get(place))


def _of_tools(a: tuple[str, ...], b: tuple[str, ...]) -> Iterator[PromptEdit]:
    old = _by_name(a)
    new = _by_name(b)
    for name in old | new:
        if name not in old:
            yield PromptEdit(name, "", None, "offered")
        elif name not in new:
            yield PromptEdit(name, "", "offered", None)
        else:
            yield from _of_one_tool(name, old[name], new[name])
    old_order = ", ".join(name for name in old if name in new)
    new_order = ", ".join(name for name in new if name in old)
    if old_order != new_order:
        yield PromptEdit("the order of the tools", "", old_order, new_order)


def edits(before: Sequence[Wording], after: Sequence[Wording]) -> tuple[PromptEdit, ...]:
    """Return the edits to the system prompt and the tools.

    Two wordings are compared only if one example had both, so that another case's prompt never passes for an edit.
    """
    found: list[PromptEdit] = []
    for a, b in product(before, after):
        if set(a.example_ids) & set(b.example_ids):
            found += _of_system(a.system, b.system)
            found += _of_tools(a.tools, b.tools)
    return tuple(dict.fromkeys(found))
