"""What answers a model's calls. The turn loop hands the calls out, and whoever drives it asks a toolbox."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from toolgauge.core.leaderboard import Leaderboard
from toolgauge.core.records import Call, Example, Json, Step
from toolgauge.core.resources import Resources
from toolgauge.errors import EngineError

# The result of a call for which its case records none. No real tool says this, so no model may be trained on it.
UNRECORDED = {"error": "No result is recorded for this call."}


class ToolKind(Enum):
    """Where a task's tools come from, and what a call to one does."""

    NONE = auto()  # it has no tools
    FUNCTIONS = auto()  # the task's own `Tool`s, which run in this process
    RECORDED = auto()  # each example brings its tools, and nothing of the user's is run to answer a call
    LIVE = auto()  # each example brings its tools, which are the user's real ones

    @property
    def is_per_example(self) -> bool:
        """Whether each example brings its own tools, in place of the task's."""
        return self in (ToolKind.RECORDED, ToolKind.LIVE)


class Calls(NamedTuple):
    """Calls that are waiting for their results.

    Attributes:
        turn: The turn's position in `Example.turns`.
        calls: The calls to answer. Rejected calls are among them, and their result is usually None.
        replies: The turn's replies so far.
        ends_turn: Whether the turn is over. Any call is then the harness's, and the toolbox's state is read next.
    """

    turn: int
    calls: tuple[Call, ...]
    replies: tuple[Step, ...]
    ends_turn: bool = False


class ToolFault(EngineError):
    """A tool's server died, hung or sent an invalid message. The episode ends there, with no score."""

    def __init__(self, message: str, *, timed_out: bool = False) -> None:
        super().__init__(message)
        self.timed_out = timed_out


class Toolbox:
    """The tools of one episode. A toolbox is open from when it is made until `close`.

    Attributes:
        waits: Whether a method may block, and so must not run in an event loop.
        holds_a_process: Whether it keeps a process running, so that only a few can be open at once.
    """

    waits = False
    holds_a_process = False

    def call(self, asked: Calls) -> Sequence[Any] | None:
        """Return a result for each call, or None to end the turn at these calls."""
        raise NotImplementedError

    def state(self) -> Json | None:
        """Return the example's world as the calls have left it, or None if it is unchanged."""
        return None

    def close(self) -> None:
        """Release what the episode holds. Another thread may call this while a call is waiting."""


class Source(ABC):
    """Where a built-in task gets its examples and their tools in one run, such as a case file.

    It must start any program through `resources`, so that the program ends with the run.
    """

    def __init__(self, settings: Any, resources: Resources) -> None:
        self.settings = settings
        self.resources = resources

    def __reduce__(self) -> tuple[type["Source"], tuple[Any, Resources]]:
        """Pickle as a copy that reads its files again, as when a trainer sends it to a worker."""
        return type(self), (self.settings, self.resources)

    @property
    def tool_kind(self) -> ToolKind:
        """Where the examples' tools come from, and whether they really run."""
        return ToolKind.RECORDED

    @property
    def served(self) -> object:
        """Whatever the examples take from a server and not from a file. DVC draws them again if it changes."""
        return None

    @property
    def forces_calls(self) -> bool:
        """Whether some example is asked with `tool_choice: required` under `auto` too."""
        return False

    @abstractmethod
    def open_toolbox(self, example: Example) -> Toolbox:
        """Open the tools for one episode of this example. The caller must close them."""

    def leaderboard(self, families: tuple[str, ...]) -> Leaderboard | None:
        """Return how reports lay out these families' figures, or None if they are not a published benchmark."""
        return None
