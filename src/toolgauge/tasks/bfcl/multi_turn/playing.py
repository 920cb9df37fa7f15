"""BFCL's loop: which tools a turn offers, how calls are answered, and when the rest need not be asked."""

from collections.abc import Sequence
from typing import Any

import msgspec

from toolgauge.core.records import Example, Json, Turn
from toolgauge.core.task import NotReached, Offer
from toolgauge.core.toolbox import Calls, Toolbox
from toolgauge.io.hashing import digest
from toolgauge.tasks.bfcl.multi_turn.backends import Backends, Host
from toolgauge.tasks.bfcl.multi_turn.key import World, is_run, key_of
from toolgauge.tasks.bfcl.multi_turn.score import Earlier, after


def offer(example: Example, earlier: Sequence[Turn], most_replies: int) -> Offer:
    key = key_of(example)
    so_far = after(key, earlier[-1]) if earlier else Earlier(most_replies)
    note = msgspec.json.decode(msgspec.json.encode(so_far))
    if so_far.stopped:
        return NotReached((), note)
    names, hidden = (tool["function"]["name"] for tool in example.tools), key.turns[len(earlier)].hidden
    return Offer(tuple(name for name in names if name not in hidden), note)


class BackendResults(Toolbox):
    """As in BFCL, a call runs even if it breaks its schema or its tool is hidden. It still counts as broken."""

    waits = holds_a_process = True

    def __init__(self, host: Host, example: Example, most_replies: int) -> None:
        self._host = host
        self._example = example
        self._most_replies = most_replies
        self._backends: Backends | None = None
        self._results: list[str] = []
        self._state: Json | None = None
        self._is_stale = False

    def call(self, asked: Calls) -> Sequence[Any] | None:
        if not is_run(asked.replies[-1]):
            return None
        self._backends = self._backends or Backends(self._host, key_of(self._example).scenario)
        results: list[str] = self._backends.ask("call", [(call.name, call.raw) for call in asked.calls])
        self._results += map(digest, results)
        self._is_stale = True
        return results if len(asked.replies) < self._most_replies else None

    def state(self) -> Json | None:
        if self._backends and self._is_stale:
            world = World(self._backends.ask("changes"), tuple(self._results))
            self._state, self._is_stale = msgspec.json.decode(msgspec.json.encode(world)), False
        return self._state

    def close(self) -> None:
        if self._backends:
            self._backends.close()
