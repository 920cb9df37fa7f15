"""One running server. Whatever goes wrong with it becomes a `ToolFault`, and a tool's own error is a result."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from toolgauge.core.records import Json
from toolgauge.core.toolbox import ToolFault
from toolgauge.io.console import excerpt
from toolgauge.io.crash_log import describe_crash
from toolgauge.toolboxes.live.servers import ServerConfig

T = TypeVar("T")
INHERITED_VARIABLES = ("PATH", "HOME")
_LOG_READ = 4 << 20
_CLOSING_S = 5


class ToolResult(NamedTuple):
    """What a live tool returned, in two forms."""

    shown: Any  # what a model gets: a text, a JSON value, or {"error": REASON}
    data: Any  # the same as JSON, where the tool gave any

    @property
    def error(self) -> str | None:
        """Why the tool failed, if it did. A record that has other members too, such as a failed job's, is data."""
        if not isinstance(self.shown, dict) or len(self.shown) != 1:
            return None
        reason = self.shown.get("error")
        return None if reason is None else str(reason)


class Listing(NamedTuple):
    """What one server says about itself: its tools, its instructions, and the files that it is made from."""

    tools: list[Json]  # in MCP's form
    files: tuple[Path, ...] = ()  # the user's own modules that the server has imported
    installed_files: tuple[Path, ...] = ()  # and those of its libraries
    instructions: str = ""  # for the model


class ServerLaunch(NamedTuple):
    """How to start one server for one episode."""

    server: ServerConfig  # with the episode's own folders in it
    log: Path
    writable: list[str] | None  # None unless it is confined
    timeout_s: float
    hide: Callable[[str], str]  # takes secrets and the copy's path out of a text


class Connection:
    """The connection to one server, with a time limit on each request.

    A subclass speaks the protocol. One asyncio task holds the connection from start to end, as the MCP SDK requires.
    """

    def __init__(self, launch: ServerLaunch) -> None:
        """Start the server."""
        self.server = launch.server
        self.log = launch.log
        self.may_have_other_tools = False  # the server has said that its list has changed
        self._writable = launch.writable
        self._timeout_s = launch.timeout_s
        self._hide = launch.hide
        self._ready = asyncio.Event()
        self._ending = asyncio.Event()
        self._failure: str | None = None  # what went wrong first, as words that follow the server's name
        self.log.touch()
        self._holder = asyncio.create_task(self._hold())

    def _connected(self) -> AbstractAsyncContextManager[None]:
        """Start the server or connect to it, for as long as the block lasts."""
        raise NotImplementedError

    async def _list(self) -> Listing:
        raise NotImplementedError

    async def _call(self, name: str, arguments: Json) -> ToolResult:
        raise NotImplementedError

    def give_up(self, failure: str) -> None:
        """End the connection because of this failure. If it has failed before, the first failure is kept."""
        self._failure = self._failure or failure
        self._ending.set()

    def _is_a_closed_connection(self, error: BaseException) -> bool:
        return isinstance(error, EOFError | ConnectionError)

    def _describe(self, error: BaseException) -> str:
        """Put an error into words that follow the server's name, such as "has died"."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self._is_a_closed_connection(error) and not self.server.url:
            return "has died" if self._ready.is_set() else "did not start"
        message = self._hide(str(error.__cause__ or error))
        return f"failed with {type(error).__name__}: {excerpt(message, 200)}"

    def logged_since(self, size: int, limit: int = _LOG_READ) -> str:
        """Return what the server has logged since its log had this size, up to `limit` bytes."""
        with self.log.open("rb") as log:
            log.seek(size)
            return log.read(limit).decode(errors="replace")

    async def _hold(self) -> None:
        """Keep the connection open until it is closed or fails."""
        try:
            async with self._connected():
                self._ready.set()
                await self._ending.wait()
        except Exception as error:
            self.give_up(self._describe(error))

    def _fault(self, *, timed_out: bool) -> ToolFault:
        """Build the error for the server's failure, with what its log says about it."""
        message = f"The tool server {self.server.name} {self._failure}."
        logged = self._hide(self.logged_since(0))
        if logged.strip():
            message += f" {describe_crash(logged, 'Its log names no error.')}"
        return ToolFault(message, timed_out=timed_out)

    async def _within_timeout(self, action: str, job: Callable[[], Awaitable[T]]) -> T:
        """Run the job once the server is ready. Raises ToolFault if either fails, or if the time runs out."""

        async def when_ready() -> T:
            await self._ready.wait()
            return await job()

        working = asyncio.create_task(when_ready())
        ending = asyncio.create_task(self._ending.wait())
        try:
            done, _ = await asyncio.wait([working, ending], timeout=self._timeout_s, return_when="FIRST_COMPLETED")
            if working not in done:  # if the server failed first, `give_up` keeps that cause
                self.give_up(f"did not {action} within {self._timeout_s:g} s, which `live.timeout_s` can raise")
            elif error := working.exception():
                self.give_up(self._describe(error))
            if self._failure:
                raise self._fault(timed_out=not done)
            return working.result()
        finally:
            working.cancel()
            ending.cancel()

    async def wait_until_ready(self) -> None:
        """Wait for the server to start. Raises ToolFault if it fails or takes too long."""
        await self._within_timeout("start", self._ready.wait)

    async def list_tools(self) -> Listing:
        """Ask the server for its tools. Raises ToolFault if it fails or takes too long."""
        return await self._within_timeout("list its tools", self._list)

    async def call(self, name: str, arguments: Json) -> ToolResult:
        """Call a tool by the server's name for it. Raises ToolFault if the server fails or takes too long."""
        return await self._within_timeout(f"answer {name}", lambda: self._call(name, arguments))

    async def close(self) -> None:
        """End the connection, and give the server a few seconds to exit."""
        self._ending.set()
        if not self._ready.is_set():
            self._holder.cancel()
        await asyncio.wait([self._holder], timeout=_CLOSING_S)  # the session kills whatever is left then
