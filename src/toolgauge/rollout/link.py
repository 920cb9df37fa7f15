"""The way to the model: the journal first, and the server, started only when it is needed."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, closing
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from toolgauge.errors import EngineError
from toolgauge.records import Json
from toolgauge.rollout.client import Client
from toolgauge.rollout.engines.server import serving
from toolgauge.rollout.engines.slot import Slot
from toolgauge.rollout.engines.target import Target, api_key
from toolgauge.rollout.faults import Fault
from toolgauge.rollout.grid import Grid
from toolgauge.rollout.journal import Journal
from toolgauge.rollout.preflight import Needs, Preflight
from toolgauge.rollout.reply import Reply, read_reply

_encode = msgspec.json.Encoder().encode


class Link:
    def __init__(self, grid: Grid, target: Target, stack: AsyncExitStack, slot: Slot | None = None) -> None:
        self._grid, self._target, self._stack, self._slot = grid, target, stack, slot
        self._config = grid.config
        self._connecting = asyncio.Lock()
        self._failure: Exception | None = None
        self._check_process: Callable[[], None] = lambda: None
        self._salt = target.identity
        # An endpoint's context is its own affair, and a preset's figure may not be its figure.
        self._context = self._config.model.max_model_len if target.managed else None
        self.connected = asyncio.Event()
        self.client: Client | None = None
        self.version = target.version
        self.reused = 0
        self.startup_s = 0.0

    def open_journal(self, path: Path) -> None:
        self._journal = self._stack.enter_context(closing(Journal(path)))

    async def connect(self, report: Callable[[str], None] = lambda _: None) -> Client:
        async with self._connecting:
            if self._failure:
                raise self._failure  # the other episodes must not each start an engine of their own
            if self.client is None:
                started = time.monotonic()
                try:
                    self.client = await self._open(report)
                except Exception as error:
                    self._failure = error
                    raise
                self.startup_s = time.monotonic() - started
                self.connected.set()
            return self.client

    async def _open(self, report: Callable[[str], None]) -> Client:
        config, target = self._config, self._target
        url, key = config.engine.base_url, api_key(config.engine)
        if target.managed:
            server = await self._stack.enter_async_context(serving(config, target, self._slot))
            url, self._check_process = server.base_url, server.check
        client = Client(url, target.served_name, key, config.rollout, self._context)
        self._stack.push_async_callback(client.close)
        if config.rollout.preflight:
            await race(self._preflight(client, report), client.watch(self._check_process))
        return client

    async def _preflight(self, client: Client, report: Callable[[str], None]) -> None:
        grid = self._grid
        modes = {mode for name, plan in grid.plans.items() if plan.tools for mode in grid.modes(name)}
        native = bool(modes & {"auto", "required"})
        needs = Needs(self._config, grid.sampling, native, "required" in modes, grid.longest_requests)
        signature = await Preflight(client, needs, report).run(check_name=not self._target.managed)
        if not self._target.pinned:
            # If the weights were swapped while the run lay unfinished, its replies will likely not match.
            self._salt += signature
        if not self._target.managed:
            match await client.get("/version"):
                case 200, {"version": str(version)}:
                    self.version = version

    async def watch(self) -> NoReturn:
        await self.connected.wait()
        await (await self.connect()).watch(self._check_process)

    async def ask(self, request: Json, episode: str) -> Reply | Fault:
        body, cap = _encode(request), request["max_tokens"]
        key = hashlib.sha256(f"{self._salt}\0{episode}\0".encode() + body).digest()[:16]
        if kept := self._journal.get(key):
            self.reused += 1
            return read_reply(*kept, cap, self._context)

        client = self.client or await self.connect()
        outcome, status, payload = await client.ask(body, cap)
        if isinstance(outcome, Fault):
            if outcome.retry and self._target.managed:
                await asyncio.sleep(1)  # if the engine has just died, its log says more than this fault
                self._check_process()
            if outcome.fix:
                raise EngineError(f"The server refused the request. {outcome.message}\n{outcome.fix}")
            # An endpoint's context may grow without our knowing, so its overflows are asked again.
            final = outcome.kind == "unparsable" or (outcome.kind == "context_overflow" and self._target.managed)
            if not final:
                return outcome
        self._journal.put(key, status, payload)
        return outcome


async def race(*jobs: Coroutine[Any, Any, object]) -> None:
    """Run until the first job ends or raises, and cancel the others."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
