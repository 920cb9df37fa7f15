"""Which result a call gets, once the matcher has accepted it."""

from collections.abc import Callable, Iterator
from typing import Any

from toolgauge.core.records import Call
from toolgauge.core.toolbox import UNRECORDED
from toolgauge.tasks.cases.case import Alternative, alternatives_in
from toolgauge.tasks.cases.expected.matcher import CompletedStep, Matched, Reading, StepMatcher

# For a model that makes the calls of an expected step one at a time, where the case has no results for them.
_STAND_IN = {"status": "ok"}
RunLive = Callable[[Call], Any]


def _slot_of(matched: Matched) -> tuple[Alternative, int] | None:
    """Return the alternative and the slot that the call filled, or None if it is only an allowed call."""
    steps: list[Reading | CompletedStep] = [matched.reading, *reversed(matched.reading.completed)]
    for step in steps:
        for slot, position in step.pairs.items():
            if position != matched.position:
                continue
            if step.alternative.any_call:  # all of its calls get its first result
                return step.alternative, 0
            return step.alternative, slot
    return None


def _results_of_equal_calls(matcher: StepMatcher, position: int) -> Iterator[Any]:
    """Yield the results that the case records for this same call, in an open or a later expected step."""
    first_open = min(len(reading.completed) for reading in matcher.readings)
    later_turns = matcher.key.turns[matcher.turn_index + 1 :]
    for alternative in alternatives_in(matcher.steps[first_open:], *later_turns):
        for slot, result in enumerate(alternative.results[: len(alternative.calls)]):
            if matcher.fits(alternative, position, slot):
                yield result


def _possible_results_of_allowed(matcher: StepMatcher, position: int, run_live: RunLive | None) -> Iterator[Any]:
    """Yield the results that an allowed call could get, best first.

    This is lazy, so the live tool runs only if `allow` has no result.
    """
    call = matcher.calls[position]
    yield from matcher.permissions.results_in_allow(call)
    if run_live:
        yield run_live(call)
    yield from _results_of_equal_calls(matcher, position)


def result_for(matcher: StepMatcher, matched: Matched, run_live: RunLive | None) -> Any:
    """Return the result of a call that the matcher has accepted.

    If neither the case nor a live tool gives one, an allowed call gets UNRECORDED and an expected call a stand-in.
    """
    expected = _slot_of(matched)
    if expected is None:
        for result in _possible_results_of_allowed(matcher, matched.position, run_live):
            if result != UNRECORDED:
                return result
        return UNRECORDED
    alternative, slot = expected
    if alternative.results:
        return alternative.results[slot]
    if run_live:
        result = run_live(matcher.calls[matched.position])
        if result != UNRECORDED:
            return result
    return _STAND_IN
