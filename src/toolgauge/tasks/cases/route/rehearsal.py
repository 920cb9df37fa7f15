"""Play each route twice, to learn the state that it leaves and to refuse a case whose key would be wrong."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import NoReturn, TypeVar

from toolgauge.core.metric import counted
from toolgauge.core.toolbox import ToolFault
from toolgauge.io.console import excerpt, listed, notice
from toolgauge.io.schema import Place, walk
from toolgauge.tasks.cases.case import Case, CaseStep, parameters_of
from toolgauge.tasks.cases.file.live import LiveFile, changes_state
from toolgauge.tasks.cases.route.score import failed_checks
from toolgauge.tasks.cases.route.states import how_it_differs, what_happened
from toolgauge.toolboxes.background import wait_for
from toolgauge.toolboxes.live.session import Live, Session
from toolgauge.toolboxes.live.state import DATABASE, Content, Outcome, encoded

T = TypeVar("T")
APART_S = 2.0  # so that a clock which counts seconds has moved
_MOST_AT_ONCE = 8
_IGNORE_IT = "Match what may differ in `live.ignore`, `live.ignore_keys` or `live.ignore_files`"


class _Refusal(Exception):
    def __init__(self, turn: int, place: Place, problem: str) -> None:
        self.turn, self.place, self.problem = turn, place, problem


def _first_change(outcome: Outcome) -> str | None:
    own = ((name, each) for name, each in outcome.changes.items() if each.is_of_this_turn)
    return next((what_happened(name, each.before, each.now) for name, each in own), None)


def _lines(content: Content | None) -> set[str]:
    return set(filter(str.strip, content.value.splitlines())) if content and content.kind == "text" else set()


def _check_outcome(turn: int, step: CaseStep, outcome: Outcome, live: Live, free: set[str]) -> None:
    """`free` collects the files and the lines whose words an earlier turn left to the model."""

    def refuse(problem: str) -> NoReturn:
        raise _Refusal(turn, ("route",), problem)

    change = _first_change(outcome)
    if change and not changes_state(step, live):
        refuse(
            f"this route should change nothing, and yet {change}. Is a tool wrongly read-only? If not: {_IGNORE_IT}."
        )
    if not (change or step.checks) and changes_state(step, live):
        refuse(
            "this route may write, and the state shows no change, so doing nothing would pass. Add reads that show it "
            "to `live.state`, or list the tools that only read in `read_only`."
        )
    own = {name: each for name, each in outcome.changes.items() if each.is_of_this_turn}
    moved = [each.before for each in own.values()]
    for name, each in own.items():
        written = each.now.value if each.now and each.now.kind == "bytes" and each.now not in moved else None
        if written and (each.before or written.startswith(DATABASE)):
            refuse(f"it edits {name}, which is no text, so two right edits may differ. Name reads in `live.state`.")
        new = _lines(each.now) - _lines(each.before)
        if not step.checks and (name in free or not free.isdisjoint(new)):
            refuse(f"an earlier step leaves words in {name} to the model, so this one needs a `check` too.")
        if step.checks and new:
            free |= {name, *new}


class _Rehearsal:
    def __init__(self, live: Live) -> None:
        self._live = live
        self._slots = asyncio.Semaphore(1 if live.shared else min(os.cpu_count() or 1, _MOST_AT_ONCE))
        self._ended: dict[str, float] = {}
        self.is_seen: dict[str, bool] = {}  # for each tool that writes, whether the state ever showed it

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[Session]:
        async with self._slots:
            session = Session(self._live)
            try:
                yield session
            finally:
                session.close()

    async def _turn(self, session: Session, turn: int, step: CaseStep, *, exact: bool) -> Outcome:
        last = await session.outcome(step.checks, ends_turn=False)
        if step.checks and not any(failed_checks(step, last, exact=exact)):
            raise _Refusal(turn, ("check",), "this holds before the route too, so doing nothing would pass. Narrow it.")
        for at, call in enumerate(step.calls):
            name, error = call["name"], (await session.call(call)).error
            if (error is not None) != ("fails" in call):
                failed = f'{name} failed with "{excerpt(str(error), 200)}". Correct it, or mark it `fails: true`.'
                raise _Refusal(
                    turn, ("route", at), failed if error is not None else f"{name} did not fail. Remove `fails`."
                )
            if error is None and name not in self._live.reads:
                before, last = last, await session.outcome(ends_turn=False)
                shows = bool(step.checks) or encoded(before.changes) != encoded(last.changes)
                self.is_seen[name] = shows or self.is_seen.get(name, False)
        outcome = await session.outcome(step.checks)
        for words in failed_checks(step, outcome, exact=exact):
            raise _Refusal(turn, ("check",), f"the route itself fails this: {words}. Correct one of the two.")
        return Outcome(outcome.changes)

    async def play(self, case: Case) -> tuple[Outcome, ...]:
        if not any(step.calls for step in case.steps):
            return (Outcome(),) * len(case.steps)
        await asyncio.sleep(self._ended.get(case.name, -APART_S) + APART_S - time.monotonic())
        outcomes, free = list[Outcome](), set[str]()
        async with self._session() as session:
            for turn, step in enumerate(case.steps):
                try:
                    outcomes.append(await self._turn(session, turn, step, exact=case.rules.exact))
                except ToolFault as fault:
                    raise _Refusal(turn, ("route",), f"this route cannot be played. {fault}") from None
                _check_outcome(turn, step, outcomes[-1], self._live, free)
        self._ended[case.name] = time.monotonic()
        return tuple(outcomes)

    async def drift(self) -> str | None:
        """What changes while no tool is called, which would be held against a slow model."""
        async with self._session() as session:
            await session.outcome()
            await asyncio.sleep(APART_S)
            return _first_change(await session.outcome())


def _check_repeats(first: Sequence[Outcome], second: Sequence[Outcome]) -> None:
    for turn, (one, other) in enumerate(zip(first, second, strict=True)):
        for name in sorted({*one.changes, *other.changes}):
            if encoded(one.changes.get(name)) != encoded(other.changes.get(name)):
                known = one.changes.get(name) or other.changes[name]
                both = (each.changes[name].now if name in each.changes else known.start for each in (one, other))
                words = (
                    how_it_differs(name, *both)
                    if known.start == other.changes.get(name, known).start
                    else f"{name} began otherwise"
                )
                fix = f"{_IGNORE_IT}. A server that keeps its state needs `live.reset`"
                raise _Refusal(turn, ("route",), f"this route cannot be repeated: the second time, {words}. {fix}.")


async def _each(file: LiveFile, cases: Sequence[Case], jobs: Iterable[Awaitable[T]]) -> list[T]:
    """The first case that is refused is the first in the file, and those after it are not waited for."""
    tasks = list(map(asyncio.ensure_future, jobs))
    try:
        for case, task in zip(cases, tasks, strict=True):
            try:
                await task
            except _Refusal as refusal:
                file.refuse((*file.place_of(case.name, refusal.turn), *refusal.place), refusal.problem)
        return [task.result() for task in tasks]
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _blind_spots(live: Live, cases: Sequence[Case], is_seen: Mapping[str, bool]) -> Iterator[str]:
    if unseen := sorted(name for name, seen in is_seen.items() if not seen):
        yield (
            f"the state never shows what {listed(unseen)} does, so a model can pass that leaves it out or calls it "
            "unasked. Add a read to `live.state`, or list it in `read_only` if it only reads."
        )
    writing = [case for case in cases if any(changes_state(step, live) for step in case.steps)]
    open_to = {
        name
        for case in writing
        for name in parameters_of(case.tools)
        if {"name": name, "arguments": {}} not in case.rules.never
    }
    if (live.state or not live.workspace) and (untried := sorted(open_to - live.reads - is_seen.keys())):
        yield (
            f"no route calls {excerpt(listed(untried), 300)}. If `live.state` does not show what one of them does, "
            "a model can call it unasked and pass: add a read, or list it in `never`."
        )
    calls = ((case, call) for case in cases for step in case.steps if not step.checks for call in step.calls)
    given = (
        (case, each) for case, call in calls if call["name"] not in live.reads for _, each in walk(call["arguments"])
    )
    for case, value in given:
        if isinstance(value, str) and live.lens().hides_part_of(value):
            yield f'`live.ignore` matches "{excerpt(value)}" in the route of {case.name}, so a wrong one may pass.'
            return


async def _rehearse(file: LiveFile, cases: Sequence[Case]) -> list[tuple[Outcome, ...]]:
    rehearsal = _Rehearsal(file.live)

    async def again(case: Case, first: Sequence[Outcome]) -> None:
        _check_repeats(first, await rehearsal.play(case))

    if change := await rehearsal.drift():
        file.refuse(("live",), f"the state changes while no tool is called: {change}. {_IGNORE_IT}.")
    outcomes = await _each(file, cases, map(rehearsal.play, cases))
    await _each(file, cases, map(again, cases, outcomes))
    for warning in _blind_spots(file.live, cases, rehearsal.is_seen):
        notice(f"Warning: {warning}")
    return outcomes


def rehearse(file: LiveFile, cases: Iterable[Case]) -> None:
    """Adds to `file.outcomes`, which the jobs of a sweep share."""
    new = {case.name: case for case in cases if case.by_outcome and case.name not in file.outcomes}
    if new:
        notice(f"cases: playing the routes of {counted(len(new), 'case')} twice, to learn the states that they leave.")
        file.outcomes.update(zip(new, wait_for(_rehearse(file, list(new.values()))), strict=True))
