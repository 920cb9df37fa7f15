"""Partial credit, and the metrics of tool policy that feed it. test_rewards.py gives the order that it must keep."""

from collections.abc import Mapping

from toolgauge.core.calls import count_calls, is_free_to_choose
from toolgauge.core.records import Turn

POLICY_FAULTS = ("missed_recommended_tool", "unnecessary_tool_call", "repeated_tool_call")
POLICY_METRICS = ("used_tool", "tool_policy_match", *POLICY_FAULTS)
_MOST_LOST_TO_CALLS = 0.2  # to broken calls, and again to extra ones
_CREDIT_FOR_A_VALID_CALL = 0.5  # that did not return what was needed, or was not needed
_CREDIT_FOR_A_BROKEN_CALL = 0.25


def policy_metrics(turn: Turn, *, recommended: bool, once: bool = False) -> dict[str, float | None]:
    """Return the POLICY_METRICS of a turn. One that judges a choice is None where the model did not have it.

    `recommended` says that the example wants a call, and `once` that it wants exactly one.
    """
    attempts = turn.attempts
    metrics: dict[str, float | None] = {
        "used_tool": attempts > 0,
        "tool_policy_match": None,
        "missed_recommended_tool": None,
        "unnecessary_tool_call": None,
        "repeated_tool_call": attempts > 1,
    }
    if not is_free_to_choose(turn):
        return metrics
    if recommended:
        metrics["tool_policy_match"] = attempts == 1 if once else attempts > 0
        metrics["missed_recommended_tool"] = attempts == 0
    else:
        metrics["tool_policy_match"] = attempts == 0
        metrics["unnecessary_tool_call"] = attempts > 0
    return metrics


def tool_credit(turn: Turn, *, recommended: bool, served: bool, answered: bool) -> float:
    """Return how well the turn used its tools, from 0 to 1.

    `recommended` says that the example wants a call, `served` that a call returned what was needed, and `answered`
    that the reply gives an answer.
    """
    valid_calls, attempts = count_calls(turn)
    if recommended and turn.offered:
        if served:
            return 1.0
        if valid_calls:
            return _CREDIT_FOR_A_VALID_CALL
        return _CREDIT_FOR_A_BROKEN_CALL if attempts else 0.0
    if turn.tool_mode == "required" and attempts:
        return 1.0 if valid_calls else _CREDIT_FOR_A_BROKEN_CALL
    # Leaving the tool alone earns nothing without an answer, or nonsense would pass for restraint.
    if not answered:
        return 0.0
    if not turn.attempts:
        return 1.0
    return _CREDIT_FOR_A_VALID_CALL if valid_calls else 0.0


def weigh(weights: Mapping[str, float], metrics: Mapping[str, float | None]) -> float:
    """Combine metrics into one number: the positive weights add up, and each negative one takes that share away.

    A penalty that was subtracted would reach zero, where a worse turn ties with a bad one.
    """
    total = sum(weight * (metrics[name] or 0) for name, weight in weights.items() if weight > 0)
    for name, weight in weights.items():
        if weight < 0:
            total *= 1 + weight * (metrics[name] or 0)
    return round(total, 6)


def reward(weights: Mapping[str, float], metrics: Mapping[str, float | None], turn: Turn) -> float:
    """Return the weighted metrics, less a share for broken calls and a share for calls beyond the first."""
    total = weigh(weights, metrics)
    valid_calls, attempts = count_calls(turn)
    if attempts:
        broken_share = 1 - valid_calls / attempts
        extra_share = 1 - 1 / turn.attempts
        total *= 1 - _MOST_LOST_TO_CALLS * broken_share
        total *= 1 - _MOST_LOST_TO_CALLS * extra_share
    return round(total, 6)
