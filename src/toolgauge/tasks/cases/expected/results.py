"""Which result a call gets, once the matcher has accepted it."""

from collections.abc import Callable, Iterator
from typing import Any

from toolgauge.core.records import Call
from toolgauge.core.toolbox import UNRECORDED
from toolgauge.tasks.cases.case import Alternative, alternatives_in
from toolgauge.tasks.cases.expected.matcher import CompletedStep, Matched, Reading, StepMatcher

# For a model that makes the calls of a step one at a time, where the case has no results for them.
_STAND_IN = {"status": "ok"}
RunLive = Callable[[Call], Any]


def _slot_of(matched: Matched) -> tuple[Alternative, int] | None:
    """Where the call stands among the expected ones, or None if it is only an allowed call."""
    steps: list[Reading | CompletedStep] = [matched.reading, *reversed(matched.reading.completed)]
    for step in steps:
        for slot, position in step.pairs.items():
            if position == matched.position:
                return step.alternative, 0 if step.alternative.any_call else slot
    return None


def _results_of_equal_calls(matcher: StepMatcher, position: int) -> Iterator[Any]:
    """What the case records for this same call, in a step that was still open or in a later one."""
    first_open = min(len(reading.completed) for reading in matcher.readings)
    later_turns = matcher.key.turns[matcher.turn_index + 1 :]
    for alternative in alternatives_in(matcher.steps[first_open:], *later_turns):
        for slot, result in enumerate(alternative.results[: len(alternative.calls)]):
            if matcher.fits(alternative, position, slot):
                yield result


def _possible_results_of_allowed(matcher: StepMatcher, position: int, run_live: RunLive | None) -> Iterator[Any]:
    """In order of preference. The live tool runs only if `allow` has no result."""
    call = matcher.calls[position]
    yield from matcher.permissions.results_in_allow(call)
    if run_live:
        yield run_live(call)
    yield from _results_of_equal_calls(matcher, position)


def result_for(matcher: StepMatcher, matched: Matched, run_live: RunLive | None) -> Any:
    expected = _slot_of(matched)
    if expected is None:
        possible = _possible_results_of_allowed(matcher, matched.position, run_live)
        return next((result for result in possible if result != UNRECORDED), UNRECORDED)
    alternative, slot = expected
    if alternative.results:
        return alternative.results[slot]
    result = run_live(matcher.calls[matched.position]) if run_live else UNRECORDED
    return _STAND_IN if result == UNRECORDED else result
