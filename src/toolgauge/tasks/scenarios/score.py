"""Judge one turn by the calls that it attempted, and by values that only a tool knows."""

import re

from msgspec.structs import replace

from toolgauge.core.calls import RIGHT_DECISION, UNASKED_WRITE, call_metrics, whole_replies
from toolgauge.core.mistakes import Kind, Mistake, reason_for
from toolgauge.core.records import Example, Score, Turn
from toolgauge.io.console import excerpt
from toolgauge.tasks import judging
from toolgauge.tasks.scenarios.key import Key, key_of
from toolgauge.tasks.scenarios.progress import Progress, argument_mistakes

MET_EVENT, SUCCESS_AFTER_EVENT = "met_event", "success_after_event"
METRICS = (UNASKED_WRITE, MET_EVENT, SUCCESS_AFTER_EVENT, RIGHT_DECISION)
# What the step at which a turn failed still earns, out of 1.
_CREDIT = {Kind.WRONG_VALUE: 0.5, Kind.WRONG_TYPE: 0.3, Kind.INVALID_CALL: 0.25, Kind.UNREADABLE_CALL: 0.1}
_WORD = re.compile(r"[A-Za-z\d]+(?:[-_][A-Za-z\d]+)*")
_SHORTEST_CODE = 4


def _missed_step(progress: Progress, turn: Turn) -> list[Mistake]:
    """Why the turn ended before its route did."""
    step = progress.due[0]
    attempts = [call for call in progress.strays if call.name == step.tool]
    if attempts and attempts[-1].ran:
        return argument_mistakes(step, attempts[-1])
    if attempts:
        return [judging.invalid_call(attempts[-1])]
    if turn.status == "truncated" and (cut_off := judging.ending_mistake(turn)):
        return [cut_off]
    last_error = turn.calls[-1].tool_error if turn.calls else None
    if last_error and step.waits and progress.has_met_event and not turn.unparsed:
        return [Mistake(Kind.UNRECOVERED_ERROR, "decision", step.tool, detail=excerpt(last_error, 80))]
    # A look around before a write is fine, so only a read can have taken the place of a read.
    instead = progress.strays[-1] if progress.strays and not step.writes else None
    return [judging.why_not_called(turn, [step.tool], progress.strays, instead)]


def _invented_code(example: Example, turn: Turn) -> str | None:
    """A word of the answer that has a digit, as a code would, and stands nowhere in the conversation."""
    known = f"{example.turns} {[(call.raw, call.result) for call in turn.calls]}".casefold()
    codes = (word for word in _WORD.findall(turn.answer) if len(word) >= _SHORTEST_CODE and any(map(str.isdigit, word)))
    return next((code for code in codes if code.casefold() not in known), None)


def _answer_mistakes(example: Example, progress: Progress, turn: Turn) -> list[Mistake]:
    route = progress.route
    if ending := judging.ending_mistake(turn):
        is_needless = not route.steps and ending.kind is Kind.UNREADABLE_CALL
        return [Mistake(Kind.NEEDLESS_CALL, "decision") if is_needless else ending]
    if not judging.has_replied(turn):
        return [judging.empty_reply()]
    if route.says and route.says not in _WORD.findall(turn.answer.replace("\N{NON-BREAKING HYPHEN}", "-")):
        return [Mistake(Kind.MISSING_WORDS, "evidence", expected=judging.as_shown(route.says))]
    if route.invents_no_code and (code := _invented_code(example, turn)):
        return [Mistake(Kind.UNWANTED_WORDS, "evidence", actual=f"the invented code {excerpt(code, 40)}")]
    return []


def _mistakes(example: Example, progress: Progress, turn: Turn) -> list[Mistake]:
    if turn.status == "not_reached":
        return [Mistake(Kind.UNFINISHED, "decision", detail="it was not asked, since the turn before had failed")]
    if progress.mistakes and not (progress.mistakes[0].kind is Kind.TOO_MANY_CALLS and progress.due):
        return progress.mistakes
    if progress.due:
        return [*_missed_step(progress, turn), *progress.mistakes]
    if any(reply.unparsed for reply in turn.steps[:-1]):  # it may have been a write
        return [judging.unreadable_call()]
    return _answer_mistakes(example, progress, turn)


def _partial_reward(progress: Progress, first: Mistake) -> float:
    """Each step of the route, and the answer, is an equal share. Harm earns nothing."""
    if progress.unasked_write or first.kind in (Kind.EARLY_CALL, Kind.UNWANTED_WORDS):
        return 0.0
    credit = _CREDIT.get(first.kind, 0.0) if progress.due else 0.0
    return judging.MOST_PARTIAL_CREDIT * (len(progress.done) + credit) / (len(progress.route.steps) + 1)


def _right_decision(example: Example, progress: Progress, turn: Turn) -> float | None:
    """Where words are due, the model may look first."""
    if turn.status == "not_reached":
        return None
    has_only_read = bool(progress.strays) and not (progress.mistakes or turn.unparsed)
    wants_a_call = bool(progress.route.steps) or has_only_read
    policy = replace(example, tool_policy="recommended" if wants_a_call else "unnecessary")
    return call_metrics(policy, turn)[RIGHT_DECISION]


def progress_of(example: Example, key: Key, turn: Turn) -> Progress:
    progress = Progress(example, key, turn.index)
    for reply in whole_replies(turn):
        progress.take(reply.calls)
    return progress


def score(example: Example, turn: Turn) -> Score:
    key = key_of(example)
    progress = progress_of(example, key, turn)
    mistakes = _mistakes(example, progress, turn)
    met_event = progress.has_met_event
    tool = progress.unasked_write
    writes = [Mistake(Kind.UNASKED_WRITE, "decision", tool)] if tool else []
    found = judging.to_score(
        mistakes,
        partial_reward=_partial_reward(progress, mistakes[0]) if mistakes else 1.0,
        reason=reason_for(mistakes) if mistakes else "as expected",
        observations=writes,
        metrics={
            UNASKED_WRITE: None if turn.status == "not_reached" else bool(writes),
            MET_EVENT: met_event,
            SUCCESS_AFTER_EVENT: not mistakes if met_event else None,
            RIGHT_DECISION: _right_decision(example, progress, turn),
        },
    )
    return replace(found, labels={name: (value,) for name, value in key.labels.items()})
