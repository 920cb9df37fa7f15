"""The episodes that a run holds, and the requests that each of them sends."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, islice
from typing import NamedTuple

from toolgauge.config.schema import Config
from toolgauge.conversation.loop import Conversation
from toolgauge.conversation.scripted import play, worked_examples
from toolgauge.conversation.tool_prompt import read_tool_prompt
from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import Example, Json, ToolMode
from toolgauge.core.toolbox import ToolKind
from toolgauge.io.hashing import by_identity, digest

PlannedEpisode = tuple[Example, ToolMode, int]  # the last is the number of the repeat
_NumberedEpisode = tuple[int, PlannedEpisode]  # with its position in the plan
MOST_SORTED = 5000  # episodes at a time, when they are put in asking order
_TRIED_FOR_LENGTH = 8  # examples of a task, in the search for its longest request


class _SizedExample(NamedTuple):
    size: int  # in characters
    example: Example


@by_identity
def _text_length(tools: object) -> int:
    return len(str(tools))


@by_identity
def _catalog_order(tools: Sequence[Json]) -> tuple[str, ...]:
    """Return a sort key under which catalogs that share their first tools stand side by side.

    The hash at its end tells apart catalogs whose tools have the same names.
    """
    names = [tool["function"]["name"] for tool in tools]
    return (*names, digest(tools))


def _prompt_order(numbered: _NumberedEpisode) -> tuple[object, ...]:
    """Return a sort key under which episodes whose prompts begin alike stand side by side."""
    _, (example, mode, _) = numbered
    return mode, example.system or "", _catalog_order(example.tools)


def _task_of(numbered: _NumberedEpisode) -> str:
    _, (example, _, _) = numbered
    return example.task


def _longest(requests: Iterable[Json]) -> Json:
    return max(requests, key=lambda request: len(str(request)))


@dataclass(frozen=True)
class Grid:
    """A run's episodes: every example, in each of its task's tool modes, for each repeat."""

    config: Config
    tasks: dict[str, BoundTask]
    examples: Callable[[], Iterable[Example]]
    is_scored: Callable[[Example], bool]  # one that is may not serve as a worked example
    _shots: dict[tuple[str, ToolMode], list[Json]] = field(default_factory=dict)  # the worked examples made so far

    @cached_property
    def tool_prompt(self) -> str:
        """The wording of the system prompt in `prompted` mode."""
        return read_tool_prompt(self.config.model.tool_prompt)

    def modes(self, task: str) -> tuple[ToolMode, ...]:
        """Return those of the run's tool modes that a task runs under."""
        return self.tasks[task].modes(self.config.tool_modes)

    def __len__(self) -> int:
        config = self.config
        return sum(bound.episodes(config.seeds, config.tool_modes) for bound in self.tasks.values()) * config.repeats

    def episodes_of(self, examples: Iterable[Example]) -> Iterator[PlannedEpisode]:
        """Plan the episodes of these examples, in their order, with the repeats of each side by side."""
        # Examples come task by task, so the engine holds only one prefix for each mode.
        modes = {task: self.modes(task) for task in self.tasks}
        for example in examples:
            for mode in modes[example.task]:
                for repeat in range(self.config.repeats):
                    yield example, mode, repeat

    def is_recheck(self, repeat: int) -> bool:
        """Whether this is an episode that the gate asks again, which it numbers after the run's own repeats."""
        return repeat >= self.config.repeats

    def in_asking_order(self, episodes: Iterable[PlannedEpisode]) -> Iterator[_NumberedEpisode]:
        """Yield the episodes in the order in which to start them, each with its position in `episodes`.

        Those that begin alike come in a row, so that the engine computes their start once.
        The sort is stable, which keeps the turns of one conversation together.
        """
        for task, task_episodes in groupby(enumerate(episodes), _task_of):
            if not self.tasks[task].tool_kind.is_per_example:
                yield from task_episodes  # they all begin alike
                continue
            while batch := list(islice(task_episodes, MOST_SORTED)):
                yield from sorted(batch, key=_prompt_order)

    def _shots_for(self, bound: BoundTask, mode: ToolMode) -> list[Json]:
        """Return the messages of a task's worked examples, which are made once for each tool mode."""
        if (bound.name, mode) not in self._shots:
            self._shots[bound.name, mode] = worked_examples(bound, mode, self.config.shots, self.is_scored)
        return self._shots[bound.name, mode]

    def start(self, example: Example, mode: ToolMode) -> Conversation:
        """Open a conversation about an example, after its task's worked examples."""
        bound = self.tasks[example.task]
        return Conversation(bound, example, mode, self._shots_for(bound, mode), self.tool_prompt)

    @property
    def sampling(self) -> Json:
        """The fields that every request of the run has."""
        fields: Json = {"temperature": self.config.sampling.temperature, "top_p": self.config.sampling.top_p}
        if self.config.model.thinking is not None:
            fields["chat_template_kwargs"] = {"enable_thinking": self.config.model.thinking}
        return fields

    def token_limit(self, task: str) -> int:
        """Return the most tokens that a reply may have in this task."""
        return self.config.token_limit(self.tasks[task].settings.max_tokens)

    def options(self, example: Example, repeat: int) -> Json:
        """Return what an episode's requests hold beside their messages and tools."""
        # One seed for all examples would give them the same noise, and confidence intervals would be too narrow.
        seed = int(digest(self.config.sampling.seed, example.example_id, repeat), 16) % 2**31
        return self.sampling | {"max_tokens": self.token_limit(example.task), "seed": seed}

    def as_asked(self, task: str, request: Json) -> Json:
        """Apply the task's own edits to a request.

        The result is what the task asks of any server, and what the journal knows the request by.
        """
        edit = self.tasks[task].task.edit_request
        return edit(request) if edit else request

    def _longest_request(self, example: Example) -> Json:
        """Return the longest of an example's requests that can be known before the model replies."""
        bound = self.tasks[example.task]
        requests = []
        for mode in self.modes(example.task):
            requests.append(self.start(example, mode).request())
            if bound.tool_kind is ToolKind.RECORDED:
                # Add the oracle's requests, since even a perfect model must fit them all.
                play(bound, example, mode, "oracle", self._shots_for(bound, mode), requests, self.tool_prompt)
        return self.as_asked(bound.name, _longest(requests) | self.options(example, 0))

    def _largest_examples(self) -> dict[str, list[_SizedExample]]:
        """Find each task's largest example, or its largest few if they bring their own tools."""
        largest: dict[str, list[_SizedExample]] = defaultdict(list)
        for example in self.examples():
            size = len(f"{example.system}{example.history}{example.turns[0]}")
            most_kept = 1
            if self.tasks[example.task].tool_kind.is_per_example:
                size += _text_length(example.tools) + len(str(example.key))
                most_kept = _TRIED_FOR_LENGTH
            ranking = largest[example.task]
            insort(ranking, _SizedExample(size, example), key=lambda sized: -sized.size)
            del ranking[most_kept:]
        return largest

    def longest_requests(self) -> dict[str, Json]:
        """Return the longest request of each task that can be known before the run.

        An example's size only hints at the length of its results, so the largest few are played.
        """
        longest = {}
        for task, ranking in self._largest_examples().items():
            longest[task] = _longest(self._longest_request(sized.example) for sized in ranking)
        return longest

    def own_tools(self) -> list[Json]:
        """Return each different tool that the examples bring, in the tasks that offer tools through the API."""
        tasks = set()
        for name, bound in self.tasks.items():
            if bound.tool_kind.is_per_example and {"auto", "required"} & set(self.modes(name)):
                tasks.add(name)
        by_hash: dict[str, Json] = {}

        @by_identity  # so that a catalog which many examples share is hashed once
        def add(tools: Sequence[Json]) -> None:
            by_hash.update({digest(tool): tool for tool in tools})

        for example in self.examples():
            if example.task in tasks:
                add(example.tools)
        return list(by_hash.values())
