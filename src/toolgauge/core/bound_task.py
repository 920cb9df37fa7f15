"""A task found by its name and bound to its settings: its examples, its tool modes and its scores."""

import inspect
import math
import pkgutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from msgspec.structs import replace

from toolgauge.core.calls import CALL_ATTEMPTS, CALL_METRICS
from toolgauge.core.leaderboard import Leaderboard
from toolgauge.core.metric import Unit
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.core.records import Example, Json, Score, ToolMode, ToolPolicy, Turn
from toolgauge.core.resources import Resources
from toolgauge.core.task import Agent, Draw, Problem, Task, Tool, View
from toolgauge.core.toolbox import Source, ToolKind
from toolgauge.errors import InputError, located, suggest
from toolgauge.io.convert import convert
from toolgauge.io.hashing import by_identity, digest
from toolgauge.io.schema import check_schema

_MAX_EXAMPLES = 10_000_000


@contextmanager
def project_on_path() -> Iterator[None]:
    """Let the block import from the current folder, where a user's task lives.

    A console script does not put that folder on the import path.
    """
    project = str(Path.cwd())
    # It is added even if it is there, since a run in another thread may be about to remove its own entry.
    sys.path.append(project)
    try:
        yield
    finally:
        positions = [position for position, entry in enumerate(sys.path) if entry == project]
        if positions:
            del sys.path[positions[-1]]


def find_task(target: str) -> Task[Any]:
    """Import the task that a `_target_` such as `units.TASK` names. Raises InputError if that fails."""
    try:
        with project_on_path():
            task = pkgutil.resolve_name(target)
    except InputError as error:
        raise InputError(f"{target}: {error}") from None
    except Exception as error:
        raise InputError(
            f"Cannot load _target_ {target!r} ({type(error).__name__}: {error}). "
            "It must be MODULE.NAME, importable from the current folder."
        ) from error
    if not isinstance(task, Task):
        raise InputError(f"_target_ {target!r} must name a toolgauge.Task.")
    return task


def _idle(view: View) -> str:
    """Reply with nothing. Every task gets this shortcut."""
    return ""


@by_identity
def _checked_hash(tools: Sequence[Json]) -> str:
    """Return a hash of an example's tools. Raises ValueError if one is malformed."""
    for tool in tools:
        match tool:
            case {"function": {"name": str()} as function}:
                check_schema(function.get("parameters", {}))
            case _:
                raise ValueError('a tool must look like {"type": "function", "function": {"name": ...}}')
    return digest(tools)


@dataclass(frozen=True)
class BoundTask:
    """A task with the settings of one run. `bind` makes one.

    Attributes:
        name: The task's name in the run's settings.
        task: The task itself.
        settings: An instance of `task.settings`.
        source: What `task.source` made for this run, or None if the task has none.
        families: The families that the settings select.
        size: The number of examples for each seed.
        natural_size: What `task.size` returned, or None if the task has no size of its own.
        module: The name of the module in which the task was put together.
    """

    name: str
    task: Task[Any]
    settings: Any
    source: Source | None
    families: tuple[str, ...]
    size: int
    natural_size: int | None
    module: str = ""

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        """The task's tools, by name."""
        return {tool.name: tool for tool in self.task.tools}

    @cached_property
    def agents(self) -> Mapping[str, Agent]:
        """The scripted agents by name: `oracle`, `idle`, and then the task's others."""
        agents = self.task.agents(self.context)
        if "oracle" not in agents:
            raise InputError(f"Task {self.name} has no agent named oracle; return one from its `agents`.")
        return {"oracle": agents["oracle"], "idle": _idle, **agents}

    @cached_property
    def schemas(self) -> tuple[Json, ...]:
        """The task's tools, in OpenAI's form."""
        return tuple(tool.schema for tool in self.task.tools)

    @cached_property
    def _schemas_hash(self) -> str:
        return digest(self.schemas)

    @cached_property
    def tool_kind(self) -> ToolKind:
        """Where the tools come from, and whether they really run."""
        if self.source:
            return self.source.tool_kind
        if self.task.answer_calls:
            return ToolKind.RECORDED
        return ToolKind.FUNCTIONS if self.task.tools else ToolKind.NONE

    @property
    def context(self) -> Any:
        """The first argument of the task's functions: its source if it has one, and else its settings."""
        return self.source or self.settings

    @property
    def files(self) -> Sequence[Path]:
        """The data files that the task reads under these settings."""
        return self.task.files(self.context)

    @property
    def oracle_uses_key(self) -> bool:
        """Whether the oracle is shown the expected answer."""
        return bool(self.task.oracle_uses_key(self.context))

    @cached_property
    def leaderboard(self) -> Leaderboard | None:
        """How reports lay out the task's figures, or None if it is not a published benchmark."""
        return self.source.leaderboard(self.families) if self.source else None

    @cached_property
    def has_async_tools(self) -> bool:
        """Whether any of the task's tools is a coroutine function."""
        return any(inspect.iscoroutinefunction(tool.run) for tool in self.task.tools)

    @cached_property
    def added_metrics(self) -> tuple[str, ...]:
        """The metrics of calls that a run adds for any task with tools, less those that its scorer gives."""
        if self.tool_kind is ToolKind.NONE:
            return ()
        return tuple(name for name in CALL_METRICS if name not in self.task.metrics)

    @cached_property
    def units(self) -> dict[str, Unit]:
        """The unit of each metric that is not a share."""
        return {CALL_ATTEMPTS: "count", **self.task.units}

    def modes(self, wanted: Sequence[ToolMode]) -> tuple[ToolMode, ...]:
        """Return those of the wanted tool modes that the task supports, or its first mode if it supports none."""
        supported = tuple(mode for mode in wanted if mode in self.task.modes)
        return supported or self.task.modes[:1]

    def _check_problem(self, problem: Problem) -> None:
        if isinstance(problem.turns, str) or not problem.turns:
            raise InputError(f"Task {self.name}: `turns` must be a tuple of one or more messages.")
        if isinstance(problem.expected, str) or len(problem.expected) not in (0, len(problem.turns)):
            raise InputError(f"Task {self.name}: `expected` must be a tuple with one sentence for each turn.")
        if problem.tool_policy not in (None, *get_args(ToolPolicy)):
            raise InputError(f"Task {self.name}: `tool_policy` must be recommended, unnecessary or None.")

    def _tools_hash(self, problem: Problem, index: int) -> str:
        """Return a hash of the example's tools, after checking them if they are not the task's."""
        if problem.tools is None:
            return self._schemas_hash
        if not self.tool_kind.is_per_example:
            raise InputError(f"Task {self.name} draws an example with its own tools, so it needs `answer_calls`.")
        try:
            return _checked_hash(problem.tools)
        except ValueError as error:
            raise InputError(f"Task {self.name}, example {index}: {error}.") from None

    def _cluster_id(self, problem: Problem, example_id: str, seed: int) -> str:
        if problem.cluster is None:
            return example_id
        if isinstance(problem.cluster, str):
            return digest(self.name, None, problem.cluster)  # A named cluster spans the seeds.
        return digest(self.name, seed, problem.cluster)

    def example(self, seed: int, index: int, *, worked: bool = False) -> Example:
        """Draw one example, or with `worked` one to show the model. Raises InputError for a fault in the task."""
        try:
            problem = self.task.draw(self.context, Draw(self.name, seed, index, self.families, worked))
            identity = (index, problem.key, problem.world) if problem.identity is None else (problem.identity,)
            example_id = digest(self.name, problem.family, seed, *identity)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Task {self.name} could not draw example {index}: {located(error)}.") from error
        self._check_problem(problem)
        tools_hash = self._tools_hash(problem, index)
        tool_policy = problem.tool_policy
        if tool_policy is None and problem.needs_tools:
            tool_policy = "recommended"
        return Example(
            example_id=example_id,
            cluster_id=self._cluster_id(problem, example_id, seed),
            prompt_hash=digest(problem.system, problem.turns, tools_hash, *problem.history),
            task=self.name,
            family=problem.family,
            seed=seed,
            index=index,
            system=problem.system,
            turns=problem.turns,
            tools=self.schemas if problem.tools is None else tuple(problem.tools),
            world=problem.world,
            key=problem.key,
            needs_tools=problem.needs_tools,
            history=tuple(problem.history),
            tool_policy=tool_policy,
            expected=tuple(problem.expected),
            must_pass=bool(problem.must_pass),
            resumes=problem.resumes,
            judged=problem.judged,
            variant_of=problem.variant_of and digest(self.name, problem.variant_of, seed, *identity),
            passable=bool(problem.passable),
            name=None if problem.name is None else str(problem.name),
        )

    def seeds(self, of_run: Sequence[int]) -> Sequence[int]:
        """Return the run's seeds that the task draws from: all of them, or the first if `every_seed` is false."""
        if getattr(self.settings, "every_seed", True):
            return of_run
        return of_run[:1]

    def episodes(self, seeds: Sequence[int], modes: Sequence[ToolMode]) -> int:
        """Count the task's episodes in a run with these seeds and tool modes, and one repeat."""
        return self.size * len(self.seeds(seeds)) * len(self.modes(modes))

    def examples(self, seeds: Sequence[int]) -> Iterator[Example]:
        """Draw all the task's examples in a run with these seeds."""
        for seed in self.seeds(seeds):
            for index in range(self.size):
                yield self.example(seed, index)


def _selected_families(name: str, task: Task[Any], wanted: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return the families that the setting `task_families` selects, with its groups written out."""
    if wanted is None:
        return task.family_groups.get("default", task.families)
    if isinstance(wanted, str):
        wanted = wanted.split(",")
    words = [word.strip() for word in wanted]
    if not words:
        words = [""]  # An empty list is refused as an empty string is.
    known = {family: (family,) for family in task.families} | dict(task.family_groups)
    chosen: set[str] = set()
    for word in words:
        if word not in known:
            raise InputError(f"task.{name}.task_families: unknown family {word!r}. {suggest(word, known)}")
        chosen.update(known[word])
    # They keep the task's order, so that the order in the setting changes no example.
    return tuple(family for family in task.families if family in chosen)


def bind(name: str, task: Task[Any], values: Json, resources: Resources, module: str = "") -> BoundTask:
    """Give a task the settings in `values`, and open its source. Raises InputError for a bad setting or file."""
    settings = convert(values, task.settings, f"task.{name}")
    families = _selected_families(name, task, settings.task_families)
    source = task.source(settings, resources) if task.source else None
    # The task is asked even if the settings give a size, so that a bad input file is refused before any work.
    natural_size = task.size(source or settings, families)
    size = settings.num_examples or natural_size
    if size is None:
        raise InputError(f"task.{name}.num_examples: this task has no natural size, so give a number.")
    if task.finite and natural_size:
        size = min(size, natural_size)
    if size > _MAX_EXAMPLES:
        raise InputError(f"task.{name}.num_examples is over the limit of {_MAX_EXAMPLES:,}. Ask for fewer.")
    return BoundTask(name, task, settings, source, families, size, natural_size, module)


def modes_with_tools(tasks: Mapping[str, BoundTask], wanted: Sequence[ToolMode]) -> set[ToolMode]:
    """Return the tool modes in which any of these tasks will offer a tool.

    `required` is among them if any request will force a call, even under `auto`.
    """
    modes: set[ToolMode] = set()
    for bound in tasks.values():
        if bound.tool_kind is ToolKind.NONE:
            continue
        task_modes = bound.modes(wanted)
        modes.update(task_modes)
        if bound.source and bound.source.forces_calls and "auto" in task_modes:
            modes.add("required")
    return modes - {"none"}


def grade(bound: BoundTask, example: Example, turn: Turn) -> Score:
    """Score one turn with the task's scorer. Raises InputError if the scorer raises, or its score is not valid."""
    if turn.world is None:  # A world that the tools did not change is not stored.
        turn = replace(turn, world=example.world)
    try:
        score = bound.task.score(example, turn)
    except Exception as error:
        raise InputError(
            f"The scorer of task {bound.name} raised {located(error)} on example {example.example_id}. "
            "A scorer must accept any reply. Fix it and run again."
        ) from error
    if not isinstance(score, Score) or score.failed_at not in (None, *FAILURE_STEPS):
        raise InputError(
            f"The scorer of task {bound.name} must return a Score whose failed_at is None or one of {FAILURE_STEPS}."
        )
    _check_metrics(bound, score)
    return score


def _check_metrics(bound: BoundTask, score: Score) -> None:
    """Refuse a metric that the task does not declare, or a value outside the range of its unit."""
    for name, value in (("reward", score.reward), *score.metrics.items()):
        if name != "reward" and name not in bound.task.metrics:
            raise InputError(f"Task {bound.name} scores {name}, which is not among its `metrics`. Add it there.")
        if value is None:
            continue
        is_number = isinstance(value, int | float)
        if is_number and 0 <= value <= 1:
            continue
        if bound.units.get(name, "share") == "share":
            raise InputError(f"Task {bound.name} gave {name} the value {value!r}. A share must lie in [0, 1].")
        if not (is_number and 0 <= value < math.inf):
            raise InputError(f"Task {bound.name} gave {name} the value {value!r}. It must be a number, zero or more.")
