"""The turn loop. It does no I/O, so a server, a script and a replay all drive the same code."""

from collections.abc import Sequence
from functools import cache

import msgspec
from jsonschema import Draft202012Validator
from msgspec.structs import replace

from toolgauge import strictjson
from toolgauge.console import excerpt
from toolgauge.errors import InputError, located
from toolgauge.interface import Offer, Tool
from toolgauge.plan import Plan
from toolgauge.records import SCORED, Call, Episode, Example, Json, Status, Step, ToolMode, Turn
from toolgauge.rollout import markup
from toolgauge.rollout.faults import Fault
from toolgauge.rollout.history import opening, round_of_calls
from toolgauge.rollout.reply import Reply


@cache
def _validator(tool: Tool) -> Draft202012Validator:
    return Draft202012Validator(tool.parameters)


class Conversation:
    def __init__(self, plan: Plan, example: Example, mode: ToolMode, shots: Sequence[Json] = ()) -> None:
        self.plan, self.example, self.mode = plan, example, mode
        self.history = list(shots)
        self.turns: list[Turn] = []
        self.steps: list[Step] = []
        self._world: Json = msgspec.json.decode(msgspec.json.encode(example.world))
        self._open_turn()

    @property
    def done(self) -> bool:
        return len(self.turns) == len(self.example.turns)

    @property
    def must_call(self) -> bool:
        return self.mode == "required" and bool(self.offer.tools) and not self.steps and not self.turns

    def request(self) -> Json:
        """The messages and tools of the next request. What examples share comes first, for the prefix cache."""
        schemas = [self.plan.tools[name].schema for name in self.offer.tools]
        system, tools = opening(self.example.system, schemas, self.mode)
        request: Json = {"messages": [system, *self.history]}
        if tools:
            request |= {"tools": tools, "tool_choice": "required" if self.must_call else "auto"}
        return request

    def receive(self, outcome: Reply | Fault) -> None:
        if isinstance(outcome, Fault):
            self._fail(outcome)
            return
        step = self._find_calls(outcome.step)
        status: Status | None = None
        if outcome.cut_off:
            status = "truncated"
        elif not step.calls:
            status = "completed"
        elif len(self.steps) >= self.plan.settings.max_tool_turns:
            status = "turn_limit"

        if status:
            unrun = tuple(replace(call, error=f"it was not run ({status})") for call in step.calls)
            self.steps.append(replace(step, calls=unrun))
            self._close_turn(status, step.text)
        else:
            step = replace(step, calls=tuple(self._run(call, self.offer.tools) for call in step.calls))
            self.steps.append(step)
            self.history += round_of_calls(step, self.mode, len(self.history))

    def episode(self, repeat: int = 0) -> Episode:
        return Episode(self.example.example_id, self.example.task, self.mode, repeat, tuple(self.turns))

    def _open_turn(self) -> None:
        choose = self.plan.task.offer
        offer = choose(self.plan.settings, self.example, self.turns) if choose else Offer(tuple(self.plan.tools))
        self.offer = replace(offer, tools=()) if self.mode == "none" else offer
        self.history.append({"role": "user", "content": self.example.turns[len(self.turns)]})

    def _close_turn(self, status: Status, text: str = "", error: str | None = None) -> None:
        index = len(self.turns)
        user = self.example.turns[index]
        turn = Turn(index, self.mode, user, status, self.offer.tools, tuple(self.steps), error, self.offer.note)
        after = self.plan.task.after_turn
        if after and status in SCORED and (own := after(self.plan.settings, turn)):
            # Kept out of the history, where it would show the model what to do next time.
            call = Call(own.name, strictjson.dumps(own.arguments), own.arguments)
            turn = replace(turn, harness_call=self._run(call, tuple(self.plan.tools)))
        self.turns.append(turn)
        self.steps = []
        self.history.append({"role": "assistant", "content": text})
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
        attempts = markup.count_attempts(text, tuple(self.plan.tools), has_called=bool(calls or self.steps))
        unparsed = attempts or int("calls_dropped" in step.flags)
        return replace(step, text=text, calls=calls, unparsed=max(unparsed, step.unparsed))

    def _run(self, call: Call, allowed: tuple[str, ...]) -> Call:
        if call.name not in allowed:
            return replace(call, error="no tool of that name is on offer")
        if call.arguments is None:
            return call
        tool = self.plan.tools[call.name]
        if violation := next(_validator(tool).iter_errors(call.arguments), None):
            return replace(call, error=f"the arguments break the schema: {excerpt(violation.message, 200)}")
        try:
            return replace(call, result=msgspec.to_builtins(tool.run(self._world, call.arguments), str_keys=True))
        except Exception as error:
            raise InputError(
                f"Tool {tool.name} of task {self.plan.name} raised {located(error)} on {excerpt(call.raw)}. "
                'A tool should return {"error": ...} when it cannot serve a call.'
            ) from error
