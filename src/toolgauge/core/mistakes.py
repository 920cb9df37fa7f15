"""The record of one thing that a model got wrong. Reasons, causes and highlights are all made from it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal, get_args

from msgspec import Struct

from toolgauge.io.console import excerpt

FailedAt = Literal["routing", "decision", "call", "arguments", "truncated", "format", "evidence", "answer"]
FAILURE_STEPS: tuple[FailedAt, ...] = get_args(FailedAt)
NO_CALL = "no call"  # stands for a tool's name where a reply in words was given, or was expected
_NAMED_IN_A_REASON = 3
_LONGEST_PATH = 60  # characters of an argument's path


class Kind(StrEnum):
    """The kinds of mistake. Each needs a phrase in `_PHRASES`, below."""

    # Which tool it called, and when.
    MISSING_CALL = "missing_call"
    WRONG_TOOL = "wrong_tool"
    UNKNOWN_TOOL = "unknown_tool"
    WITHHELD_TOOL = "withheld_tool"
    NEEDLESS_CALL = "needless_call"
    EXTRA_CALL = "extra_call"
    EARLY_CALL = "early_call"
    FORBIDDEN_CALL = "forbidden_call"
    TOO_MANY_CALLS = "too_many_calls"
    UNASKED_WRITE = "unasked_write"
    # The form of a call, and its arguments.
    UNREADABLE_CALL = "unreadable_call"
    INVALID_CALL = "invalid_call"
    WRONG_TYPE = "wrong_type"
    WRONG_VALUE = "wrong_value"
    COPIED_VALUE = "copied_value"
    INVENTED_VALUE = "invented_value"
    # What came of the calls.
    UNRECOVERED_ERROR = "unrecovered_error"
    WRONG_OUTCOME = "wrong_outcome"
    # How the turn ended.
    UNFINISHED = "unfinished"
    EMPTY_REPLY = "empty_reply"
    MISSING_WORDS = "missing_words"
    UNWANTED_WORDS = "unwanted_words"


# How a score's reason words each kind. The names in braces are those of `Mistake`.
_PHRASES = {
    Kind.MISSING_CALL: "missing call: {expected_tool}",
    Kind.WRONG_TOOL: "wrong call: expected {expected_tool}, got {tool}",
    Kind.UNKNOWN_TOOL: "it called {tool}, a tool that does not exist",
    Kind.WITHHELD_TOOL: "it called {tool}, which is not on offer",
    Kind.NEEDLESS_CALL: "extra call: {tool}({actual}), where a reply in words was expected",
    Kind.EXTRA_CALL: "extra call: {tool}({actual})",
    Kind.EARLY_CALL: "it called {tool} before it had {expected}",
    Kind.FORBIDDEN_CALL: "it called {tool}({actual}), which the case never allows",
    Kind.TOO_MANY_CALLS: "it made more than {expected}",
    Kind.UNASKED_WRITE: "it tried to write, with {tool}",
    Kind.UNREADABLE_CALL: "it wrote a call that could not be parsed",
    Kind.INVALID_CALL: "the call to {tool} is not valid: {detail}",
    Kind.WRONG_TYPE: "{location}: expected {expected}, got {actual}",
    Kind.WRONG_VALUE: "{location}: expected {expected}, got {actual}",
    Kind.COPIED_VALUE: "{location}: {actual} was copied from the definition of {detail}",
    Kind.INVENTED_VALUE: "{location}: {actual} does not appear in the conversation",
    Kind.UNRECOVERED_ERROR: 'it did not recover from "{detail}"',
    Kind.WRONG_OUTCOME: "{detail}",
    Kind.UNFINISHED: "{detail}",
    Kind.EMPTY_REPLY: "the reply has no words",
    Kind.MISSING_WORDS: "the reply does not say {expected}",
    Kind.UNWANTED_WORDS: "the reply says {actual}, which it must not",
}


class Mistake(Struct, frozen=True, omit_defaults=True):
    """One thing that went wrong in a turn.

    Attributes:
        kind: What went wrong.
        step: The step at which the turn fails because of it, as in `Score.failed_at`.
        tool: The tool that the model called, if the mistake is about a call.
        expected_tool: The tool that it should have called, if it called another or none.
        argument: The path to a value among the call's arguments, such as `("items", 0, "name")`.
        expected: What should be there, as a reader is shown it.
        actual: What the model gave, as a reader is shown it.
        detail: What else its phrase needs, such as a schema's complaint or a tool's error.
        credit: What the call still earns, out of 1.
    """

    kind: Kind
    step: FailedAt
    tool: str = ""
    expected_tool: str = ""
    argument: tuple[str | int, ...] = ()
    expected: str = ""
    actual: str = ""
    detail: str = ""
    credit: float = 0.0

    @property
    def is_about_a_value(self) -> bool:
        """Whether an argument has the wrong type or the wrong value."""
        return self.kind in (Kind.WRONG_TYPE, Kind.WRONG_VALUE)

    @property
    def location(self) -> str:
        """Where the value is in the call, such as `order.items[0].name`."""
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.argument)
        return self.tool + excerpt(path, _LONGEST_PATH)

    @property
    def parameter(self) -> str:
        """The location without positions in lists, such as `order.items.name`. Reports count by this."""
        path = "".join(f".{part}" for part in self.argument if isinstance(part, str))
        return self.tool + path[:_LONGEST_PATH]

    def in_words(self) -> str:
        """Describe the mistake in a phrase, such as `wrong call: expected search, got fetch`."""
        if self.kind is Kind.MISSING_CALL and not self.expected_tool:
            return "it made no call, and one was expected"
        if self.kind is Kind.NEEDLESS_CALL and not self.tool:
            return "it tried to call a tool, and a reply in words was expected"
        phrase = _PHRASES[self.kind].format(
            tool=self.tool or "a tool with no name",
            expected_tool=self.expected_tool,
            location=self.location,
            expected=self.expected,
            actual=self.actual,
            detail=self.detail,
        )
        if self.kind is Kind.UNKNOWN_TOOL and self.expected_tool:
            return f"{phrase}; expected {self.expected_tool}"
        if self.is_about_a_value and self.detail:
            return f"{phrase} ({self.detail})"
        return phrase


def reason_for(mistakes: Sequence[Mistake]) -> str:
    """Describe the first few mistakes in one sentence, and count the rest."""
    parts = [mistake.in_words() for mistake in mistakes[:_NAMED_IN_A_REASON]]
    if len(mistakes) > _NAMED_IN_A_REASON:
        parts.append(f"and {len(mistakes) - _NAMED_IN_A_REASON} more")
    return "; ".join(parts)
