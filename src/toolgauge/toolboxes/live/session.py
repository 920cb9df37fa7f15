"""One episode's copy of the workspace, with its own servers."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any

from toolgauge.core.records import Json
from toolgauge.core.toolbox import ToolFault
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.files import default_cache, try_lock
from toolgauge.io.hashing import digest
from toolgauge.io.schema import with_texts
from toolgauge.io.secrets import HIDDEN, pattern_for
from toolgauge.toolboxes.live.connection import Connection, Listing, PythonConnection, Result
from toolgauge.toolboxes.live.janitor import clear_away, new_folder, processes_in
from toolgauge.toolboxes.live.servers import Server
from toolgauge.toolboxes.live.state import Lens, Outcome, Snapshot
from toolgauge.toolboxes.live.workspace import SHOWN_PATH, VARIABLE, Workspace, snapshot, whole_path

_SHOWN = whole_path(SHOWN_PATH)
_closing: set["asyncio.Task[None]"] = set()  # the loop itself holds a task only weakly


@dataclass(frozen=True, kw_only=True, eq=False)
class Live:
    """All that an episode's tools are made from. A call here has a `name` and `arguments`."""

    servers: Sequence[Server]
    workspace: Workspace | None
    timeout_s: float = 60
    writes: bool = False
    owners: Mapping[str, int] = field(default_factory=dict)  # each tool's place among the servers
    reads: frozenset[str] = frozenset()
    state: Sequence[Json] = ()
    reset: Sequence[Json] = ()
    ignore: Sequence[re.Pattern[str]] = ()
    ignore_files: Sequence[str] = ()
    ignore_keys: Sequence[str] = ()
    max_result_chars: int = 8000

    def may_run(self, name: str) -> bool:
        return name in self.owners and (name in self.reads or self.writes or self.workspace is not None)

    @cached_property
    def _is_given(self) -> Callable[[str], bool]:
        return lru_cache(maxsize=10_000)(self.workspace.holds) if self.workspace else lambda _: False

    def lens(self, hide: Callable[[str], str] = str) -> Lens:
        return Lens(self.ignore, self.ignore_files, self.ignore_keys, hide, self._is_given)

    @cached_property
    def shared(self) -> list[str]:
        """Names for whatever no copy keeps apart, and that episodes must therefore take turns on."""
        outside = self.writes and self.workspace is None
        return sorted({digest(each.url or each.command) for each in self.servers if each.url or outside})

    @cached_property
    def secrets(self) -> re.Pattern[bytes] | None:
        return pattern_for({secret for each in self.servers for secret in each.secrets})


def _in_copy(server: Server, copy: Path) -> Server:
    def filled(text: str) -> str:
        return text.replace(VARIABLE, str(copy))

    env = {name: filled(value) for name, value in server.env.items()}
    return replace(server, command=tuple(map(filled, server.command)), env=env, cwd=filled(server.cwd))


def _connection_kind(server: Server) -> Callable[[Server, Path, float, Callable[[str], str]], Connection]:
    if server.is_python:
        return PythonConnection
    from toolgauge.toolboxes.live.mcp_connection import McpConnection

    return McpConnection


class Session:
    """Make it on the tools' loop. It starts at once, unless it must wait for its turn, and then at its first use."""

    def __init__(self, live: Live) -> None:
        self.live, self.is_used = live, False
        self._folder = new_folder()
        self._copy = self._folder / SHOWN_PATH.lstrip("/")
        self._connections: list[Connection] = []
        self._locks: list[IO[str]] = []
        self._copying: asyncio.Future[None] | None = None
        self._starting = None if live.shared else asyncio.create_task(self._start())

    def hide(self, text: str) -> str:
        """The copy's parent reads as the root, so that no path that a tool names differs between episodes."""
        text = text.replace(f"{self._folder}/", "/").replace(str(self._folder), "/")
        secrets = self.live.secrets
        return secrets.sub(HIDDEN.encode(), text.encode(errors="replace")).decode() if secrets else text

    async def _take_turn(self) -> None:
        """By a file, since the jobs of a sweep may be processes of their own."""
        (folder := default_cache() / "locks").mkdir(parents=True, exist_ok=True)
        for name in self.live.shared:
            while (lock := try_lock(folder / f"live-{name}")) is None:
                await asyncio.sleep(0.02)
            self._locks.append(lock)

    async def _start(self) -> None:
        live = self.live
        if live.shared:
            await self._take_turn()
        if live.workspace:
            self._copying = asyncio.ensure_future(asyncio.to_thread(live.workspace.copy_to, self._copy))
            await asyncio.shield(self._copying)
        for at, server in enumerate(live.servers):
            log = self._folder / f"{at}.log"
            self._connections.append(
                _connection_kind(server)(_in_copy(server, self._copy), log, live.timeout_s, self.hide)
            )
        for each in self._connections:
            await each.started()
        for call in live.reset:
            await self._required(call, "reset")
        self._at_start = self._before = await self._snapshot(self._required)

    async def _started(self) -> None:
        self.is_used = True
        self._starting = self._starting or asyncio.create_task(self._start())
        await asyncio.shield(self._starting)

    async def _run(self, call: Json) -> Result:
        arguments = call["arguments"]
        if self.live.workspace:
            arguments = with_texts(arguments, lambda text: _SHOWN.sub(lambda _: str(self._copy), text))
        result = await self._connections[self.live.owners[call["name"]]].call(call["name"], arguments)
        return Result(*(with_texts(each, self.hide) for each in result))

    async def _required(self, call: Json, key: str = "state") -> Result:
        if (result := await self._run(call)).error is not None:
            raise ToolFault(f"{call['name']}, a call in `live.{key}`, failed: {excerpt(result.error, 200)}")
        return result

    async def _snapshot(self, read: Callable[[Json], Any]) -> Snapshot:
        reads = {
            f"{call['name']}({strictjson.dumps(call['arguments'])[1:-1]})": (await read(call)).data
            for call in self.live.state
        }
        return Snapshot(await asyncio.to_thread(snapshot, self._copy) if self.live.workspace else {}, reads)

    async def list_tools(self) -> list[Listing]:
        await self._started()
        listings = [await each.list_tools() for each in self._connections]
        return [Listing(with_texts(each.tools, self.hide), each.files) for each in listings]

    async def call(self, call: Json) -> Result:
        await self._started()
        return await self._run(call)

    async def outcome(self, checks: Sequence[Json] = (), *, ends_turn: bool = True) -> Outcome:
        await self._started()
        now, live = await self._snapshot(self._run), self.live
        changes = live.lens(self.hide).changes(self._at_start, self._before, now)
        if ends_turn:
            self._before = now
        if live.workspace:
            live.workspace.check_unchanged()
        return Outcome(changes, tuple([tuple(await self._run(each)) for each in checks]))

    async def _end(self) -> None:
        try:
            if self._starting:
                self._starting.cancel()
                await asyncio.gather(self._starting, *filter(None, [self._copying]), return_exceptions=True)
            processes = processes_in(self._folder)
            await asyncio.gather(*(each.close() for each in self._connections))
            clear_away(self._folder, processes_in(self._folder) | processes)
        finally:
            for lock in self._locks:
                lock.close()

    def close(self) -> "asyncio.Task[None]":
        """Nobody need wait for it."""
        _closing.add(ending := asyncio.create_task(self._end()))
        ending.add_done_callback(_closing.discard)
        return ending


_spare: list[Session] = []


def _keep_as_spare(session: Session) -> None:
    if _spare:
        _spare.pop().close()
    _spare.append(session)


def take_session(live: Live) -> Session:
    """One that has been starting since the last was taken, while the model worked."""
    if live.shared:
        return Session(live)
    session = _spare.pop() if _spare and _spare[0].live is live else Session(live)
    _keep_as_spare(Session(live))
    return session


def give_back(session: Session) -> None:
    """A session that no call has reached is as good as new, and readier."""
    if session.is_used or session.live.shared:
        session.close()
    else:
        _keep_as_spare(session)
