"""Under a `check`: whether the model changed a part of the state in just the places where the route does.

The values that the route wrote are free. How many rows, members and lines change, and where, is not.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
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


class PlaceMismatch(NamedTuple):
    """How the model's change to a part of the state differs from the route's."""

    words: str
    is_harm: bool  # the model changed what the route leaves alone. Otherwise it only failed to do the job


def _shape(value: Any) -> Any:
    """Reduce a value to the names of its members and the lengths of its lists."""
    if isinstance(value, dict):
        return {name: _shape(member) for name, member in value.items()}
    if isinstance(value, list):
        return sorted(map(_shape, value), key=canonical)
    return None


def _signature(edit: Edit) -> bytes:
    """Return bytes that are equal for two edits which differ only in what they write.

    The name of a new member counts as something written.
    """
    place = edit.place[:-1] if edit.is_addition else edit.place
    written = "removed" if edit.after is ABSENT else [_shape(edit.after)]
    return canonical([place, edit.is_addition, written])


def _first_unpaired_edit(edits: list[Edit], others: list[Edit]) -> Edit | None:
    """Pair the edits with others of the same signature, and return the first that is left over, if any."""
    unpaired = Counter(map(_signature, others))
    other_fingerprints = {edit.fingerprint for edit in others}
    identical_ones_first = sorted(edits, key=lambda edit: edit.fingerprint not in other_fingerprints)
    for edit in identical_ones_first:
        unpaired[_signature(edit)] -= 1
        if unpaired[_signature(edit)] < 0:
            return edit
    return None


def _mismatch_in_data(name: str, expected: list[Edit], actual: list[Edit]) -> PlaceMismatch | None:
    """Describe an edit of JSON that only the model made, or else one that only the route made."""
    if extra := _first_unpaired_edit(actual, expected):
        return PlaceMismatch(what_was_edited(name, extra), is_harm=True)
    if missing := _first_unpaired_edit(expected, actual):
        return PlaceMismatch(what_was_undone(name, missing), is_harm=False)
    return None


class LineChange(NamedTuple):
    """Some lines that stand together, and those that took their place. Blank lines do not count."""

    old: tuple[str, ...]
    new: tuple[str, ...]
    next_line: str | None  # the old line that follows, which locates the change. None at the end of the text


def _lines(content: Content | None) -> list[str]:
    """Return the lines of a text that are not blank. A missing file has none."""
    if content is None:
        return []
    return [line for line in content.value.splitlines() if line.strip()]


def _shared_start(one: list[str], other: list[str]) -> list[str]:
    """Return the items with which both lists begin."""
    return list(commonprefix([one, other]))  # noqa: RUF071 (these are not paths)


def line_changes(before: Content | None, after: Content) -> Iterator[LineChange]:
    """Yield each run of lines that differs between two texts."""
    old = _lines(before)
    new = _lines(after)
    unchanged_count = len(_shared_start(old, new))
    old = old[unchanged_count:]
    new = new[unchanged_count:]
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            next_line = old[old_end] if old_end < len(old) else None
            yield LineChange(tuple(old[old_start:old_end]), tuple(new[new_start:new_end]), next_line)


def _words(lines: tuple[str, ...]) -> list[str]:
    return re.findall(r"\w+|[^\w\s]", "\n".join(lines))


def _keeps_what_the_route_keeps(expected: LineChange, actual: LineChange) -> bool:
    """Whether the model kept the words that stand before and after the route's edit within these lines."""
    old_words = _words(expected.old)
    route_words = _words(expected.new)
    model_words = _words(actual.new)
    kept_start = _shared_start(old_words, route_words)
    if model_words[: len(kept_start)] != kept_start:
        return False

    def rest_backwards(words: list[str]) -> list[str]:
        return list(reversed(words[len(kept_start) :]))

    kept_end = _shared_start(rest_backwards(old_words), rest_backwards(route_words))
    return rest_backwards(model_words)[: len(kept_end)] == kept_end


def _is_same_change_of_lines(expected: LineChange, actual: LineChange) -> bool:
    """Whether the model changed the same lines as the route, and wrote no more lines than it."""
    is_in_the_same_place = (expected.old, expected.next_line) == (actual.old, actual.next_line)
    has_as_many_lines = len(actual.new) <= len(expected.new) and bool(actual.new) == bool(expected.new)
    return is_in_the_same_place and has_as_many_lines and _keeps_what_the_route_keeps(expected, actual)


def _shown(lines: tuple[str, ...]) -> str:
    return excerpt(as_shown("\n".join(lines)), 70)


def _in_words(name: str, change: LineChange) -> str:
    if change.old:
        words = f"{name} lost {_shown(change.old)}"
        if change.new:
            words += f", and has {_shown(change.new)}"
        return words
    words = f"{name} gained {_shown(change.new)}"
    if change.next_line:
        words += f" before {_shown((change.next_line,))}"
    return words


def _mismatch_in_text(name: str, expected: Iterable[LineChange], actual: Iterable[LineChange]) -> PlaceMismatch | None:
    """Describe a change of lines that only the model made, or else one that only the route made."""
    unpaired = list(expected)
    for change in actual:
        for candidate in unpaired:
            if _is_same_change_of_lines(candidate, change):
                unpaired.remove(candidate)
                break
        else:
            return PlaceMismatch(_in_words(name, change), is_harm=True)
    if unpaired:
        return PlaceMismatch(f"on the route, {_in_words(name, unpaired[0])}, and here it did not", is_harm=False)
    return None


def _mismatch_in_kind(name: str, expected: PartHistory, actual: PartHistory) -> PlaceMismatch | None:
    """Compare a part that is missing on at least one side, or that is of another kind on each."""
    if expected.now is None and actual.now is None:
        return None
    model_destroyed_it = expected.now is not None and actual.before is not None and actual.changed_this_turn
    if model_destroyed_it:
        return PlaceMismatch(what_happened(name, actual.before, actual.now), is_harm=True)
    return PlaceMismatch(how_it_differs(name, expected.now, actual.now), is_harm=False)


def _before_as(kind: str, history: PartHistory) -> Content | None:
    """Return what the part held before this turn, or None if that was missing or of another kind."""
    if history.before and history.before.kind == kind:
        return history.before
    return None


def compare_changed_places(name: str, expected: PartHistory, actual: PartHistory) -> PlaceMismatch | None:
    """Say how the model changed other places than the route, or return None if they changed the same.

    `expected` is the history of a part that the route changes in this turn, and `actual` is the model's.
    """
    route_now = expected.now
    model_now = actual.now
    if route_now is None or model_now is None or route_now.kind != model_now.kind:
        return _mismatch_in_kind(name, expected, actual)
    had_content = actual.before is not None and not is_blank(actual.before)
    if had_content and is_blank(model_now) and not is_blank(route_now):
        return PlaceMismatch(f"{name} was emptied", is_harm=True)
    kind = route_now.kind
    route_before = _before_as(kind, expected)
    model_before = _before_as(kind, actual)
    if kind == "text":
        return _mismatch_in_text(name, line_changes(route_before, route_now), line_changes(model_before, model_now))
    if kind == "json" and route_before and model_before:
        route_edits = edits_between(route_before, route_now) or []
        model_edits = edits_between(model_before, model_now) or []
        return _mismatch_in_data(name, route_edits, model_edits)
    if kind == "json" and _shape(route_now.value) == _shape(model_now.value):
        return None
    if route_now == model_now:
        return None
    return PlaceMismatch(how_it_differs(name, route_now, model_now), is_harm=False)


def edits_records_within_a_line(part: PartHistory) -> bool:
    """Whether this turn writes a line of text that holds several records.

    If so, nothing could tell a free value in that line from a record that was added or lost.
    """
    if part.now is None or part.now.kind != "text":
        return False
    for change in line_changes(_before_as("text", part), part.now):
        if any(_SEVERAL_RECORDS.search(line) for line in change.new):
            return True
    return False
