"""Read the routes of a case on live tools, and refuse one that a model could pass without doing the job."""

from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from toolgauge.core.catalog import Tools
from toolgauge.io.schema import Place
from toolgauge.tasks.cases.case import MAX_CALLS, Check, Route, RouteCase
from toolgauge.tasks.cases.file.calls import check_pattern
from toolgauge.tasks.cases.file.live import LiveFile, may_change_state, reading_call, runnable_call
from toolgauge.tasks.cases.file.phrases import read_words_of_step
from toolgauge.tasks.cases.file.syntax import Refuse, WrittenCase, WrittenCheck, WrittenStep
from toolgauge.tasks.cases.match.text import says
from toolgauge.toolboxes.live.config import LiveConfig
from toolgauge.toolboxes.live.state import canonical


class RouteTurns(NamedTuple):
    """The route of each turn of a case, and the user's message in each turn after the first."""

    routes: tuple[Route, ...]
    follow_ups: tuple[str, ...]
    places: list[Place]  # where each turn stands in its case


def _read_check(written: WrittenCheck, live: LiveFile, place: Place, refuse: Refuse) -> Check:
    """Read one entry of `check`. It may use any live tool, even one that the model is not offered."""
    check_pattern(written.returns, (*place, "returns"), refuse)
    call = reading_call(written, live.listing.catalog.tools, live.config, place, refuse)
    return Check(call.name, call.arguments, written.returns)


def _read_route(written: WrittenStep, offered: Tools, live: LiveFile, place: Place, refuse: Refuse) -> Route:
    """Read the route of one turn, with its checks and its phrases."""
    if written.route is None or written.expect is not UNSET or written.results is not None:
        refuse(place, "in a case with a `route`, each turn needs one, and none may have `expect` or `results`.")
    wanted, unwanted = read_words_of_step(written, place, refuse)
    calls = []
    for position, written_call in enumerate(written.route):
        call = runnable_call(written_call, offered, live.config, (*place, "route", position), refuse)
        calls.append(replace(call, fails=written_call.fails))
    checks = tuple(
        _read_check(check, live, (*place, "check", position), refuse) for position, check in enumerate(written.check)
    )
    route = Route(tuple(calls), checks, says=wanted, says_not=unwanted)
    if not may_change_state(route, live.config):
        if checks:
            refuse((*place, "check"), "`check` is for a route that writes. Put what the answer must hold in `says`.")
        if calls and not wanted:
            refuse((*place, "route"), "this route changes nothing, so doing nothing would pass. Add `says`.")
    secrets = live.config.secrets
    if secrets and secrets.search(canonical([calls, wanted])):
        refuse(
            place,
            "this holds a value that is hidden from the model, since it looks like an API key. "
            "If it is no secret, give its variable a name that does not suggest one.",
        )
    return route


def read_routes(case: WrittenCase, offered: Tools, live: LiveFile, refuse: Refuse) -> RouteTurns:
    """Read the route of each turn: the case's own, or one for each entry of its `steps`."""
    if case.allow is not UNSET:
        refuse(("allow",), "with a `route`, any calls pass that leave its state. Remove `allow`, or use `never`.")
    if case.steps and case.as_one_step() != WrittenStep():
        refuse(("steps",), "a case with `steps` has its `route`, `check` and `says` inside them.")
    places: list[Place]
    if case.steps:
        steps = case.steps
        places = [("steps", position) for position in range(len(steps))]
    else:
        steps = [case.as_one_step()]
        places = [()]
    routes: list[Route] = []
    follow_ups = []
    for step, place in zip(steps, places, strict=True):
        if routes:
            if step.user is None or not str(step.user).strip():
                refuse(place, "a route is a whole turn, so each further entry of `steps` needs a `user`.")
            follow_ups.append(str(step.user))
        routes.append(_read_route(step, offered, live, place, refuse))
    if sum(len(route.calls) for route in routes) > MAX_CALLS:
        refuse((), f"this case is over the limit of {MAX_CALLS} calls. Split it.")
    return RouteTurns(tuple(routes), tuple(follow_ups), places)


def check_request_lacks_the_answer(case: RouteCase, config: LiveConfig, refuse: Refuse) -> None:
    """Refuse a turn whose route only reads, if its request already says the whole answer.

    In such a turn, only the answer shows that the model looked anything up.
    """
    for route, request in zip(case.routes, (case.request, *case.follow_ups), strict=True):
        is_a_lookup = bool(route.calls) and not may_change_state(route, config)
        if is_a_lookup and all(says(phrase, request) for phrase in route.says):
            refuse((), "all of `says` stands in the request, so repeating that would pass. Ask for what a tool knows.")
