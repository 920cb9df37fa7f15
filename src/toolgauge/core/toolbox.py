"""What answers a model's calls. The turn loop hands the calls out, and whoever drives it asks a toolbox."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from toolgauge.core.leaderboard import Leaderboard
from toolgauge.core.records import Call, Example, Json, Step
from toolgauge.core.resources import Resources
from toolgauge.errors import EngineError

# What a call gets whose case has no result for it. No real tool says this, so no model may be trained on it.
UNRECORDED = {"error": "No result is recorded for this call."}


class ToolKind(Enum):
    """Where a task's tools come from, and what a call to one does."""

    NONE = auto()  # it has no tools
    FUNCTIONS = auto()  # the task's own `Tool`s, which run in this process
    RECORDED = auto()  # each example brings its tools, and nothing of the user's is run to answer a call
    LIVE = auto()  # each example brings its tools, which are the user's real ones

    @property
    def is_per_example(self) -> bool:
        return self in (ToolKind.RECORDED, ToolKind.LIVE)


class Calls(NamedTuple):
    """Calls that wait for their results. One that was rejected is among them, and as a rule gets None."""

    turn: int
    calls: tuple[Call, ...]
    replies: tuple[Step, ...]  # those of the turn so far
    ends_turn: bool = False  # if so, any call is the harness's own, and the state is due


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
        """Release what the episode holds. This may come from another thread, while a call waits."""


class Source(ABC):
    """Where a built-in task gets its examples and their tools in one run, such as a case file.

    Whatever it starts, it starts through `resources`, and so that ends with the run.
    """

    def __init__(self, settings: Any, resources: Resources) -> None:
        self.settings = settings
        self.resources = resources

    def __reduce__(self) -> tuple[type["Source"], tuple[Any, Resources]]:
        """A copy reads its files again, as when a trainer sends its environment to a worker."""
        return type(self), (self.settings, self.resources)

    @property
    def tool_kind(self) -> ToolKind:
        return ToolKind.RECORDED

    @property
    def served(self) -> object:
        """What its examples take from a server, and not from a file. DVC draws them again when that changes."""
        return None

    @property
    def forces_calls(self) -> bool:
        """Whether some example is asked with `tool_choice: required` under `auto` too."""
        return False

    @abstractmethod
    def open_toolbox(self, example: Example) -> Toolbox: ...

    def leaderboard(self, families: tuple[str, ...]) -> Leaderboard | None:
        """How reports set out the figures of these families, if they are those of a published benchmark."""
        return None
