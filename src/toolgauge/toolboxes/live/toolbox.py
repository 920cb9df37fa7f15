"""A session as a toolbox's methods need it: from any thread, and with results that a model can take."""

import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

from toolgauge.core.records import Json
from toolgauge.core.toolbox import Toolbox
from toolgauge.io import strictjson
from toolgauge.toolboxes.background import submit
from toolgauge.toolboxes.live.connection import Result
from toolgauge.toolboxes.live.session import Live, Session, give_back, take_session
from toolgauge.toolboxes.live.state import Outcome

T = TypeVar("T")


def for_the_model(result: Result, limit: int) -> Any:
    shown = result.shown if result.error is None else result.error
    text = shown if isinstance(shown, str) else strictjson.dumps(shown)
    if len(text) <= limit:
        if result.error is not None:
            return result.shown
        # As text, nothing takes a record with a member called `error` for a failure.
        return text if isinstance(shown, dict) and "error" in shown else shown if text.strip() else "(no output)"
    cut = f"{text[:limit]}\n[This result was cut here. It has {len(text) - limit:,} more characters.]"
    return cut if result.error is None else {"error": cut}


class LiveToolbox(Toolbox):
    """A task's subclass decides which calls are run."""

    waits = True

    def __init__(self, live: Live) -> None:
        async def take() -> None:
            self._session = take_session(live)

        self.live, self._taken = live, submit(take())
        self._running: Future[Any] | None = None
        self._is_closed, self._lock = False, threading.Lock()

    def _ask(self, job: Callable[[Session], Coroutine[Any, Any, T]]) -> T:
        self._taken.result()
        with self._lock:
            if self._is_closed:
                raise CancelledError
            self._running = running = submit(job(self._session))
        return running.result()

    def run(self, name: str, arguments: Json) -> Any:
        result = self._ask(lambda session: session.call({"name": name, "arguments": arguments}))
        return for_the_model(result, self.live.max_result_chars)

    def outcome(self, checks: Sequence[Json]) -> Outcome:
        if not (checks or self._running):
            return Outcome()  # nothing has run, so there is no need to wait for a server
        return self._ask(lambda session: session.outcome(checks))

    def close(self) -> None:
        async def closing() -> None:
            give_back(self._session)  # the loop takes its jobs in order, so it has one by now

        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                if self._running:
                    self._running.cancel()
                submit(closing())
