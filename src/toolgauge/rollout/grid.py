"""The episodes that a run holds, and the request that each step of one sends."""

from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, islice

from toolgauge.config.schema import Config
from toolgauge.conversation.loop import Conversation
from toolgauge.conversation.scripted import play, worked_examples
from toolgauge.conversation.tool_prompt import read_tool_prompt
from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import Example, Json, ToolMode
from toolgauge.core.toolbox import ToolKind
from toolgauge.io.hashing import by_identity, digest

PlannedEpisode = tuple[Example, ToolMode, int]  # with its repeat
MOST_SORTED = 5000
_TRIED_FOR_LENGTH = 8


@by_identity
def _text_length(tools: object) -> int:
    return len(str(tools))


@by_identity
def _names(tools: Sequence[Json]) -> tuple[str, ...]:
    """Catalogs that share their first tools then sort side by side. The hash tells apart those of the same names."""
    return (*(tool["function"]["name"] for tool in tools), digest(tools))


def _opening(example: Example, mode: ToolMode) -> tuple[object, ...]:
    return mode, example.system or "", _names(example.tools)


@dataclass(frozen=True)
class Grid:
    config: Config
    tasks: dict[str, BoundTask]
    examples: Callable[[], Iterable[Example]]
    is_scored: Callable[[Example], bool]
    _shots: dict[tuple[str, ToolMode], list[Json]] = field(default_factory=dict)

    @cached_property
    def tool_prompt(self) -> str:
        return read_tool_prompt(self.config.model.tool_prompt)

    def modes(self, task: str) -> tuple[ToolMode, ...]:
        return self.tasks[task].modes(self.config.tool_modes)

    def __len__(self) -> int:
        config = self.config
        return sum(bound.episodes(config.seeds, config.tool_modes) for bound in self.tasks.values()) * config.repeats

    def episodes_of(self, examples: Iterable[Example]) -> Iterator[PlannedEpisode]:
        # Task by task, so that the engine holds one prefix for each mode; repeats sit side by side.
        modes = {task: self.modes(task) for task in self.tasks}
        for example in examples:
            for mode in modes[example.task]:
                for repeat in range(self.config.repeats):
                    yield example, mode, repeat

    def is_recheck(self, repeat: int) -> bool:
        """The gate numbers an episode that it asks again after the run's own repeats."""
        return repeat >= self.config.repeats

    def in_asking_order(self, episodes: Iterable[PlannedEpisode]) -> Iterator[tuple[int, PlannedEpisode]]:
        """Each with its place. Those that begin alike come in a row, so that the engine computes their start once.

        The sort is stable, which keeps the turns of one conversation together.
        """
        for task, own in groupby(enumerate(episodes), lambda each: each[1][0].task):
            if not self.tasks[task].tool_kind.is_per_example:
                yield from own  # they all begin alike
                continue
            while some := list(islice(own, MOST_SORTED)):
                yield from sorted(some, key=lambda each: _opening(*each[1][:2]))

    def start(self, example: Example, mode: ToolMode) -> Conversation:
        bound = self.tasks[example.task]
        if (bound.name, mode) not in self._shots:
            self._shots[bound.name, mode] = worked_examples(bound, mode, self.config.shots, self.is_scored)
        return Conversation(bound, example, mode, self._shots[bound.name, mode], self.tool_prompt)

    @property
    def sampling(self) -> Json:
        sampling, thinking = self.config.sampling, self.config.model.thinking
        fields = {"temperature": sampling.temperature, "top_p": sampling.top_p}
        return fields | ({} if thinking is None else {"chat_template_kwargs": {"enable_thinking": thinking}})

    def token_limit(self, task: str) -> int:
        return self.config.token_limit(self.tasks[task].settings.max_tokens)

    def options(self, example: Example, repeat: int) -> Json:
        """What a request holds beside its messages and tools."""
        # One seed for all examples would give them the same noise, and intervals would be too narrow.
        seed = int(digest(self.config.sampling.seed, example.example_id, repeat), 16) % 2**31
        return self.sampling | {
            "max_tokens": self.token_limit(example.task),
            "seed": seed,
        }

    def as_asked(self, task: str, request: Json) -> Json:
        """What the task asks of any server, by which the journal knows the request."""
        edit = self.tasks[task].task.edit_request
        return edit(request) if edit else request

    def _longest_request(self, example: Example) -> Json:
        bound, requests = self.tasks[example.task], []
        for mode in self.modes(example.task):
            requests.append(self.start(example, mode).request())
            if bound.tool_kind is ToolKind.RECORDED:  # even a perfect model must fit them all
                play(bound, example, mode, "oracle", self._shots[bound.name, mode], requests, self.tool_prompt)
        return self.as_asked(
            bound.name, max(requests, key=lambda request: len(str(request))) | self.options(example, 0)
        )

    def longest_requests(self) -> dict[str, Json]:
        """An example's size only hints at the length of its results, so the largest few are played."""
        largest: dict[str, list[tuple[int, Example]]] = defaultdict(list)
        for example in self.examples():
            length = len(f"{example.system}{example.history}{example.turns[0]}")
            if brings_tools := self.tasks[example.task].tool_kind.is_per_example:
                length += _text_length(example.tools) + len(str(example.key))
            insort(own := largest[example.task], (length, example), key=lambda each: -each[0])
            del own[_TRIED_FOR_LENGTH if brings_tools else 1 :]
        return {
            task: max((self._longest_request(example) for _, example in own), key=lambda request: len(str(request)))
            for task, own in largest.items()
        }

    def own_tools(self) -> list[Json]:
        """Each different tool that the examples bring, if any is offered through the API."""
        own = (name for name, bound in self.tasks.items() if bound.tool_kind.is_per_example)
        native = [name for name in own if {"auto", "required"} & {*self.modes(name)}]
        found: dict[str, Json] = {}

        @by_identity
        def add(tools: Sequence[Json]) -> None:
            found.update({digest(tool): tool for tool in tools})

        for example in self.examples():
            if example.task in native:
                add(example.tools)
        return list(found.values())
