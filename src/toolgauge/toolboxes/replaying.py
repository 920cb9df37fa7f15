"""A toolbox for `Environment`, which is handed the whole transcript each time and must not run its calls again.

A round is one reply's calls. Each round is remembered under a hash of the example and of every round up to it, so
two transcripts share their rounds for as long as they are alike.
"""

import copy
import hashlib
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from toolgauge.core.records import Json
from toolgauge.core.toolbox import Calls, Toolbox

MOST_ROUNDS = 20_000  # a rollout whose rounds were forgotten runs them again
MOST_PROCESSES = 128  # that stay open for rollouts which may go on


@dataclass
class _Round:
    """What a toolbox answered to one reply's calls, and the state that those left."""

    results: Sequence[Any] | None
    state: Json | None
    toolbox: Toolbox | None  # as this round left it, until the next round takes it over

    def close_toolbox(self) -> None:
        if self.toolbox:
            self.toolbox.close()
            self.toolbox = None


class RoundMemory:
    """The rounds that were used most recently. Any number of threads may share it."""

    def __init__(self) -> None:
        self._rounds: OrderedDict[bytes, _Round] = OrderedDict()
        self._with_a_process: deque[_Round] = deque()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["RoundMemory"], tuple[()]]:
        """Pickle as an empty memory, as when a trainer sends its environment to another process."""
        return RoundMemory, ()

    def get(self, key: bytes) -> _Round | None:
        """Return the round with this hash and mark it as recently used, or return None if it is unknown."""
        with self._lock:
            if key in self._rounds:
                self._rounds.move_to_end(key)
            return self._rounds.get(key)

    def take_toolbox(self, key: bytes) -> Toolbox | None:
        """Take over the toolbox as that round left it, or return None if it is gone.

        Only the first caller gets it, since its next call changes it.
        """
        with self._lock:
            known = self._rounds.get(key)
            if known is None:
                return None
            toolbox = known.toolbox
            known.toolbox = None
            return toolbox

    def put(self, key: bytes, new: _Round) -> None:
        """Remember a round. Over the limits, forget the oldest round and close the oldest toolbox's process."""
        with self._lock:
            self._rounds[key] = new
            if len(self._rounds) > MOST_ROUNDS:
                _, oldest = self._rounds.popitem(last=False)
                oldest.close_toolbox()
            if new.toolbox and new.toolbox.holds_a_process:
                self._with_a_process = deque(known for known in self._with_a_process if known.toolbox)
                self._with_a_process.append(new)
                if len(self._with_a_process) > MOST_PROCESSES:
                    self._with_a_process.popleft().close_toolbox()


class Replaying(Toolbox):
    """Answers a known round from memory, and asks a real toolbox only for a new one."""

    def __init__(self, memory: RoundMemory, example: object, open_real: Callable[[], Toolbox]) -> None:
        self._memory = memory
        self._open_real = open_real
        self._last_key = hashlib.sha256(repr(example).encode()).digest()
        self._earlier_rounds: list[Calls] = []
        self._state: Json | None = None

    def _run(self, asked: Calls) -> _Round:
        """Run a new round on a real toolbox.

        Where two transcripts begin alike and then part, the second needs a new toolbox, on which the earlier rounds are
        repeated.
        """
        toolbox = self._memory.take_toolbox(self._last_key)
        to_repeat = []
        if toolbox is None:
            toolbox = self._open_real()
            to_repeat = self._earlier_rounds
        try:
            for earlier in to_repeat:
                toolbox.call(earlier)
            return _Round(toolbox.call(asked), toolbox.state(), toolbox)
        except BaseException:
            toolbox.close()
            raise

    def call(self, asked: Calls) -> Sequence[Any] | None:
        """Return a copy of this round's results, and run its calls only if the round is new."""
        this_round = asked._replace(replies=asked.replies[-1:])  # the earlier replies are in the last key
        key = hashlib.sha256(self._last_key + repr(this_round).encode()).digest()
        answered = self._memory.get(key)
        if answered is None:
            answered = self._run(asked)
            self._memory.put(key, answered)
        self._last_key = key
        self._state = answered.state
        self._earlier_rounds.append(asked)
        return copy.deepcopy(answered.results)

    def state(self) -> Json | None:
        """Return a copy of the state that the last round left."""
        return copy.deepcopy(self._state)
