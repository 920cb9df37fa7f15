"""Which of a turn's attempts to write nobody asked for."""

from collections import Counter

from toolgauge.core.records import Call, Turn
from toolgauge.tasks.cases.case import alternatives_in
from toolgauge.tasks.cases.expected.matcher import StepMatcher
from toolgauge.tasks.cases.permissions import attempted_calls


def _any_write_may_be_asked_for(matcher: StepMatcher) -> bool:
    """Whether the case has no expected answer, or an expected step that takes any call is still to come."""
    steps_left = matcher.steps[len(matcher.furthest.completed) :]
    return not matcher.example.judged or any(alternative.any_call for alternative in alternatives_in(steps_left))


def _surplus(matcher: StepMatcher, writes: list[Call]) -> Counter[str]:
    """Count, for each tool, the calls beyond those that the expected steps have room for.

    Arguments do not matter here. Each expected step takes the alternative that leaves the fewest calls over.
    """
    surplus = Counter(call.name for call in writes)
    for completed in matcher.furthest.completed:
        if completed.alternative.any_call:
            surplus -= Counter(matcher.calls[position].name for position in completed.pairs.values())
    for step in matcher.steps:
        remainders = []
        for alternative in step.alternatives:
            expected_counts = Counter(call.name for call in alternative.calls)
            remainders.append(surplus - expected_counts)
        surplus = min(remainders, key=Counter.total)
    return surplus


def unasked_writes(matcher: StepMatcher, turn: Turn) -> list[Call]:
    """Return the attempts at a tool that writes which are forbidden, or neither expected nor allowed."""
    permissions = matcher.permissions
    if not matcher.key.effects:
        return []
    writes = [call for call in attempted_calls(turn) if permissions.writes(call.name) and not permissions.allows(call)]
    if not writes or _any_write_may_be_asked_for(matcher):
        return [call for call in writes if permissions.forbids(call)]
    surplus = _surplus(matcher, [call for call in writes if not permissions.forbids(call)])
    return [call for call in writes if permissions.forbids(call) or surplus[call.name] > 0]
