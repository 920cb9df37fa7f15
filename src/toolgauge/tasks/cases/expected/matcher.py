"""Follow a model's replies through one turn of a case, for as long as they are on a right route."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from toolgauge.core.records import Call, Example, Step
from toolgauge.core.toolbox import Calls, Toolbox
from toolgauge.io import strictjson
from toolgauge.io.hashing import digest
from toolgauge.io.schema import walk
from toolgauge.tasks.cases.case import WRITES, CaseStep, Key, by_turn
from toolgauge.tasks.cases.match.values import is_given, matches, place_call
from toolgauge.tasks.cases.permissions import Permissions

UNRECORDED = {"error": "No result is recorded for this call."}
_NO_RESULT = {"status": "ok"}  # for a model that makes a step's calls one at a time, where the case has no results
_END = CaseStep()


class Taken(NamedTuple):
    """A step that is complete."""

    route: CaseStep
    first: int
    pairs: dict[int, int]
    at_once: bool  # whether its calls came in one reply


class Position(NamedTuple):
    """One way to read the calls so far. Where a step has alternatives, several may be open at once."""

    route: CaseStep  # the alternative that it takes in the step after those that are complete
    taken: tuple[Taken, ...]
    first: int  # where that step's calls begin among the turn's
    pairs: dict[int, int]  # from the place of an expected call to that of the call which it is
    allowed: int  # how many calls of the turn were only allowed
    is_early: bool  # the step before ended within this very reply

    @property
    def rank(self) -> tuple[int, int, int]:
        return len(self.taken), len(self.pairs), -self.allowed


def key_of(example: Example) -> Key:
    return msgspec.convert(example.key, Key)


def _named_values(values: Any) -> set[tuple[str, str]]:
    leaves = ((place, each) for place, each in walk(values) if type(each) in (str, int, float))
    return {(str(place[-1]), str(each)) for place, each in leaves if place and isinstance(place[-1], str)}


class Walk:
    """It takes a reply at a time, so that no call is matched twice. `live` gives the results that the case lacks."""

    def __init__(self, example: Example, key: Key, turn: int, live: Callable[[Call], Any] | None = None) -> None:
        self._live = live
        self.example, self.key, self.turn, self.permissions = example, key, turn, Permissions(example, key)
        self._turns = by_turn(key.steps)
        self.steps = self._turns[turn]
        self.calls: list[Call] = []
        self.positions = self._opening((), 0, 0, is_early=False)
        self.wrong: Call | None = None  # the call that left every route, or one beside a call that nobody could read
        self._reply_start = 0
        self._results: list[Any] = []
        self._fits: dict[tuple[int, object], bool] = {}
        self._shapes: dict[int, str] = {}

    @property
    def best(self) -> Position:
        return max(self.positions, key=lambda each: each.rank)

    def _opening(self, taken: tuple[Taken, ...], first: int, allowed: int, *, is_early: bool) -> list[Position]:
        routes = self.steps[len(taken)].alternatives if len(taken) < len(self.steps) else (_END,)
        return [Position(route, taken, first, {}, allowed, is_early) for route in routes]

    def fits(self, route: CaseStep, at: int, slot: int) -> bool:
        call, wanted = self.calls[at], route.calls[slot]
        if not call.ran or call.name != wanted["name"]:
            return False
        # Alternatives share most of their calls, and each of those is matched once for all of them.
        shape = self._shapes.get(id(wanted)) or self._shapes.setdefault(id(wanted), digest(wanted))
        if (at, shape) not in self._fits:
            self._fits[at, shape] = matches(wanted["arguments"], call.arguments, self.permissions.schema(call.name))
        return self._fits[at, shape]

    def _conversation(self) -> str:
        """What the model had been told before this reply."""
        example, earlier = self.example, (each for turn in self._turns[: self.turn] for each in turn)
        results = [*(result for step in earlier for result in step.results), *self._results]
        told = [example.system, *(each["content"] for each in example.history), *example.turns[: self.turn + 1]]
        return "\n".join(each if isinstance(each, str) else strictjson.dumps(each) for each in (*told, *results))

    def may_hurry(self, position: Position) -> bool:
        """A write has no result that the next step must wait for."""
        before = position.taken[-1].route.calls
        writes = bool(before) and all(self.permissions.effect(call["name"]) == WRITES for call in before)
        return writes and self.key.rules.are_about_routes

    def _needs_result_of(self, before: Taken, call: Call) -> bool:
        """Whether it has a value that the step before makes. A new id may stand in the request by chance."""
        given = _named_values([self.calls[at].arguments for at in before.pairs.values()])
        made = _named_values(list(before.route.results)) - given
        return any(
            v == value and (n == name or n.lower().endswith("id"))
            for n, v in made
            for name, value in _named_values(call.arguments)
        )

    def _is_in_time(self, position: Position, at: int) -> bool:
        if not position.is_early:
            return True
        route, call = position.route, self.calls[at]
        if not self.may_hurry(position) or self._needs_result_of(position.taken[-1], call):
            return False
        fitting = (wanted for slot, wanted in enumerate(route.calls) if self.fits(route, at, slot))
        told, schema = self._conversation(), self.permissions.schema
        return any(is_given(each["arguments"], call.arguments, schema(call.name), told) for each in fitting)

    def _paired(self, position: Position, at: int, without: int | None = None) -> dict[int, int] | None:
        """All of the step's calls may move, so that an early choice cannot block a later call."""
        route, pairs = position.route, {slot: own for slot, own in position.pairs.items() if own != without}
        return pairs if place_call(at, pairs, len(route.calls), partial(self.fits, route), set()) else None

    def _completed(self, position: Position, first: int, *, is_early: bool) -> list[Position]:
        taken = Taken(position.route, position.first, position.pairs, min(position.pairs.values()) >= self._reply_start)
        return self._opening((*position.taken, taken), first, position.allowed, is_early=is_early)

    def _moves(self, position: Position, at: int) -> list[Position]:
        """A call that is expected counts as that first."""
        route, allows = position.route, self.permissions.allows
        if route.any_call and not position.is_early:
            return [position._replace(pairs=position.pairs | {at: at})]
        is_in_time = self._is_in_time(position, at)
        if is_in_time and (pairs := self._paired(position, at)):
            moved = position._replace(pairs=pairs)
            return self._completed(moved, at + 1, is_early=True) if len(pairs) == len(route.calls) else [moved]
        if not self.key.rules.allows or position.allowed == self.key.rules.max_allowed:
            return []
        if allows(self.calls[at]):
            return [position._replace(allowed=position.allowed + 1)]
        # It may take the place of an earlier call, if that one is allowed anyway.
        spare = (own for own in position.pairs.values() if is_in_time and allows(self.calls[own]))
        pairs = next(filter(None, (self._paired(position, at, own) for own in spare)), None)
        return [position._replace(pairs=pairs, allowed=position.allowed + 1)] if pairs else []

    def _after(self, positions: list[Position], at: int) -> list[Position]:
        call, kept = self.calls[at], dict[tuple[int, ...], Position]()
        if call.ran and not self.permissions.forbids(call):
            for each in (moved for position in positions for moved in self._moves(position, at)):
                same = len(each.taken), id(each.route), each.first, len(each.pairs)
                if same not in kept or each.allowed < kept[same].allowed:
                    kept[same] = each
        return list(kept.values())

    def _equal_calls_results(self, at: int) -> Iterator[Any]:
        """Of any alternative of a step that was still open when this reply came, or of a later step."""
        later = (each for turn in self._turns[self.turn + 1 :] for each in turn)
        for step in (*self.steps[min(len(each.taken) for each in self.positions) :], *later):
            for route in step.alternatives:
                results = enumerate(route.results[: len(route.calls)])
                yield from (each for slot, each in results if self.fits(route, at, slot))

    def _result(self, position: Position, at: int) -> Any:
        for route, pairs in ((position.route, position.pairs), *((e.route, e.pairs) for e in reversed(position.taken))):
            for slot in (slot for slot, own in pairs.items() if own == at):
                if route.results:
                    return route.results[0 if route.any_call else slot]
                result = self._live(self.calls[at]) if self._live else UNRECORDED
                return _NO_RESULT if result == UNRECORDED else result
        live = map(self._live, [self.calls[at]]) if self._live else ()
        found = chain(self.permissions.given_results(self.calls[at]), live, self._equal_calls_results(at))
        return next((each for each in found if each != UNRECORDED), UNRECORDED)

    def _stop(self, positions: list[Position], call: Call) -> None:
        """A call after a step's last one is held against that step, unless the next one could have come with it."""

        def belongs_there(each: Position) -> bool:
            return self.may_hurry(each) and any(wanted["name"] == call.name for wanted in each.route.calls)

        def stepped_back(each: Position) -> Position:
            *taken, last = each.taken
            return Position(last.route, tuple(taken), last.first, last.pairs, each.allowed, False)

        self.wrong = call
        self.positions += [
            each if not each.is_early or belongs_there(each) else stepped_back(each) for each in positions
        ]

    def taken_as_any(self) -> list[Call] | None:
        """The calls that a step of `{$any: true}` took, or None while such a step is still to come."""
        taken = self.best.taken
        if any(each.any_call for step in self.steps[len(taken) :] for each in step.alternatives):
            return None
        return [self.calls[at] for each in taken if each.route.any_call for at in each.pairs.values()]

    def take(self, reply: Step) -> list[Any] | None:
        """The results of its calls, or None if they end the turn, rightly or not."""
        self._reply_start, positions = len(self.calls), self.positions
        self.calls += reply.calls
        for at in range(self._reply_start, len(self.calls)):
            if reply.unparsed or not (moved := self._after(positions, at)):
                self._stop(positions, self.calls[at])
                return None
            positions = moved
        following = [
            each._replace(is_early=False)
            for own in positions
            for each in (
                self._completed(own, len(self.calls), is_early=False) if own.route.any_call and own.pairs else [own]
            )
        ]
        results = None
        if all(len(each.taken) < len(self.steps) for each in following):
            best = max(positions, key=lambda each: each.rank)
            results = [self._result(best, at) for at in range(self._reply_start, len(self.calls))]
            self._results += results
        self.positions = following
        return results


def follow(example: Example, key: Key, turn: int, replies: Sequence[Step]) -> Walk:
    followed = Walk(example, key, turn, (lambda call: call.result) if key.is_live else None)
    for reply in replies:
        if reply.calls and followed.steps and followed.take(reply) is None:
            break
    return followed


class RecordedResults(Toolbox):
    def __init__(self, example: Example, live: Callable[[Call], Any] | None = None) -> None:
        self._example, self._live = example, live
        self._walk: Walk | None = None

    def call(self, asked: Calls) -> Sequence[Any] | None:
        if self._walk is None or self._walk.turn != asked.turn:
            self._walk = Walk(self._example, key_of(self._example), asked.turn, self._live)
        return self._walk.take(asked.replies[-1]) if self._walk.steps else None
