"""The turn loop. It hands out either a request for the model or calls to answer, and does no I/O.

So a server, a script and a replay all drive the same code, with any toolbox.
"""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from toolgauge.conversation import markup
from toolgauge.conversation.faults import Fault
from toolgauge.conversation.history import History, opening
from toolgauge.conversation.reply import Reply
from toolgauge.conversation.tool_prompt import DEFAULT_TOOL_PROMPT
from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import SCORED, Call, Episode, Example, Json, Status, Step, ToolMode, Turn
from toolgauge.core.task import NotReached, Offer
from toolgauge.core.toolbox import Calls, Toolbox, ToolFault
from toolgauge.errors import InputError
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.hashing import by_identity
from toolgauge.io.schema import violations


@by_identity
def _by_name(tools: Sequence[Json]) -> tuple[dict[str, Json], tuple[str, ...]]:
    """The names are sorted, so that every order of the same tools shares one compiled pattern."""
    schemas = {schema["function"]["name"]: schema for schema in tools}
    return schemas, tuple(sorted(schemas))


class Conversation:
    def __init__(
        self,
        bound: BoundTask,
        example: Example,
        mode: ToolMode,
        shots: Sequence[Json] = (),
        tool_prompt: str = DEFAULT_TOOL_PROMPT,
    ) -> None:
        self.bound, self.example, self.mode = bound, example, mode
        self._tool_prompt = tool_prompt
        self.history = History(example, mode, bound.tool_kind.is_per_example, shots)
        self._schemas, self._names = _by_name(example.tools)
        self.turns: list[Turn] = []
        self.steps: list[Step] = []
        self.pending: Calls | None = None  # while there are any, they come before the next request
        self._ending: Turn | None = None
        self._open_turn()

    @property
    def done(self) -> bool:
        return len(self.turns) == len(self.example.turns)

    @property
    def must_call(self) -> bool:
        if self.offer.must_call:
            return self.mode in ("auto", "required")
        # Where calls are only scored, and none is known to be right, forcing one would measure nothing.
        is_wrong = self.bound.tool_kind.is_per_example and self.example.tool_policy != "recommended"
        return self.mode == "required" and bool(self.offer.tools) and not (self.steps or self.turns or is_wrong)

    def request(self) -> Json:
        """The messages and tools of the next request. What examples share comes first, for the prefix cache."""
        schemas = [self._schemas[name] for name in self.offer.tools]
        system, tools = opening(self.example.system, schemas, self.mode, self._tool_prompt)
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
            self.steps.append(step)
            self.pending = Calls(len(self.turns), step.calls, tuple(self.steps))

    def answer(self, results: Sequence[Any] | None, state: Json | None = None) -> None:
        """Take the results of the pending calls, and at the end of a turn the toolbox's state."""
        assert self.pending
        calls, self.pending = self.pending.calls, None
        if results is not None:
            calls = tuple(replace(call, result=result) for call, result in zip(calls, results, strict=True))
        if self._ending:
            self._close_turn(replace(self._ending, harness_call=next(iter(calls), None), world=state))
            return
        self.steps[-1] = replace(self.steps[-1], calls=calls)
        # Calls that end a turn get null results, so that a later turn or a worked example still shows them.
        self.history.add_calls(self.steps[-1])
        if results is None:
            self._end_turn("completed")

    def abandon(self, fault: ToolFault) -> None:
        """The pending calls cannot be answered, so neither this turn nor a later one gets a score."""
        self._end_turn("timeout" if fault.timed_out else "server_error", error=str(fault))

    @property
    def needs_state(self) -> bool:
        return self._ending is not None and self._ending.status in SCORED - {"not_reached"}

    def _end_without_running(self, step: Step, status: Status) -> None:
        unrun = tuple(replace(call, error=f"it was not run ({status})") for call in step.calls)
        self.steps.append(replace(step, calls=unrun))
        self._end_turn(status, step.text)

    def episode(self, repeat: int = 0) -> Episode:
        return Episode(self.example.example_id, self.example.task, self.mode, repeat, tuple(self.turns))

    def _open_turn(self) -> None:
        choose = self.bound.task.offer
        offer = choose(self.bound.context, self.example, self.turns) if choose else Offer(tuple(self._schemas))
        self.offer = replace(offer, tools=()) if self.mode == "none" else offer
        self.history.open_turn(len(self.turns))

    def _end_turn(self, status: Status, text: str = "", error: str | None = None) -> None:
        index, steps, calls = len(self.turns), tuple(self.steps), tuple[Call, ...]()
        user = self.example.turns[index]
        self._ending = Turn(index, self.mode, user, status, self.offer.tools, steps, error, self.offer.note)
        after = self.bound.task.after_turn
        if after and status in SCORED and (own := after(self.bound.context, self._ending)):
            # Kept out of the history, where it would show the model what to do next time.
            calls = (self._check(Call(own.name, strictjson.dumps(own.arguments), own.arguments), self.bound.tools),)
        self.history.close_turn(text)
        self.pending = Calls(index, calls, steps, ends_turn=True)

    def _close_turn(self, turn: Turn) -> None:
        self.turns.append(turn)
        self.steps, self._ending = [], None
        if not self.done:
            self._open_turn()
            if turn.status not in SCORED:  # the server's fault ends every later turn too
                self._end_turn(turn.status, error=turn.error)
            elif isinstance(self.offer, NotReached):
                self._end_turn("not_reached")

    def _fail(self, fault: Fault) -> None:
        is_filled_by_replies = fault.kind == "context_overflow" and (self.turns or self.steps)
        self._end_turn("truncated" if is_filled_by_replies else fault.kind, error=fault.message)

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


def settle(conversation: Conversation, toolbox: Toolbox) -> None:
    """Answer calls until the conversation needs the model again, or is over."""
    while asked := conversation.pending:
        try:
            results = toolbox.call(asked) if asked.calls else ()
            conversation.answer(results, toolbox.state() if conversation.needs_state else None)
        except ToolFault as fault:
            conversation.abandon(fault)
