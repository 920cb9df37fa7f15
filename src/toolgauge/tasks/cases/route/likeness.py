"""Under a `check`: whether the model changed a part of the state in just the places where the route does.

The values that the route wrote are free. How many rows, members and lines change, and where, is not.
"""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from os.path import commonprefix
from typing import Any, NamedTuple

from toolgauge.io.console import excerpt
from toolgauge.tasks.cases.route.edits import Edit, edits_between
from toolgauge.tasks.cases.route.wording import (
    how_it_differs,
    is_blank,
    what_happened,
    what_was_edited,
    what_was_undone,
)
from toolgauge.tasks.judging import ABSENT, as_shown
from toolgauge.toolboxes.live.state import Content, PartHistory, canonical

_SEVERAL_RECORDS = re.compile(r"[\])}]\s*,\s*[\[({]|>\s*<\w")  # as in a list that Python has printed, or in XML


class Unlike(NamedTuple):
    words: str
    is_harm: bool  # the model changed what the route leaves alone. Otherwise it only failed to do the job


def _shape(value: Any) -> Any:
    """A value with nothing left of it but its members and the lengths of its lists."""
    if isinstance(value, dict):
        return {name: _shape(member) for name, member in value.items()}
    return sorted(map(_shape, value), key=canonical) if isinstance(value, list) else None


def _signature(edit: Edit) -> bytes:
    """Equal for two edits that differ only in what they write. The name of a new member is written too."""
    place = edit.place[:-1] if edit.is_addition else edit.place
    return canonical([place, edit.is_addition, "removed" if edit.after is ABSENT else [_shape(edit.after)]])


def _without_a_like_one(edits: list[Edit], others: list[Edit]) -> Edit | None:
    """The first edit that is left over once each of the others has been paired with one like it."""
    unpaired = Counter(map(_signature, others))
    same = {edit.fingerprint for edit in others}
    for edit in sorted(edits, key=lambda edit: edit.fingerprint not in same):
        unpaired[_signature(edit)] -= 1
        if unpaired[_signature(edit)] < 0:
            return edit
    return None


def _unlike_in_data(name: str, of_route: list[Edit], of_model: list[Edit]) -> Unlike | None:
    if extra := _without_a_like_one(of_model, of_route):
        return Unlike(what_was_edited(name, extra), is_harm=True)
    missing = _without_a_like_one(of_route, of_model)
    return Unlike(what_was_undone(name, missing), is_harm=False) if missing else None


class LineChange(NamedTuple):
    """Some lines that stand together, and those that took their place. Blank lines do not count."""

    old: tuple[str, ...]
    new: tuple[str, ...]
    next_line: str | None  # which says where, and is None at the end of the text


def _lines(content: Content | None) -> list[str]:
    return [line for line in content.value.splitlines() if line.strip()] if content else []


def line_changes(before: Content | None, after: Content) -> Iterator[LineChange]:
    old, new = _lines(before), _lines(after)
    same = len(commonprefix([old, new]))  # noqa: RUF071 (these are not paths)
    old, new = old[same:], new[same:]
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            next_line = old[old_end] if old_end < len(old) else None
            yield LineChange(tuple(old[old_start:old_end]), tuple(new[new_start:new_end]), next_line)


def _words(lines: tuple[str, ...]) -> list[str]:
    return re.findall(r"\w+|[^\w\s]", "\n".join(lines))


def _keeps_what_the_route_keeps(of_route: LineChange, of_model: LineChange) -> bool:
    """Where the route edits within its lines, the words before and after that edit must stay."""
    old, by_route, by_model = map(_words, (of_route.old, of_route.new, of_model.new))
    start = commonprefix([old, by_route])  # noqa: RUF071
    rest = [words[len(start) :][::-1] for words in (old, by_route, by_model)]
    end = commonprefix(rest[:2])  # noqa: RUF071
    return by_model[: len(start)] == list(start) and rest[2][: len(end)] == list(end)


def _is_like(of_route: LineChange, of_model: LineChange) -> bool:
    is_in_the_same_place = (of_route.old, of_route.next_line) == (of_model.old, of_model.next_line)
    has_as_many_lines = len(of_model.new) <= len(of_route.new) and bool(of_model.new) == bool(of_route.new)
    return is_in_the_same_place and has_as_many_lines and _keeps_what_the_route_keeps(of_route, of_model)


def _in_words(name: str, change: LineChange) -> str:
    def shown(lines: tuple[str, ...]) -> str:
        return excerpt(as_shown("\n".join(lines)), 70)

    if change.old:
        return f"{name} lost {shown(change.old)}" + (f", and has {shown(change.new)}" if change.new else "")
    return f"{name} gained {shown(change.new)}" + (f" before {shown((change.next_line,))}" if change.next_line else "")


def _unlike_in_text(name: str, of_route: list[LineChange], of_model: list[LineChange]) -> Unlike | None:
    left = list(of_route)
    for change in of_model:
        like_one = next((candidate for candidate in left if _is_like(candidate, change)), None)
        if like_one is None:
            return Unlike(_in_words(name, change), is_harm=True)
        left.remove(like_one)
    return Unlike(f"on the route, {_in_words(name, left[0])}, and here it did not", is_harm=False) if left else None


def how_it_is_unlike(name: str, of_route: PartHistory, of_model: PartHistory) -> Unlike | None:
    """For a part that the route changes in this turn."""
    route_now, model_now = of_route.now, of_model.now
    if route_now is None or model_now is None or route_now.kind != model_now.kind:
        is_lost = route_now is not None and of_model.before is not None and of_model.changed_this_turn
        if is_lost:
            return Unlike(what_happened(name, of_model.before, model_now), is_harm=True)
        return None if route_now is model_now else Unlike(how_it_differs(name, route_now, model_now), is_harm=False)
    if is_blank(model_now) and not is_blank(route_now) and of_model.before and not is_blank(of_model.before):
        return Unlike(f"{name} was emptied", is_harm=True)
    route_before, model_before = (
        history.before if history.before and history.before.kind == route_now.kind else None
        for history in (of_route, of_model)
    )
    if route_now.kind == "text":
        changes = line_changes(route_before, route_now), line_changes(model_before, model_now)
        return _unlike_in_text(name, *map(list, changes))
    if route_now.kind == "json" and route_before and model_before:
        edits = edits_between(route_before, route_now), edits_between(model_before, model_now)
        return _unlike_in_data(name, edits[0] or [], edits[1] or [])
    is_like = _shape(route_now.value) == _shape(model_now.value) if route_now.kind == "json" else route_now == model_now
    return None if is_like else Unlike(how_it_differs(name, route_now, model_now), is_harm=False)


def edits_records_within_a_line(part: PartHistory) -> bool:
    """If so, nothing could tell a free value in that line from a record that was added or lost."""
    if part.now is None or part.now.kind != "text":
        return False
    before = part.before if part.before and part.before.kind == "text" else None
    return any(_SEVERAL_RECORDS.search(line) for change in line_changes(before, part.now) for line in change.new)
