"""Two verdicts on a reply: BFCL's own, and ours, which never takes a failure for restraint."""

import json
from collections.abc import Iterator, Sequence

import msgspec

from toolgauge.core.calls import RIGHT_DECISION, WRONG_ARGUMENTS, call_metrics
from toolgauge.core.records import Call, Example, Score, Turn
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.tasks import judging
from toolgauge.tasks.bfcl.categories import ACCURACY, DISAGREEMENT, IRRELEVANCE
from toolgauge.tasks.bfcl.checker import ExpectedCall, Key, MadeCall, Violation, official_verdict, passes, violations
from toolgauge.tasks.bfcl.multi_turn import score as multi_turn
from toolgauge.tasks.bfcl.multi_turn.key import is_multi_turn
from toolgauge.tasks.cases.match.values import assign
from toolgauge.tasks.judging import MOST_CALLS, UNREADABLE, Mistake, in_words, not_valid, unmatched

HIGHLIGHTS = (ACCURACY, DISAGREEMENT)
METRICS = (*HIGHLIGHTS, RIGHT_DECISION)
_ALL_BUT_RIGHT = 0.9  # so that no failure earns as much as a success


def _as_bfcl_reads(calls: Sequence[Call]) -> list[MadeCall]:
    """It reads arguments with plain `json.loads`, and one call that is not an object hides them all."""
    try:
        read = [MadeCall(call.name, json.loads(call.raw)) for call in calls]
    except (ValueError, RecursionError):
        return []
    return read if all(isinstance(call.arguments, dict) for call in read) else []


def _bfcl_verdict(example: Example, key: Key, turn: Turn) -> bool:
    calls = _as_bfcl_reads(turn.calls)
    if key.calls:
        return official_verdict(key.calls, calls)
    return bool(calls) != (example.family in IRRELEVANCE)


def _restraint_mistakes(turn: Turn) -> Iterator[Mistake]:
    if turn.attempts:
        what = f"called {excerpt(turn.calls[0].name, 60)}" if turn.calls else "tried to call a tool"
        yield Mistake("decision", f"it {what}, and no tool fits the request")
    elif ending := judging.ending_failure(turn):
        yield Mistake(*ending)
    elif not judging.has_replied(turn):
        yield Mistake("format", "the reply has no words")


def _form_mistakes(turn: Turn) -> Iterator[Mistake]:
    """What is wrong with a reply that should hold calls, whichever calls those are."""
    if turn.status == "truncated":
        yield Mistake("truncated", "the reply reached the token limit")
    elif turn.unparsed:
        yield Mistake("call", UNREADABLE)
    elif broken := next((call for call in turn.calls if call.arguments is None), None):
        yield Mistake("call", not_valid(broken))
    elif not turn.calls:
        yield Mistake("decision", "it made no call, and one was expected")


def _argument_mistake(call: Call, expected: ExpectedCall, found: Violation) -> Mistake:
    given = excerpt(strictjson.dumps((call.arguments or {}).get(found.parameter)), 60)
    declared = expected.parameters.get(found.parameter)
    wanted = " of ".join(filter(None, (declared.type, declared.items))) if declared else ""
    words = {
        "missing": "is missing",
        "unexpected": "should not be given",
        "wrong type": f"is {given}, and BFCL wants the exact type {wanted}",
        "wrong value": f"is {given}, which is not an accepted value",
    }[found.rule]
    name = f".{excerpt(found.parameter, 60)}"
    return Mistake("arguments" if call.ran else "call", f"{call.name}{name} {words}", argument=(call.name, name))


def _violations(call: Call, expected: ExpectedCall) -> list[Violation]:
    return list(violations(expected, call.arguments or {}))


def _wrong_arguments(call: Call, expected: ExpectedCall, found: list[Violation]) -> list[Mistake]:
    return [_argument_mistake(call, expected, each) for each in found[:MOST_CALLS]]


def _mistakes(example: Example, key: Key, turn: Turn) -> tuple[list[Mistake], float]:
    """With the share of the calls that are right."""
    if example.family in IRRELEVANCE:
        return list(_restraint_mistakes(turn)), 0.0
    if (of_form := list(_form_mistakes(turn))) or not key.calls:
        return of_form, 0.0
    calls = turn.calls
    made = [MadeCall(call.name, call.arguments or {}) for call in calls]
    pairs = assign(len(calls), len(key.calls), lambda at, slot: passes(key.calls[slot], made[at]))
    expected = [(each.name, each) for each in key.calls]
    found = unmatched(turn.offered, expected, calls, pairs, _violations, _wrong_arguments)
    return found, len(pairs) / max(len(calls), len(key.calls))


def score(example: Example, turn: Turn) -> Score:
    if is_multi_turn(example):
        return multi_turn.score(example, turn)
    key = msgspec.convert(example.key, Key)
    official, (mistakes, right) = _bfcl_verdict(example, key, turn), _mistakes(example, key, turn)
    reason = in_words(mistakes) or "as expected"
    if differs := official == bool(mistakes):
        reason += f", though BFCL {'passes' if official else 'fails'} it"
    wrong = tuple(dict.fromkeys("".join(each.argument) for each in mistakes if each.argument))
    return Score(
        failed_at=mistakes[0].step if mistakes else None,
        reward=round(_ALL_BUT_RIGHT * right, 6) if mistakes else 1.0,
        reason=f"{reason} ({key.case})",
        metrics={
            ACCURACY: official,
            DISAGREEMENT: differs,
            RIGHT_DECISION: call_metrics(example, turn)[RIGHT_DECISION],
        },
        mistakes={WRONG_ARGUMENTS: wrong} if wrong else {},
    )
