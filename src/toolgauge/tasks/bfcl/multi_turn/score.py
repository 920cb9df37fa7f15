"""Two verdicts: BFCL's on a whole case, and ours on each turn, which also asks the model to hold back."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from toolgauge.core.calls import RIGHT_DECISION
from toolgauge.core.mistakes import FailedAt, Kind, Mistake, reason_for
from toolgauge.core.records import SCORED, Call, Example, Json, Score, Turn
from toolgauge.io.console import excerpt, listed
from toolgauge.tasks import judging
from toolgauge.tasks.bfcl.categories import ACCURACY, DISAGREEMENT
from toolgauge.tasks.bfcl.multi_turn.key import (
    MOST_REPLIES,
    Changes,
    MultiTurnKey,
    TurnKey,
    World,
    is_run,
    key_of,
    missing_results,
    official_verdict,
    replies_run,
)
from toolgauge.tasks.judging import ABSENT

_DIFFERENCES_NAMED = 2
_NO_RESULT = "None"  # what a backend's method returns if it only changes the state


class Earlier(Struct, frozen=True, omit_defaults=True):
    """What a turn's scorer must know of those before it. It travels as the turn's note."""

    most_replies: int = MOST_REPLIES
    changes: Changes = {}
    all_passed: bool = True
    stopped: tuple[int, FailedAt] | None = None  # the turn that BFCL failed, and its step


def _how_it_differs(path: str, expected: Any, actual: Any) -> str:
    if isinstance(expected, list) and isinstance(actual, list):
        for item in expected:
            if item not in actual:
                return judging.state_in_words(path, item, ABSENT, is_item=True)
        for item in actual:
            if item not in expected:
                return judging.state_in_words(path, ABSENT, item, is_item=True)
    return judging.state_in_words(path, expected, actual)


def _state_differences(of_key: Changes, of_model: Changes) -> list[str]:
    """Describe how two states differ. What lies inside something that is missing, or new, is not named too."""
    found: dict[str, str] = {}
    for path in of_key | of_model:
        # Each value stands in a list, which is empty where there is none.
        at_start, _ = of_key.get(path) or of_model[path]
        _, expected = of_key.get(path, (at_start, at_start))
        _, actual = of_model.get(path, (at_start, at_start))
        if expected != actual and not any(path.startswith(f"{outer}[") for outer in found):
            found[path] = _how_it_differs(excerpt(path, 100), next(iter(expected), ABSENT), next(iter(actual), ABSENT))
        if len(found) > _DIFFERENCES_NAMED:
            return [*list(found.values())[:_DIFFERENCES_NAMED], "more differs"]
    return list(found.values())


def _ending_mistake(turn: Turn, most_replies: int) -> Mistake | None:
    if ending := judging.ending_mistake(turn):
        return ending
    if turn.steps and turn.steps[-1].calls and not is_run(turn.steps[-1]):
        for call in turn.steps[-1].calls:
            if call.arguments is None:
                return judging.invalid_call(call)
        return Mistake(Kind.UNFINISHED, "call", detail="a call's arguments are not an object, so BFCL runs none")
    if len(replies_run(turn)) >= most_replies:
        return Mistake(Kind.UNFINISHED, "decision", detail=f"it was still calling tools after {most_replies} replies")
    return None


def _failure_to_hold_back(wanted: TurnKey, turn: Turn, world: World, earlier: Earlier) -> Mistake | None:
    """Check a turn that expects no call. The model may look around, and do what changes nothing."""
    if changed := _state_differences(earlier.changes, world.changes):
        words = f"it changed the state where it should have held back: {'; '.join(changed)}"
        return judging.wrong_outcome("decision", words)
    for call in turn.calls:
        if call.name not in turn.offered:
            return judging.about_call(Kind.WITHHELD_TOOL, call)
    if wanted.put_off and set(wanted.put_off) <= {call.name for call in turn.calls}:
        return Mistake(
            Kind.EARLY_CALL, "decision", listed(list(dict.fromkeys(wanted.put_off))), expected="what it needed"
        )
    if ending := _ending_mistake(turn, earlier.most_replies):
        return ending
    return None if judging.has_replied(turn) else judging.empty_reply()


def _differing_arguments(expected: Json, call: Call) -> list[str]:
    given = call.arguments or {}
    return [name for name in expected | given if given.get(name, ABSENT) != expected.get(name, ABSENT)]


def _wrong_argument(expected: Json, call: Call, name: str) -> Mistake:
    right = expected.get(name, ABSENT)
    given = (call.arguments or {}).get(name, ABSENT)
    has_wrong_type = judging.differ_in_type(right, given)
    mistake = judging.wrong_argument(call, (name,), judging.as_shown(right), given, has_wrong_type=has_wrong_type)
    return replace(mistake, step="arguments")  # BFCL runs a call even if it breaks its schema


def _why_not_made(expected: Json, spare_calls: Sequence[Call], key_tools: set[str], turn: Turn) -> Mistake:
    """Explain why an expected call is missing. `spare_calls` are those that match no expected call."""
    to_that_tool = [call for call in spare_calls if call.name == expected["name"]]
    if not to_that_tool:
        instead = next((call for call in spare_calls if call.name not in key_tools), None)
        return judging.why_not_called(turn, [expected["name"]], spare_calls, instead)
    arguments = expected["arguments"]
    nearest = min(to_that_tool, key=lambda call: (not call.ran, len(_differing_arguments(arguments, call))))
    if not nearest.ran:
        return judging.invalid_call(nearest)
    return _wrong_argument(arguments, nearest, _differing_arguments(arguments, nearest)[0])


def _cause(wanted: TurnKey, turn: Turn, missing: Sequence[int], state: Sequence[str]) -> Mistake:
    """Going by the first call of the key that it did not make, or else by what it did besides.

    `missing` has the positions of the key's calls whose result it never had, and `state` the state's differences.
    """
    spare_calls = [call for reply in replies_run(turn) for call in reply.calls]
    if not spare_calls:
        return judging.missing_call(wanted.calls[0]["name"])
    results = [call.result for call in turn.calls]
    not_made = []
    other_values: list[tuple[Json, Call, str]] = []  # of calls that had the key's result with other arguments
    for position, (expected, result) in enumerate(zip(wanted.calls, wanted.results, strict=True)):
        # A call may spell out a default, so one to the same tool with the same telling result is as good.
        result_tells = result != _NO_RESULT and result in results and position not in missing
        for call in spare_calls:
            is_the_same = call.arguments == expected["arguments"] or (result_tells and call.result == result)
            if call.name == expected["name"] and is_the_same:
                spare_calls.remove(call)
                names = _differing_arguments(expected["arguments"], call)
                other_values += [(expected["arguments"], call, name) for name in names]
                break
        else:
            was_had_in_an_earlier_turn = position not in missing and result != _NO_RESULT and result not in results
            if not was_had_in_an_earlier_turn:
                not_made.append(expected)
    if not_made:
        return _why_not_made(not_made[0], spare_calls, {call["name"] for call in wanted.calls}, turn)
    # A call can have the key's result, such as a new id, and still store a wrong value.
    for arguments, call, name in other_values:
        if name in arguments and any(excerpt(judging.as_shown(arguments[name]), 70) in words for words in state):
            return _wrong_argument(arguments, call, name)
    if spare_calls:
        return judging.about_call(Kind.EXTRA_CALL, spare_calls[0])
    if other_values:
        return _wrong_argument(*other_values[0])
    words = "it made the expected calls in another order, or after other calls in an earlier turn"
    return judging.wrong_outcome("decision", words)


def _mistakes(key: MultiTurnKey, turn: Turn, world: World, earlier: Earlier) -> tuple[list[Mistake], float]:
    """Return a turn's mistakes, and the share of the expected results that it earns credit for."""
    wanted = key.turns[turn.index]
    if not wanted.calls:
        mistake = _failure_to_hold_back(wanted, turn, world, earlier)
        return [mistake] if mistake else [], 0.0
    missing = missing_results(key, wanted, world)
    state = _state_differences(wanted.changes, world.changes)
    real_tools = {*turn.offered, *wanted.hidden}
    has_called = any(call.name in real_tools for reply in replies_run(turn) for call in reply.calls)
    cause = _ending_mistake(turn, earlier.most_replies)
    if cause is None and (state or missing or not has_called):
        cause = _cause(wanted, turn, missing, state)
    if cause is None:
        return [], 1.0
    consequences = state or [f"it never had the result of {wanted.calls[at]['name']}" for at in missing[:1]]
    credit = 1 - len(missing) / len(wanted.calls) if has_called and not state else 0.0
    return [cause, *(judging.wrong_outcome(cause.step, words) for words in consequences)], credit


def _read(turn: Turn) -> tuple[World, Earlier]:
    return msgspec.convert(turn.world or {}, World), msgspec.convert(turn.note or {}, Earlier)


def after(key: MultiTurnKey, turn: Turn) -> Earlier:
    """Return what the next turn's scorer must know of this turn and those before it."""
    world, earlier = _read(turn)
    if earlier.stopped or turn.status not in SCORED:
        return earlier
    mistakes, _ = _mistakes(key, turn, world, earlier)
    if official_verdict(key, turn, world, earlier.most_replies):
        return replace(earlier, changes=world.changes, all_passed=earlier.all_passed and not mistakes)
    return Earlier(earlier.most_replies, all_passed=False, stopped=(turn.index, mistakes[0].step))


def score(example: Example, turn: Turn) -> Score:
    """Score a turn. The last turn of a whole case also records BFCL's own verdict on the case."""
    key = key_of(example)
    world, earlier = _read(turn)
    wanted = key.turns[turn.index]
    is_last = key.is_whole and turn.index == len(key.turns) - 1
    where = f"{key.case}, turn {turn.index + 1} of {len(key.turns)}" if key.is_whole else example.name
    if earlier.stopped:
        at, step = earlier.stopped
        verdicts: dict[str, float | None] = {ACCURACY: False, DISAGREEMENT: False} if is_last else {}
        return Score(step, 0.0, f"it was not asked, since turn {at + 1} had failed ({where})", verdicts)
    mistakes, credit = _mistakes(key, turn, world, earlier)
    bfcl_passes = official_verdict(key, turn, world, earlier.most_replies)
    metrics: dict[str, float | None] = {}
    if is_last:
        metrics = {ACCURACY: bfcl_passes, DISAGREEMENT: bfcl_passes != (earlier.all_passed and not mistakes)}
    has_decided = turn.attempts > 0 or turn.status == "completed"
    has_held_back = all(mistake.step == "format" for mistake in mistakes)
    decided_rightly = turn.attempts > 0 if wanted.calls else has_held_back
    metrics[RIGHT_DECISION] = decided_rightly if has_decided else None
    reason = reason_for(mistakes) or "as expected"
    if mistakes and bfcl_passes:
        reason += ", though BFCL passes this turn"
    partial_reward = judging.MOST_PARTIAL_CREDIT * credit
    return judging.to_score(mistakes, partial_reward=partial_reward, reason=f"{reason} ({where})", metrics=metrics)
