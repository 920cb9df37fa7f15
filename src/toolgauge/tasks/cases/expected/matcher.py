"""Follow a model's replies through the expected steps of one turn, for as long as they are right.

The toolbox does this as the replies come, to know which results to give and when the turn is over. The scorer then does
it again on the stored replies.

An expected step may have alternatives, and a call may be an expected one or merely an allowed one. So the calls so far
can often be interpreted in several ways, each of which is a `Reading`. The matcher keeps every reading that is still
possible, and the turn fails when none is left.

Two kinds of index are used here. A `position` is the index of one of the model's calls among all its calls in the turn.
A `slot` is the index of an expected call in its alternative.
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

_NOTHING_MORE = Alternative()  # what is expected once every expected step is complete
_NAME_OF_AN_ID = re.compile(r"(?:^|[_-]|uu|gu)ids?$|I[dD]s?$")


class CompletedStep(NamedTuple):
    """An expected step whose calls have all been made, with the alternative that they matched."""

    alternative: Alternative
    first_call: int
    pairs: Pairs  # from each slot to the call that filled it
    in_one_reply: bool


class Reading(NamedTuple):
    """One interpretation of the calls so far.

    It says which expected steps are complete, and which alternative of the next one the model is following.
    """

    completed: tuple[CompletedStep, ...]
    alternative: Alternative
    first_call: int  # the position at which the calls for this alternative begin
    pairs: Pairs  # the slots that are filled so far
    allowed_calls: int  # how many calls of the turn were not expected, but allowed
    began_mid_reply: bool  # the previous expected step ended in this reply, so the model has not seen its results

    def progress(self) -> tuple[int, int, int]:
        """Rank the reading: by completed expected steps, then by filled slots, then by fewest allowed calls."""
        return len(self.completed), len(self.pairs), -self.allowed_calls


class Matched(NamedTuple):
    """A call of the latest reply, with the reading that decides its result."""

    position: int
    reading: Reading


def _named_values(values: Any) -> set[tuple[str, str]]:
    """Return a pair of name and value for each text or number that is a member of an object."""
    pairs = set()
    for place, value in walk(values):
        is_a_member = bool(place) and isinstance(place[-1], str)
        if is_a_member and type(value) in (str, int, float):
            pairs.add((str(place[-1]), str(value)))
    return pairs


class StepMatcher:
    """Matches the calls of one turn against its expected steps, one reply at a time."""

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
        """The readings that were possible after the last right reply, and just before a wrong call."""
        return [*self.readings, *self.readings_at_failure]

    @property
    def furthest(self) -> Reading:
        """The reading that has made the most progress."""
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
        cache_key = position, self._hash_of(expected)
        if cache_key not in self._known_fits:
            self._known_fits[cache_key] = matches(
                expected.arguments, call.arguments, self.permissions.schema(call.name)
            )
        return self._known_fits[cache_key]

    # Whether a call may come in the same reply as the previous expected step

    def _follows_only_writes(self, reading: Reading) -> bool:
        """Whether the previous expected step only writes, and so returns no data to wait for."""
        previous_calls = reading.completed[-1].alternative.calls
        return bool(previous_calls) and all(self.permissions.writes(call.name) for call in previous_calls)

    def _reacts_to(self, step: CompletedStep, call: Call) -> bool:
        """Whether the call depends on how an expected step went: that ends in an error, or the call repeats it."""
        earlier = (self.calls[position] for position in step.pairs.values())
        is_a_repeat = any((other.name, other.arguments) == (call.name, call.arguments) for other in earlier)
        return is_a_repeat or any(map(is_failure, step.alternative.results))

    def _uses_result_of(self, step: CompletedStep, call: Call) -> bool:
        """Whether the call uses a value that this expected step's result introduces.

        Such a value is a guess even if it appears in the conversation, as a new id of 1 may do by chance.
        """
        given = _named_values([self.calls[position].arguments for position in step.pairs.values()])
        used = _named_values(call.arguments)
        for name, value in _named_values(list(step.alternative.results)) - given:
            is_an_id = bool(_NAME_OF_AN_ID.search(name))  # an id may be passed on under any name
            if any(value == used_value and (is_an_id or name == used_name) for used_name, used_value in used):
                return True
        return False

    def _text_before_reply(self) -> str:
        """Return all that the model had been told before this reply, as one text."""
        parts: list[Any] = [self.example.system]
        parts += [message["content"] for message in self.example.history]
        parts += self.example.turns[: self.turn_index + 1]
        for steps in self.key.turns[: self.turn_index]:
            for step in steps:
                parts += step.alternatives[0].results
        parts += self._results
        return "\n".join(part if isinstance(part, str) else strictjson.dumps(part) for part in parts)

    def _may_come_now(self, reading: Reading, position: int) -> bool:
        """Whether the call may come in this reply, or had to wait for the results of the previous expected step.

        In a later reply than that step's, it always may. In the same reply, all of these must hold:

        1. The previous expected step only writes, and its result is no error.
        2. The call does not repeat that step, and uses no value that its result introduces.
        3. It is an expected call, whose values all follow from what the model had been told.
        """
        if not reading.began_mid_reply:
            return True
        if not self._follows_only_writes(reading):
            return False
        call = self.calls[position]
        previous = reading.completed[-1]
        if self._reacts_to(previous, call) or self._uses_result_of(previous, call):
            return False
        conversation = self._text_before_reply()
        for slot, expected in enumerate(reading.alternative.calls):
            if not self.fits(reading.alternative, position, slot):
                continue
            if could_be_known(expected.arguments, call.arguments, self.permissions.schema(call.name), conversation):
                return True
        return False

    # From one call to the next

    def _open_step(
        self, completed: tuple[CompletedStep, ...], first_call: int, allowed_calls: int, *, mid_reply: bool
    ) -> list[Reading]:
        """Return a reading for each alternative of the expected step that follows the completed ones."""
        has_more = len(completed) < len(self.steps)
        alternatives = self.steps[len(completed)].alternatives if has_more else (_NOTHING_MORE,)
        return [
            Reading(completed, alternative, first_call, {}, allowed_calls, mid_reply) for alternative in alternatives
        ]

    def _complete_step(self, reading: Reading, next_call: int, *, mid_reply: bool) -> list[Reading]:
        """Mark the reading's expected step as complete, and return the readings of the next one."""
        in_one_reply = min(reading.pairs.values()) >= self._reply_start
        step = CompletedStep(reading.alternative, reading.first_call, reading.pairs, in_one_reply)
        return self._open_step((*reading.completed, step), next_call, reading.allowed_calls, mid_reply=mid_reply)

    def _pairs_with(self, reading: Reading, position: int, in_place_of: int | None = None) -> Pairs | None:
        """Return the reading's pairs with this call added, or None if no slot can take it.

        Earlier calls may move to other slots to make room. The call at `in_place_of` gives up its slot.
        """
        pairs = {slot: call for slot, call in reading.pairs.items() if call != in_place_of}
        fits = partial(self.fits, reading.alternative)
        return pairs if add_pair(position, pairs, len(reading.alternative.calls), fits) else None

    def _swap_with_earlier_call(self, reading: Reading, position: int) -> Pairs | None:
        """Give this call the slot of an earlier one that can count as allowed. Returns the new pairs, or None."""
        for earlier in reading.pairs.values():
            if self.permissions.allows(self.calls[earlier]):
                pairs = self._pairs_with(reading, position, in_place_of=earlier)
                if pairs:
                    return pairs
        return None

    def _as_allowed_call(self, reading: Reading, position: int, *, may_come_now: bool) -> list[Reading]:
        """Count this call, or an earlier one in its place, as one more allowed call.

        Returns the new reading, or an empty list if the case does not allow that.
        """
        rules = self.key.rules
        if not rules.allows_calls or reading.allowed_calls == rules.max_allowed:
            return []
        with_one_more = reading._replace(allowed_calls=reading.allowed_calls + 1)
        if self.permissions.allows(self.calls[position]):
            return [with_one_more]
        if may_come_now:
            pairs = self._swap_with_earlier_call(reading, position)
            if pairs:
                return [with_one_more._replace(pairs=pairs)]
        return []

    def _continuations(self, reading: Reading, position: int) -> list[Reading]:
        """Return the readings that this one leads to with one more call.

        A call that can be an expected one always counts as that, and not as an allowed one.
        """
        if reading.alternative.any_call and not reading.began_mid_reply:
            new_slot = len(reading.pairs)  # `$any` has as many slots as it gets calls
            return [reading._replace(pairs=reading.pairs | {new_slot: position})]
        may_come_now = self._may_come_now(reading, position)
        pairs = self._pairs_with(reading, position) if may_come_now else None
        if pairs is None:
            return self._as_allowed_call(reading, position, may_come_now=may_come_now)
        advanced = reading._replace(pairs=pairs)
        if len(pairs) < len(reading.alternative.calls):
            return [advanced]
        return self._complete_step(advanced, position + 1, mid_reply=True)

    def _readings_after(self, readings: list[Reading], position: int) -> list[Reading]:
        """Return the readings that are still possible after the call at this position. None is left if it is wrong."""
        call = self.calls[position]
        if not call.ran or self.permissions.forbids(call):
            return []
        # Of readings that have come equally far, the one with the fewest allowed calls is enough.
        best: dict[tuple[int, ...], Reading] = {}
        for reading in readings:
            for continued in self._continuations(reading, position):
                point = (
                    len(continued.completed),
                    id(continued.alternative),
                    continued.first_call,
                    len(continued.pairs),
                )
                if point not in best or continued.allowed_calls < best[point].allowed_calls:
                    best[point] = continued
        return list(best.values())

    # From one reply to the next

    def _step_to_blame(self, reading: Reading, call: Call) -> Reading:
        """Return the reading against which a wrong call should be explained.

        If the call comes in the reply that completed an expected step, it counts against that one, unless it could
        belong to the next.
        """
        if not reading.began_mid_reply:
            return reading
        is_of_next_step = any(expected.name == call.name for expected in reading.alternative.calls)
        if is_of_next_step and self._follows_only_writes(reading):
            return reading
        *earlier, last = reading.completed
        return Reading(
            tuple(earlier), last.alternative, last.first_call, last.pairs, reading.allowed_calls, began_mid_reply=False
        )

    def _at_end_of_reply(self, reading: Reading) -> list[Reading]:
        """Return what a reading becomes when the reply ends.

        An expected step that takes any call is complete once a reply has had one.
        """
        if reading.alternative.any_call and reading.pairs:
            return self._complete_step(reading, len(self.calls), mid_reply=False)
        return [reading._replace(began_mid_reply=False)]

    def take_reply(self, reply: Step, result_of: Callable[[Matched], Any]) -> list[Any] | None:
        """Match a reply's calls, and return their results.

        Returns None if the turn ends at this reply, whose calls are then never run, even on live tools.
        That is so when a call is wrong, which sets `stopped_at`, and also when they complete the last expected step.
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
        after_reply = []
        for reading in readings:
            after_reply += self._at_end_of_reply(reading)
        turn_goes_on = all(len(reading.completed) < len(self.steps) for reading in after_reply)
        results = None
        if turn_goes_on:
            furthest = max(readings, key=Reading.progress)
            results = [result_of(Matched(position, furthest)) for position in positions]
            self._results += results
        self.readings = after_reply
        return results

    def take_stored_replies(self, replies: Sequence[Step]) -> None:
        """Match the replies of a finished turn, whose calls already have their results."""
        for reply in replies:
            if not reply.calls:
                continue
            results = self.take_reply(reply, lambda matched: self.calls[matched.position].result)
            if results is None:
                return
