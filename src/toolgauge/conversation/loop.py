"""The turn loop. It hands out either a request for the model or calls to answer, and does no I/O.

So a server, a script and a replay all drive the same code, with any toolbox.
"""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from toolgauge.conversation import markup
from toolgauge.conversation.faults import Fault
from toolgauge.conversation.history import History, opening
from toolgauge.conversation.reply import Reply, are_same_calls, parsed_call
from toolgauge.conversation.tool_prompt import DEFAULT_TOOL_PROMPT
from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import SCORED, Call, Episode, Example, Json, Status, Step, ToolMode, Turn
from toolgauge.core.task import NotReached, Offer
from toolgauge.core.toolbox import Calls, Toolbox, ToolFault
from toolgauge.errors import InputError
from toolgauge.io.console import excerpt
from toolgauge.io.hashing import by_identity
from toolgauge.io.schema import violations


@by_identity
def _by_name(tools: Sequence[Json]) -> tuple[dict[str, Json], tuple[str, ...]]:
    """Return the tools' schemas by name, and their sorted names.

    Sorting lets every order of the same tools share one compiled pattern in `markup`.
    """
    schemas = {schema["function"]["name"]: schema for schema in tools}
    return schemas, tuple(sorted(schemas))


class Conversation:
    """One episode in progress.

    Until it is `done`, its driver sends `request()` to the model and passes the outcome to `receive()`.
    Then, for as long as there are `pending` calls, it runs them and passes their results to `answer()`.
    """

    def __init__(
        self,
        bound: BoundTask,
        example: Example,
        mode: ToolMode,
        shots: Sequence[Json] = (),
        tool_prompt: str = DEFAULT_TOOL_PROMPT,
    ) -> None:
        self.bound = bound
        self.example = example
        self.mode = mode
        self._tool_prompt = tool_prompt
        self.history = History(example, mode, bound.tool_kind.is_per_example, shots)
        self._schemas, self._names = _by_name(example.tools)
        self.turns: list[Turn] = []  # those that are finished
        self.steps: list[Step] = []  # the replies of the current turn
        self.pending: Calls | None = None  # while there are any, they come before the next request
        self._ending: Turn | None = None  # a turn that has ended, and waits for the toolbox's state
        self._open_turn()

    @property
    def done(self) -> bool:
        """Whether every turn of the example has been played."""
        return len(self.turns) == len(self.example.turns)

    @property
    def must_call(self) -> bool:
        """Whether the next request forces a call, with `tool_choice: required`."""
        if self.offer.must_call:
            return self.mode in ("auto", "required")
        is_first_request = not (self.steps or self.turns)
        if not (self.mode == "required" and self.offer.tools and is_first_request):
            return False
        if self.bound.tool_kind.is_per_example:
            # Where calls are only scored, and none is known to be right, forcing one would measure nothing.
            return self.example.tool_policy == "recommended"
        return True

    def request(self) -> Json:
        """Return the messages and tools of the next request.

        What examples share comes first, for the server's prefix cache.
        """
        schemas = [self._schemas[name] for name in self.offer.tools]
        system, tools = opening(self.example.system, schemas, self.mode, self._tool_prompt)
        request: Json = {"messages": [*system, *self.history.messages]}
        if tools:
            request["tools"] = tools
            request["tool_choice"] = "required" if self.must_call else "auto"
        return request

    def receive(self, outcome: Reply | Fault) -> None:
        """Take the outcome of a request. It either ends the turn, or leaves the reply's calls pending."""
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
            checked_calls = tuple(self._check(call, self.offer.tools) for call in step.calls)
            step = replace(step, calls=checked_calls)
            self.steps.append(step)
            self.pending = Calls(len(self.turns), step.calls, tuple(self.steps))

    def answer(self, results: Sequence[Any] | None, state: Json | None = None) -> None:
        """Take the results of the pending calls, and at the end of a turn the toolbox's state.

        If `results` is None, the calls get no results and end the turn.
        """
        assert self.pending
        calls = self.pending.calls
        self.pending = None
        if results is not None:
            calls = tuple(replace(call, result=result) for call, result in zip(calls, results, strict=True))
        if self._ending:
            harness_call = calls[0] if calls else None
            self._close_turn(replace(self._ending, harness_call=harness_call, world=state))
            return
        self.steps[-1] = replace(self.steps[-1], calls=calls)
        # Calls that end a turn get null results, so that a later turn or a worked example still shows them.
        self.history.add_calls(self.steps[-1])
        if results is None:
            self._end_turn("completed")

    def abandon(self, fault: ToolFault) -> None:
        """End the episode because the pending calls cannot be answered. Neither this turn nor a later one is scored."""
        self._end_turn("timeout" if fault.timed_out else "server_error", error=str(fault))

    @property
    def needs_state(self) -> bool:
        """Whether `answer` must now be given the toolbox's state, because a turn that the model played has ended."""
        if self._ending is None:
            return False
        return self._ending.status in SCORED and self._ending.status != "not_reached"

    def episode(self, repeat: int = 0) -> Episode:
        """Return the finished turns as a record."""
        return Episode(self.example.example_id, self.example.task, self.mode, repeat, tuple(self.turns))

    def _open_turn(self) -> None:
        """Choose the tools of the next turn, and add the user's message to the history."""
        choose_tools = self.bound.task.offer
        if choose_tools:
            offer = choose_tools(self.bound.context, self.example, self.turns)
        else:
            offer = Offer(tuple(self._schemas))
        self.offer = replace(offer, tools=()) if self.mode == "none" else offer
        self.history.open_turn(len(self.turns))

    def _end_without_running(self, step: Step, status: Status) -> None:
        """End the turn with this reply, and mark any calls in it as not run."""
        unrun = tuple(replace(call, error=f"it was not run ({status})") for call in step.calls)
        self.steps.append(replace(step, calls=unrun))
        self._end_turn(status, step.text)

    def _end_turn(self, status: Status, text: str = "", error: str | None = None) -> None:
        """Record how the turn ended. `answer` closes it, once the driver has brought the toolbox's state."""
        index = len(self.turns)
        steps = tuple(self.steps)
        user = self.example.turns[index]
        self._ending = Turn(index, self.mode, user, status, self.offer.tools, steps, error, self.offer.note)
        calls = self._harness_calls(self._ending)
        self.history.close_turn(text)
        self.pending = Calls(index, calls, steps, ends_turn=True)

    def _harness_calls(self, turn: Turn) -> tuple[Call, ...]:
        """Return the one call that the task itself makes after this turn, or none.

        It is kept out of the history, where it would show the model what to do next time.
        """
        after_turn = self.bound.task.after_turn
        if not after_turn or turn.status not in SCORED:
            return ()
        call = after_turn(self.bound.context, turn)
        if not call:
            return ()
        return (self._check(parsed_call(call.name, call.arguments), self.bound.tools),)

    def _close_turn(self, turn: Turn) -> None:
        """Keep the finished turn, and open the next one if there is any."""
        self.turns.append(turn)
        self.steps = []
        self._ending = None
        if self.done:
            return
        self._open_turn()
        if turn.status not in SCORED:  # the server's fault ends every later turn too
            self._end_turn(turn.status, error=turn.error)
        elif isinstance(self.offer, NotReached):
            self._end_turn("not_reached")

    def _fail(self, fault: Fault) -> None:
        """End the turn with a fault. If the model's own replies have filled the context, it counts as truncated."""
        is_filled_by_replies = fault.kind == "context_overflow" and (self.turns or self.steps)
        self._end_turn("truncated" if is_filled_by_replies else fault.kind, error=fault.message)

    def _find_calls(self, step: Step) -> Step:
        """Read the calls of `prompted` mode from the reply's text, and count the attempts that remain in the text."""
        text = step.text
        calls = step.calls
        expects_calls_in_text = self.mode == "prompted" and self.offer.tools
        if "<tool_call>" in text and (calls or expects_calls_in_text):
            rest, written = markup.extract_calls(text)
            if not calls:
                text = rest
                calls = tuple(parsed_call(call.name, call.arguments) for call in written)
            elif are_same_calls(written, calls):
                text = rest  # the server parsed these and left them in the text too

        has_called = bool(calls or self.steps or self.example.resumes)
        attempts = markup.count_attempts(text, self._names, has_called=has_called)
        if not attempts and "calls_dropped" in step.flags:
            attempts = 1
        return replace(step, text=text, calls=calls, unparsed=max(attempts, step.unparsed))

    def _check(self, call: Call, allowed: Collection[str]) -> Call:
        """Return the call, with an error if its tool is not allowed or its arguments break the tool's schema."""
        if call.name not in allowed:
            return replace(call, error="no tool of that name is on offer")
        if call.arguments is None:
            return call
        parameters = self._schemas[call.name]["function"].get("parameters", {})
        try:
            violation = next(violations(parameters, call.arguments), None)
        except ValueError as error:
            raise InputError(f"Tool {call.name} of task {self.bound.name}: {error}.") from None
        if violation:
            return replace(call, error=f"the arguments break the schema: {excerpt(violation.message, 200)}")
        return call


def settle(conversation: Conversation, toolbox: Toolbox) -> None:
    """Answer calls until the conversation needs the model again, or is over."""
    while pending := conversation.pending:
        try:
            results = toolbox.call(pending) if pending.calls else ()
            state = toolbox.state() if conversation.needs_state else None
            conversation.answer(results, state)
        except ToolFault as fault:
            conversation.abandon(fault)
