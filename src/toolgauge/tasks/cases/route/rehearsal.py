"""Play each route twice before the run, which is called a rehearsal.

That gives the state which a right turn leaves, and shows up a case that cannot be judged reliably.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from toolgauge.core.metric import counted
from toolgauge.core.toolbox import ToolFault
from toolgauge.io.console import excerpt, notice
from toolgauge.io.schema import Place
from toolgauge.tasks.cases.case import Case, Route, RouteCase
from toolgauge.tasks.cases.file.errors import ErrorCollector
from toolgauge.tasks.cases.file.live import LiveFile, may_change_state
from toolgauge.tasks.cases.route.cache import RehearsalCache
from toolgauge.tasks.cases.route.changed_places import edits_records_within_a_line
from toolgauge.tasks.cases.route.checks import as_text, failed_checks, phrases_in
from toolgauge.tasks.cases.route.wording import how_it_differs, what_happened
from toolgauge.toolboxes.background import wait_for
from toolgauge.toolboxes.live.config import LiveConfig
from toolgauge.toolboxes.live.pool import SessionPool
from toolgauge.toolboxes.live.session import Session
from toolgauge.toolboxes.live.state import Content, MadeCall, Outcome, PartHistory, are_same
from toolgauge.toolboxes.live.toolbox import for_the_model

Outcomes = tuple[Outcome, ...]  # one for each turn
SECONDS_BETWEEN_PLAYS = 2.0  # so that a clock which counts seconds has moved
_MOST_AT_ONCE = 8
_HINT_IGNORE = "List what may differ in `live.ignore`, `live.ignore_keys` or `live.ignore_files`"
_HINT_WRITABLE = "Give the tool its paths through ${workspace}, or name the place in `live.writable`."


@dataclass
class _BadRouteError(Exception):
    """A problem with the route of one turn. It becomes an error at that turn's line in the case file."""

    turn: int
    problem: str
    place: Place = ("route",)  # within that turn, as the file has it


def _changed_this_turn(outcome: Outcome) -> dict[str, PartHistory]:
    return {name: part for name, part in outcome.changes.items() if part.changed_this_turn}


def _first_change(outcome: Outcome) -> str | None:
    """Describe the first thing that changed in this turn, or return None if nothing did."""
    for name, part in _changed_this_turn(outcome).items():
        return what_happened(name, part.before, part.now)
    return None


def _check_reads_change_nothing(turn: int, route: Route, outcome: Outcome, config: LiveConfig) -> None:
    """Refuse a route that has only read-only calls, and yet changed the state."""
    change = _first_change(outcome)
    if change and not may_change_state(route, config):
        raise _BadRouteError(
            turn,
            f"this route should change nothing, and yet {change}. Is a tool wrongly read-only? If not: {_HINT_IGNORE}.",
        )


def _check_edits_can_be_compared(turn: int, route: Route, outcome: Outcome) -> None:
    """Refuse a route whose edits could not be compared with a model's.

    Only a binary file's hash is known. So a route may create or move one, but not edit one.
    """
    changed = _changed_this_turn(outcome)
    old_contents = [part.before for part in changed.values()]
    for name, part in changed.items():
        if part.before and part.now and part.now.kind == "bytes" and part.now not in old_contents:
            raise _BadRouteError(
                turn,
                f"it edits {name}, which is neither text nor SQLite, so two right edits may differ. "
                "List the file in `live.ignore_files`, and name reads that show its contents in `live.state`.",
            )
        if route.checks and edits_records_within_a_line(part):
            raise _BadRouteError(
                turn,
                f"{name} has several records in one line of text, where a `check` would let a model add or lose "
                "others. Have it in JSON or with a record on each line, or remove the `check`.",
                ("check",),
            )


def _lines_of(content: Content | None) -> set[str]:
    if content is None or content.kind != "text":
        return set()
    return {line for line in content.value.splitlines() if line.strip()}


@dataclass
class _FreeWords:
    """The text that earlier turns wrote under a `check`, where the model chooses its own words."""

    parts: set[str] = field(default_factory=set)
    lines: set[str] = field(default_factory=set)

    def add_turn(self, turn: int, route: Route, outcome: Outcome) -> None:
        """Note the text that a turn writes under a `check`, and refuse one without that edits or moves such text."""
        for name, part in _changed_this_turn(outcome).items():
            new_lines = _lines_of(part.now) - _lines_of(part.before)
            if route.checks and new_lines:
                self.parts.add(name)
                self.lines |= new_lines
            elif not route.checks and (name in self.parts or new_lines & self.lines):
                problem = f"an earlier turn lets the model choose the words in {name}, so this one needs a `check` too."
                raise _BadRouteError(turn, problem)


def _how_plays_differ(name: str, first: PartHistory | None, second: PartHistory | None) -> str:
    """Describe how a part of the state differs between two plays of a route.

    A part that a play never changed has no history in it, and is still as it started.
    """
    if first and second and first.start != second.start:
        return f"{name} started with other contents"
    history = first or second
    assert history
    after_first = first.now if first else history.start
    after_second = second.now if second else history.start
    return how_it_differs(name, after_first, after_second)


def _check_plays_agree(first: Outcomes, second: Outcomes) -> None:
    """Refuse a route that leaves another state when it is played a second time."""
    for turn, (first_outcome, second_outcome) in enumerate(zip(first, second, strict=True)):
        for name in sorted({*first_outcome.changes, *second_outcome.changes}):
            first_history = first_outcome.changes.get(name)
            second_history = second_outcome.changes.get(name)
            if not are_same(first_history, second_history):
                difference = _how_plays_differ(name, first_history, second_history)
                raise _BadRouteError(
                    turn,
                    f"this route cannot be repeated: the second time, {difference}. "
                    f"{_HINT_IGNORE}. A server that keeps its state needs `live.reset`.",
                )


class _RoutePlayer:
    """Plays routes on live tools, each case in a new session and a few cases at a time."""

    def __init__(self, config: LiveConfig, pool: SessionPool) -> None:
        self._config = config
        self._pool = pool
        at_once = min(os.cpu_count() or 1, _MOST_AT_ONCE)
        if config.lock_names:  # the sessions share a state, and must take turns
            at_once = 1
        self._session_limit = asyncio.Semaphore(at_once)

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[Session]:
        async with self._session_limit, self._pool.session(self._config) as session:
            yield session

    async def _make_call(self, session: Session, route: Route, turn: int, position: int) -> Any:
        """Make one call of the route, and return its result as a model would get it.

        The route is refused if the call writes outside the copy, or if whether it fails does not agree with `fails`.
        """
        call = route.calls[position]
        result = await session.call(call, route.checks)
        error = result.error
        if not call.fails and MadeCall(call.name, call.arguments) in session.refused_writes:
            problem = f'{call.name} tried to write outside its copy: "{excerpt(error or as_text(result.shown), 200)}".'
            raise _BadRouteError(turn, f"{problem} {_HINT_WRITABLE}", ("route", position))
        if error is not None and not call.fails:
            problem = f'{call.name} failed with "{excerpt(error, 200)}". Correct it, or mark it `fails: true`.'
            raise _BadRouteError(turn, problem, ("route", position))
        if error is None and call.fails:
            raise _BadRouteError(turn, f"{call.name} did not fail. Remove `fails`.", ("route", position))
        return for_the_model(result, self._config.max_result_chars)

    async def _play_turn(self, session: Session, turn: int, route: Route, *, exact: bool) -> Outcome:
        """Play one turn's route, and return its outcome. Its checks must fail before it, and pass after it."""
        if route.checks:
            before_route = await session.outcome(route.checks, ends_turn=False)
            if not failed_checks(route, before_route, exact=exact):
                problem = "this check holds before the route too, so doing nothing would pass. Make it stricter."
                raise _BadRouteError(turn, problem, ("check",))
        results = [await self._make_call(session, route, turn, position) for position in range(len(route.calls))]
        outcome = await session.outcome(route.checks)
        if failed := failed_checks(route, outcome, exact=exact):
            raise _BadRouteError(
                turn, f"the route itself fails this: {failed[0].words}. Correct the route or the check.", ("check",)
            )
        return replace(outcome, checks=(), phrases_read=phrases_in(route.says, results))

    async def _play(self, case: RouteCase) -> Outcomes:
        """Play all of a case's routes once, and return the outcome of each turn."""
        outcomes = []
        free_words = _FreeWords()
        async with self._session() as session:
            for turn, route in enumerate(case.routes):
                try:
                    outcome = await self._play_turn(session, turn, route, exact=case.rules.exact)
                except ToolFault as fault:
                    raise _BadRouteError(turn, f"this route cannot be played. {fault}") from None
                _check_reads_change_nothing(turn, route, outcome, self._config)
                _check_edits_can_be_compared(turn, route, outcome)
                free_words.add_turn(turn, route, outcome)
                outcomes.append(outcome)
        return tuple(outcomes)

    async def play_twice(self, case: RouteCase) -> Outcomes:
        """Play the case twice, with a pause between, and return its outcomes if both plays agree."""
        if not any(route.calls for route in case.routes):
            return (Outcome(),) * len(case.routes)
        first = await self._play(case)
        await asyncio.sleep(SECONDS_BETWEEN_PLAYS)
        second = await self._play(case)
        _check_plays_agree(first, second)
        return first

    async def change_while_idle(self) -> str | None:
        """Describe a change that happens while no tool is called, or return None if there is none.

        Such a change would be held against a slow model.
        """
        async with self._session() as session:
            await session.outcome()
            await asyncio.sleep(SECONDS_BETWEEN_PLAYS)
            return _first_change(await session.outcome())


async def _rehearse(file: LiveFile, pool: SessionPool, cases: Sequence[RouteCase], cache: RehearsalCache) -> None:
    """Play the cases side by side, and refuse all the bad ones together."""
    player = _RoutePlayer(file.config, pool)
    if change := await player.change_while_idle():
        file.refuse(("live",), f"the state changes while no tool is called: {change}. {_HINT_IGNORE}.")
    plays = [asyncio.ensure_future(player.play_twice(case)) for case in cases]
    try:
        with ErrorCollector() as errors:
            for case, play in zip(cases, plays, strict=True):
                with errors.collect():
                    try:
                        file.outcomes[case.name] = await play
                    except _BadRouteError as error:
                        turn_place = file.turn_places[case.name][error.turn]
                        file.refuse((*turn_place, *error.place), error.problem)
                    cache.save(case, file.outcomes[case.name])
    finally:
        for play in plays:
            play.cancel()
        await asyncio.gather(*plays, return_exceptions=True)


def rehearse(file: LiveFile, pool: SessionPool, cases: Iterable[Case]) -> None:
    """Add the outcomes of these cases to `file.outcomes`, from the cache or by playing their routes."""
    cache = RehearsalCache(file)
    to_play = {}
    for case in cases:
        if isinstance(case, RouteCase) and case.name not in file.outcomes:
            if outcomes := cache.load(case):
                file.outcomes[case.name] = outcomes
            else:
                to_play[case.name] = case
    if to_play:
        notice(
            f"cases: playing the routes of {counted(len(to_play), 'case')} twice, to learn the states that they leave."
        )
        wait_for(_rehearse(file, pool, list(to_play.values()), cache))
