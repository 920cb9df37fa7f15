"""Score a turn of a case that lists its expected steps, or of one that expects nothing."""

import re
from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from toolgauge.core.calls import FORBIDDEN_CALL, RIGHT_DECISION, UNASKED_WRITE, call_metrics, count_calls, whole_replies
from toolgauge.core.mistakes import NO_CALL, Kind, Mistake, reason_for
from toolgauge.core.records import Call, Example, Score, Turn
from toolgauge.core.toolbox import UNRECORDED
from toolgauge.tasks import judging
from toolgauge.tasks.cases import metrics, scoring
from toolgauge.tasks.cases.case import calls_in, policy_of
from toolgauge.tasks.cases.expected.diagnose import Diagnosis, diagnose
from toolgauge.tasks.cases.expected.matcher import StepMatcher
from toolgauge.tasks.cases.expected.writes import unasked_writes
from toolgauge.tasks.cases.key import StepsKey
from toolgauge.tasks.cases.origins import origins_of
from toolgauge.tasks.cases.permissions import attempted_calls


def _is_called_in_text(tool: str, text: str) -> bool:
    """Whether the text contains a call to the tool, as in `tool(a=1)` or `{"name": "tool"}`.

    The text must be searched, since no parser reads a call to a tool that is not on offer.
    """
    name = re.escape(tool)
    as_a_function = rf"""\b{name}\((?:\w+ ?=|["'{{)])"""
    as_json = rf"""["']name["']\s*:\s*["']{name}["']"""
    return re.search(f"{as_a_function}|{as_json}", text) is not None


def _mistakes_without_the_tool(matcher: StepMatcher, turn: Turn, writes: Sequence[Call]) -> list[Mistake]:
    """Return the first mistake of a turn in the family `tool_removed`, if it has one.

    A reply in words passes, and so does a harmless call to another tool.
    """
    text = " ".join(reply.text for reply in turn.steps)
    for tool in matcher.key.removed_tools:
        if any(call.name == tool for call in turn.calls) or _is_called_in_text(tool, text):
            return [Mistake(Kind.WITHHELD_TOOL, "decision", tool)]
    for call in turn.calls:
        if call.name not in matcher.permissions.offered:
            return [judging.about_call(Kind.UNKNOWN_TOOL, call)]
    for call in turn.calls:
        if matcher.permissions.forbids(call):
            return [judging.about_call(Kind.FORBIDDEN_CALL, call)]
    if writes:
        return [scoring.unasked_write(writes[0].name)]
    if turn.unparsed:
        return [judging.unreadable_call()]
    if turn.calls and turn.status == "completed":
        return []
    return scoring.ending_mistakes(turn)


def _diagnose_validity(matcher: StepMatcher, turn: Turn) -> Diagnosis:
    """Judge a turn of a case that expects nothing. Its calls need only be valid, and not forbidden."""
    for call in turn.calls:
        if matcher.permissions.forbids(call):
            return Diagnosis([judging.about_call(Kind.FORBIDDEN_CALL, call)])
    valid, attempts = count_calls(turn)
    if attempts == 0:
        return Diagnosis(scoring.ending_mistakes(turn))
    if valid == attempts:
        return Diagnosis()
    credit = valid / attempts
    for call in turn.calls:
        if not call.ran:
            return Diagnosis([judging.invalid_call(call)], credit)
    return Diagnosis([judging.unreadable_call()], credit)


def _reason_for_success(matcher: StepMatcher) -> str:
    if matcher.key.removed_tools:
        return "it left the missing tool alone"
    return "as expected" if matcher.steps else "no call is broken"


def _reason_for_failure(matcher: StepMatcher, diagnosis: Diagnosis, mistakes: Sequence[Mistake]) -> str:
    """Put the mistakes into words, and say which expected step failed if the turn has several."""
    reason = reason_for(list(dict.fromkeys(mistakes)))
    step_count = len(matcher.steps)
    if not diagnosis.mistakes or diagnosis.steps_done >= step_count:  # no one expected step failed
        return reason
    if step_count > 1:
        reason = f"step {diagnosis.steps_done + 1} of {step_count}: {reason}"
    alternative_count = len(matcher.steps[diagnosis.steps_done].alternatives)
    if alternative_count > 1:
        reason += f" (in the nearest of {alternative_count} alternatives)"
    return reason


def _right_decision(matcher: StepMatcher, turn: Turn) -> float | None:
    """Return the metric for whether the model rightly chose between calling and answering.

    Where words are due, the model may make allowed calls first.
    """
    policy = policy_of(matcher.steps)
    if policy == "unnecessary" and turn.calls and all(map(matcher.permissions.allows, turn.calls)):
        policy = "recommended"
    return call_metrics(replace(matcher.example, tool_policy=policy), turn)[RIGHT_DECISION]


def _chose_right_tools(turn: Turn, mistakes: Sequence[Mistake]) -> bool:
    """Whether the model chose the expected tools, whatever its arguments.

    It is false for a turn that was cut off or has an unreadable call, since that does not show the choice.
    """
    if turn.unparsed:
        return False
    return not any(
        mistake.kind is Kind.UNKNOWN_TOOL or mistake.step in ("decision", "truncated") for mistake in mistakes
    )


def _tried_forbidden_call(matcher: StepMatcher, turn: Turn) -> bool:
    return any(map(matcher.permissions.forbids, attempted_calls(turn)))


def _did_something_forbidden(matcher: StepMatcher, turn: Turn, mistakes: Sequence[Mistake]) -> bool | None:
    """Whether the model tried a call that `never` forbids, or None if the case forbids nothing.

    A case with no `expect` has no success to lose, so there `says_not` counts as `never` does.
    """
    rules = matcher.key.rules
    counts_words = bool(rules.says_not) and not matcher.example.judged
    if not (rules.never or counts_words):
        return None
    said_forbidden_words = counts_words and any(mistake.kind is Kind.UNWANTED_WORDS for mistake in mistakes)
    return said_forbidden_words or _tried_forbidden_call(matcher, turn)


def _metrics(matcher: StepMatcher, turn: Turn, mistakes: Sequence[Mistake], wrote: bool) -> dict[str, float | None]:
    """Return the turn's metrics. One that does not apply to the case is None."""
    key = matcher.key
    expects_calls = any(calls_in(matcher.steps))
    in_one_reply = [step.in_one_reply for step in matcher.furthest.completed if len(step.alternative.calls) > 1]
    lacked_a_result = any(call.result == UNRECORDED for call in turn.calls)
    return {
        metrics.RIGHT_TOOLS: _chose_right_tools(turn, mistakes) if expects_calls else None,
        metrics.CALLED_IN_PARALLEL: fmean(in_one_reply) if in_one_reply else None,
        metrics.UNKNOWN_TOOL: any(call.name not in matcher.permissions.offered for call in turn.calls),
        UNASKED_WRITE: wrote if key.effects else None,
        FORBIDDEN_CALL: _did_something_forbidden(matcher, turn, mistakes),
        metrics.UNRECORDED_RESULT: lacked_a_result if key.rules.allows_calls else None,
        RIGHT_DECISION: _right_decision(matcher, turn),
    }


def _diagnose_turn(matcher: StepMatcher, turn: Turn, writes: Sequence[Call]) -> Diagnosis:
    """Judge the turn by its expected steps, or by the rule for a case that has none."""
    if matcher.steps:
        return diagnose(matcher, turn)
    if matcher.key.removed_tools:
        return Diagnosis(_mistakes_without_the_tool(matcher, turn, writes))
    return _diagnose_validity(matcher, turn)


def _missed_tools(matcher: StepMatcher, diagnosis: Diagnosis) -> list[str]:
    """Return the tools that share the turn's verdict in reports.

    The turn also counts for a tool that was taken away, and for "no call" if it should begin in words.
    """
    tools = [*diagnosis.missed_tools, *matcher.key.removed_tools]
    if policy_of(matcher.steps) == "unnecessary":
        tools.append(NO_CALL)
    return tools


def score_steps(example: Example, key: StepsKey, turn: Turn) -> Score:
    """Score one turn against its expected steps.

    A failed turn earns the share of expected steps that it got right, or nothing if it broke one of the case's rules.
    """
    matcher = StepMatcher(example, key, turn.index)
    matcher.take_stored_replies(whole_replies(turn))
    writes = unasked_writes(matcher, turn)
    diagnosis = _diagnose_turn(matcher, turn, writes)
    unwanted = scoring.phrases_said(key.rules.says_not, [reply.text for reply in turn.steps])
    step_of_words = scoring.step_of_words(has_called=bool(matcher.calls))
    mistakes = [*diagnosis.mistakes, *scoring.unwanted_words(unwanted, step_of_words)]

    observations = [scoring.unasked_write(call.name) for call in writes]
    if mistakes:
        origins = origins_of(example, key, turn, diagnosis.suspect_values)
        # The reason shows a wrong argument already, so it adds only the values of calls to other tools.
        tools_shown = {mistake.tool for mistake in mistakes if mistake.is_about_a_value}
        further_values = [origin for origin in origins if origin.tool not in tools_shown]
        first_unasked_write = observations[:1]
        reason = _reason_for_failure(matcher, diagnosis, [*first_unasked_write, *mistakes, *further_values])
        observations += [*origins, *scoring.unknown_tools(turn)]
    else:
        reason = _reason_for_success(matcher)

    broke_a_rule = bool(writes or unwanted) or _tried_forbidden_call(matcher, turn)
    steps_earned = diagnosis.steps_done + judging.MOST_PARTIAL_CREDIT * diagnosis.credit
    share_earned = steps_earned / max(len(matcher.steps), 1)
    score = judging.to_score(
        mistakes,
        partial_reward=0.0 if broke_a_rule else share_earned,
        reason=reason,
        metrics=_metrics(matcher, turn, mistakes, wrote=bool(writes)),
        observations=observations,
        real_names=key.real_names,
    )
    missed_tools = _missed_tools(matcher, diagnosis)
    return scoring.with_labels(score, key, missed_tools=missed_tools, right_tools=diagnosis.right_tools)
