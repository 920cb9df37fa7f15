"""What a multi-turn example's key and a turn's world hold, and BFCL's own verdict on a turn."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct

from toolgauge.core.records import Call, Example, Json, Step, Turn
from toolgauge.io.hashing import digest
from toolgauge.tasks.bfcl.multi_turn.backends import Scenario

MOST_REPLIES = 21  # with calls, in one turn. BFCL runs those of the last, and then gives up.
Changes = dict[str, tuple[list[Any], list[Any]]]


class TurnKey(Struct, frozen=True, omit_defaults=True):
    calls: tuple[Json, ...] = ()
    results: tuple[str, ...] = ()
    changes: Changes = {}  # since the example's start
    hidden: tuple[str, ...] = ()  # the tools that are not on offer yet
    put_off: tuple[str, ...] = ()  # the tools of a job that must wait for the next turn


class Key(Struct, frozen=True, omit_defaults=True):
    case: str
    scenario: Scenario
    turns: tuple[TurnKey, ...]
    is_whole: bool = True  # and not one turn of it, after the key's history
    known: tuple[str, ...] = ()  # a hash of each result in that history


class World(Struct, frozen=True, omit_defaults=True):
    changes: Changes = {}
    results: tuple[str, ...] = ()  # a hash of each, since the example's start


def is_multi_turn(example: Example) -> bool:
    return "scenario" in example.key


def key_of(example: Example) -> Key:
    return msgspec.convert(example.key, Key)


def _decodes(call: Call) -> bool:
    try:
        return isinstance(json.loads(call.raw), dict)
    except (ValueError, RecursionError):
        return False


def is_run(reply: Step) -> bool:
    """One call whose arguments are no object keeps BFCL from running any of that reply, and ends the turn."""
    return bool(reply.calls) and all(map(_decodes, reply.calls))


def replies_run(turn: Turn) -> list[Step]:
    """A reply that the token limit cut off is not run."""
    is_cut = turn.status == "truncated" and turn.error is None
    return list(filter(is_run, turn.steps[:-1] if is_cut else turn.steps))


def missing_results(key: Key, wanted: TurnKey, world: World) -> Sequence[int]:
    """The places of the key's calls whose result the model has not had, in this turn or an earlier one."""
    left, missing = Counter((*key.known, *world.results)), []
    for at, result in enumerate(map(digest, wanted.results)):
        left[result] -= 1
        missing += [at] * (left[result] < 0)
    return missing


def official_verdict(key: Key, turn: Turn, world: World, most_replies: int = MOST_REPLIES) -> bool:
    """Whether BFCL gets past this turn. It checks nothing where the key is empty."""
    wanted, run = key.turns[turn.index], replies_run(turn)
    gave_up = len(run) >= most_replies and turn.index < len(key.turns) - 1
    if gave_up or turn.error:  # any error of the server fails the case
        return False
    return not wanted.calls or (
        bool(run) and world.changes == wanted.changes and not missing_results(key, wanted, world)
    )
