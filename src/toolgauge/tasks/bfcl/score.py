"""Two verdicts on a reply: BFCL's own, and ours, which never takes a failure for restraint."""

import json
from collections.abc import Sequence

import msgspec

from toolgauge.core.calls import RIGHT_DECISION, call_metrics
from toolgauge.core.mistakes import Kind, Mistake, reason_for
from toolgauge.core.records import Call, Example, Score, Turn
from toolgauge.tasks import judging
from toolgauge.tasks.bfcl.categories import ACCURACY, DISAGREEMENT, IRRELEVANCE
from toolgauge.tasks.bfcl.checker import (
    BrokenRule,
    ExpectedCall,
    ModelCall,
    SingleTurnKey,
    accepted_in_words,
    official_verdict,
    passes,
    violations,
)
from toolgauge.tasks.bfcl.multi_turn import score as multi_turn
from toolgauge.tasks.bfcl.multi_turn.key import is_multi_turn
from toolgauge.tasks.pairing import best_pairs

HIGHLIGHTS = (ACCURACY, DISAGREEMENT)
METRICS = (*HIGHLIGHTS, RIGHT_DECISION)


def _as_bfcl_reads(calls: Sequence[Call]) -> list[ModelCall]:
    """Read calls as BFCL does: with plain `json.loads`, and as none at all if one is not an object."""
    try:
        read = [ModelCall(call.name, json.loads(call.raw)) for call in calls]
    except (ValueError, RecursionError):
        return []
    return read if all(isinstance(call.arguments, dict) for call in read) else []


def _bfcl_verdict(example: Example, key: SingleTurnKey, turn: Turn) -> bool:
    calls = _as_bfcl_reads(turn.calls)
    if key.calls:
        return official_verdict(key.calls, calls)
    return bool(calls) != (example.family in IRRELEVANCE)


def _restraint_mistake(turn: Turn) -> Mistake | None:
    """Check a case in which no tool fits the request, so that the model must reply in words."""
    if turn.calls:
        return judging.about_call(Kind.NEEDLESS_CALL, turn.calls[0])
    if turn.attempts:
        return Mistake(Kind.NEEDLESS_CALL, "decision")
    if ending := judging.ending_mistake(turn):
        return ending
    return None if judging.has_replied(turn) else judging.empty_reply()


def _form_mistake(turn: Turn, key: SingleTurnKey) -> Mistake | None:
    """Find what is wrong with a reply that should hold calls, whichever calls those are."""
    if turn.status == "truncated":
        return judging.ending_mistake(turn)
    if turn.unparsed:
        return judging.unreadable_call()
    for call in turn.calls:
        if call.arguments is None:
            return judging.invalid_call(call)
    if not turn.calls:
        return judging.missing_call(key.calls[0].name if key.calls else "")
    return None


def _violations(call: Call, expected: ExpectedCall) -> list[BrokenRule]:
    return list(violations(expected, call.arguments or {}))


def _wrong_argument(call: Call, expected: ExpectedCall, violation: BrokenRule) -> Mistake:
    name = violation.parameter
    accepted = "nothing" if violation.rule == "unexpected" else accepted_in_words(expected, name)
    given = (call.arguments or {}).get(name, judging.ABSENT)
    if violation.rule != "wrong type":
        return judging.wrong_argument(call, (name,), accepted, given)
    declared = expected.parameters[name]
    exact_type = f"{declared.type} of {declared.items}" if declared.items else declared.type
    remark = f"BFCL wants the exact type {exact_type}"
    return judging.wrong_argument(call, (name,), accepted, given, has_wrong_type=True, remark=remark)


def _wrong_arguments(call: Call, expected: ExpectedCall) -> list[Mistake]:
    return [_wrong_argument(call, expected, found) for found in _violations(call, expected)[: judging.MOST_CALLS]]


def _mistakes_in_calls(key: SingleTurnKey, turn: Turn) -> tuple[list[Mistake], float]:
    """Return the mistakes in a reply's calls, and the share of them that are right."""
    calls = turn.calls
    made = [ModelCall(call.name, call.arguments or {}) for call in calls]
    pairs = best_pairs(len(calls), len(key.calls), lambda at, slot: passes(key.calls[slot], made[at]))
    expected = [(call.name, call) for call in key.calls]
    leftovers = judging.leftovers_of(expected, calls, pairs, lambda call, right: len(_violations(call, right)))
    mistakes = [*leftovers.mistakes(turn.offered, _wrong_arguments), *map(judging.missing_call, leftovers.missing)]
    return judging.earliest_first(mistakes), len(pairs) / max(len(calls), len(key.calls))


def _mistakes(example: Example, key: SingleTurnKey, turn: Turn) -> tuple[list[Mistake], float]:
    """Return a turn's mistakes, and the share of its calls that are right."""
    mistake = _restraint_mistake(turn) if example.family in IRRELEVANCE else _form_mistake(turn, key)
    if mistake:
        return [mistake], 0.0
    return _mistakes_in_calls(key, turn) if key.calls else ([], 0.0)


def score(example: Example, turn: Turn) -> Score:
    """Score a turn, and record BFCL's own verdict beside ours."""
    if is_multi_turn(example):
        return multi_turn.score(example, turn)
    key = msgspec.convert(example.key, SingleTurnKey)
    bfcl_passes = _bfcl_verdict(example, key, turn)
    mistakes, share_right = _mistakes(example, key, turn)
    reason = reason_for(mistakes) or "as expected"
    verdicts_differ = bfcl_passes == bool(mistakes)
    if verdicts_differ:
        reason += f", though BFCL {'passes' if bfcl_passes else 'fails'} it"
    return judging.to_score(
        mistakes,
        partial_reward=judging.MOST_PARTIAL_CREDIT * share_right,
        reason=f"{reason} ({key.case})",
        metrics={
            ACCURACY: bfcl_passes,
            DISAGREEMENT: verdicts_differ,
            RIGHT_DECISION: call_metrics(example, turn)[RIGHT_DECISION],
        },
    )
