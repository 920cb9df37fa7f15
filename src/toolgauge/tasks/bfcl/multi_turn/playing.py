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
    """Return the tools for the next turn, or `NotReached` if BFCL has already failed the case."""
    key = key_of(example)
    so_far = after(key, earlier[-1]) if earlier else Earlier(most_replies)
    note = msgspec.json.decode(msgspec.json.encode(so_far))
    if so_far.stopped:
        return NotReached((), note)
    names = (tool["function"]["name"] for tool in example.tools)
    hidden = key.turns[len(earlier)].hidden
    return Offer(tuple(name for name in names if name not in hidden), note)


class BackendResults(Toolbox):
    """Answers calls from BFCL's backends. As there, a broken or hidden call still runs, but it counts as broken."""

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
        """Run a reply's calls, and return their results. Return None where BFCL ends the turn."""
        if not is_run(asked.replies[-1]):
            return None
        self._backends = self._backends or Backends(self._host, key_of(self._example).scenario)
        results: list[str] = self._backends.ask("call", [(call.name, call.raw) for call in asked.calls])
        self._results += map(digest, results)
        self._is_stale = True
        return results if len(asked.replies) < self._most_replies else None

    def state(self) -> Json | None:
        """Return the results and the changes so far, as a `World` in JSON."""
        if self._backends and self._is_stale:
            world = World(self._backends.ask("changes"), tuple(self._results))
            self._state = msgspec.json.decode(msgspec.json.encode(world))
            self._is_stale = False
        return self._state

    def close(self) -> None:
        """End the episode's backends."""
        if self._backends:
            self._backends.close()
