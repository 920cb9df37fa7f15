"""How the state that a model left differs from the one that the route leaves.

Throughout, `of_route` is the history of one part of the state when the route is played, and `of_model` is that of the
same part in the model's episode.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from toolgauge.tasks.cases.route.edits import edits_between
from toolgauge.tasks.cases.route.likeness import how_it_is_unlike
from toolgauge.tasks.cases.route.wording import how_it_differs, what_happened
from toolgauge.toolboxes.live.state import PartHistory, are_same


class StateDifference(NamedTuple):
    part: str
    words: str
    is_harm: bool  # the model changed what the route leaves alone. Otherwise it only failed to do the job


def _same_edits_from_another_start(of_route: PartHistory, of_model: PartHistory) -> bool:
    """After an earlier turn that failed, or whose words were free, the states differ whatever this turn does."""
    if are_same(of_route.before, of_model.before):
        return False
    route_edits = edits_between(of_route.before, of_route.now)
    model_edits = edits_between(of_model.before, of_model.now)
    if not route_edits or not model_edits:
        return False
    return Counter(edit.fingerprint for edit in route_edits) == Counter(edit.fingerprint for edit in model_edits)


def _difference(name: str, of_route: PartHistory, of_model: PartHistory, *, has_checks: bool) -> StateDifference | None:
    """How one part of the state is wrong. The first of these that applies decides:

    1. Neither changed it in this turn, or both left it the same: it is right.
    2. Only the model changed it: that is harm.
    3. The turn has checks: it is right if the model changed the same places, with whatever values.
    4. Both made the same edits, and an earlier turn explains the difference: it is right.
    5. Otherwise it is wrong. That is harm if the model changed what the route leaves alone.
    """
    is_untouched = not (of_route.changed_this_turn or of_model.changed_this_turn)
    if is_untouched or are_same(of_route.now, of_model.now):
        return None
    if not of_route.changed_this_turn:
        return StateDifference(name, what_happened(name, of_model.before, of_model.now), is_harm=True)
    unlike = how_it_is_unlike(name, of_route, of_model)
    if has_checks:
        return StateDifference(name, *unlike) if unlike else None
    if _same_edits_from_another_start(of_route, of_model):
        return None
    if unlike and unlike.is_harm and of_model.before is not None:
        return StateDifference(name, *unlike)
    return StateDifference(name, how_it_differs(name, of_route.now, of_model.now), is_harm=False)


def state_differences(
    of_route: Mapping[str, PartHistory], of_model: Mapping[str, PartHistory], *, has_checks: bool
) -> list[StateDifference]:
    """What was left undone, and then what was harmed.

    If the turn `has_checks`, they judge the values that the route writes.
    """
    found = []
    for name in sorted({*of_route, *of_model}):
        start = (of_route.get(name) or of_model[name]).start
        unchanged = PartHistory(start, start, start)  # an outcome leaves out the parts that never changed
        histories = of_route.get(name, unchanged), of_model.get(name, unchanged)
        if difference := _difference(name, *histories, has_checks=has_checks):
            found.append(difference)
    return sorted(found, key=lambda difference: difference.is_harm)
