"""The way to the model: the journal first, and the server, started only when it is needed."""

import asyncio
import hashlib
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from toolgauge.conversation.faults import Fault
from toolgauge.conversation.parser_check import checked_against
from toolgauge.conversation.reply import FROM_TEXT, Reply, read_reply
from toolgauge.core.records import Json
from toolgauge.engines.endpoint import is_listed, listed_models
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.engines.lease import EngineLease
from toolgauge.engines.server import serving
from toolgauge.errors import EngineError
from toolgauge.io.console import notice
from toolgauge.io.hashing import digest
from toolgauge.io.secrets import without_secrets
from toolgauge.rollout.adapting import AdaptingClient, as_read, field_for_text
from toolgauge.rollout.client import Client
from toolgauge.rollout.grid import Grid
from toolgauge.rollout.journal import Journal, Kept, Timing
from toolgauge.rollout.left_as_text import CallTally
from toolgauge.rollout.preflight.probe import Findings, Probe, needs_of
from toolgauge.rollout.preflight.prompt import (
    calls_as_rendered,
    can_shrink,
    check_parts_arrive,
    check_prompt,
    probe_requests,
)
from toolgauge.rollout.preflight.shared import preflight
from toolgauge.rollout.repetition import RepetitionTally, is_wordless
from toolgauge.rollout.request import BY_NAME, RequestFormat

_encode = msgspec.json.Encoder().encode


def _print_check(check: str) -> None:
    notice(f"  ok: {check}")


async def _slots_of(client: Client, listing: object) -> int | None:
    """How many requests an endpoint runs at once. Only llama-server says."""
    if "llamacpp" in str(listing):
        match await client.get("../props"):
            case 200, {"total_slots": int(slots)} if slots > 0:
                return slots
    return None


class CachedModel:
    def __init__(
        self, grid: Grid, engine: ResolvedEngine, journal: Path, stack: AsyncExitStack, lease: EngineLease | None = None
    ) -> None:
        self._grid, self._engine, self._stack, self._lease = grid, engine, stack, lease
        self._journal = stack.enter_context(closing(Journal(journal)))
        self._connecting = asyncio.Lock()
        self._failure: Exception | None = None
        self._check_process: Callable[[], None] = lambda: None
        self._needs = needs_of(grid)
        self._episodes = len(grid)
        configured = RequestFormat.of(grid.config, engine)
        self._salt = engine.identity + configured.key
        known = self._recall_findings() if engine.pinned else None
        self.findings = known or Findings(repairs=configured.repairs)
        rewrites = self._journal.recall(self._salt, tuple[str, ...]) if engine.pinned else None
        self._first_format = replace(configured, rewrites=tuple(each for each in rewrites or () if each in BY_NAME))
        self._replayed_format = replace(self._first_format, repairs=self.findings.repairs)
        # Its preflight decides which replies may be reused, or which repairs their requests need.
        self.must_connect = not engine.pinned or bool(engine.launch and self._needs.native_calls and not known)
        self._stops_for_faults = grid.config.rollout.preflight and not grid.config.engine.as_deployed
        self.tally = CallTally(engine, self._stops_for_faults)
        self._repetition = RepetitionTally()
        self.concurrency = grid.config.rollout.concurrency or engine.concurrency
        self.connected = asyncio.Event()
        self.server: AdaptingClient | None = None
        self.version = engine.version
        self.reused = 0
        self.prompt_tokens = 0, 0  # where the server says how many were cached: all of them, and those
        self.resumes_unpinned = not (engine.pinned or self._journal.is_empty)
        self.listed_as: str | None = None
        self.startup_s = 0.0

    @property
    def request_format(self) -> RequestFormat:
        """Until a server is needed, it is that of the run whose replies the journal holds."""
        return self.server.format_with(self.findings.repairs) if self.server else self._replayed_format

    def _findings_key(self, native_calls: bool, preflight: bool) -> str:
        reads_text = self._engine.reads_text
        key = digest(self._salt, probe_requests(), self._grid.sampling, reads_text, native_calls, preflight)
        return f"{key} as deployed" if self._grid.config.engine.as_deployed else key

    def _recall_findings(self) -> Findings | None:
        """Those of a run that checked as much as this one, or more."""
        as_much = product({self._needs.native_calls, True}, {self._grid.config.rollout.preflight, True})
        return next(filter(None, (self._journal.recall(self._findings_key(*each), Findings) for each in as_much)), None)

    async def connect(
        self, passed: Callable[[str], None] = _print_check, schemas: Sequence[Json] = ()
    ) -> AdaptingClient:
        """`passed` is told of each check of the preflight, which also tries these `schemas`."""
        async with self._connecting:
            if self._failure:
                raise self._failure  # the other episodes must not each start an engine of their own
            if self.server is None:
                started = time.monotonic()
                try:
                    self.server = await self._open(passed, schemas)
                except Exception as error:
                    self._failure = error
                    raise
                self.startup_s = time.monotonic() - started
                self.connected.set()
            return self.server

    async def _open(self, passed: Callable[[str], None], schemas: Sequence[Json]) -> AdaptingClient:
        config, engine = self._grid.config, self._engine
        url, process = engine.base_url, None
        if url is None:
            process = await self._stack.enter_async_context(serving(config, engine, self._lease))
            url, self._check_process = process.base_url, process.check
        client = Client(url, engine.api_key, config, engine.context)
        self._stack.push_async_callback(client.close)
        server = AdaptingClient(client, self._first_format)
        listing = (await client.get("models"))[1]
        if engine.base_url and len(names := listed_models(listing)) == 1 and not is_listed(engine.served_name, names):
            self.listed_as = without_secrets(names[0])
        if engine.base_url and not config.rollout.concurrency:
            self.concurrency = await _slots_of(client, listing) or self.concurrency
        probe = Probe(server, engine, replace(self._needs, schemas=schemas), passed, self._first_format.repairs)
        try:
            await race(self._check(probe, listing), client.watch(self._check_process, lambda: probe.request_format))
        except EngineError:
            if process:
                await asyncio.sleep(1)  # if the engine has just died, its log says more than this error
                process.check()
                notice(process.keep_log())
            raise
        self.findings = msgspec.structs.replace(
            self.findings, warnings=tuple(server.warnings), unchecked=tuple(server.unchecked)
        )
        self._journal.remember(self._findings_key(self._needs.native_calls, config.rollout.preflight), self.findings)
        self._journal.remember(self._salt, probe.request_format.rewrites)
        return server

    async def _check(self, probe: Probe, listing: object) -> None:
        if not self._grid.config.rollout.preflight:
            if self._engine.launch and self._needs.native_calls:  # repairs change scores, so no switch skips them
                self.findings = await check_prompt(probe)
            else:
                self.findings = msgspec.structs.replace(self.findings, repairs=probe.repairs, counts_prompts=False)
            return
        self.findings, signature = await preflight(probe, listing, self._lease.path if self._lease else None)
        if not self._engine.pinned:
            # If the weights were swapped while the run lay unfinished, its replies will likely not match.
            self._salt += signature
        if self._engine.base_url:
            match await probe.model.client.get("/version"):
                case 200, {"version": str(version)}:
                    self.version = version

    async def watch(self) -> NoReturn:
        await self.connected.wait()
        server = await self.connect()
        await server.client.watch(self._check_process, lambda: self.request_format)

    def _is_final(self, outcome: Reply | Fault) -> bool:
        """Whether asking again would be a second chance. An endpoint's context may grow without our knowing."""
        if isinstance(outcome, Reply):
            return True
        return outcome.kind == "unparsable" or (outcome.kind == "context_overflow" and self._engine.launch is not None)

    def _key(self, request: Json, episode: str | None) -> bytes | None:
        if episode is None:
            return None
        whose = f"{self._salt}{self.request_format.key_for(request['messages'])}\0{episode}\0"
        return hashlib.sha256(whose.encode() + _encode(request)).digest()[:16]

    async def ask(self, request: Json, episode: str | None, at_least: int) -> tuple[Reply | Fault, Timing]:
        """The prompt is known to have `at_least` so many tokens. With no `episode`, the journal is left out."""
        if self._stops_for_faults:
            check_parts_arrive(request["messages"], self.findings, self._engine)
        outcome, timing = await self._answer(request, episode, at_least)
        self._repetition.add(outcome)
        outcome = as_read(outcome, request, self.request_format)
        if "tools" in request:
            outcome = self._checked_against_text(outcome, request["tools"])
            self.tally.add(outcome, request["tools"], self.findings)
        return outcome, timing

    def check_at_end(self) -> None:
        """Stop if the replies, taken together, show a fault of the server."""
        self._repetition.check()
        self.tally.check_at_end(self.findings)

    def _checked_against_text(self, outcome: Reply | Fault, tools: list[Json]) -> Reply | Fault:
        """An engine that we start is scored on what the model wrote, and an endpoint on what an app would get."""
        if isinstance(outcome, Fault) or outcome.cut_off or FROM_TEXT in outcome.step.flags:
            return outcome
        step = outcome.step
        text = outcome.written if step.calls else step.text
        if not text:
            return outcome
        checked = checked_against(
            step, text, calls_as_rendered(self.findings), tools, restores=self._engine.launch is not None
        )
        return msgspec.structs.replace(outcome, step=checked)

    def _was_cut(self, reply: Reply, at_least: int) -> bool:
        """Whether the server reports a shorter prompt than it can have had."""
        can_tell = self.findings.counts_prompts and not can_shrink(self.findings)
        return can_tell and 0 < reply.step.prompt_tokens < at_least

    async def _answer(self, request: Json, episode: str | None, at_least: int) -> tuple[Reply | Fault, Timing]:
        engine = self._engine
        format_before = self.request_format
        key = self._key(request, episode)
        if key and (kept := self._journal.get(key)):
            outcome = read_reply(kept.status, kept.body, request["max_tokens"], engine.context)
            if self._is_final(outcome) and not field_for_text(outcome, kept.body):
                self.reused += 1
                return outcome, kept.timing
        server = self.server or await self.connect()
        exchange = await server.ask(request, self.findings.repairs)
        outcome = exchange.outcome
        if self.request_format != format_before:  # which this very request may have led to
            key = self._key(request, episode)
            self._journal.remember(self._salt, self.request_format.rewrites)
        if isinstance(outcome, Fault):
            if outcome.retry and engine.launch:
                await asyncio.sleep(1)  # if the engine has just died, its log says more than this fault
                self._check_process()
            if outcome.fix:
                raise EngineError(f"The server refused the request. {outcome.message}\n{outcome.fix}")
        elif self._was_cut(outcome, at_least):
            outcome = Fault("request_error", "the server cut the prompt to fit its context; raise its context")
        if not self._is_final(outcome):
            return outcome, Timing()
        if isinstance(outcome, Reply) and outcome.cached_tokens is not None:
            counted, cached = self.prompt_tokens
            self.prompt_tokens = counted + outcome.step.prompt_tokens, cached + outcome.cached_tokens
        first_token_s = exchange.first_token_s and round(exchange.first_token_s, 4)
        concurrency = min(self.concurrency, self._episodes)
        timing = Timing(round(exchange.latency_s, 4), concurrency, first_token_s, exchange.after_5xx)
        if key and not is_wordless(outcome):  # or the replies would outlive the repair of an endpoint
            await self._journal.put(key, Kept(exchange.status, exchange.payload, timing))
        return outcome, timing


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
