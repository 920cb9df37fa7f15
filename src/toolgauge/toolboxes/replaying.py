"""For a driver that is handed the whole transcript each time, and must not run its calls again."""

import copy
import hashlib
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from toolgauge.core.records import Json
from toolgauge.core.toolbox import Calls, Toolbox

_PROCESSES = 128  # that are kept for rollouts which may go on
_KEPT = 20_000  # rounds of calls. A rollout whose own were forgotten runs them again.


@dataclass
class _Round:
    results: Sequence[Any] | None
    state: Json | None
    toolbox: Toolbox | None  # as this round left it, until a later one takes it over


class Rounds:
    """The latest rounds of calls, each under a hash of all that led to it."""

    def __init__(self) -> None:
        self._known: OrderedDict[bytes, _Round] = OrderedDict()
        self._running: deque[_Round] = deque()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["Rounds"], tuple[()]]:
        return Rounds, ()  # a trainer may copy its environment, or send it to another process

    def get(self, key: bytes) -> _Round | None:
        with self._lock:
            if key in self._known:
                self._known.move_to_end(key)
            return self._known.get(key)

    def take_toolbox(self, key: bytes) -> Toolbox | None:
        with self._lock:
            if (found := self._known.get(key)) is None:
                return None
            toolbox, found.toolbox = found.toolbox, None
            return toolbox

    def put(self, key: bytes, new: _Round) -> None:
        with self._lock:
            self._known[key] = new
            if len(self._known) > _KEPT and (forgotten := self._known.popitem(last=False)[1].toolbox):
                forgotten.close()
            if new.toolbox and new.toolbox.holds_a_process:
                self._running = deque(each for each in (*self._running, new) if each.toolbox)
                if len(self._running) > _PROCESSES and (oldest := self._running.popleft()).toolbox:
                    oldest.toolbox.close()
                    oldest.toolbox = None


class Replaying(Toolbox):
    """Answers a round that is known from memory, and asks a real toolbox only for a new one."""

    def __init__(self, rounds: Rounds, example: object, open_real: Callable[[], Toolbox]) -> None:
        self._rounds, self._open_real = rounds, open_real
        self._key = hashlib.sha256(repr(example).encode()).digest()
        self._earlier: list[Calls] = []
        self._state: Json | None = None

    def _caught_up(self) -> Toolbox:
        """Where two transcripts begin alike and then part, the second needs a toolbox of its own."""
        if toolbox := self._rounds.take_toolbox(self._key):
            return toolbox
        toolbox = self._open_real()
        for asked in self._earlier:
            toolbox.call(asked)
        return toolbox

    def call(self, asked: Calls) -> Sequence[Any] | None:
        key = hashlib.sha256(self._key + repr(asked._replace(replies=asked.replies[-1:])).encode()).digest()
        if (known := self._rounds.get(key)) is None:
            toolbox = self._caught_up()
            self._rounds.put(key, known := _Round(toolbox.call(asked), toolbox.state(), toolbox))
        self._key, self._state = key, known.state
        self._earlier.append(asked)
        return copy.deepcopy(known.results)

    def state(self) -> Json | None:
        return copy.deepcopy(self._state)
