"""What a task is: its settings, the problems that it draws, and the `Task` that puts them together.

A built-in task imports these from here, and the names of `core/tool.py` and `core/agent.py` too. The records that its
scorer reads and returns are in `core/records.py`.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, Struct

from toolgauge.core.agent import Agent, View
from toolgauge.core.metric import Unit
from toolgauge.core.records import (
    TOOL_MODES,
    Example,
    Json,
    Score,
    Step,
    ToolMode,
    ToolPolicy,
    Turn,
)
from toolgauge.core.resources import Resources
from toolgauge.core.task_checks import check_task
from toolgauge.core.tool import NotReached, Offer, Tool, ToolCall, string_parameters
from toolgauge.core.toolbox import Source
from toolgauge.io.hashing import generator

__all__ = [
    "Agent",
    "Draw",
    "NotReached",
    "Offer",
    "Positive",
    "Problem",
    "Settings",
    "Share",
    "Task",
    "Tool",
    "ToolCall",
    "View",
    "string_parameters",
]

Positive = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings that every task has, which a user gives as `task.NAME.SETTING=VALUE`.

    To add settings of your own, subclass it with `frozen=True, kw_only=True`. To refuse a value, raise ValueError
    in `__post_init__`.

    Attributes:
        num_examples: The number of examples for each seed. None means the number that `Task.size` returns.
        task_families: The families to draw from, or names from `Task.family_groups`. None means the default.
        max_tool_turns: The most rounds of tool calls in one turn.
        max_tokens: The most tokens in one reply. If `sampling.max_tokens` is given too, the lower one holds.
        every_seed: Whether each of the run's seeds draws examples. If not, only the first does.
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
    """Which example `Task.draw` is to make.

    Take all randomness from `rng` or `shared`, so that the example is the same in every run.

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
        """Return a random generator that is the same for every example of this seed that gives the same labels.

        For example, `draw.shared("table", draw.index // 4)` lets four examples in a row draw the same table.
        """
        seed = "worked" if self.worked else self.seed
        return generator(self.task, seed, *labels)


class Problem(Struct, frozen=True, kw_only=True):
    """What `Task.draw` returns: the content of one example. toolgauge adds the ids, and makes an `Example` of it.

    Only the first four fields are required. `key` and `world` go into the example's id, by which a comparison pairs
    two runs. Keep the prompt's wording out of them, so that runs still pair after you edit the prompt.

    Attributes:
        family: One of the task's families, usually `Draw.family`.
        system: The system prompt, or None for no system message.
        turns: The user's messages, one or more. Each starts a turn, which gets its own score.
        key: The expected answer and whatever else the scorer needs, as a JSON object. The model never sees it.
        world: The data that the tools work on, as a JSON object. Each episode gets a copy, which they may change.
        cluster: A value shared by examples that are not independent, such as questions about one table. The
            statistics count a cluster once. A number groups examples within one seed, and a string across seeds.
        needs_tools: Whether it cannot be answered without a tool. Under the tool mode `none` it is then a control,
            which is left out of the success rate.
        tools: Tools for this example in place of the task's, in OpenAI's form. `Task.answer_calls` answers them.
        history: Earlier messages, in OpenAI's form, that come before the first turn.
        tool_policy: Whether a call is `recommended` or `unnecessary`. Reports then give the share of right
            decisions. With `needs_tools` it is `recommended` unless you say otherwise.
        expected: For each turn, a sentence on what a right reply does. Without it, reports show `key`.
        must_pass: Whether a failure on it always fails the gate.
        resumes: Whether `history` stops in the middle of the first turn, and so already has that turn's message.
        judged: Whether it has a right answer. If not, it is left out of `success` and `reward`.
        identity: A string that goes into the example's id in place of its index, `key` and `world`. The example
            then still pairs with earlier runs after it moves, as a case may within a file.
        variant_of: The family of the example that it was derived from, which has the same `identity`. Reports
            compare the two.
        passable: Whether any reply can pass it. If not, it is a control in every tool mode.
        name: A name for reports to show in place of the example's id.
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


S = TypeVar("S", bound=Settings)


@dataclass(frozen=True, kw_only=True)
class Task(Generic[S]):
    """A kind of test: how to draw its examples, which tools they have, and how to score a turn.

    Only the first five fields are required. This is a whole task, in a file `sums.py`:

        from toolgauge import Problem, Score, Settings, Task

        def draw_sum(settings, draw):
            a = draw.rng.randint(1, 99)
            b = draw.rng.randint(1, 99)
            return Problem(family=draw.family, system="Reply with a number.", turns=(f"{a}+{b}",), key={"sum": a + b})

        def score(example, turn):
            if turn.answer.strip() == str(example.key["sum"]):
                return Score(None, 1.0, "the sum is right")
            return Score("answer", 0.0, "the sum is wrong")

        def oracle(view):
            a, b = view.user.split("+")
            return str(int(a) + int(b))

        def agents(settings):
            return {"oracle": oracle}

        TASK = Task(settings=Settings, families=("addition",), draw=draw_sum, score=score, agents=agents)

    To run it with `toolgauge run task=sums`, write `sums: {_target_: sums.TASK}` in `conf/task/sums.yaml`. In Python,
    call `load_environment("sums.TASK")`. A mistake in the fields raises ValueError.

    Each record that is named here has its own help. Read `Problem`, `Turn` and `Score` next, and then `Tool`.

    Required:
        settings: `Settings`, or a subclass of it that adds the task's own settings.
        families: The names of its kinds of example. Reports give a success rate for each.
        draw: `draw(settings, draw)` returns the `Problem` that this `Draw` asks for.
        score: `score(example, turn)` returns the `Score` of one `Turn`. It must not raise on any reply.
        agents: `agents(settings)` returns, by name, the scripts that can reply in place of a model: see `View`.
            One must be `oracle`, which solves every example, and writes the worked examples. The others are
            shortcuts, such as one that never calls a tool, which a model should beat. `idle` is added for you.

    Tools:
        tools: The `Tool`s that the model may call.
        modes: The tool modes that apply to it. If a run asks for none of them, it uses the first.
        offer: `offer(settings, example, earlier_turns)` returns the next turn's `Offer`. Without it, every turn
            offers every tool.
        after_turn: `after_turn(settings, turn)` returns a `ToolCall` to make once the model has finished, or None.
        answer_calls: `answer_calls(example, replies)` answers calls when examples bring their own tools.
            It returns a result for each call of the last reply, or None to end the turn there.
        tools_by_default: Whether `load_environment` offers the tools unless it is told otherwise.

    Metrics:
        metrics: The names that `Score.metrics` may hold.
        units: The unit of each metric that is not a share in [0, 1]: `count`, `tokens` or `seconds`.
        lower_is_better: The metrics for which a rise is a regression.
        highlights: The metrics that also go into metrics.json and the report.
        contrasts: The metrics, besides `success`, on which each tool mode is compared with `none`.
        harness_metrics: The metrics that measure the code around the model, such as a router. Reports show them
            apart from the model's.
        scorer_version: A number to raise whenever the scorer's verdicts change, since runs with different
            scorers cannot be compared. Without it, any edit to the scorer's module or its imports counts as a
            change. The number is ignored for a scorer that builds on one of toolgauge's own tasks.

    Drawing examples:
        family_groups: Names for sets of families, which the setting `task_families` accepts. If that is null, it
            selects the group called `default`, or else every family.
        size: `size(settings, families)` returns the number of examples that `num_examples=null` means.
        finite: Whether `size` is all the examples that exist, so that a larger `num_examples` gives no more.
        files: `files(settings)` returns the data files that it reads. DVC runs the task again if one changes.
        takes_shots: Whether the setting `shots` puts worked examples before its questions.

    Rarely needed:
        oracle_uses_key: `oracle_uses_key(settings)` returns whether the oracle must be shown the expected answer,
            as `View.key`. Reports then say so.
        solvers: For each tool mode, the agents that really solve the task in it, and so are not shortcuts there.
        edit_request: `edit_request(fields)` returns the fields to send in a request. It is for a task that must
            ask exactly as another benchmark does.
        aliases: Other names by which `load_environment` knows a built-in task.
        source: For a built-in task that reads its examples from files. `source(settings, resources)` returns the
            run's `Source`, which the other functions then get in place of the settings.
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
        check_task(self)
