"""Put changes and differences of a state into words.

Throughout, `name` is that of a part of the state: a file, a table, or a call in `live.state`.
"""

from typing import Any

from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.tasks.cases.route.edits import NEW_ITEM, Edit, edits_between
from toolgauge.tasks.judging import ABSENT, state_in_words
from toolgauge.toolboxes.live.state import Content

_KINDS_IN_WORDS = {"folder": "a folder", "link": "a link", "json": "valid JSON"}


def _shown(value: Any) -> str:
    return excerpt(strictjson.dumps(value), 70)


def _where(name: str, edit: Edit) -> str:
    """Describe the place of an edit. For an item that was added or removed, that is the list's place."""
    is_added_or_removed = edit.before is ABSENT or edit.after is ABSENT
    place = edit.place
    if edit.is_of_an_item and is_added_or_removed:
        place = place[:-1]
    if not place:
        return name
    path = "".join(place).removeprefix(".")
    return f"{name}: {excerpt(path, 100)}"


def is_blank(content: Content) -> bool:
    """Whether the content is a text with nothing but white space."""
    return content.kind == "text" and not content.value.strip()


def what_was_edited(name: str, edit: Edit) -> str:
    """Describe one edit, as in `tasks.json: [id=2].done was changed from false to true`."""
    where = _where(name, edit)
    if edit.before is ABSENT:
        return f"{where} gained {_shown(edit.after)}" if edit.is_of_an_item else f"{where} was added"
    if edit.after is ABSENT:
        return f"{where} lost {_shown(edit.before)}" if edit.is_of_an_item else f"{where} was removed"
    return f"{where} was changed from {_shown(edit.before)} to {_shown(edit.after)}"


def what_was_undone(name: str, edit: Edit) -> str:
    """Describe an edit of the route that the model did not make."""
    return state_in_words(_where(name, edit), edit.after, edit.before, is_item=edit.is_of_an_item)


def what_happened(name: str, before: Content | None, now: Content | None) -> str:
    """Describe the first thing that changed from `before` to `now`."""
    if before is None:
        return f"{name} was created"
    if now is None:
        return f"{name} was deleted"
    if is_blank(now):
        return f"{name} was emptied"
    edits = edits_between(before, now)
    return what_was_edited(name, edits[0]) if edits else f"{name} was changed"


def _how_whole_contents_differ(name: str, expected: Content, actual: Content) -> str:
    if expected.kind != actual.kind and expected.kind in _KINDS_IN_WORDS:
        return f"{name} is not {_KINDS_IN_WORDS[expected.kind]}"
    if actual.kind == "folder":
        return f"{name} is a folder"
    return f"{name} has other contents"


def how_it_differs(name: str, expected: Content | None, actual: Content | None) -> str:
    """Describe the first way in which a content is not the expected one."""
    if actual is None:
        return f"{name} is missing"
    if expected is None:
        return f"{name} is still there"
    if is_blank(actual):
        return f"{name} is empty"
    edits = edits_between(expected, actual)
    if edits is None:
        return _how_whole_contents_differ(name, expected, actual)
    if not edits:
        items = "lines" if actual.kind == "text" else "values"
        return f"{name} has the right {items}, in another order or form"
    first = edits[0]
    words = state_in_words(_where(name, first), first.before, first.after, is_item=first.is_of_an_item)
    if first.is_of_an_item and first.after is ABSENT:
        added_to_that_list = [edit.after for edit in edits if edit.place == (*first.place[:-1], NEW_ITEM)]
        if added_to_that_list:
            words += f", and has {_shown(added_to_that_list[0])}"
    return words
