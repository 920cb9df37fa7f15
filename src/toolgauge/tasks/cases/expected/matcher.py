"""Follow a model's replies through the expected steps of one turn, for as long as they are right.

The toolbox does this as the replies come, to know which results to give and when the turn is over. The scorer then
does it again on the stored replies.

A step may have alternatives, and a call may be an expected one or merely an allowed one. So the calls so far can often
be read in several ways. The matcher keeps every reading that is still possible, and the turn fails when none is left.

Calls are known by their position among all the calls of the turn. Expected calls are known by their position in
their alternative, which is called a slot.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from toolgauge.core.messages import is_failure
from toolgauge.core.records import Call, Example, Step
from toolgauge.io import strictjson
from toolgauge.io.hashing import digest
from toolgauge.io.schema import walk
from toolgauge.tasks.cases.case import Alternative, CallPattern
from toolgauge.tasks.cases.key import StepsKey
from toolgauge.tasks.cases.match.values import could_be_known, matches
from toolgauge.tasks.cases.permissions import Permissions
from toolgauge.tasks.pairing import Pairs, add_pair

_NOTHING_MORE = Alternative()  # what is expected once every step is complete
_NAME_OF_AN_ID = re.compile(r"(?:^|[_-]|uu|gu)ids?$|I[dD]s?$")


class CompletedStep(NamedTuple):
    alternative: Alternative
    first_call: int
    pairs: Pairs  # from each slot to the call that filled it
    in_one_reply: bool


class Reading(NamedTuple):
    """One way to read the calls so far: these steps are complete, and the model is on this alternative of the next."""

    completed: tuple[CompletedStep, ...]
    alternative: Alternative
    first_call: int  # where the calls of this step begin
    pairs: Pairs  # the slots that are filled so far
    allowed_calls: int  # how many calls of the turn were not expected, but allowed
    began_mid_reply: bool  # the step before ended in this very reply, so the model has not seen its results

    def progress(self) -> tuple[int, int, int]:
        return len(self.completed), len(self.pairs), -self.allowed_calls


class Matched(NamedTuple):
    """A call of the latest reply, with the reading that decides its result."""

    position: int
    reading: Reading


def _named_values(values: Any) -> set[tuple[str, str]]:
    """Each text or number that is a member of an object, with that member's name."""
    leaves = ((place, value) for place, value in walk(values) if type(value) in (str, int, float))
    return {(str(place[-1]), str(value)) for place, value in leaves if place and isinstance(place[-1], str)}


class StepMatcher:
    def __init__(self, example: Example, key: StepsKey, turn_index: int) -> None:
        self.example = example
        self.key = key
        self.turn_index = turn_index
        self.steps = key.turns[turn_index]
        self.permissions = Permissions(example, key)
        self.calls: list[Call] = []
        self.readings = self._open_step((), first_call=0, allowed_calls=0, mid_reply=False)
        self.readings_at_failure: list[Reading] = []  # from just before the call that ended the turn, if one did
        self.stopped_at: Call | None = None  # the call that no reading had room for, or one beside an unreadable call
        self._reply_start = 0
        self._results: list[Any] = []
        self._pattern_hashes: dict[int, str] = {}
        self._known_fits: dict[tuple[int, str], bool] = {}

    @property
    def all_readings(self) -> list[Reading]:
        """Those that were possible after the last right reply, and those that a wrong one may be held against."""
        return [*self.readings, *self.readings_at_failure]

    @property
    def furthest(self) -> Reading:
        return max(self.all_readings, key=Reading.progress)

    # Whether one call fits

    def _hash_of(self, pattern: CallPattern) -> str:
        if id(pattern) not in self._pattern_hashes:
            self._pattern_hashes[id(pattern)] = digest(pattern)
        return self._pattern_hashes[id(pattern)]

    def fits(self, alternative: Alternative, position: int, slot: int) -> bool:
        """Whether the call at this position is the expected one in this slot."""
        call = self.calls[position]
        expected = alternative.calls[slot]
        if not call.ran or call.name != expected.name:
            return False
        # Alternatives share most of their calls, and each of those is matched once for all of them.
        question = position, self._hash_of(expected)
        if question not in self._known_fits:
            self._known_fits[question] = matches(expected.arguments, call.arguments, self.permissions.schema(call.name))
        return self._known_fits[question]

    # Whether a call may come in the same reply as the step before it

    def _follows_only_writes(self, reading: Reading) -> bool:
        """Whether the step before only writes, and so has no data for the model to wait for."""
        before = reading.completed[-1].alternative.calls
        return bool(before) and all(self.permissions.writes(call.name) for call in before)

    def _reacts_to(self, step: CompletedStep, call: Call) -> bool:
        """Whether the call is due to how this step went: the step ends in an error, or the call repeats it."""
        earlier = (self.calls[position] for position in step.pairs.values())
        is_a_repeat = any((other.name, other.arguments) == (call.name, call.arguments) for other in earlier)
        return is_a_repeat or any(map(is_failure, step.alternative.results))

    def _uses_result_of(self, step: CompletedStep, call: Call) -> bool:
        """Whether the call has a value that this step's result brings in.

        Such a value is a guess even if it stands in the conversation, as a new id of 1 may do by chance.
        """
        given = _named_values([self.calls[position].arguments for position in step.pairs.values()])
        used = _named_values(call.arguments)
        for name, value in _named_values(list(step.alternative.results)) - given:
            is_an_id = bool(_NAME_OF_AN_ID.search(name))  # an id may be passed on under any name
            if any(value == used_value and (is_an_id or name == used_name) for used_name, used_value in used):
                return True
        return False

    def _text_before_reply(self) -> str:
        """All that the model had been told before this reply."""
        earlier_steps = [step for steps in self.key.turns[: self.turn_index] for step in steps]
        told = [
            self.example.system,
            *(message["content"] for message in self.example.history),
            *self.example.turns[: self.turn_index + 1],
            *(result for step in earlier_steps for result in step.alternatives[0].results),
            *self._results,
        ]
        return "\n".join(part if isinstance(part, str) else strictjson.dumps(part) for part in told)

    def _is_in_time(self, reading: Reading, position: int) -> bool:
        """Whether the call did not have to wait for the results of the step before.

        In a later reply it never did. In the same reply, all of these must hold:

        1. The step before only writes, and its result is no error.
        2. The call does not repeat that step, and uses no value that its result brings in.
        3. It is an expected call, whose values all follow from what the model had been told.
        """
        if not reading.began_mid_reply:
            return True
        call = self.calls[position]
        before = reading.completed[-1]
        if (
            not self._follows_only_writes(reading)
            or self._reacts_to(before, call)
            or self._uses_result_of(before, call)
        ):
            return False
        told = self._text_before_reply()
        return any(
            self.fits(reading.alternative, position, slot)
            and could_be_known(expected.arguments, call.arguments, self.permissions.schema(call.name), told)
            for slot, expected in enumerate(reading.alternative.calls)
        )

    # From one call to the next

    def _open_step(
        self, completed: tuple[CompletedStep, ...], first_call: int, allowed_calls: int, *, mid_reply: bool
    ) -> list[Reading]:
        """A reading for each alternative of the step after those that are complete."""
        has_more = len(completed) < len(self.steps)
        alternatives = self.steps[len(completed)].alternatives if has_more else (_NOTHING_MORE,)
        return [Reading(completed, way, first_call, {}, allowed_calls, mid_reply) for way in alternatives]

    def _complete_step(self, reading: Reading, next_call: int, *, mid_reply: bool) -> list[Reading]:
        in_one_reply = min(reading.pairs.values()) >= self._reply_start
        step = CompletedStep(reading.alternative, reading.first_call, reading.pairs, in_one_reply)
        return self._open_step((*reading.completed, step), next_call, reading.allowed_calls, mid_reply=mid_reply)

    def _pairs_with(self, reading: Reading, position: int, in_place_of: int | None = None) -> Pairs | None:
        """The step's pairs with this call among them, or None. Earlier calls may move to other slots to make room."""
        pairs = {slot: call for slot, call in reading.pairs.items() if call != in_place_of}
        fits = partial(self.fits, reading.alternative)
        return pairs if add_pair(position, pairs, len(reading.alternative.calls), fits) else None

    def _swap_with_earlier_call(self, reading: Reading, position: int) -> Pairs | None:
        """The step's pairs if this call takes the slot of an earlier one, which can count as an allowed call."""
        for earlier in reading.pairs.values():
            if self.permissions.allows(self.calls[earlier]) and (pairs := self._pairs_with(reading, position, earlier)):
                return pairs
        return None

    def _as_allowed_call(self, reading: Reading, position: int, *, is_in_time: bool) -> list[Reading]:
        """The reading in which this call, or an earlier one in its place, is one more allowed call."""
        rules = self.key.rules
        if not rules.allows_calls or reading.allowed_calls == rules.max_allowed:
            return []
        with_one_more = reading._replace(allowed_calls=reading.allowed_calls + 1)
        if self.permissions.allows(self.calls[position]):
            return [with_one_more]
        if is_in_time and (pairs := self._swap_with_earlier_call(reading, position)):
            return [with_one_more._replace(pairs=pairs)]
        return []

    def _continuations(self, reading: Reading, position: int) -> list[Reading]:
        """What this reading becomes with one more call. A call that can be an expected one always counts as that."""
        if reading.alternative.any_call and not reading.began_mid_reply:
            new_slot = len(reading.pairs)  # a step that takes any calls has as many slots as it gets calls
            return [reading._replace(pairs=reading.pairs | {new_slot: position})]
        is_in_time = self._is_in_time(reading, position)
        pairs = self._pairs_with(reading, position) if is_in_time else None
        if pairs is None:
            return self._as_allowed_call(reading, position, is_in_time=is_in_time)
        advanced = reading._replace(pairs=pairs)
        if len(pairs) < len(reading.alternative.calls):
            return [advanced]
        return self._complete_step(advanced, position + 1, mid_reply=True)

    def _readings_after(self, readings: list[Reading], position: int) -> list[Reading]:
        call = self.calls[position]
        if not call.ran or self.permissions.forbids(call):
            return []
        # Of readings that have come equally far, the one with the fewest allowed calls is enough.
        best: dict[tuple[int, ...], Reading] = {}
        for reading in readings:
            for new in self._continuations(reading, position):
                place = len(new.completed), id(new.alternative), new.first_call, len(new.pairs)
                if place not in best or new.allowed_calls < best[place].allowed_calls:
                    best[place] = new
        return list(best.values())

    # From one reply to the next

    def _step_to_blame(self, reading: Reading, call: Call) -> Reading:
        """A wrong call just after a step's last one is held against that step, unless the next step could have it."""
        if not reading.began_mid_reply:
            return reading
        is_of_next_step = any(expected.name == call.name for expected in reading.alternative.calls)
        if is_of_next_step and self._follows_only_writes(reading):
            return reading
        *earlier, last = reading.completed
        return Reading(tuple(earlier), last.alternative, last.first_call, last.pairs, reading.allowed_calls, False)

    def _at_end_of_reply(self, reading: Reading) -> list[Reading]:
        """A step that takes any call is complete once a reply has had one."""
        if reading.alternative.any_call and reading.pairs:
            return self._complete_step(reading, len(self.calls), mid_reply=False)
        return [reading._replace(began_mid_reply=False)]

    def take_reply(self, reply: Step, result_of: Callable[[Matched], Any]) -> list[Any] | None:
        """Match a reply's calls, and return their results.

        Returns None if the turn ends at this reply, whose calls are then never run, even on live tools.
        That is so when a call is wrong, which sets `stopped_at`, and also when the calls complete the last step.
        """
        if not self.steps:
            return None
        self._reply_start = len(self.calls)
        self.calls += reply.calls
        positions = range(self._reply_start, len(self.calls))
        readings = self.readings
        for position in positions:
            following = [] if reply.unparsed else self._readings_after(readings, position)
            if not following:
                self.stopped_at = self.calls[position]
                self.readings_at_failure = [self._step_to_blame(reading, self.stopped_at) for reading in readings]
                return None
            readings = following
        after_reply = [new for reading in readings for new in self._at_end_of_reply(reading)]
        results = None
        if all(len(reading.completed) < len(self.steps) for reading in after_reply):
            furthest = max(readings, key=Reading.progress)
            results = [result_of(Matched(position, furthest)) for position in positions]
            self._results += results
        self.readings = after_reply
        return results

    def take_stored_replies(self, replies: Sequence[Step]) -> None:
        """Follow a turn that has been played. Its calls already have their results."""
        for reply in replies:
            if reply.calls and self.take_reply(reply, lambda matched: self.calls[matched.position].result) is None:
                return
