"""A task with no server: its dataset, its tools and its scorer."""

import copy
import pkgutil
import weakref
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import takewhile
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from toolgauge import tasks
from toolgauge.conversation.loop import Conversation, settle
from toolgauge.conversation.reply import Reply, read_message
from toolgauge.core.bound_task import BoundTask, bind, find_task, grade
from toolgauge.core.records import SCORED, Example, Json, Score, Step, ToolMode
from toolgauge.core.resources import Resources
from toolgauge.core.task import Task
from toolgauge.core.toolbox import ToolKind
from toolgauge.errors import EngineError, InputError, suggest
from toolgauge.toolboxes import open_toolbox
from toolgauge.toolboxes.replaying import Replaying, RoundMemory

Transcript = str | Sequence[Mapping[str, Any]]


def _past_the_history(example: Example, messages: Sequence[Mapping[str, Any]]) -> Sequence[Mapping[str, Any]]:
    """A turn that resumes has replies that were given to the model, and `messages` starts at its request."""
    given = list(takewhile(lambda message: message["role"] != "user", reversed(example.history)))
    return messages[1 + len(given) :]


def _steps(example: Example, transcript: Transcript) -> list[Step]:
    messages = [{"role": "assistant", "content": transcript}] if isinstance(transcript, str) else transcript
    asked = [at for at, m in enumerate(messages) if m.get("role") == "user" and m.get("content") == example.turns[0]]
    # What comes before the first turn is the prompt, worked examples or the example's own history.
    earlier = sum(m.get("role") == "user" and m.get("content") == example.turns[0] for m in example.history)
    if asked:
        messages = messages[asked[min(earlier - example.resumes, len(asked) - 1)] :]
        messages = _past_the_history(example, messages) if example.resumes else messages
    steps = [read_message(copy.deepcopy(dict(m))) for m in messages if m.get("role") == "assistant"]
    # A tool response with no call in sight was an attempt all the same.
    unmatched = sum(m.get("role") == "tool" for m in messages) - sum(len(step.calls) for step in steps)
    return [replace(steps[0], unparsed=unmatched), *steps[1:]] if steps and unmatched > 0 else steps


class Environment:
    """A task as a dataset and a reward function. Make one with `load_environment`.

    One serves any number of rollouts at once. It remembers the calls that it has run, and does not run them again.

    A transcript is a reply's text, or chat messages in OpenAI's form, with or without the prompt.
    Only the assistant's messages are believed: it runs their calls itself, so a forged result earns nothing.
    If the process that runs them fails, a method raises RuntimeError, and gives no score.
    """

    def __init__(self, bound: BoundTask, seed: int, mode: ToolMode) -> None:
        self._bound = bound
        self._seed = seed
        self._mode = mode
        self._rounds = RoundMemory()
        if bound.source:  # a trainer never closes its environment, so what that started ends when it is collected
            weakref.finalize(self, bound.source.resources.close)

    def __reduce__(self) -> tuple[type["Environment"], tuple[BoundTask, int, ToolMode]]:
        """A copy remembers no calls, and owns what it starts."""
        return Environment, (self._bound, self._seed, self._mode)

    @cached_property
    def dataset(self) -> tuple[Example, ...]:
        """The examples."""
        return tuple(self._bound.examples([self._seed]))

    @property
    def tools(self) -> list[Json]:
        """The schema of every tool that a turn may offer."""
        if self._mode == "none":
            return []
        own = [example.tools for example in self.dataset] if self._bound.tool_kind.is_per_example else []
        by_name = {tool["function"]["name"]: tool for tools in (self._bound.schemas, *own) for tool in tools}
        return copy.deepcopy(list(by_name.values()))

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names that a score's `metrics` may hold."""
        return self._bound.task.metrics

    def _replay(self, example: Example, transcript: Transcript, *, truncated: bool, to_the_end: bool) -> Conversation:
        conversation, steps = Conversation(self._bound, example, self._mode), _steps(example, transcript)
        facts = example.example_id, example.prompt_hash, example.world, example.key
        toolbox = Replaying(self._rounds, facts, partial(open_toolbox, self._bound, example))
        replies = [Reply(step, cut_off=truncated and step is steps[-1]) for step in steps]
        missing = [Reply(Step({}), cut_off=True)] * len(example.turns) * to_the_end
        for reply in takewhile(lambda _: not conversation.done, [*replies, *missing]):
            conversation.receive(reply)
            settle(conversation, toolbox)
        for turn in conversation.turns:
            if turn.status not in SCORED:
                raise EngineError(f"{turn.error} This is no fault of the model, so there is no score. Try again.")
        return conversation

    def next_request(self, example: Example, transcript: Transcript = ()) -> Json | None:
        """The `messages` and `tools` to send next, with the calls so far answered. None when it is over."""
        conversation = self._replay(example, transcript, truncated=False, to_the_end=False)
        return None if conversation.done else copy.deepcopy(conversation.request())

    def score(self, example: Example, transcript: Transcript, *, truncated: bool = False) -> Score:
        """The mean over the user's turns, and the first failure. `truncated` says that the last reply was cut."""
        conversation = self._replay(example, transcript, truncated=truncated, to_the_end=True)
        scores = [grade(self._bound, example, turn) for turn in conversation.turns]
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
    resources = Resources()
    bound = bind(name, task, arguments, resources)
    if bound.tool_kind is ToolKind.LIVE:
        resources.close()
        raise InputError("An environment cannot keep a live server from one request to the next. Use `toolgauge run`.")
    if tools is None:
        tools = task.tools_by_default and bound.tool_kind is not ToolKind.NONE
    mode: ToolMode = "auto" if tools else "none"
    if mode not in task.modes:
        raise InputError(f"{id} does not run with tools={mode == 'auto'}. Remove that argument.")
    return Environment(bound, seed, mode)
