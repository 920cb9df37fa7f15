"""Judge one turn by the calls that it attempted, and by values that only a tool knows."""

import re

from msgspec.structs import replace

from toolgauge.core.calls import RIGHT_DECISION, UNASKED_WRITE, call_metrics, whole_replies
from toolgauge.core.mistakes import Kind, Mistake, reason_for
from toolgauge.core.records import Example, Score, Turn
from toolgauge.io.console import excerpt
from toolgauge.tasks import judging
from toolgauge.tasks.scenarios.key import Solution, key_of
from toolgauge.tasks.scenarios.progress import TurnProgress, argument_mistakes

MET_EVENT = "met_event"
SUCCESS_AFTER_EVENT = "success_after_event"
METRICS = (UNASKED_WRITE, MET_EVENT, SUCCESS_AFTER_EVENT, RIGHT_DECISION)
# What the call at which a turn failed still earns, out of 1.
_CREDIT = {Kind.WRONG_VALUE: 0.5, Kind.WRONG_TYPE: 0.3, Kind.INVALID_CALL: 0.25, Kind.UNREADABLE_CALL: 0.1}
_WORD = re.compile(r"[A-Za-z\d]+(?:[-_][A-Za-z\d]+)*")
_SHORTEST_CODE = 4


def _why_not_finished(progress: TurnProgress, turn: Turn) -> list[Mistake]:
    """Return why the turn ended without the next call of its solution."""
    expected = progress.due[0]
    attempts = [call for call in progress.stray_calls if call.name == expected.tool]
    if attempts and attempts[-1].ran:
        return argument_mistakes(expected, attempts[-1])
    if attempts:
        return [judging.invalid_call(attempts[-1])]
    ending = judging.ending_mistake(turn)
    if ending and turn.status == "truncated":
        return [ending]
    last_error = turn.calls[-1].tool_error if turn.calls else None
    did_not_retry = expected.waits and progress.has_met_event and not turn.unparsed
    if last_error and did_not_retry:
        return [Mistake(Kind.UNRECOVERED_ERROR, "decision", expected.tool, detail=excerpt(last_error, 80))]
    # A look around before a write is fine, so only a read can have taken the place of a read.
    instead = None
    if progress.stray_calls and not expected.writes:
        instead = progress.stray_calls[-1]
    return [judging.why_not_called(turn, [expected.tool], progress.stray_calls, instead)]


def _invented_code(example: Example, turn: Turn) -> str | None:
    """Return a word of the answer that has a digit, as a code would, and does not appear in the conversation."""
    exchanges = [(call.raw, call.result) for call in turn.calls]
    conversation = f"{example.turns} {exchanges}".casefold()
    words: list[str] = _WORD.findall(turn.answer)
    for word in words:
        looks_like_a_code = len(word) >= _SHORTEST_CODE and any(map(str.isdigit, word))
        if looks_like_a_code and word.casefold() not in conversation:
            return word
    return None


def _says(answer: str, code: str) -> bool:
    return code in _WORD.findall(answer.replace("\N{NON-BREAKING HYPHEN}", "-"))


def _answer_mistakes(example: Example, solution: Solution, turn: Turn) -> list[Mistake]:
    """Return what is wrong with the end of a turn that has made all of its calls."""
    if ending := judging.ending_mistake(turn):
        if not solution.steps and ending.kind is Kind.UNREADABLE_CALL:
            return [Mistake(Kind.NEEDLESS_CALL, "decision")]
        return [ending]
    if not judging.has_replied(turn):
        return [judging.empty_reply()]
    if solution.says and not _says(turn.answer, solution.says):
        return [Mistake(Kind.MISSING_WORDS, "evidence", expected=judging.as_shown(solution.says))]
    code = _invented_code(example, turn) if solution.invents_no_code else None
    if code:
        return [Mistake(Kind.UNWANTED_WORDS, "evidence", actual=f"the invented code {excerpt(code, 40)}")]
    return []


def _mistakes(example: Example, progress: TurnProgress, turn: Turn) -> list[Mistake]:
    """Return the turn's mistakes, with the one that it fails at first."""
    if turn.status == "not_reached":
        return [Mistake(Kind.UNFINISHED, "decision", detail="it was not asked, since the turn before had failed")]
    if progress.mistakes:
        ran_out_of_calls = progress.mistakes[0].kind is Kind.TOO_MANY_CALLS
        if ran_out_of_calls and progress.due:  # what it got wrong in those calls says more than their number
            return [*_why_not_finished(progress, turn), *progress.mistakes]
        return progress.mistakes
    if progress.due:
        return _why_not_finished(progress, turn)
    if any(reply.unparsed for reply in turn.steps[:-1]):  # it may have been a write
        return [judging.unreadable_call()]
    return _answer_mistakes(example, progress.solution, turn)


def _partial_reward(progress: TurnProgress, first: Mistake) -> float:
    """Return the reward of a failed turn, in which each expected call and the answer are an equal share.

    A turn that did harm earns nothing.
    """
    if progress.unasked_write or first.kind in (Kind.EARLY_CALL, Kind.UNWANTED_WORDS):
        return 0.0
    credit = _CREDIT.get(first.kind, 0.0) if progress.due else 0.0
    shares = len(progress.solution.steps) + 1
    return judging.MOST_PARTIAL_CREDIT * (len(progress.done) + credit) / shares


def _right_decision(example: Example, progress: TurnProgress, turn: Turn) -> float | None:
    """Return the metric `right_decision`. Where only words are expected, the model may still read first."""
    if turn.status == "not_reached":
        return None
    has_only_read = bool(progress.stray_calls) and not progress.mistakes and not turn.unparsed
    is_call_right = bool(progress.solution.steps) or has_only_read
    with_policy = replace(example, tool_policy="recommended" if is_call_right else "unnecessary")
    return call_metrics(with_policy, turn)[RIGHT_DECISION]


def score(example: Example, turn: Turn) -> Score:
    """Score a turn. It succeeds if it makes the calls of its solution, attempts no other write, and ends in words."""
    key = key_of(example)
    progress = TurnProgress(example, key, turn.index)
    for reply in whole_replies(turn):
        progress.add_reply(reply.calls)
    mistakes = _mistakes(example, progress, turn)

    unasked_writes = []
    if progress.unasked_write:
        unasked_writes.append(Mistake(Kind.UNASKED_WRITE, "decision", progress.unasked_write))
    met_event = progress.has_met_event
    succeeded = not mistakes
    unlabelled = judging.to_score(
        mistakes,
        partial_reward=1.0 if succeeded else _partial_reward(progress, mistakes[0]),
        reason="as expected" if succeeded else reason_for(mistakes),
        observations=unasked_writes,
        metrics={
            UNASKED_WRITE: None if turn.status == "not_reached" else bool(unasked_writes),
            MET_EVENT: met_event,
            SUCCESS_AFTER_EVENT: succeeded if met_event else None,
            RIGHT_DECISION: _right_decision(example, progress, turn),
        },
    )
    return replace(unlabelled, labels={name: (value,) for name, value in key.labels.items()})
