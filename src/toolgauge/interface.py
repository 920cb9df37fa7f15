"""What a task is made of."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, Struct

from toolgauge.hashing import generator
from toolgauge.records import TOOL_MODES, Call, Example, Json, Score, ToolMode, Turn

Positive = Annotated[int, Meta(ge=1)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of every task. Subclass it to add more; `__post_init__` may raise ValueError."""

    num_examples: Positive | None = 128
    task_families: str | tuple[str, ...] | None = None
    max_tool_turns: Positive = 3
    max_tokens: Positive | None = None


@dataclass(frozen=True)
class Draw:
    """The place of one example in a task's stream."""

    task: str
    seed: int
    index: int
    families: tuple[str, ...]
    worked: bool = False  # a worked example, from a stream that is never scored

    @property
    def family(self) -> str:
        """The families, taken in turn."""
        return self.families[self.index % len(self.families)]

    @cached_property
    def rng(self) -> random.Random:
        return self.shared(self.index)

    def shared(self, *labels: object) -> random.Random:
        """A generator that every example of this seed gets alike for the same labels."""
        return generator(self.task, "worked" if self.worked else self.seed, *labels)


class Problem(Struct, frozen=True, kw_only=True):
    """What a task draws. `key` and `world` are the facts that name it, so keep wording out of them."""

    family: str
    system: str
    turns: tuple[str, ...]
    key: Json  # for the scorer
    world: Json = {}  # for the tools; each episode gets a copy that they may change
    # Shared by examples that are not independent: a number within their seed, a name across seeds.
    cluster: int | str | None = None
    needs_tools: bool = False


@dataclass(frozen=True, eq=False)
class Tool:
    name: str
    description: str
    parameters: Json
    run: Callable[[Json, Json], Any]  # (world, valid arguments) -> a JSON value

    @cached_property
    def schema(self) -> Json:
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


def string_parameters(**descriptions: str) -> Json:
    """The JSON Schema of a tool whose arguments are all required strings."""
    return {
        "type": "object",
        "properties": {name: {"type": "string", "description": text} for name, text in descriptions.items()},
        "required": list(descriptions),
        "additionalProperties": False,
    }


class ToolCall(Struct, frozen=True):
    name: str
    arguments: Json


class Offer(Struct, frozen=True):
    """The tools of one turn, and a note that is stored with it for the scorer."""

    tools: tuple[str, ...]
    note: Json | None = None


class View(Struct, frozen=True):
    """What a scripted agent knows: no more than a model would."""

    user: str
    tools: tuple[str, ...]
    must_call: bool
    calls: tuple[Call, ...]
    earlier: tuple[Turn, ...]
    key: Json | None = None  # only for an oracle that is labelled as using it


Agent = Callable[[View], str | ToolCall]
S = TypeVar("S", bound=Settings)


@dataclass(frozen=True, kw_only=True)
class Task(Generic[S]):
    settings: type[S]
    families: tuple[str, ...]
    draw: Callable[[S, Draw], Problem]
    score: Callable[[Example, Turn], Score]
    agents: Callable[[S], Mapping[str, Agent]]  # must hold "oracle"; "idle" is added
    metrics: tuple[str, ...] = ()
    highlights: tuple[str, ...] = ()  # the metrics that also go into metrics.json
    contrasts: tuple[str, ...] = ()  # those on which each tool mode is set against `none`, beside success
    lower_is_better: tuple[str, ...] = ()
    tools: tuple[Tool, ...] = ()
    modes: tuple[ToolMode, ...] = TOOL_MODES
    aliases: tuple[str, ...] = ()  # other ids for `load_environment`
    tools_by_default: bool = True  # in `load_environment`
    family_groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # "default" is what null means
    size: Callable[[S, tuple[str, ...]], int | None] = lambda *_: None  # what num_examples=null stands for
    files: Callable[[S], Sequence[Path]] = lambda _: ()  # data whose change reruns the stages
    oracle_uses_key: Callable[[S], bool] = lambda _: False
    offer: Callable[[S, Example, Sequence[Turn]], Offer] | None = None  # by default, every tool
    after_turn: Callable[[S, Turn], ToolCall | None] | None = None
