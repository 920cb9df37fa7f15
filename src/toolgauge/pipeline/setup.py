"""A config, with the tasks and the engine that it means. Each is worked out once, when it is first needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from toolgauge.config.schema import Config
from toolgauge.conversation.tool_prompt import read_tool_prompt
from toolgauge.core.bound_task import BoundTask, bind, find_task, modes_with_tools
from toolgauge.core.records import OVERALL, Example
from toolgauge.core.resources import Resources
from toolgauge.engines.choose import check_engine, resolve_engine
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.engines.lease import EngineLease
from toolgauge.errors import InputError, suggest
from toolgauge.io.files import is_installed, user_path
from toolgauge.io.variables import with_variables
from toolgauge.pipeline.sharing import has_shareable_text

MAX_EPISODES = 20_000_000


def unselected(config: Config) -> list[str]:
    """Return the tasks that an experiment has settings for, where `task=` chose others."""
    bare = [name for name, values in config.task.items() if "_target_" not in values]
    return bare if config.experiment and len(bare) < len(config.task) else []


def bind_tasks(config: Config, resources: Resources) -> dict[str, BoundTask]:
    """Load each selected task with its settings, and refuse a run that is too large."""
    tasks = {}
    for name, values in config.task.items():
        if name == OVERALL:
            raise InputError(f"No task may be called {OVERALL}, which metrics.json uses for all tasks. Rename it.")
        settings = with_variables(values)
        target = settings.pop("_target_", None)
        if target is None and name in unselected(config):
            continue
        if not isinstance(target, str):
            raise InputError(f"task.{name} has settings but no _target_. Select it with task={name}, or remove them.")
        tasks[name] = bind(name, find_task(target), settings, resources, target.rpartition(".")[0])
        if config.engine.agent != "oracle" and config.engine.agent not in tasks[name].agents:
            hint = suggest(config.engine.agent, tasks[name].agents)
            raise InputError(f"engine.agent: task {name} has no agent {config.engine.agent!r}. {hint}")
    episodes = sum(bound.episodes(config.seeds, config.tool_modes) for bound in tasks.values()) * config.repeats
    if episodes > MAX_EPISODES:
        raise InputError(
            f"This run has {episodes:,} episodes, which is over the limit of {MAX_EPISODES:,}. "
            "Lower num_examples or repeats, or take fewer seeds."
        )
    return tasks


@dataclass(frozen=True)
class RunSetup:
    """What the stages of one run share."""

    config: Config
    resources: Resources  # whoever makes the setup closes them
    lease: EngineLease | None = None  # given by a sweep, whose jobs share their engines
    job: str | None = None  # its name in that sweep

    @cached_property
    def tasks(self) -> dict[str, BoundTask]:
        """The selected tasks, by name."""
        return bind_tasks(self.config, self.resources)

    @cached_property
    def engine(self) -> ResolvedEngine:
        """The engine that will serve the model."""
        native_calls = bool(modes_with_tools(self.tasks, self.config.tool_modes) - {"prompted"})
        return resolve_engine(self.config, native_calls)

    @cached_property
    def private_tasks(self) -> set[str]:
        """The tasks whose text must stay out of git and Markdown."""
        return {name for name, bound in self.tasks.items() if not has_shareable_text(bound)}

    @property
    def user_files(self) -> list[Path]:
        """The files of data that the user gave."""
        prompts = self.config.audit.prompts
        of_tasks = [path for bound in self.tasks.values() for path in bound.files if not is_installed(path)]
        return [*of_tasks, user_path(prompts)] if prompts else of_tasks

    @property
    def tasks_with_own_tools(self) -> list[str]:
        """The tasks in which each example brings its own tools."""
        return [name for name, bound in self.tasks.items() if bound.tool_kind.is_per_example]

    @property
    def audits_the_router(self) -> bool:
        """True unless the audit is off, or the run has only the user's own tools and gives the audit no file."""
        audit = self.config.audit
        is_wanted = audit.prompts or audit.catalog or len(self.tasks_with_own_tools) < len(self.tasks)
        return audit.enabled and bool(is_wanted)

    def examples(self) -> Iterator[Example]:
        """Draw the examples of every task and seed."""
        return (example for bound in self.tasks.values() for example in bound.examples(self.config.seeds))


def checked_setup(config: Config, resources: Resources) -> RunSetup:
    """Make a setup, and refuse a bad task or engine setting before a folder is made or a job is launched."""
    setup = RunSetup(config, resources)
    _ = setup.tasks
    check_engine(config)
    read_tool_prompt(config.model.tool_prompt)
    if config.model.tool_prompt and "prompted" not in config.tool_modes:
        raise InputError(
            "model.tool_prompt is the wording for tool_mode=prompted. Add that mode, or remove the setting."
        )
    with_variables(config.as_json())
    return setup
