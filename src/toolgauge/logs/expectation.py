"""Turn a recorded reply into what a case expects. Every value is checked, unless the user frees it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from toolgauge.core.messages import Message
from toolgauge.errors import InputError
from toolgauge.logs.records import Recorded
from toolgauge.logs.replies import ANY, LoggedReply, schemas_of

# A character of Thai, Japanese or Chinese, which put no spaces between words.
_UNSPACED_CHARACTER = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
_MIN_COMPOSED_WORDS = 3
_MIN_COMPOSED_UNSPACED_CHARACTERS = 12


@dataclass(frozen=True)
class TextChoices:
    """The user's decisions on arguments that hold text which the model composed. Each is named as TOOL.ARGUMENT."""

    free: Collection[str] = ()  # Any value will do.
    keep: Collection[str] = ()  # The recorded value is expected.

    def __post_init__(self) -> None:
        in_both = set(self.free) & set(self.keep)
        if in_both:
            raise InputError(f"{min(in_both)} is given to both --free and --keep. Choose one.")


@dataclass
class Expectation:
    """What a case expects, and what was learnt of the arguments on the way.

    Attributes:
        expect: The case's `expect`, or None if no reply was recorded.
        checked: How many values must match.
        freed: How many values may be anything.
        arguments: The name of each argument, also of those within an object.
        undecided_texts: By argument, a text that the model did not copy, and that the user neither freed nor kept.
    """

    expect: Any = None
    checked: int = 0
    freed: int = 0
    arguments: set[str] = field(default_factory=set)
    undecided_texts: dict[str, str] = field(default_factory=dict)


def is_composed(text: str) -> bool:
    """Return whether there are many ways to write this text, as with a sentence, a query or a command."""
    if len(text.split(maxsplit=_MIN_COMPOSED_WORDS)) >= _MIN_COMPOSED_WORDS:
        return True
    return len(_UNSPACED_CHARACTER.findall(text)) >= _MIN_COMPOSED_UNSPACED_CHARACTERS


class _ExpectationBuilder:
    """Turns the calls of one reply into expected calls, and notes their arguments in `expectation`."""

    def __init__(self, recorded: Recorded, reply: LoggedReply, choices: TextChoices) -> None:
        self._recorded = recorded
        self._reply = reply
        self._choices = choices
        self._schemas = schemas_of(recorded.tools)
        self.expectation = Expectation()

    def _sources(self, tool: str) -> Iterator[str]:
        """Yield all that the model could have copied a text from, with the likeliest first."""
        for message in reversed(self._recorded.messages[: self._reply.position]):
            yield message["content"]
            for call in message.get("tool_calls", ()):
                yield call["function"]["arguments"]
        yield self._recorded.system or ""
        yield str(self._schemas[tool])

    def _is_model_written(self, value: Any, tool: str) -> bool:
        """Return whether a value is text that appears nowhere in what the model was given."""
        if not isinstance(value, str) or not any(map(str.isalpha, value)):
            return False
        text = value.strip().casefold()
        return not any(text in source.casefold() for source in self._sources(tool))

    def _is_kept(self, argument: str) -> bool:
        """Return whether --keep names this argument, or an object that it lies within."""
        return any(argument == kept or argument.startswith(f"{kept}.") for kept in self._choices.keep)

    def _note_undecided_text(self, argument: str, text: str) -> None:
        """Note a text of the argument. Among the items of a list, a composed text wins over a short one."""
        earlier_text = self.expectation.undecided_texts.get(argument, "")
        if is_composed(text) or not is_composed(earlier_text):
            self.expectation.undecided_texts[argument] = text

    def _expected_value(self, value: Any, tool: str, argument: str) -> Any:
        """Return the pattern that a case file has for one recorded value."""
        self.expectation.arguments.add(argument)
        if argument in self._choices.free:
            self.expectation.freed += 1
            is_empty = value in (None, "", [], {})
            return {"$optional": ANY} if is_empty else ANY
        if isinstance(value, dict):
            return self._expected_members(value, tool, argument)
        if isinstance(value, list):
            return [self._expected_value(item, tool, argument) for item in value]
        self.expectation.checked += 1
        if not self._is_kept(argument) and self._is_model_written(value, tool):
            self._note_undecided_text(argument, value)
        return value

    def _expected_members(self, members: Message, tool: str, prefix: str) -> Message:
        """Return the pattern for each member of an object, whose own name as an argument is `prefix`."""
        patterns = {}
        for name, value in members.items():
            # In a case file, one dollar starts an operator such as $any, so a real name that starts with one has two.
            escaped_name = f"${name}" if name.startswith("$") else name
            patterns[escaped_name] = self._expected_value(value, tool, f"{prefix}.{name}")
        return patterns

    def expected_call(self, call: Message) -> Message:
        """Return a recorded call as a case file expects it."""
        tool = call["name"]
        arguments = self._expected_members(call["arguments"], tool, prefix=tool)
        declared = self._schemas[tool].get("properties", {})
        for name, value in arguments.items():
            # A null may be padding, or the way in which a strict model leaves an argument out.
            if value is None and isinstance(declared.get(name), dict) and "default" not in declared[name]:
                arguments[name] = {"$optional": None}
        return {"name": tool, "arguments": arguments}


def expectation_of(recorded: Recorded, reply: LoggedReply, choices: TextChoices) -> Expectation:
    """Return what a case expects if `reply` is its expected answer."""
    if not isinstance(reply.calls, list):
        return Expectation(expect=reply.calls)
    builder = _ExpectationBuilder(recorded, reply, choices)
    builder.expectation.expect = [builder.expected_call(call) for call in reply.calls]
    return builder.expectation
