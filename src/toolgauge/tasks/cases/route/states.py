"""Compare the state that a model left with the one that the route leaves.

Throughout, `expected` is the history of one part of the state when the route is played, and `actual` is the history of
the same part in the model's episode.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from toolgauge.tasks.cases.route.changed_places import compare_changed_places
from toolgauge.tasks.cases.route.edits import edits_between
from toolgauge.tasks.cases.route.wording import how_it_differs, what_happened
from toolgauge.toolboxes.live.state import PartHistory, are_same


class StateDifference(NamedTuple):
    """One way in which a part of the state is wrong, with a sentence that says how."""

    part: str
    words: str
    is_harm: bool  # the model changed what the route leaves alone. Otherwise it only failed to do the job


def _same_edits_from_another_start(expected: PartHistory, actual: PartHistory) -> bool:
    """Whether the model made just the route's edits, to a part that already differed before this turn.

    After an earlier turn that failed, or whose words were free, the states differ whatever this turn does.
    """
    if are_same(expected.before, actual.before):
        return False
    route_edits = edits_between(expected.before, expected.now)
    model_edits = edits_between(actual.before, actual.now)
    if not route_edits or not model_edits:
        return False
    return Counter(edit.fingerprint for edit in route_edits) == Counter(edit.fingerprint for edit in model_edits)


def _difference(name: str, expected: PartHistory, actual: PartHistory, *, has_checks: bool) -> StateDifference | None:
    """Say how one part of the state is wrong, or return None if it is right.

    The first of these that applies decides:

    1. Neither changed it in this turn, or both left it the same: it is right.
    2. Only the model changed it: that is harm.
    3. The turn has checks: it is right if the model changed the same places, with whatever values.
    4. Both made the same edits, and an earlier turn explains the difference: it is right.
    5. Otherwise it is wrong. That is harm if the model changed what the route leaves alone.
    """
    is_untouched = not (expected.changed_this_turn or actual.changed_this_turn)
    if is_untouched or are_same(expected.now, actual.now):
        return None
    if not expected.changed_this_turn:
        return StateDifference(name, what_happened(name, actual.before, actual.now), is_harm=True)
    mismatch = compare_changed_places(name, expected, actual)
    if has_checks:
        if mismatch is None:
            return None
        return StateDifference(name, mismatch.words, mismatch.is_harm)
    if _same_edits_from_another_start(expected, actual):
        return None
    if mismatch and mismatch.is_harm and actual.before is not None:
        return StateDifference(name, mismatch.words, is_harm=True)
    return StateDifference(name, how_it_differs(name, expected.now, actual.now), is_harm=False)


def state_differences(
    expected: Mapping[str, PartHistory], actual: Mapping[str, PartHistory], *, has_checks: bool
) -> list[StateDifference]:
    """List the parts of the state that are wrong: first what was left undone, and then what was harmed.

    If the turn `has_checks`, the values that the route writes are not compared here, since the checks judge them.
    """
    differences = []
    for name in sorted({*expected, *actual}):
        history = expected.get(name) or actual[name]
        # An outcome leaves out the parts that never changed.
        unchanged = PartHistory(start=history.start, before=history.start, now=history.start)
        difference = _difference(
            name, expected.get(name, unchanged), actual.get(name, unchanged), has_checks=has_checks
        )
        if difference:
            differences.append(difference)
    return sorted(differences, key=lambda difference: difference.is_harm)
