"""Why a turn left every right route, told against the route that it came nearest to."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from toolgauge.core.calls import (
    CONFUSED_TOOLS,
    IN_PLACE_OF,
    UNASKED_WRITES,
    UNKNOWN_TOOLS,
    WRONG_ARGUMENTS,
    whole_steps,
)
from toolgauge.core.records import Call, FailedAt, Json, Turn
from toolgauge.io.console import excerpt
from toolgauge.tasks import judging
from toolgauge.tasks.cases.case import parameters_of
from toolgauge.tasks.cases.expected.matcher import Position, Walk
from toolgauge.tasks.cases.match.patterns import describe, members
from toolgauge.tasks.cases.match.values import Difference, assign, differences, says
from toolgauge.tasks.cases.origins import Value, argument_path, origins
from toolgauge.tasks.cases.permissions import Permissions
from toolgauge.tasks.judging import MOST_CALLS, UNREADABLE, Mistake, not_valid, unmatched


@dataclass(frozen=True)
class Verdict:
    mistakes: Sequence[Mistake] = ()
    credit: float = 0.0  # for the step that failed
    done: int = 0  # how many steps were complete before it
    right: tuple[str, ...] = ()  # the tools of the expected calls that it made
    missed: tuple[str, ...] = ()  # and of those that were due, and that it did not make


def ending(turn: Turn) -> list[Mistake]:
    """What kept the turn from ending in words, if anything."""
    if turn.status in ("truncated", "turn_limit"):
        step, words = judging.ending_failure(turn) or ("truncated", "")
        return [Mistake(step, words)]
    if judging.ended_on_attempt(turn):
        return [Mistake("call", UNREADABLE, credit=0.05)]
    return [] if turn.answer.strip() else [Mistake("format", "the reply is empty")]


def noted_mistakes(
    permissions: Permissions, turn: Turn, mistakes: Sequence[Mistake], writes: Iterable[str], wrong: Sequence[Value]
) -> dict[str, tuple[str, ...]]:
    """What reports count, by the tools' real names. `wrong` are the values that are not the expected ones."""

    def real(name: str) -> str:
        return permissions.key.real_names.get(name, name)

    offered = parameters_of(permissions.example.tools)
    unknown = [excerpt(call.name, 60) for call in turn.calls[:MOST_CALLS] if call.name and call.name not in offered]
    arguments = [each.argument for each in mistakes if each.argument]
    arguments = arguments or list(dict.fromkeys((call.name, argument_path(place)) for call, place, _ in wrong))
    found = {
        CONFUSED_TOOLS: tuple(IN_PLACE_OF.join(map(real, each.confused)) for each in mistakes if each.confused),
        WRONG_ARGUMENTS: tuple(real(tool) + path for tool, path in arguments),
        UNASKED_WRITES: tuple(dict.fromkeys(map(real, writes))),
    }
    if mistakes:
        found |= {UNKNOWN_TOOLS: tuple(dict.fromkeys(unknown)), **origins(permissions, turn, wrong)}
    return {kind: values for kind, values in found.items() if values}


def _step_of_words(walk: Walk) -> FailedAt:
    return "evidence" if walk.calls else "answer"


def unwanted_words(walk: Walk, unwanted: Sequence[object], texts: Sequence[str]) -> list[Mistake]:
    said = [describe(each) for each in unwanted if any(says(each, text) for text in texts)]
    words = f"the reply says {excerpt(' and '.join(said), 120)}, which it must not"
    return [Mistake(_step_of_words(walk), words)] * bool(said)


def _of_words(walk: Walk, turn: Turn, position: Position) -> Verdict:
    route = position.route
    if turn.status == "unparsable" or (turn.steps and (turn.steps[-1].unparsed or turn.steps[-1].calls)):
        return Verdict([Mistake("decision", "it tried to call a tool, and a reply in words was expected")])
    if mistakes := ending(turn) or unwanted_words(walk, route.says_not, [turn.answer]):
        return Verdict(mistakes)
    if absent := [describe(each) for each in route.says if not says(each, turn.answer)]:
        words = f"the reply does not say {excerpt(' or '.join(absent), 120)}"
        return Verdict([Mistake(_step_of_words(walk), words)], 1 - len(absent) / len(route.says) / 2)
    return Verdict()


def _path(difference: Difference) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in difference.place)


def _wrong_arguments(call: Call, wanted: Json, found: Sequence[Difference]) -> list[Mistake]:
    step: FailedAt = "arguments" if call.ran else "call"
    if not found:
        return [Mistake(step, not_valid(call), credit=0.4)]
    wrong = {each.place[:1] for each in found}
    right = 1 - len(wrong) / len(wrong | {(name,) for name in members(wanted["arguments"])})
    credit = 0.2 + 0.4 * call.ran + 0.2 * right
    return [
        Mistake(
            step,
            f"{call.name}{excerpt(_path(each), 60)}: {each}",
            argument=(call.name, argument_path(each.place)),
            value=(call, each.place, each.value),
            credit=credit if each is found[0] else 0,
        )
        for each in found[:MOST_CALLS]
    ]


def _differing(walk: Walk, call: Call, wanted: Json) -> list[Difference]:
    schema = walk.permissions.schema(call.name)
    return [] if call.arguments is None else list(differences(wanted["arguments"], call.arguments, schema))


def forbidden(call: Call) -> Mistake:
    return Mistake("decision", f"it called {call.name}({excerpt(call.raw, 60)}), which the case never allows")


def _against_the_rules(walk: Walk, turn: Turn, missed: Sequence[str]) -> list[Mistake]:
    """What is wrong with the call that ended the turn, whichever calls were expected."""
    if (call := walk.wrong) is None or whole_steps(turn)[-1].unparsed:
        return []
    if walk.permissions.forbids(call):
        return [forbidden(call)]
    if not walk.permissions.allows(call):
        return []
    if not call.ran:
        return [] if call.name in missed else [Mistake("call", not_valid(call))]
    return [Mistake("decision", f"it made more than the {walk.key.rules.max_allowed} further calls that are allowed")]


def _of_calls(walk: Walk, turn: Turn, position: Position) -> Verdict:
    route, calls = position.route, walk.calls[position.first :]
    pairs = assign(len(calls), len(route.calls), lambda at, slot: walk.fits(route, position.first + at, slot))
    names = [call["name"] for call in route.calls]
    missed = tuple(name for slot, name in enumerate(names) if slot not in pairs)
    cut_short = [] if walk.wrong else [each for each in ending(turn) if each.step != "format"]
    if route.any_call:
        found = [Mistake("call", not_valid(call), credit=0.2) for call in calls[:MOST_CALLS] if not call.ran]
    else:
        # An allowed call is no mistake, but it is the best account of why a call to its tool is missing.
        near, kept = Counter(missed), [calls[at] for at in pairs.values()]
        for call in (call for at, call in enumerate(calls) if at not in pairs.values()):
            if near[call.name] > 0 or not walk.permissions.allows(call):
                kept.append(call)
            near[call.name] -= 1
        calls, expected = kept, list(zip(names, route.calls, strict=True))
        found = unmatched(
            parameters_of(walk.example.tools),
            expected,
            calls,
            {slot: at for at, slot in enumerate(pairs)},
            partial(_differing, walk),
            _wrong_arguments,
            finished=not walk.wrong and not cut_short,
        )
    unreadable = [Mistake("call", UNREADABLE)] if walk.wrong and whole_steps(turn)[-1].unparsed else []
    mistakes = [*_against_the_rules(walk, turn, missed), *found, *cut_short, *unreadable]
    if not mistakes and pairs:
        early = walk.wrong or calls[0]
        return Verdict(
            [Mistake("decision", f"it called {early.name} before it had the result of the step before")],
            missed=(early.name,),
        )
    mistakes = mistakes or [Mistake("decision", "it made no call, and one was expected")]
    size = max(len(route.calls), len(calls) + len(unreadable), 1)
    credit = (len(pairs) + sum(each.credit for each in mistakes)) / size
    return Verdict(mistakes, credit, right=tuple(names[slot] for slot in pairs), missed=missed)


def _at(walk: Walk, turn: Turn, position: Position) -> Verdict:
    if len(position.taken) == len(walk.steps):
        verdict = Verdict()
    elif position.route.wants_calls or walk.wrong:
        verdict = _of_calls(walk, turn, position)
    else:
        verdict = _of_words(walk, turn, position)
    earlier = (call["name"] for each in position.taken for call in each.route.calls)
    return replace(verdict, done=len(position.taken), right=(*earlier, *verdict.right))


def judge(walk: Walk, turn: Turn) -> Verdict:
    furthest = len(walk.best.taken)
    near = (each for each in walk.positions if len(each.taken) == furthest or not each.route.wants_calls)
    return max((_at(walk, turn, each) for each in near), key=lambda v: (not v.mistakes, v.done, v.credit))
