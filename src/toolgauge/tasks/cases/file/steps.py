"""Read what a case expects: its `expect`, or its `steps`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from toolgauge.core.catalog import MAX_CALLS_AT_ONCE, Tools
from toolgauge.io.schema import Place
from toolgauge.tasks.cases.case import MAX_CALLS, NO_EXPECTATION, Alternative, CallPattern, ExpectedStep, Steps
from toolgauge.tasks.cases.file.calls import checked_sample, read_call
from toolgauge.tasks.cases.file.phrases import read_words_of_step
from toolgauge.tasks.cases.file.syntax import Refuse, WrittenCase, WrittenStep
from toolgauge.tasks.cases.match.patterns import ANY, as_list, matcher_of

_MOST_ALTERNATIVES = 50
_ANY_WORDS = ExpectedStep((Alternative(),))


class ExpectedTurns(NamedTuple):
    """The expected steps of each turn of a case, and the user's message in each turn after the first."""

    turns: tuple[Steps, ...]
    follow_ups: tuple[str, ...] = ()


class _StepReader:
    """Reads one expected step, which stands at `place` in its case."""

    def __init__(self, written: WrittenStep, tools: Tools, place: Place, refuse: Refuse) -> None:
        self._written = written
        self._tools = tools
        self._place = place
        self._refuse = refuse

    def _results(self, calls: Sequence[CallPattern], place: Place) -> tuple[Any, ...]:
        """Return the calls' results, which stand either in `results` or as a `result` on each call."""
        listed = self._written.results
        on_calls = [call.result for call in calls if call.result is not UNSET]
        if on_calls and (listed is not None or len(on_calls) < len(calls)):
            self._refuse(place, "give each of these calls its `result`, or list them all in `results`.")
        if listed is not None and len(listed) != len(calls):
            problem = f"`results` needs one entry for each of the {len(calls)} calls in `expect`."
            self._refuse((*self._place, "results"), problem)
        return tuple(listed or on_calls)

    def _any_call(self, place: Place) -> Alternative:
        """Build the alternative for `{$any: true}`. Its sample is a valid call to the first tool."""
        first_tool = self._tools[0]["function"]["name"]
        sample = checked_sample(CallPattern(first_tool, ANY), self._tools, place, self._refuse)
        return Alternative(any_call=True, results=tuple(self._written.results or ()), sample=(sample,))

    def _alternative(self, written: Any, place: Place) -> Alternative:
        """Read one alternative: `{$any: true}`, one call, or a list of calls, which is empty for a reply in words."""
        if written == ANY:
            return self._any_call(place)
        entries = as_list(written)
        if len(entries) > MAX_CALLS_AT_ONCE:
            self._refuse(place, f"this expected step is over the limit of {MAX_CALLS_AT_ONCE} calls. Split it.")
        if any(matcher_of(entry) == "$one_of" for entry in entries):
            problem = "$one_of takes whole alternatives, as in `expect: {$one_of: [[CALL, CALL], [CALL]]}`."
            self._refuse(place, problem)
        with_results = [
            read_call(entry, "expect", (*place, position), self._refuse) for position, entry in enumerate(entries)
        ]
        calls = tuple(CallPattern(call.name, call.arguments) for call in with_results)
        sample = tuple(
            checked_sample(call, self._tools, (*place, position), self._refuse) for position, call in enumerate(calls)
        )
        if sample == calls:  # the calls have no matchers, and are their own sample
            sample = ()
        return Alternative(calls, results=self._results(with_results, place), sample=sample)

    def _alternatives(self) -> list[Alternative]:
        """Read `expect`, which is one alternative or a `$one_of` of several."""
        expect = [] if self._written.expect is UNSET else self._written.expect
        place = (*self._place, "expect")
        if not (isinstance(expect, dict) and "$one_of" in expect):
            return [self._alternative(expect, place)]
        options = expect["$one_of"]
        if len(expect) > 1 or not isinstance(options, list) or not 0 < len(options) <= _MOST_ALTERNATIVES:
            self._refuse(place, f"$one_of must stand alone, with a list of 1 to {_MOST_ALTERNATIVES} alternatives.")
        return [self._alternative(option, (*place, "$one_of", position)) for position, option in enumerate(options)]

    def read(self) -> ExpectedStep:
        """Read the expected step. `says` and `says_not` apply to its alternatives that are replies in words."""
        says, says_not = read_words_of_step(self._written, self._place, self._refuse)
        alternatives = self._alternatives()
        if (says or says_not) and all(alternative.wants_calls for alternative in alternatives):
            field = "says" if says else "says_not"
            problem = f"`{field}` is for a reply in words. Put it in its own entry of `steps`, with `expect: []`."
            self._refuse((*self._place, field), problem)
        if self._written.user is not None and not str(self._written.user).strip():
            self._refuse((*self._place, "user"), "`user` is empty. Write the request.")
        for position, alternative in enumerate(alternatives):
            if not alternative.wants_calls:
                alternatives[position] = replace(alternative, says=says, says_not=says_not)
        return ExpectedStep(tuple(alternatives))


def _check_can_go_on(step: ExpectedStep, place: Place, refuse: Refuse, *, user_follows: bool, is_live: bool) -> None:
    """Refuse an expected step, other than the case's last, after which the model could not go on."""
    calling = [alternative for alternative in step.alternatives if alternative.wants_calls]
    if len(calling) < len(step.alternatives) and not user_follows:
        refuse(place, "a reply in words ends the turn. Give the next expected step the `user` message that follows.")
    if not is_live and not all(alternative.results for alternative in calling):
        refuse(place, "this expected step needs `results`, or a `result` on each call, for the model to go on from.")


def _most_calls_in(step: ExpectedStep) -> int:
    return max(1 if alternative.any_call else len(alternative.calls) for alternative in step.alternatives)


def _read_listed_steps(written: list[WrittenStep], tools: Tools, refuse: Refuse, *, is_live: bool) -> ExpectedTurns:
    """Read `steps` and split them into turns. Each entry with a `user`, after the first, opens a new one."""
    steps = [_StepReader(step, tools, ("steps", position), refuse).read() for position, step in enumerate(written)]
    turns = [[steps[0]]]
    follow_ups = []
    for position in range(1, len(steps)):
        previous = steps[position - 1]
        user = written[position].user
        _check_can_go_on(previous, ("steps", position - 1), refuse, user_follows=user is not None, is_live=is_live)
        if user is not None:
            # The model answers in words before the user speaks again, whether or not the case says so.
            if any(alternative.wants_calls for alternative in previous.alternatives):
                turns[-1].append(_ANY_WORDS)
            turns.append([])
            follow_ups.append(str(user))
        turns[-1].append(steps[position])
    if sum(map(_most_calls_in, steps)) > MAX_CALLS:
        refuse((), f"this case is over the limit of {MAX_CALLS} calls. Split it.")
    return ExpectedTurns(tuple(map(tuple, turns)), tuple(follow_ups))


def read_steps(case: WrittenCase, tools: Tools, refuse: Refuse, *, is_live: bool) -> ExpectedTurns:
    """Read the expected steps of each turn of a case. One with no `expect` or `steps` gets NO_EXPECTATION.

    If the file `is_live`, an expected step needs no results, since the tools give them.
    """
    is_one_step = case.expect is not UNSET or case.says is not None
    if case.steps is not None:
        if is_one_step or case.results is not None:
            refuse(("steps",), "a case with `steps` has its `expect`, `results` and `says` inside them.")
        return _read_listed_steps(case.steps, tools, refuse, is_live=is_live)
    if is_one_step:
        step = _StepReader(case.as_one_step(), tools, (), refuse).read()
        return ExpectedTurns(turns=((step,),))
    if case.must_pass or case.results is not None or case.allow:
        refuse((), "this case needs `expect`. Write `expect: []` if no call is needed.")
    return ExpectedTurns(NO_EXPECTATION)
