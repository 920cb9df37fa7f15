"""What the stages hand to each other."""

from typing import Any, Literal, get_args

from msgspec import Struct

Json = dict[str, Any]
ToolMode = Literal["none", "auto", "required", "prompted"]
FailedAt = Literal["routing", "decision", "call", "format", "evidence", "answer"]
Status = Literal[
    "completed",
    "truncated",
    "turn_limit",
    "unparsable",
    "context_overflow",
    "request_error",
    "server_error",
    "timeout",
]

TOOL_MODES: tuple[ToolMode, ...] = get_args(ToolMode)
LINKS: tuple[FailedAt, ...] = get_args(FailedAt)
# The statuses that are the model's own doing. The others get null scores.
SCORED = frozenset({"completed", "truncated", "turn_limit", "unparsable"})


class Example(Struct, frozen=True):
    """A conversation to hold. Only `system`, `turns` and `tools` ever reach the model."""

    example_id: str
    cluster_id: str
    prompt_hash: str
    task: str
    family: str
    seed: int
    index: int
    system: str
    turns: tuple[str, ...]
    tools: tuple[Json, ...]
    world: Json
    key: Json
    needs_tools: bool

    def is_control(self, tool_mode: str) -> bool:
        """Unanswerable in this mode, and so reported apart from the headline."""
        return self.needs_tools and tool_mode == "none"


class Call(Struct, frozen=True, omit_defaults=True):
    """One attempt to use a tool."""

    name: str
    raw: str = ""  # the arguments as they came
    arguments: Json | None = None  # None unless they are a JSON object
    error: str | None = None  # why the tool did not run
    result: Any = None

    @property
    def ran(self) -> bool:
        return self.error is None


class Step(Struct, frozen=True, omit_defaults=True):
    """One reply of the model, with the outcome of its calls."""

    message: Json  # as it came, less the ids that the server made up
    text: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    unparsed: int = 0  # calls that were left as markup in the text
    finish_reason: str | None = None
    flags: tuple[str, ...] = ()
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Turn(Struct, frozen=True, omit_defaults=True):
    """A user's message and all that followed it."""

    index: int
    tool_mode: ToolMode
    user: str
    status: Status
    offered: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    error: str | None = None
    note: Json | None = None  # what the task recorded when it chose the tools
    harness_call: Call | None = None

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple(call for step in self.steps for call in step.calls)

    @property
    def unparsed(self) -> int:
        """Calls that could not be read, by us or by the server."""
        refused = self.status == "unparsable" and bool(self.offered)
        return sum(step.unparsed for step in self.steps) + refused

    @property
    def attempts(self) -> int:
        return len(self.calls) + self.unparsed

    @property
    def answer(self) -> str:
        """The final visible text. A turn that was cut short has none."""
        return self.steps[-1].text if self.status == "completed" else ""


class Episode(Struct, frozen=True):
    example_id: str
    task: str
    tool_mode: ToolMode
    repeat: int
    turns: tuple[Turn, ...]

    @property
    def status(self) -> Status:
        """The last status that is not `completed`. An error ends an episode, so it always shows."""
        return next((turn.status for turn in self.turns[::-1] if turn.status != "completed"), "completed")


class Score(Struct, frozen=True):
    """The verdict on one turn. A turn is a success when no link failed."""

    failed_at: FailedAt | None
    reward: float
    reason: str
    metrics: dict[str, float | None] = {}

    @property
    def success(self) -> bool:
        return self.failed_at is None
