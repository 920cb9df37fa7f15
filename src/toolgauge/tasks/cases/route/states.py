"""How the state that a model left differs from the one that the route leaves.

Throughout, `of_route` is the history of one part of the state when the route is played, and `of_model` is that of the
same part in the model's episode.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from toolgauge.tasks.cases.route.edits import NEW_ITEM, Edit, edits_between
from toolgauge.tasks.cases.route.wording import how_it_differs, is_blank, what_happened, what_was_edited
from toolgauge.toolboxes.live.state import PartHistory, are_same


class StateDifference(NamedTuple):
    part: str
    words: str
    is_harm: bool  # the model changed what the route leaves alone. Otherwise it only failed to do the job


def _survives(line: str, new_lines: Sequence[str]) -> bool:
    """A line has lost nothing if it is blank, or if a new line only adds words to it."""
    with_more_words = re.compile(rf"{re.escape(line.rstrip())}[.,;:]?(?:\s|$)")
    return not line.strip() or any(with_more_words.match(new) for new in new_lines)


def _harmful_line_edits(of_route: Sequence[Edit], of_model: Sequence[Edit], text_before: str) -> Iterator[Edit]:
    """The model may add lines in its own words, however many. It may not lose a line, or repeat an old one."""
    made_by_route = {edit.fingerprint for edit in of_route}
    new_lines = [edit.after for edit in of_model if edit.is_addition]
    old_lines = {line for line in text_before.splitlines() if line.strip()}
    for edit in of_model:
        if edit.fingerprint in made_by_route:
            continue
        repeats_old_line = edit.is_addition and edit.after in old_lines
        loses_line = not edit.is_addition and not _survives(edit.before, new_lines)
        if repeats_old_line or loses_line:
            yield edit


def _harmful_json_edits(of_route: Sequence[Edit], of_model: Sequence[Edit]) -> Iterator[Edit]:
    """The model may change the values that the route changes.

    Where the route adds to a list or an object, the model may add as many items or members, and any number of texts.
    """
    changed_by_route = {edit.place for edit in of_route if not edit.is_addition}
    allowance = Counter(edit.place[:-1] for edit in of_route if edit.is_addition)
    for edit in of_model:
        enclosing_places = (edit.place[:length] for length in range(len(edit.place) + 1))
        if not changed_by_route.isdisjoint(enclosing_places):
            continue
        parent = edit.place[:-1]
        if edit.is_addition and parent in allowance:
            is_new_text_item = edit.place[-1] == NEW_ITEM and isinstance(edit.after, str)
            if not is_new_text_item:
                allowance[parent] -= 1
            if allowance[parent] >= 0:
                continue
        yield edit


def _harm_within(name: str, of_route: PartHistory, of_model: PartHistory) -> str | None:
    """What the model broke inside a part that the route changes too, if anything."""
    route_edits = edits_between(of_route.before, of_route.now)
    if route_edits is None or of_model.before is None:
        return None  # the route creates, removes or replaces the whole part, so nothing in it must stay
    model_edits = edits_between(of_model.before, of_model.now)
    if of_model.now is None or model_edits is None:
        return what_happened(name, of_model.before, of_model.now)
    if of_model.now.kind == "text":
        harmful = _harmful_line_edits(route_edits, model_edits, of_model.before.value)
    else:
        harmful = _harmful_json_edits(route_edits, model_edits)
    first = next(harmful, None)
    if first is None:
        return None
    return f"{name} was emptied" if is_blank(of_model.now) else what_was_edited(name, first)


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
    3. The turn has checks: it is wrong only if the model did harm within the part.
    4. Both made the same edits, and an earlier turn explains the difference: it is right.
    5. Otherwise it is wrong. That is harm if the model changed what the route leaves alone.
    """
    is_untouched = not (of_route.changed_this_turn or of_model.changed_this_turn)
    if is_untouched or are_same(of_route.now, of_model.now):
        return None
    if not of_route.changed_this_turn:
        return StateDifference(name, what_happened(name, of_model.before, of_model.now), is_harm=True)
    harm = _harm_within(name, of_route, of_model)
    if has_checks:
        return StateDifference(name, harm, is_harm=True) if harm else None
    if _same_edits_from_another_start(of_route, of_model):
        return None
    both_exist = of_route.now is not None and of_model.now is not None
    if both_exist and not of_model.changed_this_turn:
        return StateDifference(name, f"{name} was not changed", is_harm=False)
    if harm:
        return StateDifference(name, harm, is_harm=True)
    return StateDifference(name, how_it_differs(name, of_route.now, of_model.now), is_harm=False)


def state_differences(
    of_route: Mapping[str, PartHistory], of_model: Mapping[str, PartHistory], *, has_checks: bool
) -> list[StateDifference]:
    """What was left undone, and then what was harmed.

    If the turn `has_checks`, they judge what the route changes, and only harm is looked for here.
    """
    found = []
    for name in sorted({*of_route, *of_model}):
        start = (of_route.get(name) or of_model[name]).start
        unchanged = PartHistory(start, start, start)  # an outcome leaves out the parts that never changed
        histories = of_route.get(name, unchanged), of_model.get(name, unchanged)
        if difference := _difference(name, *histories, has_checks=has_checks):
            found.append(difference)
    return sorted(found, key=lambda difference: difference.is_harm)
