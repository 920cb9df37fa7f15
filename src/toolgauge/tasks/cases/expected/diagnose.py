"""Find what went wrong in a turn, compared with the alternative that the model came nearest to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from toolgauge.core.calls import whole_replies
from toolgauge.core.mistakes import Kind, Mistake
from toolgauge.core.records import Call, Turn
from toolgauge.tasks import judging
from toolgauge.tasks.cases import scoring
from toolgauge.tasks.cases.case import Alternative, CallPattern
from toolgauge.tasks.cases.expected.matcher import Reading, StepMatcher
from toolgauge.tasks.cases.match.patterns import members
from toolgauge.tasks.cases.match.values import Difference, differences
from toolgauge.tasks.cases.match.wording import as_mistake
from toolgauge.tasks.cases.origins import GivenValue, all_arguments
from toolgauge.tasks.judging import MOST_CALLS
from toolgauge.tasks.pairing import Pairs, best_pairs

# What a wrong call to the right tool earns, out of 1. The three parts add up.
_CREDIT_FOR_THE_TOOL = 0.2
_CREDIT_FOR_BEING_VALID = 0.4
_CREDIT_FOR_ALL_VALUES = 0.2
_CREDIT_WITHOUT_A_DIFFERENCE = 0.4  # for an invalid call in which no value can be shown to differ


@dataclass(frozen=True)
class Diagnosis:
    """How a turn did on its expected steps. It passes them if there are no mistakes."""

    mistakes: Sequence[Mistake] = ()
    credit: float = 0.0  # what the expected step that failed earns, out of 1
    steps_done: int = 0  # how many expected steps were complete before that one
    right_tools: tuple[str, ...] = ()  # of the expected calls that it made
    missed_tools: tuple[str, ...] = ()  # of the calls that were due, and that it did not make
    suspect_values: Sequence[GivenValue] = ()  # the values whose origin is worth tracing


def _diagnose_words(matcher: StepMatcher, turn: Turn, expected: Alternative) -> Diagnosis:
    """Judge the end of a turn against an alternative that expects a reply in words."""
    last_reply_tried_a_call = bool(turn.steps) and bool(turn.steps[-1].unparsed or turn.steps[-1].calls)
    if turn.status == "unparsable" or last_reply_tried_a_call:
        return Diagnosis([Mistake(Kind.NEEDLESS_CALL, "decision")])
    if ending := scoring.ending_mistakes(turn):
        return Diagnosis(ending)
    failed_at = scoring.step_of_words(has_called=bool(matcher.calls))
    if unwanted := scoring.phrases_said(expected.says_not, [turn.answer]):
        return Diagnosis(scoring.unwanted_words(unwanted, failed_at))
    if missing := scoring.phrases_missing(expected.says, turn.answer):
        credit = 1 - len(missing) / len(expected.says) / 2  # half of it is for replying in words at all
        return Diagnosis([scoring.missing_words(missing, failed_at)], credit)
    return Diagnosis()


def _credit_for_wrong_arguments(call: Call, expected: CallPattern, call_differences: Sequence[Difference]) -> float:
    """Return what a call to the right tool earns, out of 1, when some of its arguments are wrong."""
    wrong_arguments = {difference.place[:1] for difference in call_differences}
    every_argument = wrong_arguments | {(name,) for name in members(expected.arguments)}
    share_right = 1 - len(wrong_arguments) / len(every_argument)
    credit = _CREDIT_FOR_THE_TOOL
    if call.ran:
        credit += _CREDIT_FOR_BEING_VALID
    return credit + _CREDIT_FOR_ALL_VALUES * share_right


class _CallsOfOneStep:
    """Compares the model's calls in an unfinished expected step with those of one alternative."""

    def __init__(self, matcher: StepMatcher, turn: Turn, reading: Reading) -> None:
        self._matcher = matcher
        self._permissions = matcher.permissions
        self._turn = turn
        self._expected = reading.alternative
        first = reading.first_call
        calls = matcher.calls[first:]

        def fits(offset: int, slot: int) -> bool:
            return matcher.fits(self._expected, first + offset, slot)

        pairs = best_pairs(len(calls), len(self._expected.calls), fits)
        self._right_tools = tuple(self._expected.calls[slot].name for slot in pairs)
        self._missed_tools = tuple(call.name for slot, call in enumerate(self._expected.calls) if slot not in pairs)
        if not self._expected.any_call:
            calls, pairs = self._without_allowed(calls, pairs)
        self._calls = calls
        self._pairs = pairs
        self._suspect_values: list[GivenValue] = []

    def _without_allowed(self, calls: list[Call], pairs: Pairs) -> tuple[list[Call], Pairs]:
        """Drop the allowed calls, which are no mistakes, and renumber the pairs to match.

        An allowed call stays if an expected call to its tool is missing, since it best explains what went wrong with
        that.
        """
        kept = [calls[position] for position in pairs.values()]
        still_missing = Counter(self._missed_tools)
        for position, call in enumerate(calls):
            if position in pairs.values():
                continue
            if still_missing[call.name] > 0 or not self._permissions.allows(call):
                kept.append(call)
            still_missing[call.name] -= 1
        return kept, {slot: position for position, slot in enumerate(pairs)}

    def _differences(self, call: Call, expected: CallPattern) -> list[Difference]:
        if call.arguments is None:
            return []
        return list(differences(expected.arguments, call.arguments, self._permissions.schema(call.name)))

    def _wrong_arguments(self, call: Call, expected: CallPattern) -> list[Mistake]:
        """Return a mistake for each wrong argument of a call to the right tool, and note its wrong values."""
        call_differences = self._differences(call, expected)
        if not call_differences:
            return [judging.invalid_call(call, _CREDIT_WITHOUT_A_DIFFERENCE)]
        mistakes = []
        for difference in call_differences[:MOST_CALLS]:
            mistake = as_mistake(call, difference)
            mistakes.append(mistake)
            if mistake.kind is Kind.WRONG_VALUE:
                self._suspect_values.append(GivenValue(call, difference.place, difference.value))
        # The call earns its credit once, however many of its values are wrong.
        credit = _credit_for_wrong_arguments(call, expected, call_differences)
        mistakes[0] = msgspec.structs.replace(mistakes[0], credit=credit)
        return mistakes

    def _suspect_if_it_may_write(self, call: Call) -> None:
        """Note all of the call's values as suspect, unless its tool only reads.

        A made-up value in a write matters even where the call itself was the first mistake.
        """
        if not self._permissions.only_reads(call.name):
            self._suspect_values.append(all_arguments(call))

    def _mistakes_in_calls(self, *, is_finished: bool) -> list[Mistake]:
        """Return the mistakes in the calls, earliest first.

        Unless the model `is_finished`, a call that it has not made yet is no mistake.
        """
        if self._expected.any_call:
            invalid = [call for call in self._calls[:MOST_CALLS] if not call.ran]
            return [judging.invalid_call(call, _CREDIT_FOR_THE_TOOL) for call in invalid]
        expected = [(call.name, call) for call in self._expected.calls]
        leftovers = judging.leftovers_of(
            expected, self._calls, self._pairs, lambda call, pattern: len(self._differences(call, pattern))
        )
        mistakes = leftovers.mistakes(self._permissions.offered, self._wrong_arguments)
        for call, due in leftovers.other_tools:
            if due:
                self._suspect_if_it_may_write(call)
        if is_finished:
            mistakes += map(judging.missing_call, leftovers.missing)
        return judging.earliest_first(mistakes)

    def _broken_rule(self, call: Call) -> list[Mistake]:
        """Return what the case's rules hold against the call that ended the turn, whatever was expected."""
        if self._permissions.forbids(call):
            return [judging.about_call(Kind.FORBIDDEN_CALL, call)]
        if not self._permissions.allows(call):
            return []
        if not call.ran:
            if call.name in self._missed_tools:  # it is explained against the expected call to its tool
                return []
            return [judging.invalid_call(call)]
        limit = f"the {self._permissions.rules.max_allowed} further calls that are allowed"
        return [Mistake(Kind.TOO_MANY_CALLS, "decision", expected=limit)]

    def _too_early(self) -> Diagnosis:
        """Diagnose calls that are right in themselves, but came before a result that they had to wait for."""
        call = self._matcher.stopped_at or self._calls[0]
        self._suspect_if_it_may_write(call)
        mistake = Mistake(Kind.EARLY_CALL, "decision", call.name, expected="the result of the step before")
        return Diagnosis([mistake], missed_tools=(call.name,), suspect_values=self._suspect_values)

    def diagnose(self) -> Diagnosis:
        """List the mistakes in these calls, and work out their partial credit."""
        stopped_at = self._matcher.stopped_at
        attempts = len(self._calls)
        if stopped_at is None:
            # An empty reply in place of a call is reported as the missing call.
            ending = scoring.ending_mistakes(self._turn)
            cut_short = [mistake for mistake in ending if mistake.kind is not Kind.EMPTY_REPLY]
            mistakes = [*self._mistakes_in_calls(is_finished=not cut_short), *cut_short]
        elif whole_replies(self._turn)[-1].unparsed:
            mistakes = [*self._mistakes_in_calls(is_finished=False), judging.unreadable_call()]
            attempts += 1
        else:
            mistakes = [*self._broken_rule(stopped_at), *self._mistakes_in_calls(is_finished=False)]
        if not mistakes and self._pairs:
            return self._too_early()
        mistakes = mistakes or [judging.missing_call()]
        earned = len(self._pairs) + sum(mistake.credit for mistake in mistakes)
        return Diagnosis(
            mistakes,
            credit=earned / max(len(self._expected.calls), attempts, 1),
            right_tools=self._right_tools,
            missed_tools=self._missed_tools,
            suspect_values=self._suspect_values,
        )


def _diagnose_reading(matcher: StepMatcher, turn: Turn, reading: Reading) -> Diagnosis:
    """Judge the turn as if this reading of its calls were the right one."""
    if len(reading.completed) == len(matcher.steps):
        diagnosis = Diagnosis()
    elif reading.alternative.wants_calls or matcher.stopped_at:
        diagnosis = _CallsOfOneStep(matcher, turn, reading).diagnose()
    else:
        diagnosis = _diagnose_words(matcher, turn, reading.alternative)
    earlier_tools = []
    for step in reading.completed:
        earlier_tools += [call.name for call in step.alternative.calls]
    return replace(diagnosis, steps_done=len(reading.completed), right_tools=(*earlier_tools, *diagnosis.right_tools))


def diagnose(matcher: StepMatcher, turn: Turn) -> Diagnosis:
    """Return the diagnosis that is most favourable to the model.

    It considers the readings that came furthest, and those in which a reply in words is due.
    """
    most_steps = len(matcher.furthest.completed)
    candidates = [
        _diagnose_reading(matcher, turn, reading)
        for reading in matcher.all_readings
        if len(reading.completed) == most_steps or not reading.alternative.wants_calls
    ]
    return max(candidates, key=lambda diagnosis: (not diagnosis.mistakes, diagnosis.steps_done, diagnosis.credit))
