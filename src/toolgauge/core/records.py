"""The records that stages hand to each other: an example, the turns of an episode, and a score."""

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
# The statuses that the model is responsible for. A turn with any other status gets a null score.
SCORED = frozenset({"completed", "truncated", "turn_limit", "unparsable", "not_reached"})
ALL_FAMILIES = "all"  # what reports call a task's families taken together
OVERALL = "overall"  # what metrics.json calls all tasks taken together, so no task may have this name


class Example(Struct, frozen=True):
    """One problem of a task: the conversation to hold with a model, and the expected answer.

    toolgauge makes it from the `Problem` that the task draws. The model sees only `system`, `history`, `turns`
    and `tools`.

    Attributes:
        example_id: A hash of the task, family, seed, index, `key` and `world`. A comparison pairs two runs by it.
        cluster_id: Shared by examples whose scores are not independent. The statistics count a cluster once.
        prompt_hash: A hash of all that the model sees, which changes whenever the wording or the tools do.
        task: The task's name.
        family: Which of the task's kinds of example this is.
        seed: The seed that it was drawn with.
        index: Its position among that seed's examples.
        system: The system prompt, or None for no system message.
        turns: The user's messages, in order.
        tools: Every tool that a turn may offer, in OpenAI's form.
        world: The data that the tools work on, as it is at the start.
        key: The expected answer, and whatever else the scorer needs.
        needs_tools: Whether it cannot be answered without a tool.
        history: Earlier messages, in OpenAI's form, that come before the first turn.
        tool_policy: Whether a call is `recommended` or `unnecessary`, or None if the task does not say.
        expected: For each turn, a sentence on what a right reply does. It is empty if the task does not say.
        must_pass: Whether a failure on it always fails the gate.
        resumes: Whether `history` stops in the middle of the first turn, and so already has that turn's message.
        judged: Whether it has a right answer. If not, it is left out of `success` and `reward`.
        variant_of: The id of the example that it was derived from, if any.
        passable: Whether any reply can pass it. If not, it is a control in every tool mode: see `is_control`.
        name: What its author calls it, if anything. Examples that were derived from one case share the name.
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
        """Whether it cannot be passed in this tool mode, and so is left out of the success rate.

        For example, a question that needs a tool is a control under `none`, where it shows whether the model
        makes up an answer.
        """
        lacks_its_tools = self.needs_tools and tool_mode == "none"
        return lacks_its_tools or not self.passable


class Call(Struct, frozen=True, omit_defaults=True):
    """One attempt to use a tool.

    Attributes:
        name: The tool's name, as the model wrote it.
        raw: The arguments, as the model wrote them.
        arguments: The parsed arguments, or None if they are not a JSON object.
        error: Why the call was rejected before it reached the tool, such as arguments that break its schema.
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
        """The REASON, if the tool returned `{"error": REASON}` because it could not serve the call, or else None."""
        if not isinstance(self.result, dict):
            return None
        reason = self.result.get("error")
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
        flags: Names for anything unusual in how the server returned it.
        prompt_tokens: The number of tokens in the request, or 0 if the server does not say.
        completion_tokens: The number of tokens in the reply, or 0 if the server does not say.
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
        status: How it ended. A scorer sees only `completed`, `truncated` (it ran out of tokens), `turn_limit`
            (it made too many rounds of calls) and `unparsable` (the server could not parse the reply).
            In BFCL's multi-turn cases it also sees `not_reached`.
        offered: The names of the tools on offer.
        steps: The model's replies, in order.
        error: What the server said, if it failed.
        note: What the task's `offer` recorded when it chose the tools.
        harness_call: The call that the task's `after_turn` made, if any.
        world: The example's world as the tools left it. A scorer always gets it. It is stored only if it changed.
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
        """Every call that was parsed, valid or not, in order."""
        calls: list[Call] = []
        for reply in self.steps:
            calls.extend(reply.calls)
        return tuple(calls)

    @property
    def unparsed(self) -> int:
        """How many calls could not be parsed, by toolgauge or by the server."""
        count = sum(reply.unparsed for reply in self.steps)
        if self.status == "unparsable" and self.offered:
            count += 1  # The server could not parse the model's call, and so returned no reply.
        return count

    @property
    def attempts(self) -> int:
        """How many times the model tried to call a tool, whether or not it could be read."""
        return len(self.calls) + self.unparsed

    @property
    def answer(self) -> str:
        """The visible text of the last reply, or an empty string if the turn was cut short."""
        return self.steps[-1].text if self.status == "completed" else ""


class Episode(Struct, frozen=True):
    """One attempt at one example in one tool mode.

    Attributes:
        example_id: The example's id.
        task: The task's name.
        tool_mode: How tools were offered.
        repeat: Which attempt this is, counting from 0.
        turns: The turns that were played, in order.
        openings: By turn, the system prompt as it was sent, where that is not the example's own.
    """

    example_id: str
    task: str
    tool_mode: ToolMode
    repeat: int
    turns: tuple[Turn, ...]
    openings: dict[int, Json] = {}

    @property
    def status(self) -> Status:
        """The status of the last turn that ended abnormally, or `completed` if none did.

        An error ends an episode, so no later turn can hide one.
        """
        for turn in reversed(self.turns):
            if turn.status not in ("completed", "not_reached"):
                return turn.status
        return "completed"


class Score(Struct, frozen=True):
    """The verdict on one turn, which a task's scorer returns.

    Only the first three fields are required. A success is `Score(None, 1.0, "right")`, and a failure is, for example,
    `Score("answer", 0.0, "it said 5, and 4 was expected")`.

    Attributes:
        failed_at: The step at which the turn first went wrong, or None for a success. In order, the steps are:
            `routing`: the tool that was needed was never offered.
            `decision`: it skipped a tool that it needed, used the wrong one, or used one that it should not have.
            `call`: a call could not be parsed, or broke its tool's schema.
            `arguments`: a call was valid, but asked for the wrong thing.
            `truncated`: the reply reached the token limit, or filled the context.
            `format`: the final answer was not in the form that the task asks for.
            `evidence`: the answer ignores or invents a tool's result.
            `answer`: everything else was right, but the answer is wrong.
        reward: Partial credit, from 0 to 1.
        reason: A short sentence that says why.
        metrics: Values of the task's `metrics`. One that does not apply is None, or is left out.
        labels: What the turn is about, such as `{"tool": ("search",)}`. Reports give each value's success rate.
        mistakes: What went wrong, by kind, such as `{"argument": ("search.query",)}`. Reports count each value.
        right_labels: More labels of a failed turn, for the parts that it got right. Each counts as a success.
        diagnosis: A record of each mistake, from which reports take the causes. The built-in scorers fill it in.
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
