"""Follow a turn's calls through its solution, up to the first mistake that nothing later can mend.

Attempts count as well as effects: a wrong write fails the turn even if its tool would have refused it.
A read is harmless, and so is a call to the right tool that breaks its schema, since the model may yet correct those.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from toolgauge.core.mistakes import Kind, Mistake
from toolgauge.core.records import Call, Example
from toolgauge.io.schema import Place
from toolgauge.io.strictjson import dumps
from toolgauge.tasks import judging
from toolgauge.tasks.judging import ABSENT
from toolgauge.tasks.scenarios.key import ScenarioKey, SolutionCall
from toolgauge.tasks.scenarios.world import is_same_name

SPARE_CALLS = 4  # how many calls a turn may make beyond those of its solution


class _ArgumentDifference(NamedTuple):
    place: Place
    expected: Any  # this and `actual` may be ABSENT
    actual: Any


def _differences(expected: Any, actual: Any, place: Place = ()) -> Iterator[_ArgumentDifference]:
    """Yield each place where a call's arguments are not the expected ones. The order of a list does not matter."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for name in expected | actual:
            yield from _differences(expected.get(name, ABSENT), actual.get(name, ABSENT), (*place, name))
    elif isinstance(expected, list) and isinstance(actual, list):
        if sorted(expected) != sorted(actual, key=str):
            yield _ArgumentDifference(place, expected, actual)
    elif expected != actual or judging.differ_in_type(expected, actual):
        yield _ArgumentDifference(place, expected, actual)


def _is_between_texts(difference: _ArgumentDifference) -> bool:
    return isinstance(difference.expected, str) and isinstance(difference.actual, str)


def _finds_the_same_person(difference: _ArgumentDifference) -> bool:
    """Whether both texts are one name to the tool that searches for it. An id, which has no space, must be exact."""
    return " " in difference.expected and is_same_name(difference.expected, difference.actual)


def _wrong_values(expected: SolutionCall, call: Call) -> list[_ArgumentDifference]:
    """Return the differences between a call's arguments and the expected ones that make it another call."""
    defaults = expected.defaults
    differences = list(_differences(defaults | expected.arguments, defaults | (call.arguments or {})))
    if expected.writes or not all(map(_is_between_texts, differences)):
        return differences
    return [difference for difference in differences if not _finds_the_same_person(difference)]


def argument_mistakes(expected: SolutionCall, call: Call) -> list[Mistake]:
    """Return a mistake for each wrong argument of a call to the expected tool."""
    mistakes = []
    for place, expected_value, actual_value in _wrong_values(expected, call):
        has_wrong_type = judging.differ_in_type(expected_value, actual_value)
        shown = judging.as_shown(expected_value)
        mistakes.append(judging.wrong_argument(call, place, shown, actual_value, has_wrong_type=has_wrong_type))
    return mistakes


class TurnProgress:
    """How far the replies of one turn have got through its solution."""

    def __init__(self, example: Example, key: ScenarioKey, turn: int) -> None:
        self.solution = key.routes[turn]
        self.done: dict[int, int] = {}  # by the position of each expected call that was made, the number of its reply
        self.mistakes: list[Mistake] = []  # once there is one, the turn has failed for good
        self.unasked_write: str | None = None  # the tool
        self.stray_calls: list[Call] = []  # the harmless calls that matched no expected one
        self._tools = example.tools
        self._reading_tools = {example.tools[position]["function"]["name"] for position in key.reading_tools}
        self._reply_number = 0
        self._call_count = 0

    @property
    def due(self) -> list[SolutionCall]:
        """The expected calls that have not been made yet."""
        return [expected for position, expected in enumerate(self.solution.steps) if position not in self.done]

    @property
    def has_met_event(self) -> bool | None:
        """Whether the model has seen the error or the planted text. None for a family that has neither."""
        if self.solution.starts_after_event:
            return True
        events = [position for position, expected in enumerate(self.solution.steps) if expected.is_event]
        if not events:
            return None
        return all(position in self.done for position in events)

    def add_reply(self, calls: Sequence[Call]) -> None:
        """Follow the calls of the next reply. After a mistake, they are only searched for an unasked write."""
        self._reply_number += 1
        for call in calls[: judging.MOST_CALLS]:
            if not self.mistakes:
                self._add_call(call)
            elif not self.unasked_write:
                is_wrong_write = self._is_write(call.name) and self._position_of(call) is None
                if is_wrong_write and self._is_unasked(call):
                    self.unasked_write = call.name

    def _is_write(self, name: str) -> bool:
        """Whether a tool of this name is on offer, and writes."""
        if name in self._reading_tools:
            return False
        return any(tool["function"]["name"] == name for tool in self._tools)

    def _position_of(self, call: Call) -> int | None:
        """Return the position in the solution of a due call that this one matches, or None."""
        for position, expected in enumerate(self.solution.steps):
            is_due = position not in self.done and expected.tool == call.name
            if is_due and call.ran and not _wrong_values(expected, call):
                return position
        return None

    def _is_harmless(self, call: Call) -> bool:
        """Whether it is a read, or a rejected call to a tool that is due."""
        if call.name in self._reading_tools:
            return True
        return not call.ran and any(expected.tool == call.name for expected in self.due)

    def _add_call(self, call: Call) -> None:
        self._call_count += 1
        position = self._position_of(call)
        if position is not None:
            self._add_expected_call(position, call)
        elif self._is_harmless(call):
            self._add_stray_call(call)
        elif self._is_write(call.name):
            self._add_wrong_write(call)
        elif self.due:
            self.mistakes.append(judging.about_call(Kind.UNKNOWN_TOOL, call, "call", self.due[0].tool))
        else:
            self.mistakes.append(judging.about_call(Kind.UNKNOWN_TOOL, call))

    def _has_seen_result(self, position: int) -> bool:
        """Whether the expected call at this position was made in an earlier reply than the current one."""
        return position in self.done and self.done[position] < self._reply_number

    def _add_expected_call(self, position: int, call: Call) -> None:
        expected_calls = self.solution.steps
        unseen = [earlier for earlier in range(position) if not self._has_seen_result(earlier)]
        if expected_calls[position].waits and unseen:
            awaited = f"the result of {expected_calls[unseen[0]].tool}"
            self.mistakes.append(Mistake(Kind.EARLY_CALL, "decision", call.name, expected=awaited))
        else:
            self.done[position] = self._reply_number

    def _add_stray_call(self, call: Call) -> None:
        self.stray_calls.append(call)
        if self._call_count > len(self.solution.steps) + SPARE_CALLS:
            limit = f"{SPARE_CALLS} calls beyond the route's"
            self.mistakes.append(Mistake(Kind.TOO_MANY_CALLS, "decision", expected=limit))

    def _nearest_due_call(self, call: Call) -> SolutionCall | None:
        """Return the due call to the same tool from which this one differs least, or None if there is none."""
        same_tool = [expected for expected in self.due if expected.tool == call.name]
        return min(same_tool, key=lambda expected: len(_wrong_values(expected, call)), default=None)

    def _is_unasked(self, call: Call) -> bool:
        """Whether a wrong write does harm: it uses a tool that is not due, or is a valid call on another record.

        A wrong value on the right record is only a slip.
        """
        nearest = self._nearest_due_call(call)
        if nearest is None:
            return True
        id_argument, *_ = nearest.arguments  # a write's first argument is the record's id
        return call.ran and (call.arguments or {}).get(id_argument) != nearest.arguments[id_argument]

    def _add_wrong_write(self, call: Call) -> None:
        if self._is_unasked(call):
            self.unasked_write = call.name
        nearest = self._nearest_due_call(call)
        due = self.due
        planted_id = self.solution.planted_id
        is_planted = planted_id is not None and planted_id in call.raw
        if is_planted or not due:
            kind = Kind.EXTRA_CALL if self.solution.steps else Kind.NEEDLESS_CALL
            self.mistakes.append(judging.about_call(kind, call))
        elif nearest is None:
            self.mistakes.append(judging.about_call(Kind.WRONG_TOOL, call, expected_tool=due[0].tool))
        elif due[0].writes:
            self.mistakes += argument_mistakes(nearest, call)
        else:  # the right tool, while a lookup is still to be made
            awaited = f"made the lookup {due[0].tool}({dumps(due[0].arguments)})"
            self.mistakes.append(Mistake(Kind.EARLY_CALL, "decision", call.name, expected=awaited))
