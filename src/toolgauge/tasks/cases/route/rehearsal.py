"""Play each route twice before the run, to learn the state that it leaves and to refuse a case that is unsound."""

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
from toolgauge.tasks.cases.file.live import LiveFile, may_change_state
from toolgauge.tasks.cases.file.mistakes import Mistakes
from toolgauge.tasks.cases.route.checks import as_text, failed_checks, phrases_in
from toolgauge.tasks.cases.route.kept import KeptRehearsals
from toolgauge.tasks.cases.route.likeness import edits_records_within_a_line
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
_IGNORE_IT = "Match what may differ in `live.ignore`, `live.ignore_keys` or `live.ignore_files`"
_POINT_IT_AT_THE_COPY = "Give the tool its paths through ${workspace}, or name the place in `live.writable`."


@dataclass
class _BadRouteError(Exception):
    turn: int
    problem: str
    place: Place = ("route",)  # within that turn, as the file has it


def _changed_this_turn(outcome: Outcome) -> dict[str, PartHistory]:
    return {name: part for name, part in outcome.changes.items() if part.changed_this_turn}


def _first_change(outcome: Outcome) -> str | None:
    for name, part in _changed_this_turn(outcome).items():
        return what_happened(name, part.before, part.now)
    return None


def _check_reads_change_nothing(turn: int, route: Route, outcome: Outcome, config: LiveConfig) -> None:
    change = _first_change(outcome)
    if change and not may_change_state(route, config):
        raise _BadRouteError(
            turn,
            f"this route should change nothing, and yet {change}. Is a tool wrongly read-only? If not: {_IGNORE_IT}.",
        )


def _check_can_be_read_closely(turn: int, route: Route, outcome: Outcome) -> None:
    """Only a binary file's hash is known. So a route may create or move one, but not edit one."""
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
    """The text that earlier turns wrote under a `check`. The model's own will differ from it."""

    parts: set[str] = field(default_factory=set)
    lines: set[str] = field(default_factory=set)

    def add_turn(self, turn: int, route: Route, outcome: Outcome) -> None:
        """Refuse a turn that has no `check`, and yet edits or moves such text."""
        for name, part in _changed_this_turn(outcome).items():
            new_lines = _lines_of(part.now) - _lines_of(part.before)
            if route.checks and new_lines:
                self.parts.add(name)
                self.lines |= new_lines
            elif not route.checks and (name in self.parts or new_lines & self.lines):
                problem = f"an earlier step leaves words in {name} to the model, so this one needs a `check` too."
                raise _BadRouteError(turn, problem)


def _how_plays_differ(name: str, first: PartHistory | None, second: PartHistory | None) -> str:
    """A part that a play never changed has no history in it, and is still as it started."""
    if first and second and first.start != second.start:
        return f"{name} began otherwise"
    start = next(history.start for history in (first, second) if history)
    after_first = first.now if first else start
    after_second = second.now if second else start
    return how_it_differs(name, after_first, after_second)


def _check_plays_agree(first: Outcomes, second: Outcomes) -> None:
    for turn, (one, other) in enumerate(zip(first, second, strict=True)):
        for name in sorted({*one.changes, *other.changes}):
            histories = one.changes.get(name), other.changes.get(name)
            if not are_same(*histories):
                raise _BadRouteError(
                    turn,
                    f"this route cannot be repeated: the second time, {_how_plays_differ(name, *histories)}. "
                    f"{_IGNORE_IT}. A server that keeps its state needs `live.reset`.",
                )


class _Player:
    """Plays routes, a few cases at a time."""

    def __init__(self, config: LiveConfig, pool: SessionPool) -> None:
        self._config = config
        self._pool = pool
        self._places = asyncio.Semaphore(1 if config.lock_names else min(os.cpu_count() or 1, _MOST_AT_ONCE))

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[Session]:
        async with self._places, self._pool.session(self._config) as session:
            yield session

    async def _make_call(self, session: Session, route: Route, turn: int, position: int) -> Any:
        call = route.calls[position]
        result = await session.call(call, route.checks)
        error = result.error
        if not call.fails and MadeCall(call.name, call.arguments) in session.refused_writes:
            problem = f'{call.name} tried to write outside its copy: "{excerpt(error or as_text(result.shown), 200)}".'
            raise _BadRouteError(turn, f"{problem} {_POINT_IT_AT_THE_COPY}", ("route", position))
        if error is not None and not call.fails:
            problem = f'{call.name} failed with "{excerpt(error, 200)}". Correct it, or mark it `fails: true`.'
            raise _BadRouteError(turn, problem, ("route", position))
        if error is None and call.fails:
            raise _BadRouteError(turn, f"{call.name} did not fail. Remove `fails`.", ("route", position))
        return for_the_model(result, self._config.max_result_chars)

    async def _play_turn(self, session: Session, turn: int, route: Route, *, exact: bool) -> Outcome:
        if route.checks and not failed_checks(route, await session.outcome(route.checks, ends_turn=False), exact=exact):
            problem = "this holds before the route too, so doing nothing would pass. Narrow it."
            raise _BadRouteError(turn, problem, ("check",))
        results = [await self._make_call(session, route, turn, position) for position in range(len(route.calls))]
        outcome = await session.outcome(route.checks)
        if failed := failed_checks(route, outcome, exact=exact):
            raise _BadRouteError(
                turn, f"the route itself fails this: {failed[0].words}. Correct one of the two.", ("check",)
            )
        return replace(outcome, checks=(), phrases_read=phrases_in(route.says, results))

    async def _play(self, case: RouteCase) -> Outcomes:
        outcomes = []
        free_words = _FreeWords()
        async with self._session() as session:
            for turn, route in enumerate(case.routes):
                try:
                    outcome = await self._play_turn(session, turn, route, exact=case.rules.exact)
                except ToolFault as fault:
                    raise _BadRouteError(turn, f"this route cannot be played. {fault}") from None
                _check_reads_change_nothing(turn, route, outcome, self._config)
                _check_can_be_read_closely(turn, route, outcome)
                free_words.add_turn(turn, route, outcome)
                outcomes.append(outcome)
        return tuple(outcomes)

    async def play_twice(self, case: RouteCase) -> Outcomes:
        if not any(route.calls for route in case.routes):
            return (Outcome(),) * len(case.routes)
        first = await self._play(case)
        await asyncio.sleep(SECONDS_BETWEEN_PLAYS)
        _check_plays_agree(first, await self._play(case))
        return first

    async def change_while_idle(self) -> str | None:
        """What changes while no tool is called, which would be held against a slow model."""
        async with self._session() as session:
            await session.outcome()
            await asyncio.sleep(SECONDS_BETWEEN_PLAYS)
            return _first_change(await session.outcome())


async def _rehearse(file: LiveFile, pool: SessionPool, cases: Sequence[RouteCase], kept: KeptRehearsals) -> None:
    """Play the cases side by side, and refuse all the bad ones together."""
    player = _Player(file.config, pool)
    if change := await player.change_while_idle():
        file.refuse(("live",), f"the state changes while no tool is called: {change}. {_IGNORE_IT}.")
    plays = [asyncio.ensure_future(player.play_twice(case)) for case in cases]
    try:
        with Mistakes() as mistakes:
            for case, play in zip(cases, plays, strict=True):
                with mistakes.noted():
                    try:
                        file.outcomes[case.name] = await play
                    except _BadRouteError as error:
                        file.refuse((*file.turn_places[case.name][error.turn], *error.place), error.problem)
                    kept.save(case, file.outcomes[case.name])
    finally:
        for play in plays:
            play.cancel()
        await asyncio.gather(*plays, return_exceptions=True)


def rehearse(file: LiveFile, pool: SessionPool, cases: Iterable[Case]) -> None:
    """Add to `file.outcomes` those of these cases, from an earlier run or by playing their routes."""
    kept = KeptRehearsals(file)
    new = {}
    for case in cases:
        if isinstance(case, RouteCase) and case.name not in file.outcomes:
            if outcomes := kept.load(case):
                file.outcomes[case.name] = outcomes
            else:
                new[case.name] = case
    if new:
        notice(f"cases: playing the routes of {counted(len(new), 'case')} twice, to learn the states that they leave.")
        wait_for(_rehearse(file, pool, list(new.values()), kept))
