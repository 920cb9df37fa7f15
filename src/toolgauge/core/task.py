"""What a task is made of."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, Struct

from toolgauge.core.calls import CALL_METRICS
from toolgauge.core.metric import COMMON_METRICS, UNITS, Unit
from toolgauge.core.records import (
    ALL_FAMILIES,
    TOOL_MODES,
    Call,
    Example,
    Json,
    Score,
    Step,
    ToolMode,
    ToolPolicy,
    Turn,
)
from toolgauge.core.resources import Resources
from toolgauge.core.toolbox import Source
from toolgauge.errors import InputError, suggest
from toolgauge.io.hashing import generator

Positive = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings that every task has. Subclass it to add more; `__post_init__` may raise ValueError.

    Attributes:
        num_examples: Examples per seed. None means the number that the task's `size` gives.
        task_families: The families to draw from, or names from `Task.family_groups`. None means the default.
        max_tool_turns: The most rounds of calls in one turn.
        max_tokens: The most tokens in one reply. If `sampling.max_tokens` is given too, the lower one holds.
        every_seed: False draws from the run's first seed alone, for a fixed set of cases that each would ask again.
    """

    num_examples: Positive | None = 128
    """The number of examples for each seed. Null means all that the task has, if it has a fixed set."""

    task_families: str | tuple[str, ...] | None = None
    """The families to draw examples from, as a list or a comma-separated string. Null means the task's default
    families.
    """

    max_tool_turns: Positive = 3
    """The most rounds of tool calls in one turn."""

    max_tokens: Positive | None = None
    """The most tokens in one reply in this task; if `sampling.max_tokens` is lower, that one holds. Null means that the
    task has no limit of its own.
    """

    every_seed: bool = True
    """Whether each of the run's seeds draws examples. False draws from the first seed alone, so that a fixed set of
    cases is asked once.
    """


@dataclass(frozen=True)
class Draw:
    """Which example to draw. Take all randomness from `rng` or `shared`, so that it is the same every time.

    Attributes:
        task: The task's name.
        seed: The run's seed.
        index: The example's position among that seed's examples.
        families: The families that the run selected.
        worked: Whether this is a worked example, which is shown to the model and never scored.
    """

    task: str
    seed: int
    index: int
    families: tuple[str, ...]
    worked: bool = False

    @property
    def family(self) -> str:
        """The family that this example should have. The selected families take turns."""
        return self.families[self.index % len(self.families)]

    @cached_property
    def rng(self) -> random.Random:
        """This example's own random generator."""
        return self.shared(self.index)

    def shared(self, *labels: object) -> random.Random:
        """A random generator that is the same for every example of this seed that gives the same labels."""
        return generator(self.task, "worked" if self.worked else self.seed, *labels)


class Problem(Struct, frozen=True, kw_only=True):
    """What a task draws, and from which an `Example` is made.

    `key` and `world` go into the example's id. Keep wording out of them, and runs still pair after a prompt edit.

    Attributes:
        family: One of the task's families, usually `Draw.family`.
        system: The system prompt, or None for no system message.
        turns: The user's messages, one or more.
        key: What the scorer needs. The model never sees it.
        world: The data that the tools work on. Each episode gets a copy, which they may change.
        cluster: Shared by examples that are not independent: a number within one seed, or a name across seeds.
        needs_tools: Whether it cannot be answered without a tool, which makes it a control under `none`.
        tools: Tools of its own, in OpenAI's form, in place of the task's. The task's `answer_calls` answers them.
        history: Earlier messages, in OpenAI's form, that come before the first turn.
        tool_policy: Whether a call is `recommended` or `unnecessary`. Reports then give the share of right
            decisions. With `needs_tools` it is `recommended` unless you say otherwise.
        expected: For each turn, what a right reply does, in words. Without it, reports show the `key`.
        must_pass: Whether a failure on it always fails the gate.
        resumes: Whether `history` stops in the middle of the first turn, and so holds that turn's message already.
        judged: Whether it has a right answer. If not, it stays out of `success` and `reward`.
        identity: Stands in the example's id for its index, `key` and `world`, so that it pairs wherever it moves.
        variant_of: The family whose example with the same `identity` it was derived from. Reports pair the two.
        passable: Whether any reply can pass it. One that none can is a control in every tool mode.
        name: What its author calls it. Reports show that in place of the example's id.
    """

    family: str
    system: str | None
    turns: tuple[str, ...]
    key: Json
    world: Json = {}
    cluster: int | str | None = None
    needs_tools: bool = False
    tools: tuple[Json, ...] | None = None
    history: tuple[Json, ...] = ()
    tool_policy: ToolPolicy | None = None
    expected: tuple[str, ...] = ()
    must_pass: bool = False
    resumes: bool = False
    judged: bool = True
    identity: str | None = None
    variant_of: str | None = None
    passable: bool = True
    name: str | None = None


@dataclass(frozen=True, eq=False)
class Tool:
    """A function that the model may call.

    Attributes:
        name: What the model calls it by.
        description: What the model is told that it does.
        parameters: The JSON Schema of its arguments. A call that breaks it never reaches `run`.
        run: Takes the episode's world and the arguments, and returns a JSON value. It may be async. To report
            that it cannot serve a call, it returns `{"error": REASON}`. An exception is a bug, and ends the run.
    """

    name: str
    description: str
    parameters: Json
    run: Callable[[Json, Json], Any]

    @cached_property
    def schema(self) -> Json:
        """The tool in OpenAI's form."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


def string_parameters(**descriptions: str) -> Json:
    """The JSON Schema of a tool whose arguments are all required strings."""
    return {
        "type": "object",
        "properties": {name: {"type": "string", "description": text} for name, text in descriptions.items()},
        "required": list(descriptions),
        "additionalProperties": False,
    }


class ToolCall(Struct, frozen=True):
    """A call that a scripted agent or the harness makes.

    Attributes:
        name: The tool's name.
        arguments: Its arguments.
    """

    name: str
    arguments: Json


class Offer(Struct, frozen=True):
    """The tools of one turn.

    Attributes:
        tools: Their names.
        note: Anything that the scorer should know of the choice. It comes back as `Turn.note`.
        must_call: Whether each request of the turn has `tool_choice: required`, in a mode that has that field.
    """

    tools: tuple[str, ...]
    note: Json | None = None
    must_call: bool = False


class NotReached(Offer, frozen=True):
    """The offer for a turn whose verdict an earlier one has fixed. The model is not asked."""


class View(Struct, frozen=True):
    """What a scripted agent knows when it replies, which is no more than a model would.

    Attributes:
        user: The user's latest message.
        tools: The names of the tools on offer.
        must_call: Whether the tool mode forces a call now.
        calls: Its calls so far in this turn, with their results.
        earlier: The turns before this one.
        key: The example's key, only for an oracle whose task has `oracle_uses_key`.
        system: The system prompt.
        history: The example's earlier messages, in OpenAI's form.
    """

    user: str
    tools: tuple[str, ...]
    must_call: bool
    calls: tuple[Call, ...]
    earlier: tuple[Turn, ...]
    key: Json | None = None
    system: str | None = None
    history: tuple[Json, ...] = ()


Agent = Callable[[View], str | ToolCall | Sequence[ToolCall]]
S = TypeVar("S", bound=Settings)


@dataclass(frozen=True, kw_only=True)
class Task(Generic[S]):
    """A kind of test: how to draw its examples, which tools they have, and how to score a turn.

    Only the first five fields are needed. Name the task in a YAML file's `_target_`, or load it with
    `load_environment("module.TASK")`. A mistake in the fields raises ValueError.

    Attributes:
        settings: `Settings`, or a subclass of it with the task's own keys.
        families: The names of its kinds of example. Reports give a figure for each.
        draw: Takes the settings and a `Draw`, and returns a `Problem`.
        score: Takes an `Example` and a `Turn`, and returns a `Score`. It must not raise on any reply.
        agents: Takes the settings, and returns the scripted agents by name. Each takes a `View`, and
            returns a text, a `ToolCall`, or several to make at once. One must be `oracle`, which solves
            every example and writes the worked examples. The others are baselines, and `idle` is added.
        metrics: The names that `Score.metrics` may hold.
        highlights: The metrics that also go into metrics.json and the report.
        contrasts: The metrics on which each tool mode is compared with `none`, besides success.
        lower_is_better: The metrics for which a rise is a regression.
        tools: Its `Tool`s.
        modes: The tool modes that mean something for it. If a run asks for none of them, it uses the first.
        aliases: Other ids that `load_environment` knows a built-in task by.
        tools_by_default: Whether `load_environment` offers the tools unless it is told otherwise.
        family_groups: Names for sets of families. The one called `default` is what null selects.
        size: Takes the settings and the selected families, and returns what `num_examples=null` means.
        files: Takes the settings, and returns the data files whose change makes DVC run it again.
        oracle_uses_key: Takes the settings, and says whether the oracle needs `View.key`. Reports say so.
        offer: Takes the settings, the `Example` and its turns so far, and returns the next turn's `Offer`.
            Without it, every tool is offered.
        after_turn: Takes the settings and a `Turn`, and may return a `ToolCall` for the harness to make.
        units: The unit of each metric that is not a share in [0, 1]: `count`, `tokens` or `seconds`.
        answer_calls: For a task that runs no tool. Takes the `Example` and the turn's replies so far, the
            last of which has calls. Returns a result for each of those calls, or None to end the turn there.
        scorer_version: A number to raise whenever the scorer's verdicts change, since runs with different
            scorers cannot be compared. Without one, a hash of the scorer's module and its imports stands in.
            It always does for a scorer that builds on one of toolgauge's own tasks.
        harness_metrics: The metrics that measure the harness and not the model. Reports show them apart.
        solvers: By tool mode, the agents that simply solve the task in that mode, and so are not baselines there.
        finite: Whether `size` is all that there is, so that a larger `num_examples` gives no more.
        edit_request: Takes a request's fields, and returns those to send. It is for a task that must ask
            exactly as another harness does.
        takes_shots: Whether `shots` puts worked examples before its questions.
        source: For a built-in task whose examples come from files. A run makes one `Source` from the settings,
            and the other functions then take that in place of the settings.
    """

    settings: type[S]
    families: tuple[str, ...]
    draw: Callable[[S, Draw], Problem]
    score: Callable[[Example, Turn], Score]
    agents: Callable[[S], Mapping[str, Agent]]
    metrics: tuple[str, ...] = ()
    highlights: tuple[str, ...] = ()
    contrasts: tuple[str, ...] = ()
    lower_is_better: tuple[str, ...] = ()
    tools: tuple[Tool, ...] = ()
    modes: tuple[ToolMode, ...] = TOOL_MODES
    aliases: tuple[str, ...] = ()
    tools_by_default: bool = True
    family_groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    size: Callable[[S, tuple[str, ...]], int | None] = lambda *_: None
    files: Callable[[S], Sequence[Path]] = lambda _: ()
    oracle_uses_key: Callable[[S], bool] = lambda _: False
    offer: Callable[[S, Example, Sequence[Turn]], Offer] | None = None
    after_turn: Callable[[S, Turn], ToolCall | None] | None = None
    units: Mapping[str, Unit] = field(default_factory=dict)
    answer_calls: Callable[[Example, Sequence[Step]], Sequence[Any] | None] | None = None
    scorer_version: int | None = None
    harness_metrics: tuple[str, ...] = ()
    solvers: Mapping[ToolMode, tuple[str, ...]] = field(default_factory=dict)
    finite: bool = False
    edit_request: Callable[[Json], Json] | None = None
    takes_shots: bool = True
    source: Callable[[S, Resources], Source] | None = None

    def __post_init__(self) -> None:
        if problem := next(_problems(self), None):
            raise InputError(f"This Task is not valid: {problem}")


def _unknown_names(task: Task[Any]) -> Iterator[str]:
    scored = (*COMMON_METRICS, *task.metrics, *CALL_METRICS)
    # The summary adds shares such as failed_at.call and pass@4, which these two may name as well.
    highlights, lower_is_better = (
        [name for name in names if not name.startswith(("failed_at.", "status.", "pass@", "pass^"))]
        for names in (task.highlights, task.lower_is_better)
    )
    references: dict[str, tuple[Iterable[str], Sequence[str]]] = {
        "modes": (task.modes, TOOL_MODES),
        "family_groups": ([name for group in task.family_groups.values() for name in group], task.families),
        "highlights": (highlights, scored),
        "contrasts": (task.contrasts, scored),
        "lower_is_better": (lower_is_better, scored),
        "units": (task.units, task.metrics),
        "harness_metrics": (task.harness_metrics, task.metrics),
        "solvers": (task.solvers, TOOL_MODES),
        "a value of units": (task.units.values(), UNITS),
    }
    for place, (names, known) in references.items():
        for name in names:
            if name not in known:
                yield f"{place} has the unknown name {name!r}. {suggest(str(name), known)}"


def _problems(task: Task[Any]) -> Iterator[str]:
    """In order, since each check relies on those before it."""
    if not (isinstance(task.settings, type) and hasattr(task.settings, "task_families")):
        yield "settings must be toolgauge.Settings, or a subclass of it."
    for name in ("draw", "score", "agents"):
        if not callable(getattr(task, name)):
            yield f"{name} must be a function."
    for name in (
        "families",
        "metrics",
        "highlights",
        "contrasts",
        "harness_metrics",
        "lower_is_better",
        "modes",
        "aliases",
    ):
        names = getattr(task, name)
        if (
            isinstance(names, str)
            or not isinstance(names, Iterable)
            or not all(isinstance(each, str) for each in names)
        ):
            yield f'{name} must be a tuple of names. A tuple of one needs its comma: ("name",).'
    if not task.families or not task.modes:
        yield "families and modes each need at least one name."
    if ALL_FAMILIES in task.families:
        yield f"reports use {ALL_FAMILIES!r} for every family together, so no family can have that name. Rename it."
    yield from _unknown_names(task)
    if not isinstance(task.tools, Iterable) or not all(isinstance(tool, Tool) for tool in task.tools):
        yield "tools must be a tuple of toolgauge.Tool."
    for name, count in Counter(tool.name for tool in task.tools).items():
        if count > 1:
            yield f"two tools are called {name}. Rename one."
