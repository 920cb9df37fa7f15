"""A task with no server: its dataset, its tools and its scorer."""

import copy
import pkgutil
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from toolgauge import tasks
from toolgauge.errors import InputError, suggest
from toolgauge.grading import grade
from toolgauge.interface import Task
from toolgauge.plan import Plan, bind, find_task
from toolgauge.records import Example, Json, Score, Step, ToolMode
from toolgauge.rollout.conversation import Conversation
from toolgauge.rollout.reply import Reply, read_message

Transcript = str | Sequence[Mapping[str, Any]]


def _steps(example: Example, transcript: Transcript) -> list[Step]:
    messages = [{"role": "assistant", "content": transcript}] if isinstance(transcript, str) else transcript
    asked = [at for at, m in enumerate(messages) if m.get("role") == "user" and m.get("content") == example.turns[0]]
    messages = messages[asked[0] :] if asked else messages  # what comes before is a prompt or worked examples
    steps = [read_message(copy.deepcopy(dict(m))) for m in messages if m.get("role") == "assistant"]
    # A tool response with no call in sight was an attempt all the same.
    unmatched = sum(m.get("role") == "tool" for m in messages) - sum(len(step.calls) for step in steps)
    return [replace(steps[0], unparsed=unmatched), *steps[1:]] if steps and unmatched > 0 else steps


class Environment:
    """Made by `load_environment`. It keeps no state, so one serves any number of rollouts at once.

    A transcript is a reply's text, or chat messages in OpenAI's form, with or without the prompt.
    Only the assistant's messages are believed: tools are run again, so a forged result earns nothing.
    """

    def __init__(self, plan: Plan, seed: int, mode: ToolMode) -> None:
        self._plan, self._seed, self._mode = plan, seed, mode

    @cached_property
    def dataset(self) -> tuple[Example, ...]:
        return tuple(self._plan.examples([self._seed]))

    @property
    def tools(self) -> list[Json]:
        """The schema of every tool that a turn may offer."""
        return [] if self._mode == "none" else copy.deepcopy(list(self._plan.schemas))

    @property
    def metrics(self) -> tuple[str, ...]:
        return self._plan.task.metrics

    def _replay(self, example: Example, transcript: Transcript, truncated: bool = False) -> Conversation:
        talk, steps = Conversation(self._plan, example, self._mode), _steps(example, transcript)
        for step in steps:
            if not talk.done:
                talk.receive(Reply(step, cut_off=truncated and step is steps[-1]))
        return talk

    def next_request(self, example: Example, transcript: Transcript = ()) -> Json | None:
        """The `messages` and `tools` to send next, with the calls so far answered. None when it is over."""
        talk = self._replay(example, transcript)
        return None if talk.done else copy.deepcopy(talk.request())

    def score(self, example: Example, transcript: Transcript, *, truncated: bool = False) -> Score:
        """The mean over the user's turns, and the first failure. `truncated` says that the last reply was cut."""
        talk = self._replay(example, transcript, truncated)
        while not talk.done:
            talk.receive(Reply(Step({}), cut_off=True))
        scores = [grade(self._plan, example, turn) for turn in talk.turns]
        known = {name: [v for score in scores if (v := score.metrics.get(name)) is not None] for name in self.metrics}
        return replace(
            next((score for score in scores if not score.success), scores[-1]),
            reward=fmean(score.reward for score in scores),
            metrics={name: fmean(values) if values else None for name, values in known.items()},
        )


def find_named_task(id: str) -> tuple[str, Task[Any]]:
    wanted = id.rpartition("/")[2]
    if "." in wanted:
        return wanted.split(".")[-2], find_task(wanted)
    packages = [module.name for module in pkgutil.iter_modules(tasks.__path__) if module.ispkg]
    known = {name: find_task(f"{tasks.__name__}.{name}.TASK") for name in packages}
    ids = {alias: name for name, task in known.items() for alias in (name, *task.aliases)}
    if wanted not in ids:
        raise InputError(f"There is no environment {id!r}. {suggest(wanted, ids)}")
    return ids[wanted], known[ids[wanted]]


def load_environment(id: str, *, seed: int = 1, tools: bool | None = None, **arguments: Any) -> Environment:
    """Load a task by its name, its published id, or `module.TASK` for one of your own.

    `arguments` are the task's settings. A wrong one raises ValueError.
    """
    name, task = find_named_task(id)
    if type(seed) is not int or not isinstance(tools, bool | None):
        raise InputError("seed must be an integer, and tools True or False.")
    if "max_tokens" in arguments:
        raise InputError("max_tokens belongs to your own requests here. Remove it.")
    mode: ToolMode = "auto" if (task.tools_by_default and bool(task.tools) if tools is None else tools) else "none"
    if mode not in task.modes:
        raise InputError(f"{id} does not run with tools={mode == 'auto'}. Remove that argument.")
    return Environment(bind(name, task, arguments), seed, mode)
