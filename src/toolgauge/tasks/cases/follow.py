"""Follow a model's replies through the steps of a case, for as long as they are right."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from toolgauge.core.records import Call, Example, Json, Step
from toolgauge.tasks.cases.case import CaseStep, Key, parameters_of
from toolgauge.tasks.cases.matching import SchemaAt, assign, matches

_NO_RESULT = {"status": "ok"}  # for a model that makes a step's calls one at a time, where the case has no results


@dataclass(frozen=True)
class Progress:
    done: int = 0  # how many steps are complete
    calls: tuple[Call, ...] = ()  # those made so far in the next step
    wrong: bool = False  # whether one of them does not belong there
    results: tuple[Any, ...] = ()  # of the last reply's calls
    in_parallel: tuple[bool, ...] = ()  # for each complete step with several calls, whether they came in one reply


def key_of(example: Example) -> Key:
    return msgspec.convert(example.key, Key)


def schema_of(example: Example, name: str) -> SchemaAt:
    return SchemaAt.top(parameters_of(example.tools)[name])


def pair_calls(example: Example, expected: Sequence[Json], calls: Sequence[Call]) -> dict[int, int]:
    """From the position of an expected call to that of the right one."""

    def fits(at: int, slot: int) -> bool:
        call, wanted = calls[at], expected[slot]
        return (
            call.ran
            and call.name == wanted["name"]
            and matches(wanted["arguments"], call.arguments, schema_of(example, call.name))
        )

    return assign(len(calls), len(expected), fits)


def _slots(example: Example, step: CaseStep, calls: Sequence[Call]) -> list[int] | None:
    """Which expected call each of these is, or None if one of them is wrong."""
    if step.any_call:
        return [0] * len(calls) if all(call.ran for call in calls) else None
    pairs = pair_calls(example, step.calls, calls)
    return sorted(pairs, key=pairs.__getitem__) if len(pairs) == len(calls) else None


def follow(example: Example, key: Key, replies: Sequence[Step]) -> Progress:
    progress = Progress()
    for reply in (reply for reply in replies if reply.calls):
        calls = progress.calls + reply.calls
        step = key.steps[progress.done] if progress.done < len(key.steps) else CaseStep()
        # All of the step's calls are paired afresh, so that an early choice cannot block a later call.
        slots = None if reply.unparsed else _slots(example, step, calls)
        if slots is None:
            return Progress(progress.done, calls, True, (), progress.in_parallel)
        results = tuple(step.results[slot] if step.results else _NO_RESULT for slot in slots[len(progress.calls) :])
        if len(calls) < len(step.calls):
            progress = Progress(progress.done, calls, False, results, progress.in_parallel)
        else:
            at_once = (not progress.calls,) if len(step.calls) > 1 else ()
            progress = Progress(progress.done + 1, (), False, results, progress.in_parallel + at_once)
    return progress


def answer_calls(example: Example, replies: Sequence[Step]) -> Sequence[Any] | None:
    key = key_of(example)
    progress = follow(example, key, replies)
    return None if progress.wrong or progress.done == len(key.steps) else progress.results
