"""What ends a turn at once, before any call of that reply is run."""

from collections.abc import Sequence

from toolgauge.core.metric import counted
from toolgauge.core.mistakes import Kind, Mistake
from toolgauge.core.records import Call
from toolgauge.tasks import judging
from toolgauge.tasks.cases.case import Route
from toolgauge.tasks.cases.permissions import Permissions
from toolgauge.tasks.cases.scoring import unasked_write


def only_reads(route: Route, permissions: Permissions) -> bool:
    """Whether the route calls no tool that writes. That holds for an empty route too."""
    return not any(permissions.writes(call.name) for call in route.calls)


def reason_to_stop(route: Route, permissions: Permissions, calls: Sequence[Call]) -> Mistake | None:
    """Return the mistake that ends the turn at once, or None if it may go on.

    That is a forbidden call, a write where the route only reads, or too many calls. `calls` are all those of the turn
    so far.
    """
    nothing_is_to_change = only_reads(route, permissions)
    for call in calls:
        if permissions.forbids(call):
            return judging.about_call(Kind.FORBIDDEN_CALL, call)
        if nothing_is_to_change and permissions.writes(call.name):
            return unasked_write(call.name)
    most_extra = permissions.rules.max_allowed
    if len(calls) > len(route.calls) + most_extra:
        limit = f"{counted(most_extra, 'call')} beyond the route's, and was stopped"
        return Mistake(Kind.TOO_MANY_CALLS, "decision", expected=limit)
    return None
