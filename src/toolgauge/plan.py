"""Tasks bound to their settings, and the examples and tool modes that follow from them."""

import pkgutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from toolgauge.config import Config
from toolgauge.errors import InputError, located, suggest
from toolgauge.hashing import digest
from toolgauge.interface import Agent, Draw, Task, Tool, View
from toolgauge.records import Example, Json, ToolMode
from toolgauge.validation import convert


def _idle(view: View) -> str:
    return ""


@dataclass(frozen=True)
class Plan:
    name: str
    task: Task[Any]
    settings: Any
    families: tuple[str, ...]
    size: int
    natural_size: int | None
    module: str = ""  # where the task was put together

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        return {tool.name: tool for tool in self.task.tools}

    @cached_property
    def agents(self) -> Mapping[str, Agent]:
        own = self.task.agents(self.settings)
        if "oracle" not in own:
            raise InputError(f"Task {self.name} has no agent named oracle; return one from its `agents`.")
        return {"oracle": own["oracle"], "idle": _idle, **own}

    @cached_property
    def schemas(self) -> tuple[Json, ...]:
        return tuple(tool.schema for tool in self.task.tools)

    @cached_property
    def _schemas_hash(self) -> str:
        return digest(self.schemas)

    def modes(self, wanted: Sequence[ToolMode]) -> tuple[ToolMode, ...]:
        return tuple(mode for mode in wanted if mode in self.task.modes) or self.task.modes[:1]

    def example(self, seed: int, index: int, *, worked: bool = False) -> Example:
        try:
            problem = self.task.draw(self.settings, Draw(self.name, seed, index, self.families, worked))
            example_id = digest(self.name, problem.family, seed, index, problem.key, problem.world)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Task {self.name} could not draw example {index}: {located(error)}.") from error
        if isinstance(problem.turns, str) or not problem.turns:
            raise InputError(f"Task {self.name}: `turns` must be a tuple of one or more messages.")
        scope = None if isinstance(problem.cluster, str) else seed
        return Example(
            example_id=example_id,
            cluster_id=example_id if problem.cluster is None else digest(self.name, scope, problem.cluster),
            prompt_hash=digest(problem.system, problem.turns, self._schemas_hash),
            task=self.name,
            family=problem.family,
            seed=seed,
            index=index,
            system=problem.system,
            turns=problem.turns,
            tools=self.schemas,
            world=problem.world,
            key=problem.key,
            needs_tools=problem.needs_tools,
        )

    def examples(self, seeds: Sequence[int]) -> Iterator[Example]:
        return (self.example(seed, index) for seed in seeds for index in range(self.size))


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


def bind(name: str, task: Task[Any], values: Json, module: str = "") -> Plan:
    settings = convert(values, task.settings, f"task.{name}")
    families = _families(name, task, settings.task_families)
    natural = task.size(settings, families)  # asked always, so that a bad input file is refused before any work
    size = settings.num_examples or natural
    if size is None:
        raise InputError(f"task.{name}.num_examples: this task has no natural size, so give a number.")
    return Plan(name, task, settings, families, size, natural, module)


def find_task(target: str) -> Task[Any]:
    # A user's task lives in their project, which a console script does not put on the path.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        task = pkgutil.resolve_name(target)
    except Exception as error:
        raise InputError(
            f"Cannot load _target_ {target!r} ({type(error).__name__}: {error}). "
            "It must be MODULE.NAME, importable from the current folder."
        ) from error
    if not isinstance(task, Task):
        raise InputError(f"_target_ {target!r} must name a toolgauge.Task.")
    return task


def unselected(config: Config) -> list[str]:
    """The tasks that an experiment has settings for, where `task=` chose others."""
    bare = [name for name, values in config.task.items() if "_target_" not in values]
    return bare if config.experiment and len(bare) < len(config.task) else []


def load_plans(config: Config) -> dict[str, Plan]:
    plans = {}
    for name, values in config.task.items():
        settings = dict(values)
        target = settings.pop("_target_", None)
        if target is None and name in unselected(config):
            continue
        if not isinstance(target, str):
            raise InputError(f"task.{name} has settings but no _target_. Select it with task={name}, or remove them.")
        plans[name] = bind(name, find_task(target), settings, target.rpartition(".")[0])
        if config.engine.agent != "oracle" and config.engine.agent not in plans[name].agents:
            hint = suggest(config.engine.agent, plans[name].agents)
            raise InputError(f"engine.agent: task {name} has no agent {config.engine.agent!r}. {hint}")
    return plans


def modes_with_tools(config: Config, plans: Mapping[str, Plan]) -> set[ToolMode]:
    return {mode for plan in plans.values() if plan.tools for mode in plan.modes(config.tool_modes)} - {"none"}


def has_native_calls(config: Config, plans: Mapping[str, Plan]) -> bool:
    return bool(modes_with_tools(config, plans) - {"prompted"})
