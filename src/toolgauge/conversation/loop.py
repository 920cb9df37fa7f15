"""The turn loop. It does no I/O, so a server, a script and a replay all drive the same code."""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from toolgauge.conversation import markup
from toolgauge.conversation.faults import Fault
from toolgauge.conversation.history import History, opening
from toolgauge.conversation.reply import Reply
from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import SCORED, Call, Episode, Example, Json, Status, Step, ToolMode, Turn
from toolgauge.core.task import Offer
from toolgauge.errors import InputError, located
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.hashing import by_identity
from toolgauge.io.schema import violations


def _storable(value: Any) -> Any:
    """A tool may keep what JSON cannot hold in its world, such as a set or a tuple key."""
    if isinstance(value, dict):
        return {key if isinstance(key, str) else repr(key): _storable(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [*map(_storable, value if isinstance(value, list | tuple) else sorted(value, key=repr))]
    return value if type(value) in (str, int, float, bool, type(None)) else type(value).__name__


@by_identity
def _by_name(tools: Sequence[Json]) -> tuple[dict[str, Json], tuple[str, ...]]:
    """The names are sorted, so that every order of the same tools shares one compiled pattern."""
    schemas = {schema["function"]["name"]: schema for schema in tools}
    return schemas, tuple(sorted(schemas))


class Conversation:
    def __init__(self, bound: BoundTask, example: Example, mode: ToolMode, shots: Sequence[Json] = ()) -> None:
        self.bound, self.example, self.mode = bound, example, mode
        self.history = History(example, mode, bound.task.answer_calls is not None, shots)
        self._schemas, self._names = _by_name(example.tools)
        self.turns: list[Turn] = []
        self.steps: list[Step] = []
        self._world: Json = msgspec.json.decode(msgspec.json.encode(example.world))
        self._open_turn()

    @property
    def done(self) -> bool:
        return len(self.turns) == len(self.example.turns)

    @property
    def must_call(self) -> bool:
        # Where calls are only scored, and none is known to be right, forcing one would measure nothing.
        is_wrong = self.bound.task.answer_calls is not None and self.example.tool_policy != "recommended"
        return self.mode == "required" and bool(self.offer.tools) and not (self.steps or self.turns or is_wrong)

    def request(self) -> Json:
        """The messages and tools of the next request. What examples share comes first, for the prefix cache."""
        schemas = [self._schemas[name] for name in self.offer.tools]
        system, tools = opening(self.example.system, schemas, self.mode)
        request: Json = {"messages": [*system, *self.history.messages]}
        if tools:
            request |= {"tools": tools, "tool_choice": "required" if self.must_call else "auto"}
        return request

    def receive(self, outcome: Reply | Fault) -> None:
        if isinstance(outcome, Fault):
            self._fail(outcome)
            return
        step = self._find_calls(outcome.step)
        if outcome.cut_off:
            self._end_without_running(step, "truncated")
        elif not step.calls:
            self._end_without_running(step, "completed")
        elif len(self.steps) >= self.bound.settings.max_tool_turns:
            self._end_without_running(step, "turn_limit")
        else:
            step = replace(step, calls=tuple(self._check(call, self.offer.tools) for call in step.calls))
            answered = self._answer(step)
            self.steps.append(answered or step)
            # Calls that end a turn get null results, so that a later turn or a worked example still shows them.
            self.history.add_calls(answered or step)
            if not answered:
                self._close_turn("completed")

    def _end_without_running(self, step: Step, status: Status) -> None:
        unrun = tuple(replace(call, error=f"it was not run ({status})") for call in step.calls)
        self.steps.append(replace(step, calls=unrun))
        self._close_turn(status, step.text)

    def episode(self, repeat: int = 0) -> Episode:
        return Episode(self.example.example_id, self.example.task, self.mode, repeat, tuple(self.turns))

    def _open_turn(self) -> None:
        choose = self.bound.task.offer
        offer = choose(self.bound.settings, self.example, self.turns) if choose else Offer(tuple(self._schemas))
        self.offer = replace(offer, tools=()) if self.mode == "none" else offer
        self.history.open_turn(len(self.turns))

    def _close_turn(self, status: Status, text: str = "", error: str | None = None) -> None:
        index = len(self.turns)
        user = self.example.turns[index]
        turn = Turn(index, self.mode, user, status, self.offer.tools, tuple(self.steps), error, self.offer.note)
        after = self.bound.task.after_turn
        if after and status in SCORED and (own := after(self.bound.settings, turn)):
            # Kept out of the history, where it would show the model what to do next time.
            call = Call(own.name, strictjson.dumps(own.arguments), own.arguments)
            turn = replace(turn, harness_call=self._run(self._check(call, self.bound.tools)))
        self.turns.append(replace(turn, world=self._changed_world()))
        self.steps = []
        self.history.close_turn(text)
        if not self.done:
            self._open_turn()

    def _fail(self, fault: Fault) -> None:
        if fault.kind == "unparsable":
            self._close_turn("unparsable", error=fault.message)
        elif fault.kind == "context_overflow" and (self.turns or self.steps):
            self._close_turn("truncated", error=fault.message)  # its own replies filled the context
        else:
            while not self.done:
                self._close_turn(fault.kind, error=fault.message)

    def _find_calls(self, step: Step) -> Step:
        text, calls = step.text, step.calls
        if "<tool_call>" in text and (calls or (self.mode == "prompted" and self.offer.tools)):
            rest, written = markup.extract_calls(text)
            if not calls:
                text = rest
                calls = tuple(Call(c.name, strictjson.dumps(c.arguments), c.arguments) for c in written)
            elif [(c.name, c.arguments) for c in written] == [(c.name, c.arguments) for c in calls]:
                text = rest  # the server parsed these and left them in the text too
        attempts = markup.count_attempts(
            text, self._names, has_called=bool(calls or self.steps or self.example.resumes)
        )
        unparsed = attempts or int("calls_dropped" in step.flags)
        return replace(step, text=text, calls=calls, unparsed=max(unparsed, step.unparsed))

    def _check(self, call: Call, allowed: Collection[str]) -> Call:
        if call.name not in allowed:
            return replace(call, error="no tool of that name is on offer")
        if call.arguments is None:
            return call
        try:
            violation = next(
                violations(self._schemas[call.name]["function"].get("parameters", {}), call.arguments), None
            )
        except ValueError as error:
            raise InputError(f"Tool {call.name} of task {self.bound.name}: {error}.") from None
        if violation:
            return replace(call, error=f"the arguments break the schema: {excerpt(violation.message, 200)}")
        return call

    def _run(self, call: Call) -> Call:
        if not call.ran or call.arguments is None:
            return call
        try:
            result = self.bound.tools[call.name].run(self._world, call.arguments)
            return replace(call, result=msgspec.to_builtins(result, str_keys=True))
        except Exception as error:
            raise InputError(
                f"Tool {call.name} of task {self.bound.name} raised {located(error)} on {excerpt(call.raw)}. "
                'A tool should return {"error": ...} when it cannot serve a call.'
            ) from error

    def _answer(self, step: Step) -> Step | None:
        """The step with a result for each valid call, or None if the task ends the turn at these calls."""
        answer_calls = self.bound.task.answer_calls
        if answer_calls is None:
            return replace(step, calls=tuple(map(self._run, step.calls)))
        try:
            results = answer_calls(self.example, (*self.steps, step))
            if results is None:
                return None
            pairs = list(zip(step.calls, msgspec.to_builtins(results, str_keys=True), strict=True))
        except Exception as error:
            raise InputError(
                f"answer_calls of task {self.bound.name} failed with {located(error)}. "
                "It must return one result for each call, or None."
            ) from error
        return replace(step, calls=tuple(replace(call, result=result) if call.ran else call for call, result in pairs))

    def _changed_world(self) -> Json | None:
        if self._world == self.example.world:
            return None
        stored: Json = _storable(self._world)
        return None if stored == _storable(self.example.world) else stored
