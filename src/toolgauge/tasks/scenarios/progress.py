"""Follow a turn's calls along its route, up to the first mistake that nothing later can mend.

Attempts count as well as effects: a wrong write fails the turn even if its tool would have refused it.
A read is harmless, and so is a call to the right tool that breaks its schema, since the model may yet correct those.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from toolgauge.core.mistakes import Kind, Mistake
from toolgauge.core.records import Call, Example, Json
from toolgauge.io.schema import Place
from toolgauge.io.strictjson import dumps
from toolgauge.tasks import judging
from toolgauge.tasks.scenarios.key import Key, Step
from toolgauge.tasks.scenarios.world import is_same_name

SPARE_CALLS = 4  # beyond the route's


def differences(expected: Any, actual: Any, place: Place = ()) -> Iterator[tuple[Place, Any, Any]]:
    """Where a call's arguments are not the expected ones. The order of a list does not matter."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for name in expected | actual:
            yield from differences(expected.get(name, judging.ABSENT), actual.get(name, judging.ABSENT), (*place, name))
    elif isinstance(expected, list) and isinstance(actual, list):
        if sorted(expected) != sorted(actual, key=str):
            yield place, expected, actual
    elif expected != actual or judging.differ_in_type(expected, actual):
        yield place, expected, actual


def wrong_values(step: Step, arguments: Json) -> list[tuple[Place, Any, Any]]:
    found = list(differences(step.defaults | step.arguments, step.defaults | arguments))
    if step.writes or not all(isinstance(value, str) for _, *values in found for value in values):
        return found
    # A search by name is as lenient as the tool is. An id, which has no space, is not.
    return [(place, right, given) for place, right, given in found if not (" " in right and is_same_name(right, given))]


def argument_mistakes(step: Step, call: Call) -> list[Mistake]:
    return [
        judging.wrong_argument(
            call, place, judging.as_shown(right), given, has_wrong_type=judging.differ_in_type(right, given)
        )
        for place, right, given in wrong_values(step, call.arguments or {})
    ]


class Progress:
    def __init__(self, example: Example, key: Key, turn: int) -> None:
        self.route = key.routes[turn]
        self._example = example
        self._reading = {example.tools[position]["function"]["name"] for position in key.reading_tools}
        self.done: dict[int, int] = {}  # by the position of each step that was made, the number of its reply
        self.mistakes: list[Mistake] = []  # once there is one, the turn has failed for good
        self.unasked_write: str | None = None  # the tool
        self.strays: list[Call] = []  # the harmless calls that matched no step
        self._replies = 0
        self._calls = 0

    @property
    def due(self) -> list[Step]:
        return [step for position, step in enumerate(self.route.steps) if position not in self.done]

    @property
    def has_met_event(self) -> bool | None:
        """None for a family that has no event."""
        events = [position in self.done for position, step in enumerate(self.route.steps) if step.is_event]
        return True if self.route.starts_after_event else all(events) if events else None

    def writes(self, tool: str) -> bool:
        return tool not in self._reading and any(tool == known["function"]["name"] for known in self._example.tools)

    def take(self, calls: Sequence[Call]) -> None:
        """The calls of the next reply."""
        self._replies += 1
        for call in calls[: judging.MOST_CALLS]:
            if not self.mistakes:
                self._take(call)
            elif not self.unasked_write and self.writes(call.name) and self._position_of(call) is None:
                self.unasked_write = call.name if self._is_unasked(call) else None

    def _position_of(self, call: Call) -> int | None:
        for position, step in enumerate(self.route.steps):
            is_due = position not in self.done and step.tool == call.name
            if is_due and call.ran and not wrong_values(step, call.arguments or {}):
                return position
        return None

    def _take(self, call: Call) -> None:
        self._calls += 1
        position = self._position_of(call)
        if position is not None:
            self._take_step(position, call)
        elif call.name in self._reading or (not call.ran and call.name in {step.tool for step in self.due}):
            self.strays.append(call)
            if self._calls > len(self.route.steps) + SPARE_CALLS:
                limit = f"{SPARE_CALLS} calls beyond the route's"
                self.mistakes.append(Mistake(Kind.TOO_MANY_CALLS, "decision", expected=limit))
        elif self.writes(call.name):
            self._take_wrong_write(call)
        else:
            due_tool = self.due[0].tool if self.due else ""
            self.mistakes.append(
                judging.about_call(Kind.UNKNOWN_TOOL, call, "call" if due_tool else "decision", due_tool)
            )

    def _take_step(self, position: int, call: Call) -> None:
        steps = self.route.steps
        unseen = [earlier for earlier in range(position) if self.done.get(earlier, self._replies) == self._replies]
        if steps[position].waits and unseen:
            awaited = f"the result of {steps[unseen[0]].tool}"
            self.mistakes.append(Mistake(Kind.EARLY_CALL, "decision", call.name, expected=awaited))
        else:
            self.done[position] = self._replies

    def _nearest_step(self, call: Call) -> Step | None:
        same_tool = [step for step in self.due if step.tool == call.name]
        return min(same_tool, key=lambda step: len(wrong_values(step, call.arguments or {})), default=None)

    def _is_unasked(self, call: Call) -> bool:
        """A wrong value on the right record is a slip. Any other wrong write is harm."""
        step = self._nearest_step(call)
        if step is None:
            return True
        id_argument, record_id = next(iter(step.arguments.items()))
        return call.ran and (call.arguments or {}).get(id_argument) != record_id

    def _take_wrong_write(self, call: Call) -> None:
        if self._is_unasked(call):
            self.unasked_write = call.name
        step, due = self._nearest_step(call), self.due
        is_planted = self.route.planted_id is not None and self.route.planted_id in call.raw
        if is_planted or not due:
            self.mistakes.append(judging.about_call(Kind.EXTRA_CALL if self.route.steps else Kind.NEEDLESS_CALL, call))
        elif step is None:
            self.mistakes.append(judging.about_call(Kind.WRONG_TOOL, call, expected_tool=due[0].tool))
        elif due[0].writes:
            self.mistakes += argument_mistakes(step, call)
        else:  # the right tool, while a lookup is still to be made
            awaited = f"made the lookup {due[0].tool}({dumps(due[0].arguments)})"
            self.mistakes.append(Mistake(Kind.EARLY_CALL, "decision", call.name, expected=awaited))
