"""The record of one thing that a model got wrong. Reasons, causes and highlights are all made from it."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal, get_args

from msgspec import Struct

from toolgauge.io.console import excerpt

FailedAt = Literal["routing", "decision", "call", "arguments", "truncated", "format", "evidence", "answer"]
FAILURE_STEPS: tuple[FailedAt, ...] = get_args(FailedAt)
NO_CALL = "no call"  # stands for a tool's name where a reply in words was given, or was expected


class Kind(StrEnum):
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


class Mistake(Struct, frozen=True, omit_defaults=True):
    """One thing that went wrong in a turn.

    Attributes:
        kind: What went wrong.
        step: The step that fails because of it.
        tool: The tool that the model called, if the mistake is about a call.
        expected_tool: The tool that it should have called, if it called another or none.
        argument: The path to a value among the call's arguments, such as `("items", 0, "name")`.
        expected: What should be there, as a reader is shown it.
        actual: What the model gave, as a reader is shown it.
        detail: What else its sentence needs, such as a schema's complaint or a tool's error.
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
        return self.kind in (Kind.WRONG_TYPE, Kind.WRONG_VALUE)

    @property
    def location(self) -> str:
        """Where the value is in the call, such as `order.items[0].name`."""
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.argument)
        return self.tool + excerpt(path, 60)

    @property
    def parameter(self) -> str:
        """The same without the positions in lists, such as `order.items.name`. Reports count by this."""
        path = "".join(f".{part}" for part in self.argument if isinstance(part, str))
        return self.tool + path[:60]

    def in_words(self) -> str:
        tool = self.tool or "a tool with no name"
        match self.kind:
            case Kind.MISSING_CALL if self.expected_tool:
                return f"missing call: {self.expected_tool}"
            case Kind.MISSING_CALL:
                return "it made no call, and one was expected"
            case Kind.WRONG_TOOL:
                return f"wrong call: expected {self.expected_tool}, got {tool}"
            case Kind.UNKNOWN_TOOL if self.expected_tool:
                return f"it called {tool}, a tool that does not exist; expected {self.expected_tool}"
            case Kind.UNKNOWN_TOOL:
                return f"it called {tool}, a tool that does not exist"
            case Kind.WITHHELD_TOOL:
                return f"it called {tool}, which is not on offer"
            case Kind.NEEDLESS_CALL if self.tool:
                return f"extra call: {tool}({self.actual}), where a reply in words was expected"
            case Kind.NEEDLESS_CALL:
                return "it tried to call a tool, and a reply in words was expected"
            case Kind.EXTRA_CALL:
                return f"extra call: {tool}({self.actual})"
            case Kind.EARLY_CALL:
                return f"it called {tool} before it had {self.expected}"
            case Kind.FORBIDDEN_CALL:
                return f"it called {tool}({self.actual}), which the case never allows"
            case Kind.TOO_MANY_CALLS:
                return f"it made more than {self.expected}"
            case Kind.UNASKED_WRITE:
                return f"it tried to write, with {tool}"
            case Kind.UNREADABLE_CALL:
                return "it wrote a call that could not be parsed"
            case Kind.INVALID_CALL:
                return f"the call to {tool} is not valid: {self.detail}"
            case Kind.WRONG_TYPE | Kind.WRONG_VALUE:
                remark = f" ({self.detail})" if self.detail else ""
                return f"{self.location}: expected {self.expected}, got {self.actual}{remark}"
            case Kind.COPIED_VALUE:
                return f"{self.location}: {self.actual} stands in the definition of {self.detail}, and nobody said it"
            case Kind.INVENTED_VALUE:
                return f"{self.location}: {self.actual} stands nowhere in the conversation"
            case Kind.UNRECOVERED_ERROR:
                return f'it did not recover from "{self.detail}"'
            case Kind.WRONG_OUTCOME | Kind.UNFINISHED:
                return self.detail
            case Kind.EMPTY_REPLY:
                return "the reply has no words"
            case Kind.MISSING_WORDS:
                return f"the reply does not say {self.expected}"
            case Kind.UNWANTED_WORDS:
                return f"the reply says {self.actual}, which it must not"


_NAMED_IN_A_REASON = 3


def reason_for(mistakes: Sequence[Mistake]) -> str:
    """The first few mistakes, in one sentence."""
    parts = [mistake.in_words() for mistake in mistakes[:_NAMED_IN_A_REASON]]
    if len(mistakes) > _NAMED_IN_A_REASON:
        parts.append(f"and {len(mistakes) - _NAMED_IN_A_REASON} more")
    return "; ".join(parts)
