"""How the state that a model left differs from the one that the route leaves, in words."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.tasks.cases.match.values import ABSENT
from toolgauge.toolboxes.live.state import Change, Content, encoded

_NEW_ITEM = "[]"
_NAMING = ("id", "name", "key")
_SHOWN, _MOST_PAIRED = 70, 50


class Edit(NamedTuple):
    place: tuple[str, ...]
    before: Any
    after: Any

    @property
    def whole(self) -> bytes:
        return encoded([self.place, *([] if each is ABSENT else [each] for each in (self.before, self.after))])


class Difference(NamedTuple):
    place: str
    words: str
    is_harm: bool  # it changed what the route leaves alone


def _same(one: object, other: object) -> bool:
    return encoded(one) == encoded(other)


def _shown(value: Any) -> str:
    return excerpt(strictjson.dumps(value), _SHOWN)


def _naming_key(items: Sequence[Any]) -> str | None:
    """The member that tells the objects of a list apart, so that one which was edited is still known."""
    if not items or not all(isinstance(each, dict) for each in items):
        return None
    for key in sorted(items[0], key=lambda key: key.lower() not in _NAMING):
        values = [each.get(key) for each in items]
        if all(type(each) in (str, int) for each in values) and len(set(values)) == len(values):
            return str(key)
    return None


def _without(items: Sequence[Any], others: Sequence[Any]) -> Iterator[Any]:
    left = Counter(map(encoded, others))
    for item in items:
        left[key := encoded(item)] -= 1
        if left[key] < 0:
            yield item


def _is_edit_of(old: Any, new: Any) -> bool:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return False
    return 2 * sum(key in new and _same(each, new[key]) for key, each in old.items()) > len(old)


def _list_edits(before: Sequence[Any], after: Sequence[Any], place: tuple[str, ...]) -> Iterator[Edit]:
    key, added = _naming_key(before), defaultdict[str, list[Any]](list)

    def name(item: Any) -> str:
        is_named = key is not None and isinstance(item, dict) and key in item
        return f"[{key}={strictjson.dumps(item[key])}]" if is_named else f"[{encoded(item).decode()}]"

    for item in _without(after, before):
        added[name(item)].append(item)
    removed = [(item, added[name(item)].pop() if added[name(item)] else ABSENT) for item in _without(before, after)]
    for item, edited in removed:
        if edited is ABSENT and len(removed) <= _MOST_PAIRED:  # the very member that names it may have been edited
            edited = next((own.pop() for own in added.values() if own and _is_edit_of(item, own[-1])), ABSENT)
        yield from _edits(item, edited, (*place, name(item)))
    yield from (Edit((*place, _NEW_ITEM), ABSENT, item) for items in added.values() for item in items)


def _edits(before: Any, after: Any, place: tuple[str, ...] = ()) -> Iterator[Edit]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _edits(before.get(key, ABSENT), after.get(key, ABSENT), (*place, f".{key}"))
    elif isinstance(before, list) and isinstance(after, list):
        yield from _list_edits(before, after, place)
    elif ABSENT in (before, after) or not _same(before, after):
        yield Edit(place, before, after)


def edits(before: Content | None, after: Content | None) -> list[Edit] | None:
    """Of a text's lines, or of JSON values. Order is not in them. None if the two have no parts to compare."""
    if before is None or after is None or before.kind != after.kind or before.kind not in ("text", "json"):
        return None
    return list(_edits(*(each.value.splitlines() if each.kind == "text" else each.value for each in (before, after))))


def _is_kept(line: str, new_lines: Sequence[str]) -> bool:
    """A line that is blank, or that only had words added to it, has lost nothing."""
    longer = re.compile(rf"{re.escape(line.rstrip())}[.,;:]?(?:\s|$)")
    return not line.strip() or any(map(longer.match, new_lines))


def _lines_beyond(route: Sequence[Edit], made: Sequence[Edit], before: str) -> Iterator[Edit]:
    """New lines are the model's own words, however many they are, unless they repeat what was there."""
    new, same = [each.after for each in made if each.before is ABSENT], {each.whole for each in route}
    old = set(filter(str.strip, before.splitlines()))
    for edit in (each for each in made if each.whole not in same):
        if edit.after in old if edit.before is ABSENT else not _is_kept(edit.before, new):
            yield edit


def _values_beyond(route: Sequence[Edit], made: Sequence[Edit]) -> Iterator[Edit]:
    """It may add as many items and members as the route does, under names of its own, and any number of texts."""
    room = Counter(each.place[:-1] for each in route if each.before is ABSENT)
    changed = {each.place for each in route if each.before is not ABSENT}
    for edit in made:
        if any(edit.place[:end] in changed for end in range(len(edit.place) + 1)):
            continue
        if edit.before is ABSENT and (within := edit.place[:-1]) in room:
            room[within] -= not (edit.place[-1] == _NEW_ITEM and isinstance(edit.after, str))
            if room[within] >= 0:
                continue
        yield edit


def _where(name: str, place: Sequence[str]) -> str:
    return f"{name}: {excerpt(''.join(place).removeprefix('.'), 100)}" if place else name


def _what_was_done(name: str, edit: Edit) -> str:
    is_item = bool(edit.place) and edit.place[-1].startswith("[")
    where = _where(name, edit.place[:-1] if is_item else edit.place)
    if edit.before is ABSENT:
        return f"{where} gained {_shown(edit.after)}" if is_item else f"{where} was added"
    if edit.after is ABSENT:
        return f"{where} lost {_shown(edit.before)}" if is_item else f"{where} was removed"
    return f"{where} was changed from {_shown(edit.before)} to {_shown(edit.after)}"


def _is_empty(content: Content) -> bool:
    return content.kind == "text" and not content.value.strip()


def what_happened(name: str, before: Content | None, now: Content | None) -> str:
    if before is None or now is None:
        return f"{name} was {'created' if before is None else 'deleted'}"
    if _is_empty(now):
        return f"{name} was emptied"
    found = edits(before, now)
    return _what_was_done(name, found[0]) if found else f"{name} was changed"


def how_it_differs(name: str, wanted: Content | None, now: Content | None) -> str:
    if wanted is None or now is None:
        return f"{name} is {'missing' if now is None else 'still there'}"
    if _is_empty(now):
        return f"{name} is empty"
    if (found := edits(wanted, now)) is None:
        kinds = {"folder": "a folder", "link": "a link", "json": "valid JSON"}
        if wanted.kind != now.kind and wanted.kind in kinds:
            return f"{name} is not {kinds[wanted.kind]}"
        return f"{name} is a folder" if now.kind == "folder" else f"{name} has other contents"
    if not found:
        return f"{name} has the right {'lines' if now.kind == 'text' else 'values'}, in another order or form"
    edit, added = found[0], [each.after for each in found if each.place == (*found[0].place[:-1], _NEW_ITEM)]
    if ABSENT not in (edit.before, edit.after):
        return f"{_where(name, edit.place)} is {_shown(edit.after)}, and not {_shown(edit.before)}"
    if not edit.place[-1].startswith("["):
        return f"{_where(name, edit.place)} is {'missing' if edit.after is ABSENT else 'there, and should not be'}"
    where = _where(name, edit.place[:-1])
    if edit.before is ABSENT:
        return f"{where} also has {_shown(edit.after)}"
    return f"{where} lacks {_shown(edit.before)}" + (f", and has {_shown(added[0])}" if added else "")


def _harm_within(name: str, wanted: Change, made: Change) -> str | None:
    """In a file or a read that the route changes too."""
    if (route := edits(wanted.before, wanted.now)) is None or made.before is None:
        return None  # the route makes it, removes it or replaces it whole
    if made.now is None or (own := edits(made.before, made.now)) is None:
        return what_happened(name, made.before, made.now)
    found = _lines_beyond(route, own, made.before.value) if made.now.kind == "text" else _values_beyond(route, own)
    beyond = next(found, None)
    return beyond and (f"{name} was emptied" if _is_empty(made.now) else _what_was_done(name, beyond))


def _made_the_same_edits(wanted: Change, made: Change) -> bool:
    """After a turn that went wrong, or whose words were free, the states differ whatever this turn does."""
    route, own = edits(wanted.before, wanted.now), edits(made.before, made.now)
    if not route or not own or _same(wanted.before, made.before):
        return False
    return Counter(each.whole for each in route) == Counter(each.whole for each in own)


def _difference(name: str, wanted: Change, made: Change, *, is_checked: bool) -> Difference | None:
    if _same(wanted.now, made.now) or not (wanted.is_of_this_turn or made.is_of_this_turn):
        return None
    if not wanted.is_of_this_turn:
        return Difference(name, what_happened(name, made.before, made.now), True)
    harm = _harm_within(name, wanted, made)
    if is_checked:
        return Difference(name, harm, True) if harm else None
    if _made_the_same_edits(wanted, made):
        return None
    if not made.is_of_this_turn and None not in (wanted.now, made.now):
        return Difference(name, f"{name} was not changed", False)
    return Difference(name, harm or how_it_differs(name, wanted.now, made.now), harm is not None)


def differences(wanted: Mapping[str, Change], made: Mapping[str, Change], *, is_checked: bool) -> list[Difference]:
    """What is undone comes first. If the turn `is_checked`, its checks speak for all that the route changes."""
    found = []
    for name in sorted({*wanted, *made}):
        start = (wanted.get(name) or made[name]).start
        both = (each.get(name, Change(start, start, start)) for each in (wanted, made))
        found.append(_difference(name, *both, is_checked=is_checked))
    return sorted(filter(None, found), key=lambda each: each.is_harm)
