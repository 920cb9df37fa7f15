"""Under a `check`, compare the values of a new row that no call of the route gave, such as a default or a NULL.

The check leaves the other values free, but these must be the same as on the route.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from toolgauge.core.records import Json
from toolgauge.io.schema import walk
from toolgauge.tasks.cases.match.text import says
from toolgauge.tasks.cases.route.checks import as_text
from toolgauge.tasks.cases.route.edits import Edit, edits_between
from toolgauge.tasks.cases.route.states import StateDifference
from toolgauge.tasks.judging import ABSENT, state_in_words
from toolgauge.toolboxes.live.state import PartHistory, are_same

_COUNTER = "id"  # not compared, since it depends on the order of the rows and on what earlier turns added


def _leaves(value: Any) -> list[Any]:
    return [leaf for _, leaf in walk(value) if not isinstance(leaf, dict | list) and leaf not in (None, "")]


def _comes_from(value: Any, given: Sequence[Any]) -> bool:
    """Whether the value comes from one of the given arguments.

    It does if it equals one, is a part of one (as of an SQL query), or is a text that is built around one.
    """
    for leaf in _leaves(value):
        for argument in given:
            is_a_part = isinstance(argument, str) and says(leaf, argument)
            is_built_around = isinstance(leaf, str) and says(as_text(argument), leaf)
            if are_same(leaf, argument) or is_a_part or is_built_around:
                return True
    return False


def _new_rows(history: PartHistory) -> list[Edit]:
    edits = edits_between(history.before, history.now) or []
    return [edit for edit in edits if edit.is_addition and isinstance(edit.after, dict)]


def _differing_members(fixed: Json, row: Json) -> list[str]:
    return [name for name, value in fixed.items() if name not in row or not are_same(value, row[name])]


def _fixed_members(row: Json, given: Sequence[Any]) -> Json:
    """Return the members of the route's new row that the model's must equal: all but its id and the given values."""
    return {name: value for name, value in row.items() if name.lower() != _COUNTER and not _comes_from(value, given)}


def _differences_in_part(name: str, expected: PartHistory, actual: PartHistory, given: list[Any]) -> Iterator[str]:
    """Pair each of the route's new rows with the model's closest one, and describe the fixed members that differ."""
    fixed_by_row = [_fixed_members(edit.after, given) for edit in _new_rows(expected)]
    rows = [edit.after for edit in _new_rows(actual)]
    # The row with the most fixed members chooses first, since any of the model's rows may fit one with fewer.
    for fixed in sorted(fixed_by_row, key=len, reverse=True):
        if not rows:
            return
        closest = min(rows, key=lambda row: len(_differing_members(fixed, row)))
        rows.remove(closest)
        for member in _differing_members(fixed, closest):
            yield state_in_words(f"{name}: {member} of the new row", fixed[member], closest.get(member, ABSENT))


def new_row_differences(
    expected: Mapping[str, PartHistory], actual: Mapping[str, PartHistory], arguments: Sequence[Json]
) -> list[StateDifference]:
    """List the wrong values in the model's new rows, for two states that have changed in the same places.

    `expected` is the route's state, `actual` the model's, and `arguments` are those of the route's calls so far.
    """
    given = _leaves(list(arguments))
    differences = []
    for name in sorted(expected.keys() & actual.keys()):
        for words in _differences_in_part(name, expected[name], actual[name], given):
            differences.append(StateDifference(name, words, is_harm=False))
    return differences
