"""What a multi-turn example's key and a turn's world hold, and BFCL's own verdict on a turn."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from toolgauge.core.records import Call, Example, Json, Step, Turn
from toolgauge.io.hashing import digest
from toolgauge.tasks.bfcl.multi_turn.backends import BackendSetup

MOST_REPLIES = 21  # with calls, in one turn. BFCL runs those of the last, and then gives up.
Changes = dict[str, tuple[list[Any], list[Any]]]


class TurnKey(Struct, frozen=True, omit_defaults=True):
    """The calls that one turn expects, with their results and the state that they leave."""

    calls: tuple[Json, ...] = ()
    results: tuple[str, ...] = ()
    changes: Changes = {}  # since the example's start
    hidden: tuple[str, ...] = ()  # the tools that are not on offer yet
    put_off: tuple[str, ...] = ()  # the tools of a job that must wait for the next turn


class MultiTurnKey(Struct, frozen=True, omit_defaults=True):
    """The expected answer of a multi-turn case, or of one turn of it."""

    case: str
    scenario: BackendSetup
    turns: tuple[TurnKey, ...]
    is_whole: bool = True  # and not one turn of it, after the key's history
    known: tuple[str, ...] = ()  # a hash of each result in that history


class World(Struct, frozen=True, omit_defaults=True):
    """What the model's own calls have returned and changed so far."""

    changes: Changes = {}
    results: tuple[str, ...] = ()  # a hash of each, since the example's start


def is_multi_turn(example: Example) -> bool:
    """True if the example is from a multi-turn category."""
    return "scenario" in example.key


def key_of(example: Example) -> MultiTurnKey:
    """Return a multi-turn example's expected answer."""
    return msgspec.convert(example.key, MultiTurnKey)


def _decodes(call: Call) -> bool:
    try:
        return isinstance(json.loads(call.raw), dict)
    except (ValueError, RecursionError):
        return False


def is_run(reply: Step) -> bool:
    """True if BFCL would run the reply's calls. One whose arguments are not an object stops them all."""
    return bool(reply.calls) and all(map(_decodes, reply.calls))


def replies_run(turn: Turn) -> list[Step]:
    """Return the replies whose calls BFCL would run. One that the token limit cut off is not among them."""
    is_cut = turn.status == "truncated" and turn.error is None
    return list(filter(is_run, turn.steps[:-1] if is_cut else turn.steps))


def missing_results(key: MultiTurnKey, wanted: TurnKey, world: World) -> Sequence[int]:
    """Return the positions of the expected calls whose result the model has not had in any turn so far."""
    unmatched = Counter((*key.known, *world.results))
    missing = []
    for position, result in enumerate(map(digest, wanted.results)):
        if unmatched[result]:
            unmatched[result] -= 1
        else:
            missing.append(position)
    return missing


def official_verdict(key: MultiTurnKey, turn: Turn, world: World, most_replies: int = MOST_REPLIES) -> bool:
    """True if BFCL gets past this turn. It checks nothing where no call is expected."""
    wanted = key.turns[turn.index]
    run = replies_run(turn)
    gave_up = len(run) >= most_replies and turn.index < len(key.turns) - 1
    if gave_up or turn.error:  # any error of the server fails the case
        return False
    if not wanted.calls:
        return True
    return bool(run) and world.changes == wanted.changes and not missing_results(key, wanted, world)
