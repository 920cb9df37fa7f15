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
from toolgauge.core.task import Agent, Draw, Task, Tool, View
from toolgauge.core.toolbox import Source, ToolKind
from toolgauge.errors import InputError, located, suggest
from toolgauge.io.convert import convert
from toolgauge.io.hashing import by_identity, digest
from toolgauge.io.schema import check_schema

MAX_EXAMPLES = 10_000_000


@contextmanager
def project_on_path() -> Iterator[None]:
    """A user's task lives in their project, which a console script does not put on the import path."""
    project = str(Path.cwd())
    sys.path.append(project)  # even if it is there, since a run in another thread may be about to take its own off
    try:
        yield
    finally:
        if project in sys.path:
            del sys.path[len(sys.path) - 1 - sys.path[::-1].index(project)]


def find_task(target: str) -> Task[Any]:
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
    return ""


@by_identity
def _checked_hash(tools: Sequence[Json]) -> str:
    for tool in tools:
        match tool:
            case {"function": {"name": str()} as function}:
                check_schema(function.get("parameters", {}))
            case _:
                raise ValueError('a tool must look like {"type": "function", "function": {"name": ...}}')
    return digest(tools)


@dataclass(frozen=True)
class BoundTask:
    """A task with the settings of one run."""

    name: str
    task: Task[Any]
    settings: Any
    source: Source | None
    families: tuple[str, ...]
    size: int
    natural_size: int | None
    module: str = ""  # where the task was put together

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        return {tool.name: tool for tool in self.task.tools}

    @cached_property
    def agents(self) -> Mapping[str, Agent]:
        own = self.task.agents(self.context)
        if "oracle" not in own:
            raise InputError(f"Task {self.name} has no agent named oracle; return one from its `agents`.")
        return {"oracle": own["oracle"], "idle": _idle, **own}

    @cached_property
    def schemas(self) -> tuple[Json, ...]:
        return tuple(tool.schema for tool in self.task.tools)

    @cached_property
    def _schemas_hash(self) -> str:
        return digest(self.schemas)

    @cached_property
    def tool_kind(self) -> ToolKind:
        if self.source:
            return self.source.tool_kind
        if self.task.answer_calls:
            return ToolKind.RECORDED
        return ToolKind.FUNCTIONS if self.task.tools else ToolKind.NONE

    @property
    def context(self) -> Any:
        """The first argument of the task's functions."""
        return self.source or self.settings

    @property
    def files(self) -> Sequence[Path]:
        return self.task.files(self.context)

    @property
    def oracle_uses_key(self) -> bool:
        return bool(self.task.oracle_uses_key(self.context))

    @cached_property
    def leaderboard(self) -> Leaderboard | None:
        return self.source.leaderboard(self.families) if self.source else None

    @cached_property
    def has_async_tools(self) -> bool:
        return any(inspect.iscoroutinefunction(tool.run) for tool in self.task.tools)

    @cached_property
    def added_metrics(self) -> tuple[str, ...]:
        """The figures of calls that a run reports for any task with tools, unless its scorer gives its own."""
        if self.tool_kind is ToolKind.NONE:
            return ()
        return tuple(name for name in CALL_METRICS if name not in self.task.metrics)

    @cached_property
    def units(self) -> dict[str, Unit]:
        return {CALL_ATTEMPTS: "count", **self.task.units}

    def modes(self, wanted: Sequence[ToolMode]) -> tuple[ToolMode, ...]:
        return tuple(mode for mode in wanted if mode in self.task.modes) or self.task.modes[:1]

    def _own_tools_hash(self, tools: Sequence[Json], index: int) -> str:
        if not self.tool_kind.is_per_example:
            raise InputError(f"Task {self.name} draws an example with its own tools, so it needs `answer_calls`.")
        try:
            return _checked_hash(tools)
        except ValueError as error:
            raise InputError(f"Task {self.name}, example {index}: {error}.") from None

    def example(self, seed: int, index: int, *, worked: bool = False) -> Example:
        try:
            problem = self.task.draw(self.context, Draw(self.name, seed, index, self.families, worked))
            facts = (index, problem.key, problem.world) if problem.identity is None else (problem.identity,)
            example_id = digest(self.name, problem.family, seed, *facts)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Task {self.name} could not draw example {index}: {located(error)}.") from error
        if isinstance(problem.turns, str) or not problem.turns:
            raise InputError(f"Task {self.name}: `turns` must be a tuple of one or more messages.")
        if isinstance(problem.expected, str) or len(problem.expected) not in (0, len(problem.turns)):
            raise InputError(f"Task {self.name}: `expected` must be a tuple with one sentence for each turn.")
        if problem.tool_policy not in (None, *get_args(ToolPolicy)):
            raise InputError(f"Task {self.name}: `tool_policy` must be recommended, unnecessary or None.")
        tools_hash = self._schemas_hash if problem.tools is None else self._own_tools_hash(problem.tools, index)
        scope = None if isinstance(problem.cluster, str) else seed
        return Example(
            example_id=example_id,
            cluster_id=example_id if problem.cluster is None else digest(self.name, scope, problem.cluster),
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
            tool_policy=problem.tool_policy or ("recommended" if problem.needs_tools else None),
            expected=tuple(problem.expected),
            must_pass=bool(problem.must_pass),
            resumes=problem.resumes,
            judged=problem.judged,
            variant_of=problem.variant_of and digest(self.name, problem.variant_of, seed, *facts),
            passable=bool(problem.passable),
            name=None if problem.name is None else str(problem.name),
        )

    def seeds(self, of_run: Sequence[int]) -> Sequence[int]:
        return of_run if getattr(self.settings, "every_seed", True) else of_run[:1]

    def episodes(self, seeds: Sequence[int], modes: Sequence[ToolMode]) -> int:
        return self.size * len(self.seeds(seeds)) * len(self.modes(modes))

    def examples(self, seeds: Sequence[int]) -> Iterator[Example]:
        return (self.example(seed, index) for seed in self.seeds(seeds) for index in range(self.size))


def _families(name: str, task: Task[Any], wanted: str | Sequence[str] | None) -> tuple[str, ...]:
    if wanted is None:
        return task.family_groups.get("default", task.families)
    known = {family: (family,) for family in task.families} | dict(task.family_groups)
    words = [word.strip() for word in (wanted.split(",") if isinstance(wanted, str) else wanted)] or [""]
    for word in words:
        if word not in known:
            raise InputError(f"task.{name}.task_families: unknown family {word!r}. {suggest(word, known)}")
    # In the task's own order, so that the order in the setting changes no example.
    chosen = {family for word in words for family in known[word]}
    return tuple(family for family in task.families if family in chosen)


def bind(name: str, task: Task[Any], values: Json, resources: Resources, module: str = "") -> BoundTask:
    settings = convert(values, task.settings, f"task.{name}")
    families = _families(name, task, settings.task_families)
    source = task.source(settings, resources) if task.source else None
    # This is asked always, so that a bad input file is refused before any work.
    natural = task.size(source or settings, families)
    size = settings.num_examples or natural
    if size is None:
        raise InputError(f"task.{name}.num_examples: this task has no natural size, so give a number.")
    size = min(size, natural) if task.finite and natural else size
    if size > MAX_EXAMPLES:
        raise InputError(f"task.{name}.num_examples is over the limit of {MAX_EXAMPLES:,}. Ask for fewer.")
    return BoundTask(name, task, settings, source, families, size, natural, module)


def modes_with_tools(tasks: Mapping[str, BoundTask], wanted: Sequence[ToolMode]) -> set[ToolMode]:
    """The tool modes in which any of these tasks will offer a tool. `required` stands for any forced call."""
    with_tools = [bound for bound in tasks.values() if bound.tool_kind is not ToolKind.NONE]
    modes = {mode for bound in with_tools for mode in bound.modes(wanted)} - {"none"}
    if any(bound.source and bound.source.forces_calls and "auto" in bound.modes(wanted) for bound in with_tools):
        modes.add("required")
    return modes


def grade(bound: BoundTask, example: Example, turn: Turn) -> Score:
    try:
        score = bound.task.score(example, replace(turn, world=example.world) if turn.world is None else turn)
    except Exception as error:
        raise InputError(
            f"The scorer of task {bound.name} raised {located(error)} on example {example.example_id}. "
            "A scorer must accept any reply. Fix it and run again."
        ) from error
    if not isinstance(score, Score) or score.failed_at not in (None, *FAILURE_STEPS):
        raise InputError(
            f"The scorer of task {bound.name} must return a Score whose failed_at is None or one of {FAILURE_STEPS}."
        )
    for name, value in (("reward", score.reward), *score.metrics.items()):
        if name != "reward" and name not in bound.task.metrics:
            raise InputError(f"Task {bound.name} scores {name}, which is not among its `metrics`. Add it there.")
        if value is None or (isinstance(value, int | float) and 0 <= value <= 1):
            continue
        if bound.units.get(name, "share") == "share":
            raise InputError(f"Task {bound.name} gave {name} the value {value!r}. A share must lie in [0, 1].")
        if not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise InputError(f"Task {bound.name} gave {name} the value {value!r}. It must be a number, zero or more.")
    return score
