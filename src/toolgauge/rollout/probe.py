"""What the preflight's checks share: the way to ask, and the ways to end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

from toolgauge.config.schema import Config
from toolgauge.conversation.faults import Fault
from toolgauge.conversation.reply import Reply
from toolgauge.core.records import Json, Step, ToolMode
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.errors import EngineError
from toolgauge.rollout.adapting import AdaptingClient

HOW_TO_SKIP = "rollout.preflight=false skips these checks."
SHORT = 16  # tokens


@dataclass(frozen=True)
class Needs:
    """What the run is about to ask of the server."""

    config: Config
    sampling: Json  # the fields that every request carries
    modes: set[ToolMode]  # those in which tools are offered
    longest: Callable[[], dict[str, Json]]  # each task's longest request that is known beforehand
    schemas: Sequence[Json] = ()  # the user's own tools, to be tried one by one


def stop(message: str) -> NoReturn:
    raise EngineError(f"{message}\nIf you are sure that the server is sound, {HOW_TO_SKIP}")


def say(text: str) -> Json:
    return {"role": "user", "content": text}


@dataclass(frozen=True)
class Probe:
    model: AdaptingClient
    engine: ResolvedEngine
    needs: Needs
    passed: Callable[[str], None]

    async def send(self, **request: object) -> Reply | Fault:
        body = {**self.needs.sampling, "temperature": 0.0, "seed": 0, "max_tokens": SHORT, **request}
        return (await self.model.ask(body)).outcome

    def accept(self, outcome: Reply | Fault, what: str, if_refused: str | None = None) -> Reply:
        if isinstance(outcome, Reply):
            return outcome
        if outcome.kind == "unparsable":
            return Reply(Step({}), cut_off=True)  # the model's doing, which proves nothing either way
        look = "Check engine.base_url and the server's log." if self.engine.base_url else "Check the engine's log."
        fix = outcome.fix or if_refused or look
        if outcome.kind == "context_overflow":
            fix = "The context is too short: raise model.max_model_len, or the server's own limit."
        stop(f"The server at {self.model.client.shown_url} failed {what}: {outcome.message}\n{fix}")

    async def ask(self, what: str, if_refused: str | None = None, **request: object) -> Reply:
        return self.accept(await self.send(**request), what, if_refused)
