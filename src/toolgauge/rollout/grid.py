"""The episodes that a run holds, and the request that each step of one sends."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from toolgauge.config.schema import Config
from toolgauge.conversation.loop import Conversation
from toolgauge.conversation.scripted import play, worked_examples
from toolgauge.core.bound_task import BoundTask
from toolgauge.core.records import Example, Json, ToolMode
from toolgauge.io.hashing import by_identity, digest


@by_identity
def _text_length(tools: object) -> int:
    return len(str(tools))


@dataclass(frozen=True)
class Grid:
    config: Config
    tasks: dict[str, BoundTask]
    examples: Callable[[], Iterable[Example]]
    is_scored: Callable[[Example], bool]
    _shots: dict[tuple[str, ToolMode], list[Json]] = field(default_factory=dict)

    def modes(self, task: str) -> tuple[ToolMode, ...]:
        return self.tasks[task].modes(self.config.tool_modes)

    def __len__(self) -> int:
        per_seed = sum(bound.size * len(self.modes(name)) for name, bound in self.tasks.items())
        return per_seed * len(self.config.seeds) * self.config.repeats

    def episodes_of(self, examples: Iterable[Example]) -> Iterator[tuple[Example, ToolMode, int]]:
        # Task by task, so that the engine holds one prefix for each mode; repeats sit side by side.
        modes = {task: self.modes(task) for task in self.tasks}
        for example in examples:
            for mode in modes[example.task]:
                for repeat in range(self.config.repeats):
                    yield example, mode, repeat

    def start(self, example: Example, mode: ToolMode) -> Conversation:
        bound = self.tasks[example.task]
        if (bound.name, mode) not in self._shots:
            self._shots[bound.name, mode] = worked_examples(bound, mode, self.config.shots, self.is_scored)
        return Conversation(bound, example, mode, self._shots[bound.name, mode])

    @property
    def sampling(self) -> Json:
        sampling, thinking = self.config.sampling, self.config.model.thinking
        fields = {"temperature": sampling.temperature, "top_p": sampling.top_p}
        return fields | ({} if thinking is None else {"chat_template_kwargs": {"enable_thinking": thinking}})

    def token_limit(self, task: str) -> int:
        limit = self.config.sampling.max_tokens
        return int(min(limit, self.tasks[task].settings.max_tokens or limit))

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
            if bound.records_results:  # even a perfect model must fit them all
                play(bound, example, mode, "oracle", self._shots[bound.name, mode], requests)
        return self.as_asked(
            bound.name, max(requests, key=lambda request: len(str(request))) | self.options(example, 0)
        )

    def longest_requests(self) -> dict[str, Json]:
        longest: dict[str, tuple[int, Example]] = {}
        for example in self.examples():
            length = len(f"{example.system}{example.history}{example.turns[0]}")
            if self.tasks[example.task].brings_tools:
                length += _text_length(example.tools) + len(str(example.key))
            if example.task not in longest or length > longest[example.task][0]:
                longest[example.task] = length, example
        return {task: self._longest_request(example) for task, (_, example) in longest.items()}

    def own_tools(self) -> list[Json]:
        """Each different tool that the examples bring, if any is offered through the API."""
        own = (name for name, bound in self.tasks.items() if bound.brings_tools)
        native = [name for name in own if {"auto", "required"} & {*self.modes(name)}]
        found: dict[str, Json] = {}

        @by_identity
        def add(tools: Sequence[Json]) -> None:
            found.update({digest(tool): tool for tool in tools})

        for example in self.examples():
            if example.task in native:
                add(example.tools)
        return list(found.values())
