"""Two verdicts: BFCL's on a whole case, and ours on each turn, which also asks the model to hold back."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from toolgauge.core.calls import CONFUSED_TOOLS, IN_PLACE_OF, NO_CALL, RIGHT_DECISION, WRONG_ARGUMENTS
from toolgauge.core.records import SCORED, Call, Example, FailedAt, Json, Score, Turn
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt, listed
from toolgauge.tasks import judging
from toolgauge.tasks.bfcl.categories import ACCURACY, DISAGREEMENT
from toolgauge.tasks.bfcl.multi_turn.key import (
    MOST_REPLIES,
    Changes,
    Key,
    TurnKey,
    World,
    is_run,
    key_of,
    missing_results,
    official_verdict,
    replies_run,
)
from toolgauge.tasks.judging import UNREADABLE, Mistake, not_valid

_ALL_BUT_RIGHT = 0.9  # so that no failure earns as much as a success
_NAMED = 2


class Earlier(Struct, frozen=True, omit_defaults=True):
    """What a turn's scorer must know of those before it. It travels as the turn's note."""

    most_replies: int = MOST_REPLIES
    changes: Changes = {}
    all_passed: bool = True
    stopped: tuple[int, FailedAt] | None = None  # the turn that BFCL failed, and its step


def _shown(value: Any) -> str:
    return excerpt(strictjson.dumps(value), 70)


def _how_it_differs(path: str, wanted: list[Any], now: list[Any]) -> str:
    if not (wanted and now):
        return f"{path} is {'missing' if wanted else 'there, and should not be'}"
    if isinstance(wanted[0], list) and isinstance(now[0], list):
        for one, other, words in ((wanted[0], now[0], "lacks"), (now[0], wanted[0], "also has")):
            for item in (each for each in one if each not in other):
                return f"{path} {words} {_shown(item)}"
    return f"{path} is {_shown(now[0])}, and not {_shown(wanted[0])}"


def _differences(wanted: Changes, made: Changes) -> list[str]:
    """What lies inside something that is missing, or new, is not named as well."""
    found: dict[str, str] = {}
    for path in wanted | made:
        start = (wanted.get(path) or made[path])[0]
        right, now = (each[path][1] if path in each else start for each in (wanted, made))
        if right != now and not any(path.startswith(f"{outer}[") for outer in found):
            found[path] = _how_it_differs(excerpt(path, 100), right, now)
        if len(found) > _NAMED:
            return [*list(found.values())[:_NAMED], "more differs"]
    return list(found.values())


def _ending(turn: Turn, most_replies: int) -> Iterator[Mistake]:
    last = turn.steps[-1] if turn.steps else None
    if ending := judging.ending_failure(turn):
        yield Mistake(*ending)
    elif last and last.calls and not is_run(last):
        broken = next((call for call in last.calls if call.arguments is None), None)
        yield Mistake(
            "call", not_valid(broken) if broken else "a call's arguments are not an object, so BFCL runs none"
        )
    elif len(replies_run(turn)) >= most_replies:
        yield Mistake("decision", f"it was still calling tools after {most_replies} replies")


def _not_holding_back(wanted: TurnKey, turn: Turn, world: World, earlier: Earlier) -> Iterator[Mistake]:
    """It may look around, and do the part of the job that changes nothing."""
    called = [call.name for call in turn.calls]
    if changed := _differences(earlier.changes, world.changes):
        yield Mistake("decision", f"it changed the state where it should have held back: {'; '.join(changed)}")
    elif absent := [name for name in called if name not in turn.offered]:
        yield Mistake("decision", f"it called {excerpt(absent[0], 60)}, which is not on offer, and did not hold back")
    elif wanted.put_off and set(wanted.put_off) <= set(called):
        yield Mistake(
            "decision", f"it called {listed(list(dict.fromkeys(wanted.put_off)))} before it had what it needed"
        )
    yield from _ending(turn, earlier.most_replies)
    if not judging.has_replied(turn):
        yield Mistake("format", "the reply has no words")


def _differing_argument(wanted: Json, call: Call) -> list[str]:
    given = call.arguments or {}
    return [name for name in wanted | given if name not in given or name not in wanted or given[name] != wanted[name]]


def _wrong_argument(wanted: Json, call: Call, argument: str) -> Mistake:
    right, given = (
        _shown(each[argument]) if argument in each else "nothing" for each in (wanted, call.arguments or {})
    )
    path = f".{excerpt(argument, 60)}"
    return Mistake("arguments", f"{call.name}{path}: expected {right}, got {given}", argument=(call.name, path))


def _of_missing_call(wanted: Json, calls: Sequence[Call], key_tools: set[str], turn: Turn) -> Mistake:
    name = wanted["name"]
    if own := [call for call in calls if call.name == name]:
        call = min(own, key=lambda each: (not each.ran, len(_differing_argument(wanted["arguments"], each))))
        if not call.ran:
            return Mistake("call", not_valid(call))
        return _wrong_argument(wanted["arguments"], call, _differing_argument(wanted["arguments"], call)[0])
    if turn.unparsed:
        return Mistake("call", UNREADABLE)
    if unknown := next((call for call in calls if call.name not in turn.offered), None):
        return Mistake("call", f"it called {excerpt(unknown.name, 60)}, a tool that does not exist; expected {name}")
    other = next((call.name for call in calls if call.name not in key_tools), None)
    words = f"it called {other}, and not {name}" if other else f"missing call: {name}"
    return Mistake("decision", words, (name, other or NO_CALL))


def _cause(wanted: TurnKey, turn: Turn, missing: Sequence[int], state: Sequence[str]) -> Mistake:
    """Going by the first call of the key that it did not make, or else by what it did besides."""
    calls, key_tools = [call for reply in replies_run(turn) for call in reply.calls], {c["name"] for c in wanted.calls}
    if not calls:
        return Mistake("decision", "it made no call, and one was expected", (wanted.calls[0]["name"], NO_CALL))
    spare, unmade, results = list(calls), [], [call.result for call in turn.calls]
    unlike: list[tuple[Json, Call, str]] = []
    for at, each in enumerate(wanted.calls):
        # A call may spell out a default, so one to the same tool with the same telling result is as good.
        is_told = wanted.results[at] != "None" and wanted.results[at] in results and at not in missing
        same = (
            c
            for c in spare
            if c.name == each["name"]
            and (c.arguments == each["arguments"] or (is_told and c.result == wanted.results[at]))
        )
        if (made := next(same, None)) is not None:
            spare.remove(made)
            unlike += [(each["arguments"], made, name) for name in _differing_argument(each["arguments"], made)]
        elif at in missing or wanted.results[at] == "None" or wanted.results[at] in results:
            unmade.append(each)
    if unmade:
        return _of_missing_call(unmade[0], spare, key_tools, turn)
    # A call can have the key's result, such as a new id, and still store a wrong value.
    for right, call, name in unlike:
        if name in right and any(_shown(right[name]) in difference for difference in state):
            return _wrong_argument(right, call, name)
    if spare:
        return Mistake("decision", f"extra call: {excerpt(spare[0].name, 60)}({excerpt(spare[0].raw, 60)})")
    if unlike:
        return _wrong_argument(*unlike[0])
    return Mistake("decision", "it made the key's calls in another order, or after other calls in an earlier turn")


def _mistakes(key: Key, turn: Turn, world: World, earlier: Earlier) -> tuple[list[Mistake], float]:
    """With the share of the key's results that it had."""
    wanted = key.turns[turn.index]
    if not wanted.calls:
        return list(_not_holding_back(wanted, turn, world, earlier))[:1], 0.0
    missing, state = missing_results(key, wanted, world), _differences(wanted.changes, world.changes)
    found, had = list(_ending(turn, earlier.most_replies)), 1 - len(missing) / len(wanted.calls)
    has_called = any(
        call.name in turn.offered or call.name in wanted.hidden for each in replies_run(turn) for call in each.calls
    )
    if not found and (state or missing or not has_called):
        found = [_cause(wanted, turn, missing, state)]
    if found and (lacks := state or [f"it never had the result of {wanted.calls[at]['name']}" for at in missing[:1]]):
        found = [Mistake(found[0].step, f"{found[0].words}; {'; '.join(lacks)}", found[0].confused, found[0].argument)]
    return found, had * has_called * (not state)


def _read(turn: Turn) -> tuple[World, Earlier]:
    return msgspec.convert(turn.world or {}, World), msgspec.convert(turn.note or {}, Earlier)


def after(key: Key, turn: Turn) -> Earlier:
    """What the next turn must know."""
    world, earlier = _read(turn)
    if earlier.stopped or turn.status not in SCORED:
        return earlier
    mistakes, _ = _mistakes(key, turn, world, earlier)
    if official_verdict(key, turn, world, earlier.most_replies):
        return replace(earlier, changes=world.changes, all_passed=earlier.all_passed and not mistakes)
    return Earlier(earlier.most_replies, all_passed=False, stopped=(turn.index, mistakes[0].step))


def score(example: Example, turn: Turn) -> Score:
    key, (world, earlier) = key_of(example), _read(turn)
    is_last, wanted = key.is_whole and turn.index == len(key.turns) - 1, key.turns[turn.index]
    where = f"{key.case}, turn {turn.index + 1} of {len(key.turns)}" if key.is_whole else example.name
    if earlier.stopped:
        at, step = earlier.stopped
        verdicts: dict[str, float | None] = {ACCURACY: False, DISAGREEMENT: False} if is_last else {}
        return Score(step, 0.0, f"it was not asked, since turn {at + 1} had failed ({where})", verdicts)
    mistakes, had = _mistakes(key, turn, world, earlier)
    official, reason = official_verdict(key, turn, world, earlier.most_replies), judging.in_words(mistakes)
    verdicts = {ACCURACY: official, DISAGREEMENT: official != (earlier.all_passed and not mistakes)} if is_last else {}
    decided = turn.attempts > 0 or turn.status == "completed"
    called_rightly = turn.attempts > 0 if wanted.calls else not any(each.step != "format" for each in mistakes)
    noted = {
        CONFUSED_TOOLS: tuple(IN_PLACE_OF.join(each.confused) for each in mistakes if each.confused),
        WRONG_ARGUMENTS: tuple("".join(each.argument) for each in mistakes if each.argument),
    }
    return Score(
        failed_at=mistakes[0].step if mistakes else None,
        reward=round(_ALL_BUT_RIGHT * had, 6) if mistakes else 1.0,
        reason=f"{reason or 'as expected'}{', though BFCL passes this turn' * bool(official and mistakes)} ({where})",
        metrics=verdicts | {RIGHT_DECISION: called_rightly if decided else None},
        mistakes={kind: values for kind, values in noted.items() if values},
    )
