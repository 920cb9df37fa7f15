"""What the preflight's checks share: how they send a request, and how they report a result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

from msgspec import Struct

from toolgauge.config.schema import Config
from toolgauge.conversation.faults import Fault
from toolgauge.conversation.reply import Reply
from toolgauge.core.bound_task import modes_with_tools
from toolgauge.core.records import Json, Step, ToolMode
from toolgauge.core.task import Tool, string_parameters
from toolgauge.core.toolbox import ToolKind
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.errors import EngineError
from toolgauge.io.console import notice
from toolgauge.rollout.adapting import AdaptingClient, as_read
from toolgauge.rollout.grid import Grid
from toolgauge.rollout.preflight.fields import stop_with_accepted_fields
from toolgauge.rollout.request import RequestFormat
from toolgauge.store.metadata import PromptCheck

NO_TOOLS_FIX = "Use tool_mode=prompted, or a chat template that supports tools (model.chat_template)."
HOW_TO_SKIP = "rollout.preflight=false skips these checks."
AS_DEPLOYED = "To measure the deployment as it is, with this fault in the score, set engine.as_deployed=true."
SHORT = 16  # tokens
ROOM_TO_THINK = 1024  # tokens
_TOOL = Tool("get_time", "Get the time.", string_parameters(city="The city's name."), lambda *_: None).schema


@dataclass(frozen=True)
class Needs:
    """What the run is about to ask of the server."""

    config: Config
    sampling: Json  # the fields that every request carries
    modes: set[ToolMode]  # those in which tools are offered
    longest: Callable[[], dict[str, Json]]  # each task's longest request that is known beforehand
    sends_calls_back: bool  # whether a request is sure to hold an earlier call, as it is where a task runs tools
    schemas: Sequence[Json] = ()  # the user's own tools, to be tried one by one

    @property
    def native_calls(self) -> bool:
        """True if any request will offer tools through the API."""
        return bool(self.modes - {"prompted"})


def needs_of(grid: Grid) -> Needs:
    """Work out what a run's episodes will ask of the server."""
    modes = modes_with_tools(grid.tasks, grid.config.tool_modes)
    tasks_that_run_tools = {
        name: bound for name, bound in grid.tasks.items() if bound.tool_kind is not ToolKind.RECORDED
    }
    sends_calls_back = bool(modes_with_tools(tasks_that_run_tools, grid.config.tool_modes) - {"prompted"})
    return Needs(grid.config, grid.sampling, modes, grid.longest_requests, sends_calls_back)


class Findings(Struct, frozen=True):
    """What the preflight learnt. The journal keeps it for a run that needs no server."""

    prompt: PromptCheck | None = None
    repairs: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    parsed_a_call: bool = False
    counts_prompts: bool = False  # whether the server reports a longer prompt as longer
    has_grammar: bool | None = None  # whether llama-server made a parser for the template, and holds calls to it


def stop(message: str) -> NoReturn:
    """End the run with `EngineError`, and say how to skip the preflight."""
    raise EngineError(f"{message}\nIf you are sure that the server works, {HOW_TO_SKIP}")


def say(text: str) -> Json:
    """Make a user's message."""
    return {"role": "user", "content": text}


@dataclass(frozen=True)
class Probe:
    """Sends the preflight's requests to one server, in the format of the run's own."""

    model: AdaptingClient
    engine: ResolvedEngine
    needs: Needs
    passed: Callable[[str], None]  # is told of each check that passes
    repairs: tuple[str, ...]  # the repairs that its requests get

    def left_unchecked(self, what: str) -> None:
        """Report a check that this server gives no way to make. `what` completes "Could not check ..."."""
        self.model.unchecked.append(what)
        notice(f"Could not check {what}.")

    @property
    def request_format(self) -> RequestFormat:
        """The format in which requests are sent: what the client has learnt, with this probe's repairs."""
        return self.model.format_with(self.repairs)

    def filled(self, request: Json) -> Json:
        """Complete a request with the run's sampling fields. It is greedy and short unless it says otherwise."""
        return {**self.needs.sampling, "temperature": 0.0, "seed": 0, "max_tokens": SHORT, **request}

    def as_sent(self, request: Json) -> Json:
        """Return the body that the server would be sent, for an API that takes a chat request and does not stream."""
        return replace(self.request_format, stream=False).as_sent(self.filled(request))

    def _with_every_field(self, request: Json) -> Json:
        """Add the fields that the run's own requests will have, since the server may refuse those too."""
        fields = {"tools": [_TOOL], "tool_choice": "auto"} if self.needs.native_calls else {}
        for longest in self.needs.longest().values():
            fields |= {name: value for name, value in longest.items() if name not in ("tools", "tool_choice")}
        return fields | request

    async def send(self, **request: object) -> Reply | Fault:
        """Send a request, and return the reply or the fault. It stops if a setting would avoid a refused field."""
        body = self.filled(request)
        exchange = await self.model.ask(body, self.repairs)
        if exchange.status == 400 and isinstance(exchange.outcome, Reply):
            # OpenAI answers with an error where the token limit cuts a reply, and then counts no tokens.
            exchange = await self.model.ask(body | {"max_tokens": ROOM_TO_THINK}, self.repairs)
        if isinstance(exchange.outcome, Fault) and exchange.outcome.refused_field:
            await stop_with_accepted_fields(
                self.model.client, self._with_every_field(body), self.request_format, self.needs.config
            )
        return as_read(exchange.outcome, body, self.request_format)

    def _where_to_look(self) -> str:
        return "Check engine.base_url and the server's log." if self.engine.base_url else "Check the engine's log."

    def accept(self, outcome: Reply | Fault, what: str, if_refused: str | None = None) -> Reply:
        """Return the reply, or stop with the fault and its fix.

        `what` names the request. `if_refused` is the fix to give if the fault brings none of its own.
        """
        if isinstance(outcome, Reply):
            return outcome
        if outcome.kind == "unparsable":
            return Reply(Step({}), cut_off=True)  # the model's doing, which proves nothing either way
        if outcome.kind == "context_overflow":
            fix = "The context is too short: raise model.max_model_len, or the server's own limit."
        else:
            fix = outcome.fix or if_refused or self._where_to_look()
        stop(f"The server at {self.model.client.shown_url} failed {what}: {outcome.message}\n{fix}")

    async def ask(self, what: str, if_refused: str | None = None, **request: object) -> Reply:
        """Send a request, and return its reply. It stops if the server fails, as `accept` does."""
        return self.accept(await self.send(**request), what, if_refused)
