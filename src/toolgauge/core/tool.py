"""A task's tools: how one is defined, how code calls one, and which of them a turn offers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec import Struct

from toolgauge.core.records import Json


@dataclass(frozen=True, eq=False)
class Tool:
    """A function that the model may call. List a task's tools in `Task.tools`.

    Attributes:
        name: The name by which the model calls it.
        description: What the model is told that it does.
        parameters: The JSON Schema of its arguments. A call that breaks the schema never reaches `run`.
        run: `run(world, arguments)` returns the result, as a JSON value. `world` is the episode's copy of
            `Problem.world`, which it may change. It may be async. To tell the model that it cannot serve a call,
            it returns `{"error": REASON}`. An exception counts as a bug, and ends the run.
    """

    name: str
    description: str
    parameters: Json
    run: Callable[[Json, Json], Any]

    @cached_property
    def schema(self) -> Json:
        """The tool in OpenAI's form."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


def string_parameters(**descriptions: str) -> Json:
    """Return the JSON Schema of a tool whose arguments are all required strings, from each one's description."""
    return {
        "type": "object",
        "properties": {name: {"type": "string", "description": text} for name, text in descriptions.items()},
        "required": list(descriptions),
        "additionalProperties": False,
    }


class ToolCall(Struct, frozen=True):
    """A call for toolgauge to make, as a scripted agent or `Task.after_turn` returns it.

    Once it has been made, it appears in the turn as a `Call`, with its result.

    Attributes:
        name: The tool's name.
        arguments: Its arguments.
    """

    name: str
    arguments: Json


class Offer(Struct, frozen=True):
    """The tools that the model is offered in one turn, as `Task.offer` returns them.

    Attributes:
        tools: Their names.
        note: Anything that the scorer should know about the choice. The scorer gets it as `Turn.note`.
        must_call: Whether each request of the turn has `tool_choice: required`, in a mode that sends that field.
    """

    tools: tuple[str, ...]
    note: Json | None = None
    must_call: bool = False


class NotReached(Offer, frozen=True):
    """The offer for a turn that the model is not asked, because an earlier turn has already decided its verdict."""
