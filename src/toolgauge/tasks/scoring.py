"""Checks that more than one scorer makes."""

from collections.abc import Mapping

from toolgauge.core.records import Json, Turn
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt

POLICY_FAULTS = ("missed_recommended_tool", "unnecessary_tool_call", "repeated_tool_call")
POLICY_METRICS = ("used_tool", "tool_policy_match", *POLICY_FAULTS)
_ENDINGS = {
    "truncated": "the reply ran out of tokens or context",
    "turn_limit": "it was still calling tools at the turn limit",
    "unparsable": "the server could not parse the reply",
}


def cut_short(turn: Turn) -> str | None:
    return _ENDINGS.get(turn.status)


def read_result(turn: Turn) -> tuple[Json | None, str]:
    """The JSON object in the answer's one <result> tag, or None and the reason."""
    text = turn.answer
    tags = max(text.count("<result>"), text.count("</result>"))
    if tags != 1:
        return None, cut_short(turn) or f"the reply has {tags} <result> tags, not one"
    body, closed, _ = text.partition("<result>")[2].partition("</result>")
    if not closed:
        return None, "the <result> tag is not opened and then closed"
    result = strictjson.load_object(body)
    return result, "" if result is not None else "the <result> tag does not hold one valid JSON object"


def policy_metrics(turn: Turn, *, recommended: bool, once: bool = False) -> dict[str, float | None]:
    attempts = turn.attempts
    free = turn.tool_mode in ("auto", "prompted")
    enough = attempts == 1 if once else attempts > 0
    return {
        "used_tool": attempts > 0,
        "tool_policy_match": (enough if recommended else attempts == 0) if free else None,
        "missed_recommended_tool": attempts == 0 if free and recommended else None,
        "unnecessary_tool_call": attempts > 0 if free and not recommended else None,
        "repeated_tool_call": attempts > 1,
    }


def broken_call(turn: Turn) -> str | None:
    """What was wrong with the first call that failed, if one did."""
    if turn.unparsed:
        return "a call could not be parsed"
    failed = next((call for call in turn.calls if not call.ran), None)
    return f"the call to {excerpt(failed.name, 40)} failed: {failed.error}" if failed else None


def ended_on_broken_call(turn: Turn) -> bool:
    """Whether a failed call stands where the answer should be."""
    if not turn.offered:
        return False
    if turn.status == "turn_limit":
        return not any(call.ran for call in turn.calls)
    return turn.status == "unparsable" or any(
        step.unparsed or not all(call.ran for call in step.calls) for step in turn.steps[-1:]
    )


def skipped(turn: Turn, tool: str) -> str | None:
    """Why the decision was wrong, if `tool` was never tried."""
    names = [call.name for call in turn.calls]
    if turn.unparsed or tool in names or "" in names:
        return None
    return f"it called {excerpt(names[0], 40)}, not {tool}" if names else f"{tool} was offered and not called"


def weigh(weights: Mapping[str, float], metrics: Mapping[str, float | None]) -> float:
    total = sum(weight * (metrics[name] or 0) for name, weight in weights.items())
    return round(min(1.0, max(0.0, total)), 6)
