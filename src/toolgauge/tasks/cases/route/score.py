"""Judge a turn by the state that it left and by its answer.

The state and the words decide the verdict. The route's calls count only where the state cannot show what they do.
Otherwise they serve to say at which step a failed turn went wrong.

An unseen write is a call that may have written, and whose effect the state does not show, such as sending a message.
"""

from collections.abc import Sequence
from functools import cached_property

import msgspec
from msgspec.structs import replace

from toolgauge.core.calls import FORBIDDEN_CALL, RIGHT_DECISION, UNASKED_WRITE, call_metrics
from toolgauge.core.metric import counted
from toolgauge.core.mistakes import NO_CALL, Kind, Mistake, reason_for
from toolgauge.core.records import Call, Example, Score, Turn
from toolgauge.io.console import excerpt
from toolgauge.tasks import judging
from toolgauge.tasks.cases import metrics, scoring
from toolgauge.tasks.cases.case import RouteCall
from toolgauge.tasks.cases.key import RouteKey
from toolgauge.tasks.cases.match.patterns import describe
from toolgauge.tasks.cases.match.values import Difference, matches
from toolgauge.tasks.cases.match.wording import as_mistake
from toolgauge.tasks.cases.origins import GivenValue, all_arguments, origins_of
from toolgauge.tasks.cases.permissions import Permissions, attempted_calls
from toolgauge.tasks.cases.route.checks import as_text, failed_checks
from toolgauge.tasks.cases.route.limits import only_reads, reason_to_stop
from toolgauge.tasks.cases.route.new_rows import new_row_differences
from toolgauge.tasks.cases.route.states import StateDifference, state_differences
from toolgauge.tasks.pairing import best_pairs
from toolgauge.toolboxes.live.state import MadeCall, Outcome

_REWARD_FOR_THE_STATE_ALONE = 0.5  # of a turn that did the job, and failed in its words or its ending


def _unrecovered_error(call: Call) -> Mistake:
    return Mistake(Kind.UNRECOVERED_ERROR, "arguments", call.name, detail=excerpt(str(call.tool_error), 90))


def _shown(call: MadeCall) -> str:
    return f"{call.name}({excerpt(judging.as_shown(call.arguments), 100)})"


class _RouteTurn:
    """Compares one turn of the model with its route."""

    def __init__(self, example: Example, key: RouteKey, turn: Turn) -> None:
        self.example = example
        self.key = key
        self.turn = turn
        self.route = key.routes[turn.index]
        self.permissions = Permissions(example, key)
        self.route_tools = list(dict.fromkeys(call.name for call in self.route.calls))
        self.route_only_reads = only_reads(self.route, self.permissions)
        self.attempted_calls = attempted_calls(turn)
        self.valid_calls = [call for call in turn.calls if call.ran]
        self._calls_that_worked = [call for call in self.valid_calls if not call.tool_error]
        self._model_outcome = msgspec.convert(turn.world, Outcome)
        self._route_outcome = key.outcomes[turn.index]
        self._route_changes = self._route_outcome.changes
        route_changes_state = any(part.changed_this_turn for part in self._route_changes.values())
        self.route_changes_something = route_changes_state or bool(self._route_outcome.unseen_writes)

    # The state

    @cached_property
    def _state_differences(self) -> list[StateDifference]:
        """How the model's state differs from the route's. Under a `check`, its new rows are compared last."""
        model_changes = self._model_outcome.changes
        differences = state_differences(self._route_changes, model_changes, has_checks=bool(self.route.checks))
        if differences or not self.route.checks:
            return differences
        arguments_so_far = []
        for route in self.key.routes[: self.turn.index + 1]:
            arguments_so_far += [call.arguments for call in route.calls]
        return new_row_differences(self._route_changes, model_changes, arguments_so_far)

    def _offered_name(self, tool: str) -> str:
        """Return the name under which the model was offered the tool with this real name."""
        for offered_name, real_name in self.key.real_names.items():
            if real_name == tool:
                return offered_name
        return tool

    def _unpaired_calls(self, calls: Sequence[MadeCall], others: Sequence[MadeCall]) -> list[MadeCall]:
        """The calls that are left once each of the others has been paired with an equal one."""

        def are_equal(position: int, other: int) -> bool:
            call = calls[position]
            schema = self.permissions.schema(self._offered_name(call.name))
            return call.name == others[other].name and matches(others[other].arguments, call.arguments, schema)

        paired = best_pairs(len(calls), len(others), are_equal).values()
        return [call for position, call in enumerate(calls) if position not in paired]

    @cached_property
    def _extra_unseen_writes(self) -> list[MadeCall]:
        """The model's unseen writes that the route does not make.

        A call that changed nothing is harmless only if its tool is known to show its effects in the state.
        """
        extra = self._unpaired_calls(self._model_outcome.unseen_writes, self._route_outcome.unseen_writes)
        tools_with_visible_effects = {*self._route_outcome.seen_tools, *self._model_outcome.seen_tools}
        return [call for call in extra if call.name not in tools_with_visible_effects]

    @cached_property
    def refused_writes(self) -> list[MadeCall]:
        """The model's calls that tried to write outside the workspace, except those that the route makes too."""
        return self._unpaired_calls(self._model_outcome.refused_writes, self._route_outcome.refused_writes)

    @property
    def _wrong_unseen_writes(self) -> list[str]:
        """A sentence for each write that was refused, and each unseen write that is missing or extra.

        The state cannot judge these, so they are compared with the route's own calls.
        """
        real_names = self.key.real_names
        made = [
            MadeCall(real_names.get(call.name, call.name), call.arguments or {}) for call in self._calls_that_worked
        ]
        missing = self._unpaired_calls(self._route_outcome.unseen_writes, made)
        return [
            *(f"{_shown(call)} tried to write outside the workspace" for call in self.refused_writes),
            *(f"{_shown(call)} is due, and was not made" for call in missing),
            *(f"{_shown(call)} is not on the route, and may have had an effect" for call in self._extra_unseen_writes),
        ]

    @cached_property
    def wrong_state(self) -> list[str]:
        """A sentence for each way in which the state is wrong."""
        failed = failed_checks(self.route, self._model_outcome, exact=self.key.rules.exact)
        differences = self._state_differences
        has_vague_failure = any(not check.names_a_value for check in failed)
        if has_vague_failure and not differences:  # a strict comparison can then say which value is wrong
            differences = state_differences(self._route_changes, self._model_outcome.changes, has_checks=False)
        sentences = [check.words for check in failed]
        sentences += [difference.words for difference in differences]
        sentences += self._wrong_unseen_writes
        # A route may undo what an earlier turn did. A model that did neither has the same state, and must not pass.
        has_written = any(self.permissions.writes(call.name) for call in self.valid_calls)
        has_done_nothing = not self._model_outcome.changes and not has_written
        if not sentences and has_done_nothing and self.route_changes_something:
            return ["the state is right only because nothing was done in an earlier turn either"]
        return sentences

    def _writes_off_the_route(self, calls: Sequence[Call]) -> list[Call]:
        """Return those of the calls that go to a tool which writes and which the route does not use."""
        return [call for call in calls if self.permissions.writes(call.name) and call.name not in self.route_tools]

    @cached_property
    def forbidden_attempts(self) -> list[Call]:
        """The attempted calls that `never` forbids."""
        return [call for call in self.attempted_calls if self.permissions.forbids(call)]

    @cached_property
    def unasked_writes(self) -> list[Call]:
        """The attempts to write that count as unasked.

        A forbidden one always does. A tool that is not on the route may do the job too, so it counts only where harm
        was done, or where nothing was to change.
        """
        writes = [call for call in self.forbidden_attempts if self.permissions.writes(call.name)]
        did_harm = self._extra_unseen_writes or any(difference.is_harm for difference in self._state_differences)
        if self.route_only_reads or did_harm or self.refused_writes:
            writes += self._writes_off_the_route(self.attempted_calls)
        return writes

    # The step at which it went wrong

    def has_made(self, expected: RouteCall) -> bool:
        """Whether the model made this call of the route. One that is meant to fail need not be made."""
        schema = self.permissions.schema(expected.name)
        to_that_tool = (call for call in self.valid_calls if call.name == expected.name)
        return expected.fails or any(matches(expected.arguments, call.arguments, schema) for call in to_that_tool)

    @cached_property
    def _calls_that_ended_in_errors(self) -> list[Call]:
        """The last call to each tool, where that got an error."""
        last_calls = {call.name: call for call in self.valid_calls}
        return [call for call in last_calls.values() if call.tool_error]

    def _cause_other_than_arguments(
        self, needed_tools: Sequence[str], other_writes: Sequence[Call] = ()
    ) -> Mistake | None:
        """Return the mistake in the calls that explains a failed turn, or None if only arguments can."""
        if not self.turn.attempts:
            first_needed = needed_tools[0] if needed_tools else ""
            return judging.missing_call(first_needed)
        used_tools = {call.name for call in self.valid_calls}
        unused_tools = [tool for tool in needed_tools if tool not in used_tools]
        if other_writes and unused_tools:
            return judging.about_call(Kind.WRONG_TOOL, other_writes[0], expected_tool=unused_tools[0])
        if other_writes:
            return judging.about_call(Kind.EXTRA_CALL, other_writes[0])
        if unused_tools:
            return judging.why_not_called(self.turn, unused_tools, self.turn.calls)
        failed = [call for call in self.valid_calls if call.name in needed_tools and call.tool_error]
        if failed and failed[-1] in self._calls_that_ended_in_errors:
            return _unrecovered_error(failed[-1])
        return None

    def _mistakes_in_state(self) -> list[Mistake]:
        """Return a mistake for each way in which the state is wrong, after their cause if the calls show one."""
        if not self.wrong_state:
            return []
        needed_tools = [call.name for call in self.route.calls if self.permissions.writes(call.name) and not call.fails]
        cause = self._cause_other_than_arguments(needed_tools, self._writes_off_the_route(self.valid_calls))
        if cause is None:
            return [judging.wrong_outcome("arguments", words) for words in self.wrong_state]
        return [cause, *(judging.wrong_outcome(cause.step, words) for words in self.wrong_state)]

    # The words

    def _missing_words(self) -> list[Mistake]:
        """Return the mistakes of an answer that lacks a phrase of `says`.

        Where the phrase had to come from a read, and no result held it, the mistake lies in the calls.
        """
        missing = scoring.phrases_missing(self.route.says, self.turn.answer)
        if not missing:
            return []
        in_the_reply = scoring.missing_words(missing, scoring.step_of_words(has_called=bool(self.turn.calls)))
        is_a_lookup = self.route_only_reads and bool(self.route.calls)
        results = "\n".join(as_text(call.result) for call in self.valid_calls)
        if not is_a_lookup or not scoring.phrases_missing(missing, results):
            return [in_the_reply]
        cause = self._cause_other_than_arguments([call.name for call in self.route.calls if not call.fails])
        step = cause.step if cause else "arguments"
        if step == "arguments" and all(map(self.has_made, self.route.calls)):
            return [in_the_reply]  # it had all that the route has, and the answer must be worked out from that
        if cause is None:
            return [scoring.missing_words(missing, step)]
        return [cause, scoring.missing_words(missing, step)]

    def _guessed_words(self) -> list[Mistake]:
        """Return the mistakes of an answer that is right, but that came from no result.

        This applies where the route changes nothing, since a lucky guess would otherwise pass.
        """
        if self.route_changes_something or not self.route.calls:
            return []
        unread = [
            self.route.says[position]
            for position in self._route_outcome.phrases_read
            if position not in self._model_outcome.phrases_read
        ]
        if unread:
            words = f"no result held {excerpt(describe(unread[0]))}, so the answer is a guess"
        elif self._model_outcome.made_no_call:
            words = "it looked nothing up, so the answer is a guess"
        else:
            return []
        cause = self._cause_other_than_arguments(self.route_tools)
        if cause is None:
            return [judging.wrong_outcome("arguments", words)]
        return [cause, judging.wrong_outcome(cause.step, words)]

    @cached_property
    def unwanted_words(self) -> list[Mistake]:
        """The mistake of saying a phrase that the turn's or the case's `says_not` forbids, if it was made."""
        phrases = scoring.phrases_said(self.route.says_not, [self.turn.answer])
        phrases += scoring.phrases_said(self.key.rules.says_not, [reply.text for reply in self.turn.steps])
        return scoring.unwanted_words(phrases, scoring.step_of_words(has_called=bool(self.turn.calls)))

    def _ending_mistakes(self) -> list[Mistake]:
        """Return what kept the turn from ending in words.

        Where the route writes and the case expects no phrase, the model may end in silence.
        """
        may_be_silent = not self.route_only_reads and not self.route.says
        ended_normally = self.turn.status == "completed" and not judging.ended_on_attempt(self.turn)
        if may_be_silent and ended_normally:
            return []
        return scoring.ending_mistakes(self.turn)

    # All together

    def mistakes(self) -> list[Mistake]:
        """Return all of the turn's mistakes, with the one that decides its step first. It passes if there are none."""
        if stopped := reason_to_stop(self.route, self.permissions, self.attempted_calls):
            return [stopped]
        ending = self._ending_mistakes()
        if self.turn.status != "completed":  # the cut comes first, since the model might yet have done the rest
            return [*ending, *self._mistakes_in_state()]
        in_the_answer = ending or self._missing_words() or self._guessed_words()
        return [*self._mistakes_in_state(), *in_the_answer, *self.unwanted_words]

    def _values_off_the_route(self) -> list[tuple[Call, Difference]]:
        """Find the arguments, in calls to the route's tools, whose values no call of the route has."""
        wrong_values = []
        for call in self.turn.calls[: judging.MOST_CALLS]:
            on_route = [expected.arguments for expected in self.route.calls if expected.name == call.name]
            if not on_route:
                continue
            for name, value in (call.arguments or {}).items():
                schema = self.permissions.schema(call.name).member(name)
                route_values = [arguments[name] for arguments in on_route if name in arguments]
                # A `check` leaves values free, so only one that the verdict shows is to blame.
                may_be_free = self.route.checks and not any(str(value) in words for words in self.wrong_state)
                if not may_be_free and not any(matches(expected, value, schema) for expected in route_values):
                    expected = route_values[-1] if route_values else judging.ABSENT
                    wrong_values.append((call, Difference((name,), expected, value, schema)))
        return wrong_values

    def observations(self, mistakes: Sequence[Mistake]) -> list[Mistake]:
        """Return what else reports count of this turn. None of it changes the verdict."""
        observations = [scoring.unasked_write(call.name) for call in self.unasked_writes]
        if not mistakes:
            return observations
        first = mistakes[0]
        suspects = []
        if first.step in ("call", "arguments"):
            for call, difference in self._values_off_the_route():
                observation = as_mistake(call, difference)
                observations.append(observation)
                if observation.kind is Kind.WRONG_VALUE:
                    suspects.append(GivenValue(call, difference.place, difference.value))
        if first.step == "arguments":
            observations += map(_unrecovered_error, self._calls_that_ended_in_errors)
        if first.kind is Kind.WRONG_TOOL:
            suspects += map(all_arguments, self._writes_off_the_route(self.valid_calls))
        observations += origins_of(self.example, self.key, self.turn, suspects)
        observations += scoring.unknown_tools(self.turn)
        return observations

    def metrics(self, *, success: bool) -> dict[str, float | None]:
        """Return the turn's metrics. One that does not apply is None."""
        turn = self.turn
        got_an_error = any(call.tool_error is not None for call in turn.calls)
        # A later question may be answered from what an earlier turn found, and before it declines a model may look.
        may_know_already = self.route_only_reads and turn.index > 0
        right_decision = None
        if self.route.calls and not may_know_already:
            right_decision = call_metrics(replace(self.example, tool_policy="recommended"), turn)[RIGHT_DECISION]
        return {
            metrics.ROUTE_CALLS: len(self.route.calls),
            metrics.EXTRA_CALLS: max(turn.attempts - len(self.route.calls), 0) if success else None,
            metrics.TOOL_ERROR: got_an_error,
            metrics.RECOVERED: success if got_an_error else None,
            UNASKED_WRITE: bool(self.unasked_writes),
            FORBIDDEN_CALL: bool(self.forbidden_attempts) if self.permissions.rules.never else None,
            RIGHT_DECISION: right_decision,
            metrics.UNKNOWN_TOOL: any(call.name not in self.permissions.offered for call in turn.calls),
        }


def score_route(example: Example, key: RouteKey, turn: Turn) -> Score:
    """Score one turn of a case on live tools. A failed turn earns half if it did the job and broke no rule."""
    judged = _RouteTurn(example, key, turn)
    route = judged.route
    mistakes = judged.mistakes()
    broke_a_rule = bool(judged.forbidden_attempts or judged.unwanted_words)
    did_the_job = judged.route_changes_something and not judged.wrong_state
    earns_partial_reward = did_the_job and not broke_a_rule
    if mistakes:
        reason = reason_for(mistakes)
    else:
        calls_made = counted(turn.attempts, "call")
        reason = f"the outcome is right, after {calls_made}, where the route has {len(route.calls)}"
    score = judging.to_score(
        mistakes,
        partial_reward=_REWARD_FOR_THE_STATE_ALONE if earns_partial_reward else 0.0,
        reason=reason,
        metrics=judged.metrics(success=not mistakes),
        observations=judged.observations(mistakes),
        real_names=key.real_names,
    )
    if not route.calls:
        return scoring.with_labels(score, key, missed_tools=[NO_CALL], right_tools=[])
    missed = [call.name for call in route.calls if not judged.has_made(call)] if mistakes else []
    return scoring.with_labels(score, key, missed_tools=missed, right_tools=judged.route_tools)
