"""One running server. Whatever goes wrong with it becomes a `ToolFault`, and a tool's own error is a result."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from toolgauge.core.records import Json
from toolgauge.core.toolbox import ToolFault
from toolgauge.io.console import excerpt
from toolgauge.io.crash_log import describe_crash
from toolgauge.toolboxes.live.janitor import tracked
from toolgauge.toolboxes.live.servers import Server

T = TypeVar("T")
INHERITED = ("PATH", "HOME")
_LONGEST_LINE = 256 << 20
_LOG_READ = 4 << 20


class Result(NamedTuple):
    shown: Any  # what a model gets: a text, a JSON value, or {"error": REASON}
    data: Any  # the same as JSON, where the tool gave any

    @property
    def error(self) -> str | None:
        """A record that has other members too, such as a failed job's, is data."""
        reason = self.shown.get("error") if isinstance(self.shown, dict) and len(self.shown) == 1 else None
        return None if reason is None else str(reason)


class Listing(NamedTuple):
    tools: list[Json]  # in MCP's form
    files: tuple[Path, ...] = ()


class Connection:
    """A subclass speaks the protocol. One task holds the connection from start to end, as the MCP SDK requires."""

    def __init__(self, server: Server, log: Path, timeout_s: float, hide: Callable[[str], str]) -> None:
        self.server, self.log, self._timeout_s, self._hide = server, log, timeout_s, hide
        self._ready, self._ending = asyncio.Event(), asyncio.Event()
        self._cause: str | None = None
        log.touch()
        self._holder = asyncio.create_task(self._hold())

    def _connected(self) -> AbstractAsyncContextManager[None]:
        raise NotImplementedError

    async def _list(self) -> Listing:
        raise NotImplementedError

    async def _call(self, name: str, arguments: Json) -> Result:
        raise NotImplementedError

    def give_up(self, cause: str) -> None:
        self._cause = self._cause or cause
        self._ending.set()

    def _cause_of(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self.server.url or isinstance(error, OSError | ValueError):
            return f"failed with {type(error).__name__}: {excerpt(self._hide(str(error.__cause__ or error)), 200)}"
        return "has died" if self._ready.is_set() else "did not start"

    async def _hold(self) -> None:
        try:
            async with self._connected():
                self._ready.set()
                await self._ending.wait()
        except Exception as error:
            self.give_up(self._cause_of(error))

    def _fault(self, *, timed_out: bool) -> ToolFault:
        with self.log.open("rb") as log:
            text = self._hide(log.read(_LOG_READ).decode(errors="replace"))
        said = f" {describe_crash(text, 'Its log names no error.')}" if text.strip() else ""
        return ToolFault(f"The tool server {self.server.name} {self._cause}.{said}", timed_out=timed_out)

    async def _guarded(self, doing: str, job: Callable[[], Awaitable[T]]) -> T:
        async def work() -> T:
            await self._ready.wait()
            return await job()

        working, ending = asyncio.create_task(work()), asyncio.create_task(self._ending.wait())
        try:
            done, _ = await asyncio.wait([working, ending], timeout=self._timeout_s, return_when="FIRST_COMPLETED")
            error = working.exception() if working in done else None
            if working in done and not (error or self._cause):
                return working.result()
            late = f"did not {doing} within {self._timeout_s:g} s, which `live.timeout_s` can raise"
            self.give_up(self._cause_of(error) if error else late)
            raise self._fault(timed_out=not done)
        finally:
            working.cancel()
            ending.cancel()

    async def started(self) -> None:
        await self._guarded("start", self._ready.wait)

    async def list_tools(self) -> Listing:
        return await self._guarded("list its tools", self._list)

    async def call(self, name: str, arguments: Json) -> Result:
        return await self._guarded(f"answer {name}", lambda: self._call(name, arguments))

    async def close(self) -> None:
        self._ending.set()
        if not self._ready.is_set():
            self._holder.cancel()
        await asyncio.wait([self._holder], timeout=5)  # whatever is left then is killed


class PythonConnection(Connection):
    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[None]:
        with self.log.open("ab") as log:
            self._process = await asyncio.create_subprocess_exec(
                *tracked(self.server.command, self.log),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
                cwd=self.server.cwd,
                # A set must come out in the same order each time, or no request would repeat.
                env={name: os.environ[name] for name in INHERITED if name in os.environ}
                | {"PYTHONHASHSEED": "0", **self.server.env},
                start_new_session=True,
                limit=_LONGEST_LINE,
            )
        try:
            await self._reply()
            yield
        finally:
            assert self._process.stdin
            self._process.stdin.close()  # the session then ends its whole group

    async def _reply(self) -> Any:
        assert self._process.stdout
        if not (line := await self._process.stdout.readline()).endswith(b"\n"):
            raise EOFError
        return msgspec.json.decode(line)

    async def _ask(self, request: object) -> Any:
        assert self._process.stdin
        self._process.stdin.write(msgspec.json.encode(request) + b"\n")
        return await self._reply()

    async def _list(self) -> Listing:
        reply = await self._ask(None)
        return Listing(reply["tools"], tuple(map(Path, reply["files"])))

    async def _call(self, name: str, arguments: Json) -> Result:
        return Result(value := await self._ask([name, arguments]), value)
