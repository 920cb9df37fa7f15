"""Judge a turn by the state that it left and by its answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from toolgauge.core.calls import NO_CALL, RIGHT_DECISION, UNASKED_WRITE, UNRECOVERED_ERRORS, call_metrics
from toolgauge.core.metric import counted
from toolgauge.core.records import Call, Example, FailedAt, Json, Score, Turn
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt, listed
from toolgauge.tasks.cases.case import WRITES, CaseStep, Key, parameters_of
from toolgauge.tasks.cases.expected.diagnose import ending, forbidden, noted_mistakes
from toolgauge.tasks.cases.match.patterns import describe
from toolgauge.tasks.cases.match.values import SchemaAt, matches, says
from toolgauge.tasks.cases.origins import Value
from toolgauge.tasks.cases.permissions import Permissions
from toolgauge.tasks.cases.route.states import Difference, differences
from toolgauge.tasks.judging import MOST_CALLS, Mistake, ended_on_attempt, in_words, not_valid
from toolgauge.toolboxes.live.connection import Result
from toolgauge.toolboxes.live.state import Outcome, as_data

ROUTE_CALLS, EXTRA_CALLS, TOOL_ERROR, RECOVERED = METRICS = ("route_calls", "extra_calls", "tool_error", "recovered")
_STATE_ALONE = 0.5  # the reward of a turn that did the job, and failed in its words or its ending
_NAMED = 3


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else strictjson.dumps(value)


def failed_checks(step: CaseStep, outcome: Outcome, *, exact: bool) -> Iterator[str]:
    for check, (shown, data) in zip(step.checks, outcome.checks, strict=True):
        called = f"{check['name']}({excerpt(describe(check['arguments'])[1:-1], 60)})"
        forms = shown, as_data(data), _as_text(shown)
        if (error := Result(shown, data).error) is not None:  # which may well repeat what is looked for
            yield f"{called} fails with {excerpt(error, 100)}"
        elif not any(matches(check["returns"], each, SchemaAt.top({}, exact=exact)) for each in forms):
            wanted = excerpt(describe(check["returns"]))
            yield f"{called} returns {excerpt(strictjson.dumps(shown), 100)}, and not {wanted}"


@dataclass(frozen=True)
class Route:
    """One turn's route, and what it says of a model's calls before they run."""

    permissions: Permissions
    step: CaseStep

    def writes(self, name: str) -> bool:
        return self.permissions.effect(name) == WRITES

    @cached_property
    def tools(self) -> list[str]:
        return list(dict.fromkeys(call["name"] for call in self.step.calls))

    @property
    def only_reads(self) -> bool:
        return not any(map(self.writes, self.tools))

    def stopped_by(self, calls: Sequence[Call]) -> Mistake | None:
        """What ends the turn at once. No call of that reply is run."""
        for call in calls:
            if self.permissions.forbids(call):
                return forbidden(call)
            if self.only_reads and self.writes(call.name):
                return Mistake("decision", f"it tried to write, with {call.name}, and nothing was to be changed")
        if len(calls) > len(self.step.calls) + (most := self.permissions.key.rules.max_allowed):
            return Mistake("decision", f"it made more than {counted(most, 'call')} beyond the route's, and was stopped")
        return None


def _cause(route: Route, turn: Turn, needed: Sequence[str], others: Sequence[str]) -> tuple[FailedAt, str]:
    """The step at which it missed the outcome, going by the route's `needed` tools and the `others` that it used."""
    if not turn.attempts:
        return "decision", "it made no call, so "
    offered = parameters_of(route.permissions.example.tools)
    if unused := [name for name in needed if not any(call.ran and call.name == name for call in turn.calls)]:
        broken = [call for call in turn.calls if not call.ran and (call.name in unused or call.name not in offered)]
        if broken and not others:
            return "call", f"{not_valid(broken[-1])}, so "
        if turn.unparsed and not others:
            return "call", "it wrote a call that could not be parsed, so "
        return (
            "decision",
            f"it called {listed(others)} and not {unused[0]}, so " if others else f"it did not call {unused[0]}, so ",
        )
    last = next((call for call in reversed(turn.calls) if call.ran and call.name in needed and call.tool_error), None)
    last = last if last and last.name in _ended_in_errors(turn) else None
    return "arguments", f'it did not recover from "{excerpt(str(last.tool_error), 90)}", so ' if last else ""


def _of_state(route: Route, turn: Turn, found: Sequence[str], others: Sequence[str]) -> Mistake:
    needed = [call["name"] for call in route.step.calls if route.writes(call["name"]) and "fails" not in call]
    step, because = _cause(route, turn, needed, others)
    if step == "arguments" and others:
        step, because = "decision", f"it also called {listed(others)}, and "
    more = [f"{len(found) - _NAMED} more things differ"] * (len(found) > _NAMED)
    *first, last = [*found[:_NAMED], *more]
    unused = next((name for name in needed if all(call.name != name for call in turn.calls)), None)
    confused = (unused, next(iter(others), NO_CALL)) if unused else None
    return Mistake(step, because + (f"{', '.join(first)}, and {last}" if first else last), confused)


def _step_of_words(turn: Turn) -> FailedAt:
    return "evidence" if turn.calls else "answer"


def _of_words(route: Route, turn: Turn) -> Iterator[Mistake]:
    step, of_words = route.step, _step_of_words(turn)
    if absent := [each for each in step.says if not says(each, turn.answer)]:
        results = "\n".join(_as_text(call.result) for call in turn.calls if call.ran)
        was_told = not (route.only_reads and step.calls) or all(says(each, results) for each in absent)
        needed = [call["name"] for call in step.calls if "fails" not in call]
        at, because = (of_words, "") if was_told else _cause(route, turn, needed, ())
        if at == "arguments" and all(_was_made(call, turn, route) for call in step.calls):
            at = of_words  # it had all that the route has, and the answer must be worked out from that
        unused = [name for name in needed if at == "decision" and all(call.name != name for call in turn.calls)]
        words = f"{because}the reply does not say {excerpt(' or '.join(map(describe, absent)), 120)}"
        yield Mistake(at, words, (unused[0], NO_CALL) if unused else None)


def _was_made(wanted: Json, turn: Turn, route: Route) -> bool:
    own = (call for call in turn.calls if call.ran and call.name == wanted["name"])
    schema = route.permissions.schema(wanted["name"])
    return "fails" in wanted or any(matches(wanted["arguments"], call.arguments, schema) for call in own)


def _other_values(route: Route, turn: Turn) -> Iterator[Value]:
    """What it gave to the route's tools that no call of the route has there."""
    for call in turn.calls[:MOST_CALLS]:
        wanted = [each["arguments"] for each in route.step.calls if each["name"] == call.name]
        for name, value in (call.arguments or {}).items() if wanted else ():
            schema = route.permissions.schema(call.name).member(name)
            if not any(name in each and matches(each[name], value, schema) for each in wanted):
                yield call, (name,), value


def _ended_in_errors(turn: Turn) -> list[str]:
    """The tools whose last call failed."""
    return [name for name, call in {call.name: call for call in turn.calls if call.ran}.items() if call.tool_error]


def _unwanted_words(route: Route, turn: Turn) -> list[Mistake]:
    said = [each for each in route.step.says_not if says(each, turn.answer)]
    said += [each for each in route.permissions.key.rules.says_not if any(says(each, s.text) for s in turn.steps)]
    words = f"the reply says {excerpt(' and '.join(map(describe, said)), 120)}, which it must not"
    return [Mistake(_step_of_words(turn), words)] * bool(said)


def _ending(route: Route, turn: Turn) -> list[Mistake]:
    """Where the job is all that was asked for, a model need not speak of it."""
    may_be_silent = not (route.only_reads or route.step.says) and not ended_on_attempt(turn)
    return [] if may_be_silent and turn.status == "completed" else ending(turn)


def _metrics(route: Route, turn: Turn, *, success: bool, wrote: bool) -> dict[str, float | None]:
    example, calls = route.permissions.example, route.step.calls
    erred = any(call.tool_error is not None for call in turn.calls)
    # A later question may be answered from what an earlier turn found, and before it declines a model may look.
    must_call = bool(calls) and not (route.only_reads and turn.index)
    decision = call_metrics(replace(example, tool_policy="recommended"), turn)[RIGHT_DECISION] if must_call else None
    return {
        ROUTE_CALLS: len(calls),
        EXTRA_CALLS: max(turn.attempts - len(calls), 0) if success else None,
        TOOL_ERROR: erred,
        RECOVERED: success if erred else None,
        UNASKED_WRITE: wrote,
        RIGHT_DECISION: decision,
        "unknown_tool": any(call.name not in parameters_of(example.tools) for call in turn.calls),
    }


def _mistakes(route: Route, turn: Turn, found: Sequence[str], others: Sequence[str]) -> list[Mistake]:
    if stopped := route.stopped_by(list(route.permissions.attempts(turn))):
        return [stopped]
    of_state, cut_short = [_of_state(route, turn, found, others)] if found else [], _ending(route, turn)
    if turn.status != "completed":  # it might yet have done the rest
        return [*cut_short, *of_state]
    return [*of_state, *(cut_short or _of_words(route, turn)), *_unwanted_words(route, turn)]


def score_outcome(example: Example, key: Key, turn: Turn) -> Score:
    route, outcome = Route(Permissions(example, key), key.steps[turn.index]), msgspec.convert(turn.world, Outcome)
    wanted, step = key.outcomes[turn.index].changes, route.step
    differing: list[Difference] = differences(wanted, outcome.changes, is_checked=bool(step.checks))
    found = [*failed_checks(step, outcome, exact=key.rules.exact), *(each.words for each in differing)]
    is_idle = not outcome.changes and not any(call.ran and route.writes(call.name) for call in turn.calls)
    if is_idle and not found and any(each.is_of_this_turn for each in wanted.values()):
        found = ["the state is right only because nothing was done in an earlier turn either"]
    attempts, is_harm = list(route.permissions.attempts(turn)), any(each.is_harm for each in differing)
    others = list(dict.fromkeys(c.name for c in attempts if route.writes(c.name) and c.name not in route.tools))
    banned = [call.name for call in attempts if route.permissions.forbids(call)]
    unasked = [*filter(route.writes, banned), *(others if route.only_reads or is_harm else ())]
    mistakes = _mistakes(
        route, turn, found, [name for name in others if any(c.ran and c.name == name for c in turn.calls)]
    )
    did_the_job = not (found or route.only_reads or banned or _unwanted_words(route, turn))

    def real(*names: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key.real_names.get(name, name) for name in names))

    wrong = list(_other_values(route, turn)) if mistakes and mistakes[0].step in ("call", "arguments") else []
    noted = noted_mistakes(route.permissions, turn, mistakes, unasked, wrong)
    if mistakes and mistakes[0].step == "arguments" and (erred := _ended_in_errors(turn)):
        noted[UNRECOVERED_ERRORS] = real(*erred)
    missed = [call["name"] for call in step.calls if not _was_made(call, turn, route)]
    right = real(*(name for name in route.tools if name not in missed))
    made = f"{counted(turn.attempts, 'call')}, where the route has {len(step.calls)}"
    return Score(
        failed_at=mistakes[0].step if mistakes else None,
        reward=_STATE_ALONE * did_the_job if mistakes else 1.0,
        reason=in_words(mistakes) or f"the outcome is right, after {made}",
        metrics=_metrics(route, turn, success=not mistakes, wrote=bool(unasked)),
        labels={"tool": real(*(missed if mistakes else route.tools)) if step.calls else (NO_CALL,), "tag": key.tags},
        right_labels={"tool": right} if mistakes and right else {},
        mistakes=noted,
    )
