"""Partial credit, and the metrics of tool policy that feed it. test_rewards.py gives the order that it must keep."""

from collections.abc import Mapping

from toolgauge.core.calls import count_calls, is_free_to_choose
from toolgauge.core.records import Turn

POLICY_FAULTS = ("missed_recommended_tool", "unnecessary_tool_call", "repeated_tool_call")
POLICY_METRICS = ("used_tool", "tool_policy_match", *POLICY_FAULTS)
_MOST_LOST_TO_CALLS = 0.2  # to broken calls, and again to extra ones


def policy_metrics(turn: Turn, *, recommended: bool, once: bool = False) -> dict[str, float | None]:
    attempts, free = turn.attempts, is_free_to_choose(turn)
    enough = attempts == 1 if once else attempts > 0
    return {
        "used_tool": attempts > 0,
        "tool_policy_match": (enough if recommended else attempts == 0) if free else None,
        "missed_recommended_tool": attempts == 0 if free and recommended else None,
        "unnecessary_tool_call": attempts > 0 if free and not recommended else None,
        "repeated_tool_call": attempts > 1,
    }


def tool_credit(turn: Turn, *, recommended: bool, served: bool, answered: bool) -> float:
    """How far the turn got with its tools. `served` says that a call returned what was needed."""
    valid, attempts = count_calls(turn)
    if recommended and turn.offered:
        return 1.0 if served else 0.5 if valid else 0.25 if attempts else 0.0
    if turn.tool_mode == "required" and attempts:
        return 1.0 if valid else 0.25
    # Leaving the tool alone earns nothing without an answer, or nonsense would pass for restraint.
    return answered * (1.0 if not turn.attempts else 0.5 if valid else 0.0)


def weigh(weights: Mapping[str, float], metrics: Mapping[str, float | None]) -> float:
    """The positive weights add up, and each negative one takes that share of the sum away.

    A penalty that was subtracted would reach zero, where a worse turn ties with a bad one.
    """
    total = sum(weight * (metrics[name] or 0) for name, weight in weights.items() if weight > 0)
    for name, weight in weights.items():
        total *= 1 + min(weight, 0) * (metrics[name] or 0)
    return round(total, 6)


def reward(weights: Mapping[str, float], metrics: Mapping[str, float | None], turn: Turn) -> float:
    """The weighed metrics, less a share for broken calls and a share for more than one."""
    total, (valid, attempts) = weigh(weights, metrics), count_calls(turn)
    if attempts:
        total *= 1 - _MOST_LOST_TO_CALLS * (1 - valid / attempts)
        total *= 1 - _MOST_LOST_TO_CALLS * (1 - 1 / turn.attempts)
    return round(total, 6)
