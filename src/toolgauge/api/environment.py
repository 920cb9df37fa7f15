"""A task with no server: its dataset, its tools and its scorer."""

import copy
import pkgutil
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import takewhile
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from toolgauge import tasks
from toolgauge.conversation.history import result_text
from toolgauge.conversation.loop import Conversation, settle
from toolgauge.conversation.reply import Reply, read_message
from toolgauge.core.bound_task import BoundTask, bind, find_task, grade
from toolgauge.core.records import SCORED, Example, Json, Score, Step, ToolMode, Turn
from toolgauge.core.resources import Resources
from toolgauge.core.task import Task
from toolgauge.core.toolbox import ToolKind
from toolgauge.errors import EngineError, InputError, suggest
from toolgauge.io import strictjson
from toolgauge.toolboxes import open_toolbox
from toolgauge.toolboxes.replaying import Replaying, RoundMemory

Transcript = str | Sequence[Mapping[str, Any]]
_MISSING = "missing"
_MISSING_REPLY = Step({}, flags=(_MISSING,))  # it ends a turn that the transcript leaves open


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


def _unless_unfinished(score: Score, turn: Turn) -> Score:
    """A turn with no final reply earns what one that was cut off would, but it met no token limit."""
    if not (turn.steps and _MISSING in turn.steps[-1].flags):
        return score
    reason = f"the transcript is unfinished: it has no final reply to turn {turn.index + 1}"
    return replace(score, failed_at="answer", reason=reason, diagnosis=()) if score.failed_at == "truncated" else score


class Environment:
    """A task as a dataset and a reward function. Make one with `load_environment`.

    One serves any number of rollouts at once. It remembers the calls that it has run, and does not run them again.

    A transcript is a reply's text, or chat messages in OpenAI's form, with or without the prompt.
    Only the assistant's messages are believed: it runs their calls itself, so a forged result earns nothing.
    If the process that runs them fails, a method raises RuntimeError, and gives no score.
    """

    def __init__(self, bound: BoundTask, seed: int, mode: ToolMode, load_again: Callable[[], "Environment"]) -> None:
        self._load_again = load_again
        self._bound = bound
        self._seed = seed
        self._mode = mode
        self._rounds = RoundMemory()
        if bound.source:  # a trainer never closes its environment, so what that started ends when it is collected
            weakref.finalize(self, bound.source.resources.close)

    def __reduce__(self) -> tuple[Callable[[], "Environment"], tuple[()]]:
        """A copy is loaded anew, since a task may hold lambdas. It remembers no calls, and owns what it starts."""
        return self._load_again, ()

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

    def _replay(self, example: Example, steps: Sequence[Step], *, truncated: bool = False) -> Conversation:
        conversation = Conversation(self._bound, example, self._mode)
        facts = example.example_id, example.prompt_hash, example.world, example.key
        toolbox = Replaying(self._rounds, facts, partial(open_toolbox, self._bound, example))
        last_written = next((step for step in reversed(steps) if step is not _MISSING_REPLY), None)
        for step in steps:
            if not conversation.done:
                is_cut_off = step is _MISSING_REPLY or (truncated and step is last_written)
                conversation.receive(Reply(step, is_cut_off))
                settle(conversation, toolbox)
        for turn in conversation.turns:
            if turn.status not in SCORED:
                raise EngineError(f"{turn.error} This is no fault of the model, so there is no score. Try again.")
        return conversation

    def next_request(self, example: Example, transcript: Transcript = ()) -> Json | None:
        """The `messages` and `tools` to send next, with the calls so far answered. None when it is over."""
        conversation = self._replay(example, _steps(example, transcript))
        return None if conversation.done else copy.deepcopy(conversation.request())

    def call_tool(self, example: Example, name: str, arguments: Json, transcript: Transcript = ()) -> str:
        """Answer one call as the next reply after `transcript`, and return the text that the model would get.

        It is for a trainer that runs the tool loop itself. Add the call to the transcript before the next one.
        """
        function = {"name": name, "arguments": strictjson.dumps(arguments)}
        step = read_message(
            {"role": "assistant", "tool_calls": [{"id": "0", "type": "function", "function": function}]}
        )
        earlier = _steps(example, transcript)
        if self._replay(example, earlier).done:
            raise InputError("This transcript has ended its conversation, so no call can follow. Score it.")
        conversation = self._replay(example, [*earlier, step])
        latest = conversation.steps or conversation.turns[-1].steps
        return result_text(latest[-1].calls[0], recorded=self._bound.tool_kind.is_per_example)

    def score(self, example: Example, transcript: Transcript, *, truncated: bool = False) -> Score:
        """The mean over the user's turns, and the first failure. `truncated` says that the last reply was cut."""
        steps = [*_steps(example, transcript), *[_MISSING_REPLY] * len(example.turns)]
        conversation = self._replay(example, steps, truncated=truncated)
        scores = [_unless_unfinished(grade(self._bound, example, turn), turn) for turn in conversation.turns]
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


def load_environment(
    id: str, *, seed: int = 1, tools: bool | None = None, tool_mode: ToolMode | None = None, **arguments: Any
) -> Environment:
    """Load a task by its name, its published id, or `module.TASK` for one of your own.

    `tool_mode` is `none`, `auto` or `prompted`, and `tools` is a short way to choose between the first two.
    `arguments` are the task's settings. A wrong one raises ValueError.
    """
    name, task = find_named_task(id)
    if type(seed) is not int or not isinstance(tools, bool | None):
        raise InputError("seed must be an integer, and tools True or False.")
    if tool_mode not in (None, "none", "auto", "prompted") or (tool_mode and tools is not None):
        raise InputError("tool_mode must be none, auto or prompted, and takes the place of tools.")
    if "max_tokens" in arguments:
        raise InputError("max_tokens belongs to your own requests here. Remove it.")
    resources = Resources()
    bound = bind(name, task, arguments, resources)
    if bound.tool_kind is ToolKind.LIVE:
        resources.close()
        raise InputError("An environment cannot keep a live server from one request to the next. Use `toolgauge run`.")
    if tools is None:
        tools = task.tools_by_default and bound.tool_kind is not ToolKind.NONE
    mode = tool_mode or ("auto" if tools else "none")
    if mode not in task.modes:
        given = f"tool_mode={tool_mode}" if tool_mode else f"tools={tools}"
        raise InputError(f"{id} does not run with {given}. Remove that argument.")
    return Environment(bound, seed, mode, partial(load_environment, id, seed=seed, tool_mode=mode, **arguments))
