"""What a case expects of a recorded reply. No value is freed unless the user says so."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from toolgauge.core.messages import Message
from toolgauge.errors import InputError
from toolgauge.logs.records import Recorded
from toolgauge.logs.replies import ANY, Reply, schemas_of

_WITHOUT_SPACES = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
_COMPOSED_WORDS = 3
_COMPOSED_CHARACTERS = 12  # in a script without spaces


@dataclass(frozen=True)
class TextChoices:
    """What the user said of arguments that hold composed text. Each is named as TOOL.ARGUMENT."""

    free: Collection[str] = ()
    keep: Collection[str] = ()

    def __post_init__(self) -> None:
        if both := sorted({*self.free} & {*self.keep}):
            raise InputError(f"{both[0]} is given to both --free and --keep. Choose one.")


@dataclass
class Expectation:
    expect: Any = None
    checked: int = 0
    freed: int = 0
    arguments: set[str] = field(default_factory=set)  # the name of each, also of those within an object
    # By argument, a text of the model's own on which the user has not decided.
    own_texts: dict[str, str] = field(default_factory=dict)


def is_composed(text: str) -> bool:
    """Whether there are many ways to write this, as with a sentence, a query or a command."""
    has_several_words = len(text.split(maxsplit=_COMPOSED_WORDS)) >= _COMPOSED_WORDS
    return has_several_words or len(_WITHOUT_SPACES.findall(text)) >= _COMPOSED_CHARACTERS


class _Builder:
    def __init__(self, recorded: Recorded, reply: Reply, choices: TextChoices) -> None:
        self._recorded = recorded
        self._reply = reply
        self._choices = choices
        self._schemas = schemas_of(recorded.tools)
        self.built = Expectation()

    def _sources(self, tool: str) -> Iterator[str]:
        """What the model could have copied a text from, with the likeliest first."""
        for message in reversed(self._recorded.messages[: self._reply.position]):
            yield message["content"]
            yield from (call["function"]["arguments"] for call in message.get("tool_calls", ()))
        yield self._recorded.system or ""
        yield str(self._schemas[tool])

    def _is_own_text(self, value: Any, tool: str) -> bool:
        if not isinstance(value, str) or not any(map(str.isalpha, value)):
            return False
        text = value.strip().casefold()
        return not any(text in source.casefold() for source in self._sources(tool))

    def _pattern(self, value: Any, tool: str, argument: str) -> Any:
        self.built.arguments.add(argument)
        if argument in self._choices.free:
            self.built.freed += 1
            return {"$optional": ANY} if value in (None, "", [], {}) else ANY
        if isinstance(value, dict):
            return self._members(value, tool, argument)
        if isinstance(value, list):
            return [self._pattern(item, tool, argument) for item in value]
        self.built.checked += 1
        is_kept = any(argument == kept or argument.startswith(f"{kept}.") for kept in self._choices.keep)
        if not is_kept and self._is_own_text(value, tool):
            self.built.own_texts[argument] = max(value, self.built.own_texts.get(argument, ""), key=is_composed)
        return value

    def _members(self, members: Message, tool: str, prefix: str) -> Message:
        """In a case file, a real key that starts with a dollar has two."""
        return {
            f"${name}" if name.startswith("$") else name: self._pattern(value, tool, f"{prefix}.{name}")
            for name, value in members.items()
        }

    def call(self, call: Message) -> Message:
        tool = call["name"]
        arguments = self._members(call["arguments"], tool, tool)
        declared = self._schemas[tool].get("properties", {})
        for name, value in arguments.items():
            # A null may be padding, or the way in which a strict model leaves an argument out.
            if value is None and isinstance(declared.get(name), dict) and "default" not in declared[name]:
                arguments[name] = {"$optional": None}
        return {"name": tool, "arguments": arguments}


def expectation_of(recorded: Recorded, reply: Reply, choices: TextChoices) -> Expectation:
    if not isinstance(reply.calls, list):
        return Expectation(reply.calls)
    builder = _Builder(recorded, reply, choices)
    builder.built.expect = [builder.call(call) for call in reply.calls]
    return builder.built
