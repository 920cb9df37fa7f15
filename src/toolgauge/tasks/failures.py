"""The steps at which any task's turn can fail, each with its reason."""

from toolgauge.core.calls import count_calls, whole_steps
from toolgauge.core.records import FailedAt, Turn
from toolgauge.io.console import excerpt

Failure = tuple[FailedAt, str]


def _truncated(turn: Turn) -> Failure:
    return "truncated", "the conversation filled the context" if turn.error else "the reply reached the token limit"


def _broken_call(turn: Turn) -> Failure:
    calls = (call for step in whole_steps(turn) for call in step.calls)
    if failed := next((call for call in calls if not call.ran), None):
        return "call", f"the call to {excerpt(failed.name, 40)} is not valid: {failed.error}"
    return "call", "it wrote a call that could not be parsed"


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
