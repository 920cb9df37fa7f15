"""The base of toolboxes on live tools. It lets any thread use a session, and prepares results for the model."""

import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

from toolgauge.core.task import ToolCall
from toolgauge.core.toolbox import Toolbox
from toolgauge.io import strictjson
from toolgauge.toolboxes.background import submit
from toolgauge.toolboxes.live.config import LiveCall, LiveConfig
from toolgauge.toolboxes.live.connection import ToolResult
from toolgauge.toolboxes.live.pool import SessionPool
from toolgauge.toolboxes.live.session import Session
from toolgauge.toolboxes.live.state import Outcome

T = TypeVar("T")


def _cut(text: str, limit: int) -> str:
    return f"{text[:limit]}\n[This result was cut here. It has {len(text) - limit:,} more characters.]"


def for_the_model(result: ToolResult, limit: int) -> Any:
    """Return the result as the model gets it, cut after `limit` characters."""
    if result.error is not None:
        if len(result.error) > limit:
            return {"error": _cut(result.error, limit)}
        return result.shown
    text = result.shown if isinstance(result.shown, str) else strictjson.dumps(result.shown)
    if len(text) > limit:
        return _cut(text, limit)
    if isinstance(result.shown, dict) and "error" in result.shown:
        return text  # a record with such a member is no failure, and as text nothing takes it for one
    if not text.strip():
        return "(no output)"
    return result.shown


class LiveToolbox(Toolbox):
    """The tools of one episode. A subclass decides which of the model's calls are run."""

    waits = True

    def __init__(self, config: LiveConfig, pool: SessionPool) -> None:
        self.config = config
        self._pool = pool
        self._last_job: Future[Any] | None = None
        self._is_closed = False
        self._lock = threading.Lock()
        self._taking_session = submit(self._take_session())

    async def _take_session(self) -> None:
        self._session = self._pool.take(self.config)

    async def _give_session_back(self) -> None:
        self._pool.give_back(self._session)  # the loop takes its jobs in order, so there is a session by now

    def _wait_for(self, job: Callable[[Session], Coroutine[Any, Any, T]]) -> T:
        """Run a job on the session, and block until it ends. Raises CancelledError once this is closed."""
        self._taking_session.result()
        with self._lock:
            if self._is_closed:
                raise CancelledError
            running = submit(job(self._session))
            self._last_job = running
        return running.result()

    def run(self, call: ToolCall, checks: Sequence[LiveCall] = ()) -> Any:
        """Run one call, and return its result as the model gets it. `checks` are those of the turn."""
        result = self._wait_for(lambda session: session.call(call, checks))
        return for_the_model(result, self.config.max_result_chars)

    def outcome(self, checks: Sequence[LiveCall]) -> Outcome:
        """End the turn, and return what it has changed and what these checks return."""
        if not checks and self._last_job is None:
            return Outcome()  # nothing has run, so there is no need to wait for a server
        return self._wait_for(lambda session: session.outcome(checks))

    def close(self) -> None:
        """Cancel any running call, and hand the session back to the pool. A second call does nothing."""
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
            if self._last_job:
                self._last_job.cancel()
            submit(self._give_session_back())
