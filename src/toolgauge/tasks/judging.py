"""What every scorer of calls shares: how a turn ended, which call was missed, and the way from mistakes to a score.

Each task keeps its own verdict. It finds the mistakes with the functions here, and hands them to `to_score`.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from toolgauge.core.calls import count_calls, whole_replies
from toolgauge.core.causes import tallies_of
from toolgauge.core.mistakes import FAILURE_STEPS, FailedAt, Kind, Mistake, reason_for
from toolgauge.core.records import Call, Score, Turn
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.schema import Place
from toolgauge.tasks.pairing import Pairs

MOST_CALLS = 50  # of a runaway reply, the rest are only counted
MOST_PARTIAL_CREDIT = 0.9  # so that no failure earns as much as a success
ABSENT = object()  # stands for a value that is not there, since null is a value
JSON_TYPES = {str: "a string", bool: "a boolean", int: "a number", float: "a number", list: "a list", dict: "an object"}

_CREDIT_FOR_ANOTHER_TOOL = 0.1
_SHOWN = 60  # characters of a name or a value
_SHOWN_OF_A_STATE = 70  # characters of a value in a state
_LEAD_IN = 20  # characters that are shown before a difference which lies far into a value

Expected = TypeVar("Expected")


class TurnFailure(NamedTuple):
    """Where a turn failed and why, for a task that keeps no records of mistakes."""

    step: FailedAt
    reason: str


# Single mistakes


def unreadable_call(credit: float = 0.0) -> Mistake:
    """Return the mistake of writing a call that could not be parsed. `credit` is what it still earns."""
    return Mistake(Kind.UNREADABLE_CALL, "call", credit=credit)


def invalid_call(call: Call, credit: float = 0.0) -> Mistake:
    """Return the mistake of making a call that was rejected, as for breaking its schema."""
    return Mistake(Kind.INVALID_CALL, "call", excerpt(call.name, _SHOWN), detail=str(call.error), credit=credit)


def about_call(kind: Kind, call: Call, step: FailedAt = "decision", expected_tool: str = "") -> Mistake:
    """Return a mistake in making this call at all, such as an extra or a forbidden call."""
    return Mistake(kind, step, excerpt(call.name, _SHOWN), expected_tool, actual=excerpt(call.raw, _SHOWN))


def missing_call(tool: str = "") -> Mistake:
    """Return the mistake of not calling `tool`, which is empty where any call would have done."""
    return Mistake(Kind.MISSING_CALL, "decision", expected_tool=tool)


def empty_reply() -> Mistake:
    """Return the mistake of ending a turn with no words for the user."""
    return Mistake(Kind.EMPTY_REPLY, "format")


def as_shown(value: Any) -> str:
    """Return a value as a reason shows it: as JSON, or as "nothing" for ABSENT."""
    return "nothing" if value is ABSENT else strictjson.dumps(value)


def shared_start(*texts: str) -> int:
    """Return how many characters these texts have in common at their start."""
    return len(commonprefix(texts))  # noqa: RUF071 (these are not paths)


def differ_in_type(expected: Any, actual: Any) -> bool:
    """Whether both values are there, neither is null, and their JSON types differ."""
    types = {JSON_TYPES.get(type(expected)), JSON_TYPES.get(type(actual))}
    return None not in types and len(types) == 2


def _with_every_space(json_text: str) -> str:
    """Escape each space that follows another.

    A reason is put on one line, which would hide a difference in a run of spaces.
    """
    return re.sub("(?<= ) ", r"\\u0020", json_text)


def wrong_argument(
    call: Call, place: Place, expected: str, actual: Any, *, has_wrong_type: bool = False, remark: str = ""
) -> Mistake:
    """Return the mistake of giving a wrong value, or one of a wrong type, at `place` in a call's arguments.

    `expected` is in words, since it may stand for many values. `actual` is the model's value, or ABSENT. If the two
    share a long start, most of that is left out, so that the difference shows.
    """
    given = as_shown(actual)
    shared = shared_start(expected, given)
    if shared > _SHOWN - _LEAD_IN:
        expected = f"...{expected[shared - _LEAD_IN :]}"
        given = f"...{given[shared - _LEAD_IN :]}"
    if has_wrong_type and not remark:
        remark = JSON_TYPES[type(actual)]
    return Mistake(
        Kind.WRONG_TYPE if has_wrong_type else Kind.WRONG_VALUE,
        "arguments" if call.ran else "call",
        call.name,
        argument=place,
        expected=excerpt(_with_every_space(expected), _SHOWN),
        actual=excerpt(_with_every_space(given), _SHOWN),
        detail=remark,
    )


def state_in_words(where: str, expected: Any, actual: Any, *, is_item: bool = False) -> str:
    """Say how one part of a state differs from what was expected.

    Either value may be ABSENT. If `is_item`, `where` is the list that holds the value.
    """
    expected_text = excerpt(as_shown(expected), _SHOWN_OF_A_STATE)
    actual_text = excerpt(as_shown(actual), _SHOWN_OF_A_STATE)
    if actual is ABSENT:
        return f"{where} lacks {expected_text}" if is_item else f"{where} is missing"
    if expected is ABSENT:
        return f"{where} also has {actual_text}" if is_item else f"{where} is there, and should not be"
    return f"{where} is {actual_text}, and not {expected_text}"


def wrong_outcome(step: FailedAt, words: str) -> Mistake:
    """Return the mistake of leaving a wrong state or result behind, which `words` describes."""
    return Mistake(Kind.WRONG_OUTCOME, step, detail=words)


# How a turn ended


def ended_on_attempt(turn: Turn) -> bool:
    """Whether a call that nobody could read stands where the answer should be."""
    return turn.status == "unparsable" or (turn.status == "completed" and turn.steps[-1].unparsed > 0)


def has_replied(turn: Turn) -> bool:
    """Whether the turn ended in words for the user."""
    return any(map(str.isalnum, turn.answer)) and not ended_on_attempt(turn)


def _cut_off(turn: Turn) -> Mistake:
    """Return the mistake of a truncated turn, which names the limit that it reached."""
    limit = "the conversation filled the context" if turn.error else "the reply reached the token limit"
    return Mistake(Kind.UNFINISHED, "truncated", detail=limit)


def _first_broken_call(turn: Turn) -> Mistake:
    """Return the mistake in the first rejected call. If there is none, the broken call was unreadable."""
    for reply in whole_replies(turn):
        for call in reply.calls:
            if not call.ran:
                return invalid_call(call)
    return unreadable_call()


def ending_mistake(turn: Turn) -> Mistake | None:
    """Return why the turn never came to a final answer, or None if it did."""
    if turn.status == "truncated":
        return _cut_off(turn)
    if turn.status == "unparsable" and not turn.offered:
        return Mistake(Kind.UNFINISHED, "format", detail="the server could not parse the reply")
    if turn.status != "turn_limit" and not ended_on_attempt(turn):
        return None
    if not turn.offered:
        return Mistake(Kind.UNFINISHED, "decision", detail="it tried to call a tool although none was offered")
    valid_calls, _ = count_calls(turn)
    if turn.status == "turn_limit" and valid_calls:
        words = "it kept calling tools up to the turn limit, and never answered"
        return Mistake(Kind.UNFINISHED, "decision", detail=words)
    return _first_broken_call(turn)


def _as_failure(mistake: Mistake) -> TurnFailure:
    return TurnFailure(mistake.step, mistake.in_words())


def ending_failure(turn: Turn) -> TurnFailure | None:
    """Return `ending_mistake` as a step and a reason, or None if the turn came to a final answer."""
    mistake = ending_mistake(turn)
    return _as_failure(mistake) if mistake else None


# Which call was missed


def needed_call_failure(turn: Turn, tool: str, wrong_arguments: str) -> TurnFailure:
    """Return why no call to `tool` returned what the turn needed.

    `wrong_arguments` completes the reason "the call was valid, but ...".
    """
    calls = [call for reply in whole_replies(turn) for call in reply.calls]
    valid_calls = [call for call in calls if call.ran and call.name == tool]
    if valid_calls:
        reason = f"the call was valid, but {wrong_arguments}"
        if tool_error := valid_calls[-1].tool_error:
            reason += f' (the tool said "{excerpt(tool_error)}")'
        return TurnFailure("arguments", reason)
    _, attempts = count_calls(turn)
    has_unreadable_call = attempts > len(calls)
    has_rejected_call = any(call.name in (tool, "") for call in calls)
    if has_unreadable_call or has_rejected_call:
        return _as_failure(_first_broken_call(turn))
    if calls:
        return TurnFailure("decision", f"it called {excerpt(calls[0].name, 40)}, not {tool}")
    if turn.status == "truncated":
        return _as_failure(_cut_off(turn))
    return TurnFailure("decision", f"{tool} was offered and not called")


def why_not_called(turn: Turn, due: Sequence[str], calls: Sequence[Call], instead: Call | None = None) -> Mistake:
    """Return why none of `calls` is a valid call to one of the tools that were `due`.

    `instead` is a call to another tool that may have taken its place.
    """
    for call in reversed(calls):
        if call.name not in turn.offered:
            return about_call(Kind.UNKNOWN_TOOL, call, "call", due[0])
        if call.name in due and not call.ran:
            return invalid_call(call)
    if turn.unparsed:
        return unreadable_call()
    if instead:
        return about_call(Kind.WRONG_TOOL, instead, expected_tool=due[0])
    return missing_call(due[0])


@dataclass(frozen=True)
class Leftovers(Generic[Expected]):
    """The calls that matched nothing, each beside the expected call that it most likely was meant to be."""

    wrong_arguments: list[tuple[Call, Expected]]  # a call to the right tool
    other_tools: list[tuple[Call, str | None]]  # with the tool whose place it took, if any was left
    missing: list[str]  # the expected tools that no call stands for
    expects_no_call: bool

    def mistakes(
        self, offered: Collection[str], of_arguments: Callable[[Call, Expected], list[Mistake]]
    ) -> list[Mistake]:
        """Return the mistakes in the calls that were made. `of_arguments` explains one call to the right tool."""
        mistakes = []
        for call, expected in self.wrong_arguments:
            mistakes += of_arguments(call, expected)
        for call, due in self.other_tools:
            mistakes.append(self._other_tool(offered, call, due))
        return mistakes

    def _other_tool(self, offered: Collection[str], call: Call, due: str | None) -> Mistake:
        """Return the mistake in a call to a tool that was not expected. `due` is the tool whose place it took."""
        if call.name not in offered:
            return about_call(Kind.UNKNOWN_TOOL, call, "decision" if self.expects_no_call else "call", due or "")
        if due:
            mistake = about_call(Kind.WRONG_TOOL, call, expected_tool=due)
            return replace(mistake, credit=_CREDIT_FOR_ANOTHER_TOOL) if call.ran else mistake
        return about_call(Kind.NEEDLESS_CALL if self.expects_no_call else Kind.EXTRA_CALL, call)


def leftovers_of(
    expected: Sequence[tuple[str, Expected]],
    calls: Sequence[Call],
    pairs: Pairs,
    count_differences: Callable[[Call, Expected], int],
) -> Leftovers[Expected]:
    """Sort out the calls and the expected calls that `pairs` leaves unmatched.

    Each expected call comes with its tool's name. A wrong call is set beside the unmatched expected call to the same
    tool from which it differs least.
    """
    unmatched = [item for position, item in enumerate(expected) if position not in pairs]
    wrong_calls = [call for position, call in enumerate(calls) if position not in pairs.values()]
    wrong_arguments = []
    other_calls = []
    for call in wrong_calls[:MOST_CALLS]:
        distances = {
            position: count_differences(call, item)
            for position, (tool, item) in enumerate(unmatched)
            if tool == call.name
        }
        if distances:
            _, nearest = unmatched.pop(min(distances, key=distances.__getitem__))
            wrong_arguments.append((call, nearest))
        else:
            other_calls.append(call)
    missing = [tool for tool, _ in unmatched]
    other_tools = []
    for call in other_calls:
        replaced_tool = missing.pop(0) if missing else None
        other_tools.append((call, replaced_tool))
    return Leftovers(wrong_arguments, other_tools, missing, expects_no_call=not expected)


def earliest_first(mistakes: Sequence[Mistake]) -> list[Mistake]:
    """Sort mistakes by the step at which they fail, so that the first one gives the turn's `failed_at`."""
    return sorted(mistakes, key=lambda mistake: FAILURE_STEPS.index(mistake.step))


# From mistakes to a score


def _with_real_names(mistake: Mistake, real_names: Mapping[str, str]) -> Mistake:
    """Return the mistake with each tool's name replaced by the one that reports know it by."""
    names = {"tool": mistake.tool, "expected_tool": mistake.expected_tool}
    if mistake.kind is Kind.COPIED_VALUE:
        names["detail"] = mistake.detail
    return replace(mistake, **{field: real_names.get(name, name) for field, name in names.items()})


def to_score(
    mistakes: Sequence[Mistake],
    *,
    partial_reward: float,
    metrics: dict[str, float | None],
    reason: str | None = None,
    observations: Sequence[Mistake] = (),
    real_names: Mapping[str, str] | None = None,
) -> Score:
    """Make a turn's score from its mistakes.

    A turn succeeds if it has none. Otherwise it fails at the step of the first, and earns `partial_reward`.
    `observations` are further records, which explain a verdict and never change one. `real_names` leads from the
    name under which a tool was offered to the one that reports know it by.
    """
    diagnosis = tuple(dict.fromkeys([*mistakes, *observations]))
    if real_names:
        diagnosis = tuple(_with_real_names(mistake, real_names) for mistake in diagnosis)
    return Score(
        failed_at=mistakes[0].step if mistakes else None,
        reward=round(partial_reward, 6) if mistakes else 1.0,
        reason=reason or reason_for(mistakes),
        metrics=metrics,
        mistakes=tallies_of(diagnosis),
        diagnosis=diagnosis,
    )
