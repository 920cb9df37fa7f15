"""What answers a model's calls. The turn loop hands the calls out, and whoever drives it asks a toolbox."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from toolgauge.core.records import Call, Example, Json, Step
from toolgauge.core.task import Offer, S, Task
from toolgauge.errors import EngineError


class Calls(NamedTuple):
    """Calls that wait for their results. One that was rejected is among them, and as a rule gets None."""

    turn: int
    calls: tuple[Call, ...]
    replies: tuple[Step, ...]  # those of the turn so far
    ends_turn: bool = False  # if so, any call is the harness's own, and the state is due


class NotReached(Offer, frozen=True):
    """The offer for a turn whose verdict an earlier one has fixed. The model is not asked."""


class ToolFault(EngineError):
    """A tool's server died, hung or spoke nonsense. The episode ends there, with no score."""

    def __init__(self, message: str, *, timed_out: bool = False) -> None:
        super().__init__(message)
        self.timed_out = timed_out


class Toolbox:
    """The tools of one episode. Making one opens it."""

    waits = False  # whether a method may block, and so must not run in an event loop
    holds_a_process = False  # if so, few can be kept open

    def call(self, asked: Calls) -> Sequence[Any] | None:
        """A result for each call, or None to end the turn at these calls."""
        raise NotImplementedError

    def state(self) -> Json | None:
        """What the calls have made of the example's world, or None if it is as it was."""
        return None

    def close(self) -> None:
        """It may come from another thread, while a call waits."""


@dataclass(frozen=True, kw_only=True)
class ToolboxTask(Task[S]):
    """A built-in task whose examples bring their tools, and which opens a toolbox of its own for them."""

    toolbox: Callable[[S, Example], Toolbox]
    is_live: Callable[[S], bool] = lambda _: False  # whether it runs a user's real tools, in processes of their own
