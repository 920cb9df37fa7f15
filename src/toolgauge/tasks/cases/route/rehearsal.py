"""Play each route twice before the run, to learn the state that it leaves and to refuse a case that is unsound."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from toolgauge.core.metric import counted
from toolgauge.core.toolbox import ToolFault
from toolgauge.io.console import excerpt, notice
from toolgauge.io.schema import Place
from toolgauge.tasks.cases.case import Case, Route, RouteCall, RouteCase
from toolgauge.tasks.cases.file.live import LiveFile, may_change_state
from toolgauge.tasks.cases.route.blind_spots import blind_spots
from toolgauge.tasks.cases.route.checks import failed_checks
from toolgauge.tasks.cases.route.wording import how_it_differs, what_happened
from toolgauge.toolboxes.background import wait_for
from toolgauge.toolboxes.live.config import LiveConfig
from toolgauge.toolboxes.live.pool import SessionPool
from toolgauge.toolboxes.live.session import Session
from toolgauge.toolboxes.live.state import DATABASE_MARK, Content, Outcome, PartHistory, are_same

T = TypeVar("T")
Outcomes = tuple[Outcome, ...]  # one for each turn
SECONDS_BETWEEN_PLAYS = 2.0  # so that a clock which counts seconds has moved
_MOST_AT_ONCE = 8
_IGNORE_IT = "Match what may differ in `live.ignore`, `live.ignore_keys` or `live.ignore_files`"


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


def _check_change_is_seen(turn: int, route: Route, outcome: Outcome, config: LiveConfig) -> None:
    """A route must change the state if, and only if, it calls a tool that writes."""
    change = _first_change(outcome)
    should_change = may_change_state(route, config)
    if change and not should_change:
        raise _BadRouteError(
            turn,
            f"this route should change nothing, and yet {change}. Is a tool wrongly read-only? If not: {_IGNORE_IT}.",
        )
    if should_change and not change and not route.checks:
        raise _BadRouteError(
            turn,
            "this route may write, and the state shows no change, so doing nothing would pass. Add reads that show it "
            "to `live.state`, or list the tools that only read in `read_only`.",
        )


def _check_no_binary_edit(turn: int, outcome: Outcome) -> None:
    """Only a binary file's hash is known. So a route may create or move one, but not edit one or make a database."""
    changed = _changed_this_turn(outcome)
    old_contents = [part.before for part in changed.values()]
    for name, part in changed.items():
        if part.now is None or part.now.kind != "bytes" or part.now in old_contents:
            continue
        if part.before is not None or part.now.value.startswith(DATABASE_MARK):
            problem = f"it edits {name}, which is no text, so two right edits may differ. Name reads in `live.state`."
            raise _BadRouteError(turn, problem)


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
        self._last_played: dict[str, float] = {}
        self.is_write_seen: dict[str, bool] = {}  # for each writing tool that was called, whether the state showed it

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[Session]:
        async with self._places, self._pool.session(self._config) as session:
            yield session

    async def _make_call(self, session: Session, call: RouteCall, turn: int, position: int) -> None:
        error = (await session.call(call)).error
        if error is not None and not call.fails:
            problem = f'{call.name} failed with "{excerpt(error, 200)}". Correct it, or mark it `fails: true`.'
            raise _BadRouteError(turn, problem, ("route", position))
        if error is None and call.fails:
            raise _BadRouteError(turn, f"{call.name} did not fail. Remove `fails`.", ("route", position))

    async def _play_turn(self, session: Session, turn: int, route: Route, *, exact: bool) -> Outcome:
        latest = await session.outcome(route.checks, ends_turn=False)
        if route.checks and not failed_checks(route, latest, exact=exact):
            problem = "this holds before the route too, so doing nothing would pass. Narrow it."
            raise _BadRouteError(turn, problem, ("check",))
        for position, call in enumerate(route.calls):
            await self._make_call(session, call, turn, position)
            if self._config.may_write(call.name) and not call.fails:
                before = latest
                latest = await session.outcome(ends_turn=False)
                is_seen = bool(route.checks) or not are_same(before.changes, latest.changes)
                self.is_write_seen[call.name] = is_seen or self.is_write_seen.get(call.name, False)
        outcome = await session.outcome(route.checks)
        if failed := failed_checks(route, outcome, exact=exact):
            raise _BadRouteError(turn, f"the route itself fails this: {failed[0]}. Correct one of the two.", ("check",))
        return Outcome(outcome.changes)

    async def play(self, case: RouteCase) -> Outcomes:
        if not any(route.calls for route in case.routes):
            return (Outcome(),) * len(case.routes)
        if case.name in self._last_played:
            await asyncio.sleep(self._last_played[case.name] + SECONDS_BETWEEN_PLAYS - time.monotonic())
        outcomes = []
        free_words = _FreeWords()
        async with self._session() as session:
            for turn, route in enumerate(case.routes):
                try:
                    outcome = await self._play_turn(session, turn, route, exact=case.rules.exact)
                except ToolFault as fault:
                    raise _BadRouteError(turn, f"this route cannot be played. {fault}") from None
                _check_change_is_seen(turn, route, outcome, self._config)
                _check_no_binary_edit(turn, outcome)
                free_words.add_turn(turn, route, outcome)
                outcomes.append(outcome)
        self._last_played[case.name] = time.monotonic()
        return tuple(outcomes)

    async def play_again(self, case: RouteCase, first: Outcomes) -> None:
        _check_plays_agree(first, await self.play(case))

    async def change_while_idle(self) -> str | None:
        """What changes while no tool is called, which would be held against a slow model."""
        async with self._session() as session:
            await session.outcome()
            await asyncio.sleep(SECONDS_BETWEEN_PLAYS)
            return _first_change(await session.outcome())


async def _for_each_case(file: LiveFile, cases: Sequence[RouteCase], jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Run one job for each case, side by side. Of several bad cases, the first in the file is the one refused."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        for case, task in zip(cases, tasks, strict=True):
            try:
                await task
            except _BadRouteError as error:
                file.refuse((*file.turn_places[case.name][error.turn], *error.place), error.problem)
        return [task.result() for task in tasks]
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _rehearse(file: LiveFile, pool: SessionPool, cases: Sequence[RouteCase]) -> list[Outcomes]:
    player = _Player(file.config, pool)
    if change := await player.change_while_idle():
        file.refuse(("live",), f"the state changes while no tool is called: {change}. {_IGNORE_IT}.")
    outcomes = await _for_each_case(file, cases, map(player.play, cases))
    await _for_each_case(file, cases, map(player.play_again, cases, outcomes))
    for warning in blind_spots(file.config, cases, player.is_write_seen):
        notice(f"Warning: {warning}")
    return outcomes


def rehearse(file: LiveFile, pool: SessionPool, cases: Iterable[Case]) -> None:
    """Play the routes of those cases that `file.outcomes` lacks, and add them there."""
    new = {case.name: case for case in cases if isinstance(case, RouteCase) and case.name not in file.outcomes}
    if new:
        notice(f"cases: playing the routes of {counted(len(new), 'case')} twice, to learn the states that they leave.")
        outcomes = wait_for(_rehearse(file, pool, list(new.values())))
        file.outcomes.update(zip(new, outcomes, strict=True))
