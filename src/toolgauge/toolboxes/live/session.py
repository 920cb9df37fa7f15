"""One episode's copy of the workspace, with its own servers. All of this runs on the tools' event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from toolgauge.core.toolbox import ToolFault
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.files import default_cache, try_lock
from toolgauge.io.schema import walk, with_texts
from toolgauge.io.secrets import HIDDEN, data_without_keys, keys_in_environment
from toolgauge.toolboxes.live.config import LiveCall, LiveConfig
from toolgauge.toolboxes.live.confinement import tells_of_a_refused_write, writable_paths
from toolgauge.toolboxes.live.connection import Connection, Listing, ServerLaunch, ToolResult
from toolgauge.toolboxes.live.scratch import clear_away, servers_in
from toolgauge.toolboxes.live.servers import ServerConfig
from toolgauge.toolboxes.live.state import MadeCall, Outcome, Snapshot
from toolgauge.toolboxes.live.workspace import SHOWN_PATH, WORKSPACE_VARIABLE, files_in, with_real_path

TOOLS_MUST_STAY = "Tools that a server adds or removes later cannot be used. Start it with all of them."
_LOCK_POLL_S = 0.02


Connect = Callable[[int, ServerLaunch], Connection]  # starts the server at this position


@dataclass
class _Writes:
    """The calls that may have written, sorted by what came of them. `Outcome` has the same fields."""

    unseen: list[MadeCall] = field(default_factory=list)  # of this turn
    refused: list[MadeCall] = field(default_factory=list)  # of this turn
    seen_tools: dict[str, None] = field(default_factory=dict)  # of the whole episode, in order


def _pointed_at(copy: Path, temporary: Path, server: ServerConfig) -> ServerConfig:
    """The server's config, with this copy in place of `${workspace}`."""

    def filled(text: str) -> str:
        return text.replace(WORKSPACE_VARIABLE, str(copy))

    env = {"TMPDIR": str(temporary)} | {name: filled(value) for name, value in server.env.items()}
    return replace(server, command=tuple(map(filled, server.command)), env=env, cwd=filled(server.cwd))


class Session:
    """The live tools of one episode: a copy of the workspace, and a connection to each server.

    It starts its servers at once. If it must take turns with other sessions, it waits until its first use.
    """

    def __init__(self, config: LiveConfig, folder: Path, connect: Connect) -> None:
        self.config = config
        self._connect = connect
        self._writes = _Writes()
        self._known_keys = keys_in_environment()
        self.is_used = False
        self._folder = folder  # for the copy, and for each server's log and process id
        self._copy = folder / SHOWN_PATH.lstrip("/")
        self._connections: list[Connection] = []
        self._locks: list[IO[str]] = []
        self._copying: asyncio.Future[None] | None = None
        self._starting: asyncio.Task[None] | None = None
        if not config.lock_names:
            self._starting = asyncio.create_task(self._start())

    @property
    def refused_writes(self) -> Sequence[MadeCall]:
        """The calls of this turn that tried to write outside the copy."""
        return self._writes.refused

    def _hide(self, text: str) -> str:
        """The text without secrets, and with the copy at /workspace, so that paths are the same in every episode."""
        text = text.replace(f"{self._folder}/", "/").replace(str(self._folder), "/")
        if self.config.secrets:
            text = self.config.secrets.sub(HIDDEN.encode(), text.encode(errors="replace")).decode()
        return data_without_keys(text, self._known_keys)

    async def _take_locks(self) -> None:
        """Wait until no other session uses the servers whose state is shared.

        The locks are files, since the jobs of a sweep may be processes of their own.
        """
        folder = default_cache() / "locks"
        folder.mkdir(parents=True, exist_ok=True)
        for name in self.config.lock_names:
            while (lock := try_lock(folder / f"live-{name}")) is None:
                await asyncio.sleep(_LOCK_POLL_S)
            self._locks.append(lock)

    def _launch(self, position: int) -> ServerLaunch:
        """Work out how to start the server at this position on this session's copy."""
        config = self.config
        temporary = self._folder / "tmp"
        temporary.mkdir(exist_ok=True)
        log = self._folder / f"{position}.log"
        server = _pointed_at(self._copy, temporary, config.servers[position])
        writable = None
        if config.is_confined and not server.url:
            writable = writable_paths(server, [self._copy, temporary, log, *config.writable])
        return ServerLaunch(server, log, writable, config.timeout_s, self._hide)

    async def _start(self) -> None:
        """Copy the workspace, start the servers, make the calls of `live.reset`, and take the first snapshot."""
        config = self.config
        if config.lock_names:
            await self._take_locks()
        if config.workspace:
            # A thread cannot be cancelled, so `end` must be able to wait for it before it removes the folder.
            self._copying = asyncio.ensure_future(asyncio.to_thread(config.workspace.copy_to, self._copy))
            await asyncio.shield(self._copying)
        for position in range(len(config.servers)):
            self._connections.append(self._connect(position, self._launch(position)))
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

    async def _check_has_the_same_tools(self, position: int) -> None:
        """Raise ToolFault if the server has announced a change, and its tools now have other names.

        A model is offered one catalog for a whole episode, so it could not call a tool that appears later.
        """
        connection = self._connections[position]
        if connection.may_have_other_tools:
            connection.may_have_other_tools = False
            known = {tool.name for tool in self.config.tools.values() if tool.server == position}
            listing = await connection.list_tools()
            if {tool["name"] for tool in listing.tools} != known:
                raise ToolFault(f"The tool server {connection.server.name} changed its tools. {TOOLS_MUST_STAY}")

    async def _run(self, call: LiveCall) -> ToolResult:
        """Run one call on its server, and take secrets and real paths out of its result."""
        arguments = call.arguments
        if self.config.workspace:
            arguments = with_texts(arguments, lambda text: with_real_path(text, self._copy))
        tool = self.config.tools[call.name]
        result = await self._connections[tool.server].call(tool.name, arguments)
        await self._check_has_the_same_tools(tool.server)
        return ToolResult(with_texts(result.shown, self._hide), with_texts(result.data, self._hide))

    async def _run_or_fail(self, call: LiveCall, block_field: str) -> ToolResult:
        """Run a call of `live.reset` or `live.state`, as `block_field` says, and raise ToolFault if it fails.

        Without such a call, the episode cannot be judged.
        """
        result = await self._run(call)
        if result.error is not None:
            raise ToolFault(f"{call.name}, a call in `live.{block_field}`, failed: {excerpt(result.error, 200)}")
        return result

    async def _snapshot(self, run: Callable[[LiveCall], Awaitable[ToolResult]]) -> Snapshot:
        """Read the whole state: the calls of `live.state`, which `run` makes, and the files of the copy."""
        reads = {}
        for read in self.config.state_reads:
            arguments = strictjson.dumps(read.arguments)[1:-1]  # without the braces
            result = await run(read)
            reads[f"{read.name}({arguments})"] = result.data
        files = {}
        if self.config.workspace:
            files = await asyncio.to_thread(files_in, self._copy, self.config.workspace.entries)
        return Snapshot(files, reads)

    async def list_tools(self) -> list[Listing]:
        """Return each server's listing, without secrets or real paths."""
        await self._wait_until_started()
        listings = [await connection.list_tools() for connection in self._connections]
        return [
            listing._replace(tools=with_texts(listing.tools, self._hide), instructions=self._hide(listing.instructions))
            for listing in listings
        ]

    async def _results_of(self, checks: Sequence[LiveCall]) -> tuple[tuple[Any, Any], ...]:
        results = [await self._run(check) for check in checks]
        return tuple((result.shown, result.data) for result in results)

    def _hides_a_value_of(self, call: LiveCall) -> bool:
        """Whether `ignore` matches an argument, so that the state cannot show whether its value was right."""
        normaliser = self.config.normaliser()
        return any(normaliser.ignores_part_of(value) for _, value in walk(call.arguments) if isinstance(value, str))

    def _note_write(
        self, call: LiveCall, result: ToolResult, *, is_seen: bool, mentions_refusal: bool, has_checks: bool
    ) -> None:
        """Record what came of a call that may write. It `is_seen` if it changed the state or what a check returns."""
        made = MadeCall(call.name, call.arguments)
        has_failed = result.error is not None
        if is_seen:
            self._writes.seen_tools[call.name] = None
        if mentions_refusal and (has_failed or not is_seen):  # a write that worked may only quote such words
            self._writes.refused.append(made)
            return
        if has_failed:
            return
        can_be_judged = is_seen and (has_checks or not self._hides_a_value_of(call))
        if not can_be_judged:
            self._writes.unseen.append(made)

    async def _watch_write(self, call: LiveCall, checks: Sequence[LiveCall]) -> ToolResult:
        """Make a call that may write, and note whether the kernel refused it, and whether anything shows its effect."""
        connection = self._connections[self.config.tools[call.name].server]
        before = await self._snapshot(self._run)
        checked_before = await self._results_of(checks)
        log_size = connection.log.stat().st_size
        result = await self._run(call)
        result_and_log = f"{strictjson.dumps(result.shown)}\n{connection.logged_since(log_size)}"
        mentions_refusal = self.config.is_confined and tells_of_a_refused_write(result_and_log)
        after = await self._snapshot(self._run)
        is_seen = bool(self.config.normaliser(self._hide).changes(before, before, after))
        if not is_seen:
            checked_after = await self._results_of(checks)
            is_seen = checked_after != checked_before
        self._note_write(call, result, is_seen=is_seen, mentions_refusal=mentions_refusal, has_checks=bool(checks))
        return result

    async def call(self, call: LiveCall, checks: Sequence[LiveCall] = ()) -> ToolResult:
        """Run one call, once the servers have started. Raises ToolFault if a server fails.

        `checks` are those of the turn, which may show an effect that the state does not.
        """
        await self._wait_until_started()
        if self.config.may_write(call.name):
            return await self._watch_write(call, checks)
        return await self._run(call)

    async def outcome(self, checks: Sequence[LiveCall] = (), *, ends_turn: bool = True) -> Outcome:
        """What has changed so far, and what these reads return. With `ends_turn`, the next turn starts from here."""
        await self._wait_until_started()
        now = await self._snapshot(self._run)
        writes = self._writes
        outcome = Outcome(
            changes=self.config.normaliser(self._hide).changes(self._at_start, self._before_turn, now),
            checks=await self._results_of(checks),
            unseen_writes=tuple(writes.unseen),
            refused_writes=tuple(writes.refused),
            seen_tools=tuple(writes.seen_tools),
        )
        if ends_turn:
            self._before_turn = now
            self._writes = _Writes(seen_tools=writes.seen_tools)
        if self.config.workspace:
            self.config.workspace.check_unchanged()
        return outcome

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
