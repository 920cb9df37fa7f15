"""What the stages hand to each other."""

from typing import Any, Literal, get_args

from msgspec import Struct

from toolgauge.core.mistakes import FailedAt, Mistake

Json = dict[str, Any]
ToolMode = Literal["none", "auto", "required", "prompted"]
ToolPolicy = Literal["recommended", "unnecessary"]
Status = Literal[
    "completed",
    "truncated",
    "turn_limit",
    "unparsable",
    "not_reached",
    "context_overflow",
    "request_error",
    "filtered",
    "server_error",
    "timeout",
]

TOOL_MODES: tuple[ToolMode, ...] = get_args(ToolMode)
# The statuses that are the model's own doing. The others get null scores.
SCORED = frozenset({"completed", "truncated", "turn_limit", "unparsable", "not_reached"})
ALL_FAMILIES = "all"  # what reports call a task's families taken together
OVERALL = "overall"  # and what metrics.json calls all tasks, so no task may have this name


class Example(Struct, frozen=True):
    """One conversation to hold with a model. Only `system`, `history`, `turns` and `tools` ever reach it.

    Attributes:
        example_id: A hash of the task, family, seed, index, `key` and `world`. Two runs pair by it.
        cluster_id: Shared by examples whose scores are not independent.
        prompt_hash: Changes whenever the wording or the tools do.
        task: The task's name.
        family: Which of the task's kinds of example this is.
        seed: The seed that it was drawn with.
        index: Its position among that seed's examples.
        system: The system prompt, or None for no system message.
        turns: The user's messages, in order.
        tools: Every tool that a turn may offer, in OpenAI's form.
        world: The data that the tools work on, as it is at the start.
        key: What the scorer needs to judge a reply.
        needs_tools: Whether it cannot be answered without a tool.
        history: Earlier messages, in OpenAI's form, that come before the first turn.
        tool_policy: Whether a call is `recommended` or `unnecessary`, or None if the task does not say.
        expected: For each turn, what a right reply does, in words. It is empty if the task does not say.
        must_pass: Whether a failure on it always fails the gate.
        resumes: Whether `history` stops in the middle of the first turn, and so holds that turn's message already.
        judged: Whether it has a right answer. If not, it stays out of `success` and `reward`.
        variant_of: The id of the example that it was derived from, if any.
        passable: Whether any reply can pass it. One that none can is a control in every tool mode.
        name: What its author calls it, if anything. Examples that were derived from one case share it.
    """

    example_id: str
    cluster_id: str
    prompt_hash: str
    task: str
    family: str
    seed: int
    index: int
    system: str | None
    turns: tuple[str, ...]
    tools: tuple[Json, ...]
    world: Json
    key: Json
    needs_tools: bool
    history: tuple[Json, ...] = ()
    tool_policy: ToolPolicy | None = None
    expected: tuple[str, ...] = ()
    must_pass: bool = False
    resumes: bool = False
    judged: bool = True
    variant_of: str | None = None
    passable: bool = True
    name: str | None = None

    def is_control(self, tool_mode: str) -> bool:
        """Whether it cannot be answered in this mode, and so is reported apart from the headline."""
        return not self.passable or (self.needs_tools and tool_mode == "none")


class Call(Struct, frozen=True, omit_defaults=True):
    """One attempt to use a tool.

    Attributes:
        name: The tool's name, as the model wrote it.
        raw: The arguments, as the model wrote them.
        arguments: The parsed arguments, or None if they are not a JSON object.
        error: Why the call was rejected before it reached the tool, such as a broken schema.
        result: What the tool returned.
    """

    name: str
    raw: str = ""
    arguments: Json | None = None
    error: str | None = None
    result: Any = None

    @property
    def ran(self) -> bool:
        """Whether the call was valid, and so was passed on to its tool."""
        return self.error is None

    @property
    def tool_error(self) -> str | None:
        """Why the tool could not serve a valid call. A tool says so by returning `{"error": REASON}`."""
        reason = self.result.get("error") if isinstance(self.result, dict) else None
        return None if reason is None else str(reason)


class Step(Struct, frozen=True, omit_defaults=True):
    """One reply of the model, with the outcome of its calls.

    Attributes:
        message: The reply as it came, without the ids that the server made up.
        text: Its visible text.
        reasoning: Its reasoning, which is never scored.
        calls: The calls that were parsed from it.
        unparsed: How many calls were left as markup in the text.
        finish_reason: Why the server says that it ended.
        flags: Quirks of the server's reply.
        prompt_tokens: The length of the request, or 0 if the server does not say.
        completion_tokens: The length of the reply, or 0 if the server does not say.
        parser_changes: How the server's parser changed calls that the model wrote well, each in a sentence.
    """

    message: Json
    text: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    unparsed: int = 0
    finish_reason: str | None = None
    flags: tuple[str, ...] = ()
    prompt_tokens: int = 0
    completion_tokens: int = 0
    parser_changes: tuple[str, ...] = ()


class Turn(Struct, frozen=True, omit_defaults=True):
    """One message of the user, and everything that followed it. A scorer judges one turn at a time.

    Attributes:
        index: Its position in `Example.turns`.
        tool_mode: How tools were offered: `none`, `auto`, `required` or `prompted`.
        user: The user's message.
        status: How it ended. A scorer sees only `completed`, `truncated`, `turn_limit` and `unparsable`,
            and in BFCL's multi-turn cases `not_reached`.
        offered: The names of the tools on offer.
        steps: The model's replies, in order.
        error: What the server said, if it failed.
        note: What the task's `offer` recorded when it chose the tools.
        harness_call: The call that the task's `after_turn` made, if any.
        world: The world as the tools left it. A scorer always gets it; it is stored only if it changed.
    """

    index: int
    tool_mode: ToolMode
    user: str
    status: Status
    offered: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    error: str | None = None
    note: Json | None = None
    harness_call: Call | None = None
    world: Json | None = None

    @property
    def calls(self) -> tuple[Call, ...]:
        """Every call that was parsed, valid or not."""
        return tuple(call for step in self.steps for call in step.calls)

    @property
    def unparsed(self) -> int:
        """How many calls could not be read, by us or by the server."""
        refused = self.status == "unparsable" and bool(self.offered)
        return sum(step.unparsed for step in self.steps) + refused

    @property
    def attempts(self) -> int:
        """How many times the model tried to call a tool, whether or not it could be read."""
        return len(self.calls) + self.unparsed

    @property
    def answer(self) -> str:
        """The final visible text. A turn that was cut short has none."""
        return self.steps[-1].text if self.status == "completed" else ""


class Episode(Struct, frozen=True):
    """One example, played once in one tool mode."""

    example_id: str
    task: str
    tool_mode: ToolMode
    repeat: int
    turns: tuple[Turn, ...]
    openings: dict[int, Json] = {}  # by turn, the system prompt as it was sent, where that is not the example's own

    @property
    def status(self) -> Status:
        """The last status that is not `completed`. An error ends an episode, so it always shows."""
        ended = (turn.status for turn in self.turns[::-1] if turn.status not in ("completed", "not_reached"))
        return next(ended, "completed")


class Score(Struct, frozen=True):
    """The verdict on one turn.

    Attributes:
        failed_at: The first step that failed, or None for a success. The steps are `routing`, `decision`,
            `call`, `arguments`, `truncated`, `format`, `evidence` and `answer`.
        reward: Partial credit, from 0 to 1.
        reason: A short sentence that says why.
        metrics: Values of the task's `metrics`. One that does not apply is None, or is left out.
        labels: What the turn is about, such as `{"tool": ("search",)}`. Reports give the success of each value.
        mistakes: What went wrong, by kind, such as `{"argument": ("search.query",)}`. Reports count each value.
        right_labels: Further labels of a failed turn, whose own part of it was right. They count as successes.
        diagnosis: A record of each mistake, which the built-in scorers of calls keep. Reports take causes from it.
    """

    failed_at: FailedAt | None
    reward: float
    reason: str
    metrics: dict[str, float | None] = {}
    labels: dict[str, tuple[str, ...]] = {}
    mistakes: dict[str, tuple[str, ...]] = {}
    right_labels: dict[str, tuple[str, ...]] = {}
    diagnosis: tuple[Mistake, ...] = ()

    @property
    def success(self) -> bool:
        """Whether no step failed."""
        return self.failed_at is None
