"""The steps at which any task's turn can fail, and how its calls differ from those that were expected."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from toolgauge.core.calls import NO_CALL, count_calls, whole_steps
from toolgauge.core.records import Call, FailedAt, Turn
from toolgauge.io.console import excerpt
from toolgauge.io.schema import Place

MOST_CALLS = 50  # of a runaway reply, the rest are only counted
UNREADABLE = "it wrote a call that could not be parsed"
_IN_ORDER: tuple[FailedAt, ...] = ("decision", "call", "arguments")
_NAMED = 3
Wanted = TypeVar("Wanted")
Found = TypeVar("Found")
Failure = tuple[FailedAt, str]


@dataclass(frozen=True)
class Mistake:
    step: FailedAt
    words: str
    confused: tuple[str, str] | None = None  # the tool that was expected, and the one that was called
    argument: tuple[str, str] | None = None  # the tool, and the argument's path
    credit: float = 0.0  # what the call earns all the same, out of 1
    value: tuple[Call, Place, Any] | None = None  # a wrong one, with its call and its place among the arguments


def not_valid(call: Call) -> str:
    return f"the call to {excerpt(call.name, 60)} is not valid: {call.error}"


def in_words(mistakes: Sequence[Mistake]) -> str:
    more = [f"and {len(mistakes) - _NAMED} more"] * (len(mistakes) > _NAMED)
    return "; ".join([*(each.words for each in mistakes[:_NAMED]), *more])


def _other_tool(offered: Collection[str], call: Call, wanted: str | None, expects_none: bool) -> Mistake:
    name, confused = excerpt(call.name, 60) or "a tool with no name", (wanted or NO_CALL, excerpt(call.name, 60))
    if call.name not in offered:
        words = f"it called {name}, a tool that does not exist" + (f"; expected {wanted}" if wanted else "")
        return Mistake("decision" if expects_none else "call", words, confused)
    if wanted:
        return Mistake("decision", f"wrong call: expected {wanted}, got {name}", confused, credit=0.1 * call.ran)
    extra = f"extra call: {name}({excerpt(call.raw, 60)})"
    if expects_none:
        return Mistake("decision", f"{extra}, where a reply in words was expected", confused)
    return Mistake("decision", extra)


def unmatched(
    offered: Collection[str],
    expected: Sequence[tuple[str, Wanted]],
    calls: Sequence[Call],
    pairs: dict[int, int],
    differences: Callable[[Call, Wanted], list[Found]],
    explain: Callable[[Call, Wanted, list[Found]], list[Mistake]],
    *,
    finished: bool = True,
) -> list[Mistake]:
    """The mistakes, the earliest step's first. `pairs` leads from an expected call's position to the right one's.

    A wrong call is held against the nearest expected call to its tool. Unless the model has `finished`,
    a call that it has not made yet is no mistake.
    """
    missing = [wanted for slot, wanted in enumerate(expected) if slot not in pairs]
    mistakes, others = [], []
    for call in [call for at, call in enumerate(calls) if at not in pairs.values()][:MOST_CALLS]:
        if options := [(differences(call, each), at) for at, (name, each) in enumerate(missing) if name == call.name]:
            found, at = min(options, key=lambda option: len(option[0]))
            mistakes += explain(call, missing.pop(at)[1], found)
        else:
            others.append(call)
    mistakes += [_other_tool(offered, call, missing.pop(0)[0] if missing else None, not expected) for call in others]
    if finished:
        mistakes += [Mistake("decision", f"missing call: {name}", (name, NO_CALL)) for name, _ in missing]
    return sorted(mistakes, key=lambda mistake: _IN_ORDER.index(mistake.step))


def _truncated(turn: Turn) -> Failure:
    return "truncated", "the conversation filled the context" if turn.error else "the reply reached the token limit"


def _broken_call(turn: Turn) -> Failure:
    calls = (call for step in whole_steps(turn) for call in step.calls)
    return "call", next((not_valid(call) for call in calls if not call.ran), UNREADABLE)


def needed_call_failure(turn: Turn, tool: str, wrong_arguments: str) -> Failure:
    """Why no call to `tool` returned what the turn needed."""
    calls = [call for step in whole_steps(turn) for call in step.calls]
    if valid := [call for call in calls if call.ran and call.name == tool]:
        refusal = f' (the tool said "{excerpt(valid[-1].tool_error)}")' if valid[-1].tool_error else ""
        return "arguments", f"the call was valid, but {wrong_arguments}{refusal}"
    if count_calls(turn)[1] > len(calls) or any(call.name in (tool, "") for call in calls):
        return _broken_call(turn)
    if calls:
        return "decision", f"it called {excerpt(calls[0].name, 40)}, not {tool}"
    return _truncated(turn) if turn.status == "truncated" else ("decision", f"{tool} was offered and not called")


def ended_on_attempt(turn: Turn) -> bool:
    """Whether a call that nobody could read stands where the answer should be."""
    return turn.status == "unparsable" or (turn.status == "completed" and turn.steps[-1].unparsed > 0)


def has_replied(turn: Turn) -> bool:
    """Whether the turn ended in words for the user."""
    return any(map(str.isalnum, turn.answer)) and not ended_on_attempt(turn)


def ending_failure(turn: Turn) -> Failure | None:
    """Why the turn never came to a final answer, if it did not."""
    if turn.status == "truncated":
        return _truncated(turn)
    if turn.status == "unparsable" and not turn.offered:
        return "format", "the server could not parse the reply"
    if turn.status != "turn_limit" and not ended_on_attempt(turn):
        return None
    if not turn.offered:
        return "decision", "it tried to call a tool although none was offered"
    if turn.status == "turn_limit" and count_calls(turn)[0]:
        return "decision", "it kept calling tools up to the turn limit, and never answered"
    return _broken_call(turn)
