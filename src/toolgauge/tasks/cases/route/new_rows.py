"""Under a `check`: the values of a new row that no call of the route gave, such as a default or a NULL, must stay."""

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

_COUNTER = "id"  # which depends on the order of the rows, and on what earlier turns added


def _leaves(value: Any) -> list[Any]:
    return [leaf for _, leaf in walk(value) if not isinstance(leaf, dict | list) and leaf not in (None, "")]


def _comes_from(value: Any, given: Sequence[Any]) -> bool:
    """Whether it is one of the given values, is a part of one as in a query, or is a text built around one."""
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


def _differences_in_part(name: str, of_route: PartHistory, of_model: PartHistory, given: list[Any]) -> Iterator[str]:
    fixed_members = [
        {key: value for key, value in edit.after.items() if key.lower() != _COUNTER and not _comes_from(value, given)}
        for edit in _new_rows(of_route)
    ]
    rows = [edit.after for edit in _new_rows(of_model)]
    # The row that leaves the least free chooses first, since any of the model's rows may fit a freer one.
    for fixed in sorted(fixed_members, key=len, reverse=True):
        if not rows:
            return
        closest = min(rows, key=lambda row: len(_differing_members(fixed, row)))
        rows.remove(closest)
        for member in _differing_members(fixed, closest):
            yield state_in_words(f"{name}: {member} of the new row", fixed[member], closest.get(member, ABSENT))


def new_row_differences(
    of_route: Mapping[str, PartHistory], of_model: Mapping[str, PartHistory], arguments: Sequence[Json]
) -> list[StateDifference]:
    """For states that have changed in the same places. `arguments` are those of the route's calls so far."""
    given = _leaves(list(arguments))
    return [
        StateDifference(name, words, is_harm=False)
        for name in sorted(of_route.keys() & of_model.keys())
        for words in _differences_in_part(name, of_route[name], of_model[name], given)
    ]
