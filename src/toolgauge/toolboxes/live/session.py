"""One episode's copy of the workspace, with its own servers. All of this runs on the tools' event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

from toolgauge.core.toolbox import ToolFault
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.files import default_cache, try_lock
from toolgauge.io.schema import with_texts
from toolgauge.io.secrets import HIDDEN, data_without_keys
from toolgauge.toolboxes.live.config import LiveCall, LiveConfig
from toolgauge.toolboxes.live.connection import Connection, Listing, PythonConnection, ToolResult
from toolgauge.toolboxes.live.scratch import clear_away, servers_in
from toolgauge.toolboxes.live.servers import ServerConfig
from toolgauge.toolboxes.live.state import Outcome, Snapshot
from toolgauge.toolboxes.live.workspace import SHOWN_PATH, WORKSPACE_VARIABLE, files_in, with_real_path

_LOCK_POLL_S = 0.02


def _pointed_at(copy: Path, server: ServerConfig) -> ServerConfig:
    """The server's config, with this copy in place of `${workspace}`."""

    def filled(text: str) -> str:
        return text.replace(WORKSPACE_VARIABLE, str(copy))

    env = {name: filled(value) for name, value in server.env.items()}
    return replace(server, command=tuple(map(filled, server.command)), env=env, cwd=filled(server.cwd))


def _connection_type(server: ServerConfig) -> type[Connection]:
    if server.is_python:
        return PythonConnection
    from toolgauge.toolboxes.live.mcp_connection import McpConnection  # the SDK is slow to import, and optional

    return McpConnection


class Session:
    """It starts its servers at once. If it must take turns with other sessions, it waits until its first use."""

    def __init__(self, config: LiveConfig, folder: Path) -> None:
        self.config = config
        self.is_used = False
        self._folder = folder  # for the copy, and for each server's log and process id
        self._copy = folder / SHOWN_PATH.lstrip("/")
        self._connections: list[Connection] = []
        self._locks: list[IO[str]] = []
        self._copying: asyncio.Future[None] | None = None
        self._starting = None if config.lock_names else asyncio.create_task(self._start())

    def _hide(self, text: str) -> str:
        """The text without secrets, and with the copy at /workspace, so that paths are the same in every episode."""
        text = text.replace(f"{self._folder}/", "/").replace(str(self._folder), "/")
        if self.config.secrets:
            text = self.config.secrets.sub(HIDDEN.encode(), text.encode(errors="replace")).decode()
        return data_without_keys(text)

    async def _wait_for_turn(self) -> None:
        """The locks are files, since the jobs of a sweep may be processes of their own."""
        folder = default_cache() / "locks"
        folder.mkdir(parents=True, exist_ok=True)
        for name in self.config.lock_names:
            while (lock := try_lock(folder / f"live-{name}")) is None:
                await asyncio.sleep(_LOCK_POLL_S)
            self._locks.append(lock)

    async def _start(self) -> None:
        config = self.config
        if config.lock_names:
            await self._wait_for_turn()
        if config.workspace:
            # A thread cannot be cancelled, so `end` must be able to wait for it before it removes the folder.
            self._copying = asyncio.ensure_future(asyncio.to_thread(config.workspace.copy_to, self._copy))
            await asyncio.shield(self._copying)
        for number, server in enumerate(config.servers):
            log = self._folder / f"{number}.log"
            connect = _connection_type(server)
            self._connections.append(connect(_pointed_at(self._copy, server), log, config.timeout_s, self._hide))
        for connection in self._connections:
            await connection.wait_until_ready()
        for call in config.reset_calls:
            await self._run_or_fail(call, "reset")
        self._at_start = await self._snapshot(lambda read: self._run_or_fail(read, "state"))
        self._before_turn = self._at_start

    async def _wait_until_started(self) -> None:
        self.is_used = True
        if self._starting is None:
            self._starting = asyncio.create_task(self._start())
        await asyncio.shield(self._starting)

    async def _run(self, call: LiveCall) -> ToolResult:
        arguments = call.arguments
        if self.config.workspace:
            arguments = with_texts(arguments, lambda text: with_real_path(text, self._copy))
        connection = self._connections[self.config.server_of_tool[call.name]]
        result = await connection.call(call.name, arguments)
        return ToolResult(with_texts(result.shown, self._hide), with_texts(result.data, self._hide))

    async def _run_or_fail(self, call: LiveCall, key: str) -> ToolResult:
        """For a call under this key of the `live` block, without which the episode cannot be judged."""
        result = await self._run(call)
        if result.error is not None:
            raise ToolFault(f"{call.name}, a call in `live.{key}`, failed: {excerpt(result.error, 200)}")
        return result

    async def _snapshot(self, run: Callable[[LiveCall], Awaitable[ToolResult]]) -> Snapshot:
        reads = {}
        for read in self.config.state_reads:
            arguments = strictjson.dumps(read.arguments)[1:-1]
            reads[f"{read.name}({arguments})"] = (await run(read)).data
        files = await asyncio.to_thread(files_in, self._copy) if self.config.workspace else {}
        return Snapshot(files, reads)

    async def list_tools(self) -> list[Listing]:
        """One listing for each server."""
        await self._wait_until_started()
        listings = [await connection.list_tools() for connection in self._connections]
        return [Listing(with_texts(listing.tools, self._hide), listing.files) for listing in listings]

    async def call(self, call: LiveCall) -> ToolResult:
        await self._wait_until_started()
        return await self._run(call)

    async def outcome(self, checks: Sequence[LiveCall] = (), *, ends_turn: bool = True) -> Outcome:
        """What has changed so far, and what these reads return. With `ends_turn`, the next turn starts from here."""
        await self._wait_until_started()
        now = await self._snapshot(self._run)
        changes = self.config.normaliser(self._hide).changes(self._at_start, self._before_turn, now)
        if ends_turn:
            self._before_turn = now
        if self.config.workspace:
            self.config.workspace.check_unchanged()
        results = [await self._run(check) for check in checks]
        return Outcome(changes, tuple((result.shown, result.data) for result in results))

    async def end(self) -> None:
        """Stop the servers, and remove the copy."""
        try:
            if self._starting:
                self._starting.cancel()
                await asyncio.gather(self._starting, return_exceptions=True)
            if self._copying:
                await asyncio.gather(self._copying, return_exceptions=True)
            # A server's children can be traced only while it lives, and a slow server appears only later.
            running = servers_in(self._folder)
            await asyncio.gather(*(connection.close() for connection in self._connections))
            clear_away(self._folder, [*running, *servers_in(self._folder)])
        finally:
            for lock in self._locks:
                lock.close()
