"""Find the edits that turn one content into another: of a text's lines, or of JSON values.

A change in the order of lines or items is not an edit.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from toolgauge.io import strictjson
from toolgauge.tasks.judging import ABSENT
from toolgauge.toolboxes.live.state import Content, are_same, canonical

NEW_ITEM = "[]"  # the last part of the place of an item that was added to a list
_USUAL_ID_KEYS = ("id", "name", "key")
_MOST_PAIRED_BY_LIKENESS = 50  # removed items, since each is compared with every added one

EditPlace = tuple[str, ...]  # such as (".tasks", "[id=12]", ".done")


class Edit(NamedTuple):
    """One value or line that was added, removed or changed.

    `before` is ABSENT for what was added, and `after` for what was removed.
    """

    place: EditPlace
    before: Any
    after: Any

    @property
    def is_addition(self) -> bool:
        """Whether there was nothing at this place before."""
        return self.before is ABSENT

    @property
    def is_of_an_item(self) -> bool:
        """Whether it concerns a whole item of a list, such as a line, and not a member of an object."""
        return bool(self.place) and self.place[-1].startswith("[")

    @property
    def fingerprint(self) -> bytes:
        """Bytes that are equal for equal edits, since the values themselves may not be hashable."""
        before = [] if self.before is ABSENT else [self.before]
        after = [] if self.after is ABSENT else [self.after]
        return canonical([self.place, before, after])


def _identifying_key(items: Sequence[Any]) -> str | None:
    """Return a member that tells the objects of a list apart, such as `id`, or None if there is none.

    By that member, an object that was edited can still be recognised.
    """
    if not items or not all(isinstance(item, dict) for item in items):
        return None
    usual_ones_first = sorted(items[0], key=lambda key: key.lower() not in _USUAL_ID_KEYS)
    for key in usual_ones_first:
        values = [item.get(key) for item in items]
        if all(type(value) in (str, int) for value in values) and len(set(values)) == len(values):
            return str(key)
    return None


def _label(item: Any, identifying_key: str | None) -> str:
    """What stands for an item in a place, such as `[id=12]`."""
    if identifying_key is not None and isinstance(item, dict) and identifying_key in item:
        return f"[{identifying_key}={strictjson.dumps(item[identifying_key])}]"
    return f"[{canonical(item).decode()}]"


def _items_not_in(others: Sequence[Any], items: Sequence[Any]) -> Iterator[Any]:
    """Yield the items that the others lack. Equal items are counted, so a second copy of one is new."""
    unmatched = Counter(map(canonical, others))
    for item in items:
        key = canonical(item)
        if unmatched[key] > 0:
            unmatched[key] -= 1
        else:
            yield item


def _is_an_edit_of(old: Any, new: Any) -> bool:
    """Whether both are objects, and most members of the old one are unchanged."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    unchanged = sum(key in new and are_same(value, new[key]) for key, value in old.items())
    return unchanged > len(old) / 2


def _take_a_similar_item(old: Any, added: dict[str, list[Any]]) -> Any:
    """Remove and return an added item that looks like an edit of the old one, or return ABSENT."""
    for items in added.values():
        if items and _is_an_edit_of(old, items[-1]):
            return items.pop()
    return ABSENT


def _list_edits(before: Sequence[Any], after: Sequence[Any], place: EditPlace) -> Iterator[Edit]:
    """Yield the edits between two lists.

    A removed item and an added one count as one edited item if they have the same id, or are much alike.
    """
    key = _identifying_key(before)
    added: dict[str, list[Any]] = defaultdict(list)
    for item in _items_not_in(before, after):
        added[_label(item, key)].append(item)
    removed = []
    for item in _items_not_in(after, before):
        with_same_label = added[_label(item, key)]
        removed.append((item, with_same_label.pop() if with_same_label else ABSENT))
    for item, item_with_same_label in removed:
        successor = item_with_same_label
        if successor is ABSENT and len(removed) <= _MOST_PAIRED_BY_LIKENESS:  # the id itself may have been edited
            successor = _take_a_similar_item(item, added)
        yield from _value_edits(item, successor, (*place, _label(item, key)))
    for items in added.values():
        yield from (Edit((*place, NEW_ITEM), ABSENT, item) for item in items)


def _value_edits(before: Any, after: Any, place: EditPlace = ()) -> Iterator[Edit]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _value_edits(before.get(key, ABSENT), after.get(key, ABSENT), (*place, f".{key}"))
    elif isinstance(before, list) and isinstance(after, list):
        yield from _list_edits(before, after, place)
    elif before is ABSENT or after is ABSENT or not are_same(before, after):
        yield Edit(place, before, after)


def edits_between(before: Content | None, after: Content | None) -> list[Edit] | None:
    """List the edits from one content to another.

    Returns None unless both are text or both are JSON, since other contents have no parts to compare.
    """
    if before is None or after is None or before.kind != after.kind:
        return None
    if before.kind == "text":
        return list(_value_edits(before.value.splitlines(), after.value.splitlines()))
    if before.kind == "json":
        return list(_value_edits(before.value, after.value))
    return None
