"""A task with no server: its dataset, its tools and its scorer."""

import copy
import pkgutil
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, takewhile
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

Messages = Sequence[Mapping[str, Any]]
Transcript = str | Messages
_MISSING = "missing"
_MISSING_REPLY = Step({}, flags=(_MISSING,))  # it ends a turn that the transcript leaves open


def _from_the_first_turn(example: Example, messages: Messages) -> Messages:
    """Drop what comes before the example's first turn: the prompt, worked examples and the example's own history."""

    def is_first_request(message: Mapping[str, Any]) -> bool:
        return message.get("role") == "user" and message.get("content") == example.turns[0]

    positions = [position for position, message in enumerate(messages) if is_first_request(message)]
    if not positions:
        return messages
    # The history may ask the same words before the turn does.
    earlier_requests = len([message for message in example.history if is_first_request(message)])
    if example.resumes:
        earlier_requests -= 1  # the last of them is the turn's own request
    start = positions[min(earlier_requests, len(positions) - 1)]
    if example.resumes:
        # The history holds the start of this turn too. The model was given those replies, and did not write them.
        given = list(takewhile(lambda message: message["role"] != "user", reversed(example.history)))
        start += 1 + len(given)
    return messages[start:]


def _replies_in(example: Example, transcript: Transcript) -> list[Step]:
    """Parse the replies that the model wrote in a transcript."""
    if isinstance(transcript, str):
        transcript = [{"role": "assistant", "content": transcript}]
    replies = []
    result_count = 0
    for message in _from_the_first_turn(example, transcript):
        if message.get("role") == "assistant":
            replies.append(read_message(copy.deepcopy(dict(message))))
        elif message.get("role") == "tool":
            result_count += 1
    # A tool's result with no call in sight was an attempt all the same.
    results_without_call = result_count - sum(len(reply.calls) for reply in replies)
    if replies and results_without_call > 0:
        replies[0] = replace(replies[0], unparsed=results_without_call)
    return replies


def _explain_if_unfinished(score: Score, turn: Turn) -> Score:
    """Correct the step and the reason of a turn that has no final reply.

    Such a turn earns what one that was cut off would, but it met no token limit.
    """
    is_unfinished = bool(turn.steps) and _MISSING in turn.steps[-1].flags
    if not is_unfinished or score.failed_at != "truncated":
        return score
    reason = f"the transcript is unfinished: it has no final reply to turn {turn.index + 1}"
    return replace(score, failed_at="answer", reason=reason, diagnosis=())


def _combined_score(scores: Sequence[Score], metric_names: Sequence[str]) -> Score:
    """Return the score of the first turn that failed, or else the last, with the mean reward and metrics of all."""
    metrics = {}
    for name in metric_names:
        values = [score.metrics.get(name) for score in scores]
        known = [value for value in values if value is not None]
        metrics[name] = fmean(known) if known else None
    failures = [score for score in scores if not score.success]
    deciding_score = failures[0] if failures else scores[-1]
    return replace(deciding_score, reward=fmean(score.reward for score in scores), metrics=metrics)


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
        """Make a pickled copy load itself anew, since a task may hold lambdas.

        The copy remembers no calls, and owns what it starts.
        """
        return self._load_again, ()

    @cached_property
    def dataset(self) -> tuple[Example, ...]:
        """The task's examples for this seed. They are generated on first use."""
        return tuple(self._bound.examples([self._seed]))

    @property
    def tools(self) -> list[Json]:
        """The schema of every tool that a turn may offer."""
        if self._mode == "none":
            return []
        catalogs = [self._bound.schemas]
        if self._bound.tool_kind.is_per_example:
            catalogs += [example.tools for example in self.dataset]
        by_name = {tool["function"]["name"]: tool for tool in chain.from_iterable(catalogs)}
        return copy.deepcopy(list(by_name.values()))

    @property
    def metrics(self) -> tuple[str, ...]:
        """The names that a score's `metrics` may hold."""
        return self._bound.task.metrics

    def _replay(self, example: Example, replies: Sequence[Step], *, truncated: bool = False) -> Conversation:
        """Play the replies through the turn loop, and answer their calls. Raises EngineError if a tool breaks down."""
        conversation = Conversation(self._bound, example, self._mode)
        example_identity = (example.example_id, example.prompt_hash, example.world, example.key)
        toolbox = Replaying(self._rounds, example_identity, partial(open_toolbox, self._bound, example))
        written = [reply for reply in replies if reply is not _MISSING_REPLY]
        truncated_reply = written[-1] if truncated and written else None
        for reply in replies:
            if conversation.done:
                break
            is_cut_off = reply is _MISSING_REPLY or reply is truncated_reply
            conversation.receive(Reply(reply, is_cut_off))
            settle(conversation, toolbox)
        for turn in conversation.turns:
            if turn.status not in SCORED:
                raise EngineError(f"{turn.error} This is no fault of the model, so there is no score. Try again.")
        return conversation

    def next_request(self, example: Example, transcript: Transcript = ()) -> Json | None:
        """Return the `messages` and `tools` to send next, with the calls so far answered.

        It returns None once the conversation is over.
        """
        conversation = self._replay(example, _replies_in(example, transcript))
        return None if conversation.done else copy.deepcopy(conversation.request())

    def call_tool(self, example: Example, name: str, arguments: Json, transcript: Transcript = ()) -> str:
        """Answer one call as the next reply after `transcript`, and return the text that the model would get.

        It is for a trainer that runs the tool loop itself. Add the call to the transcript before the next one.
        """
        function = {"name": name, "arguments": strictjson.dumps(arguments)}
        call = {"id": "0", "type": "function", "function": function}
        reply = read_message({"role": "assistant", "tool_calls": [call]})
        earlier = _replies_in(example, transcript)
        if self._replay(example, earlier).done:
            raise InputError("This transcript has ended its conversation, so no call can follow. Score it.")
        conversation = self._replay(example, [*earlier, reply])
        # The call may have ended its turn, which then stands among the finished ones.
        turn_replies = conversation.steps or conversation.turns[-1].steps
        answered_call = turn_replies[-1].calls[0]
        return result_text(answered_call, recorded=self._bound.tool_kind.is_per_example)

    def score(self, example: Example, transcript: Transcript, *, truncated: bool = False) -> Score:
        """Score a transcript. The reward and metrics are means over its turns, and the reason is the first failure's.

        `truncated` says that the last reply was cut off.
        """
        replies = _replies_in(example, transcript)
        replies += [_MISSING_REPLY] * len(example.turns)
        conversation = self._replay(example, replies, truncated=truncated)
        scores = [_explain_if_unfinished(grade(self._bound, example, turn), turn) for turn in conversation.turns]
        return _combined_score(scores, self.metrics)


def find_named_task(id: str) -> tuple[str, Task[Any]]:
    """Return the name and the task that an environment's id stands for. Raises InputError if there is none.

    The id is a built-in task's name, one of its aliases, or `module.TASK`. An `owner/` in front of it is ignored.
    """
    wanted = id.rpartition("/")[2]
    if "." in wanted:
        module_name = wanted.split(".")[-2]
        return module_name, find_task(wanted)
    tasks_by_id = {}
    for module in pkgutil.iter_modules(tasks.__path__):
        if module.ispkg:
            task = find_task(f"{tasks.__name__}.{module.name}.TASK")
            for alias in (module.name, *task.aliases):
                tasks_by_id[alias] = (module.name, task)
    if wanted not in tasks_by_id:
        raise InputError(f"There is no environment {id!r}. {suggest(wanted, tasks_by_id)}")
    return tasks_by_id[wanted]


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
