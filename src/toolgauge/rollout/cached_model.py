"""Answer requests from the journal where it can, and else from the server, which is started only if it is needed."""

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
from toolgauge.rollout.client import Client, Exchange
from toolgauge.rollout.grid import Grid
from toolgauge.rollout.journal import Journal, StoredReply, Timing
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


def _say_nothing(check: str) -> None:
    """A run mentions only the checks that fail. `toolgauge doctor` lists those that pass."""


async def _slots_of(client: Client, listing: object) -> int | None:
    """Return how many requests an endpoint runs at once, or None if it does not say. Only llama-server does."""
    if "llamacpp" in str(listing):
        match await client.get("../props"):
            case 200, {"total_slots": int(slots)} if slots > 0:
                return slots
    return None


class CachedModel:
    """The model as a run sees it: a journal in front of a server that has passed the preflight.

    Attributes:
        server: The client, once a server has been needed. Until then it is None.
        connected: Set once there is a server.
        must_connect: Whether the preflight must run before the journal may answer anything.
        findings: What the preflight learnt, in this run or in the one whose replies the journal holds.
        tally: What became of the calls in the replies.
        concurrency: How many episodes to play at once. Connecting to an endpoint may change it.
        version: The engine's version, if it is known.
        listed_as: The one name that an endpoint lists, if that is not the name that we ask for.
        startup_s: How long the server's start and the preflight took.
        reused: How many replies came from the journal.
        resumes_unpinned: Whether the journal holds replies from weights that we cannot know to be the same.
        counted_prompt_tokens: The prompt tokens of the replies for which the server says how many were cached.
        cached_prompt_tokens: How many of those were cached.
    """

    def __init__(
        self, grid: Grid, engine: ResolvedEngine, journal: Path, stack: AsyncExitStack, lease: EngineLease | None = None
    ) -> None:
        self._grid = grid
        self._engine = engine
        self._stack = stack
        self._lease = lease
        self._journal = stack.enter_context(closing(Journal(journal)))
        self._connecting = asyncio.Lock()
        self._failure: Exception | None = None
        self._check_process: Callable[[], None] = lambda: None
        self._needs = needs_of(grid)
        self._episodes = len(grid)

        configured = RequestFormat.of(grid.config, engine)
        self._salt = engine.identity + configured.key  # part of every key in the journal
        earlier_findings = self._recall_findings()
        self.findings = earlier_findings or Findings(repairs=configured.repairs)
        self._first_format = replace(configured, rewrites=self._recall_rewrites())
        self._replayed_format = replace(self._first_format, repairs=self.findings.repairs)
        # The preflight decides which replies may be reused, or which repairs their requests need.
        lacks_repairs = bool(engine.launch and self._needs.native_calls and not earlier_findings)
        self.must_connect = not engine.pinned or lacks_repairs

        self._stops_for_faults = grid.config.rollout.preflight and not grid.config.engine.as_deployed
        self.tally = CallTally(engine, self._stops_for_faults)
        self._repetition = RepetitionTally()

        self.concurrency = grid.config.rollout.concurrency or engine.concurrency
        self.connected = asyncio.Event()
        self.server: AdaptingClient | None = None
        self.version = engine.version
        self.listed_as: str | None = None
        self.startup_s = 0.0
        self.reused = 0
        self.resumes_unpinned = not (engine.pinned or self._journal.is_empty)
        self.counted_prompt_tokens = 0
        self.cached_prompt_tokens = 0

    @property
    def request_format(self) -> RequestFormat:
        """The format in which requests are now sent.

        Until a server is needed, it is that of the run whose replies the journal holds.
        """
        if self.server is None:
            return self._replayed_format
        return self.server.format_with(self.findings.repairs)

    def _findings_key(self, native_calls: bool, preflight: bool) -> str:
        """Return the key under which the journal keeps the findings of a run with these checks."""
        reads_text = self._engine.reads_text
        key = digest(self._salt, probe_requests(), self._grid.sampling, reads_text, native_calls, preflight)
        return f"{key} as deployed" if self._grid.config.engine.as_deployed else key

    def _recall_findings(self) -> Findings | None:
        """Return the findings of an earlier run on the same weights that checked at least as much as this one."""
        if not self._engine.pinned:
            return None
        at_least_as_much = product({self._needs.native_calls, True}, {self._grid.config.rollout.preflight, True})
        for native_calls, has_preflight in at_least_as_much:
            if findings := self._journal.recall(self._findings_key(native_calls, has_preflight), Findings):
                return findings
        return None

    def _recall_rewrites(self) -> tuple[str, ...]:
        """Return the rewrites that an earlier run on the same weights needed, as far as this release has them."""
        if not self._engine.pinned:
            return ()
        names = self._journal.recall(self._salt, tuple[str, ...]) or ()
        return tuple(name for name in names if name in BY_NAME)

    async def connect(
        self, passed: Callable[[str], None] = _say_nothing, schemas: Sequence[Json] = ()
    ) -> AdaptingClient:
        """Start or reach the server and run the preflight, unless that is done already. Return the client.

        `passed` is told of each check of the preflight, which also tries these `schemas`.
        """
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
        """Connect to the server, check it, and keep the findings in the journal."""
        config = self._grid.config
        engine = self._engine
        url = engine.base_url
        process = None
        if url is None:
            process = await self._stack.enter_async_context(serving(config, engine, self._lease))
            url = process.base_url
            self._check_process = process.check
        client = Client(url, engine.api_key, config, engine.context)
        self._stack.push_async_callback(client.close)
        server = AdaptingClient(client, self._first_format)
        _, listing = await client.get("models")
        if engine.base_url:
            await self._learn_of_endpoint(client, listing)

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

    async def _learn_of_endpoint(self, client: Client, listing: object) -> None:
        """Note what an endpoint calls its model, and how many requests it runs at once. `listing` is its /models."""
        names = listed_models(listing)
        if len(names) == 1 and not is_listed(self._engine.served_name, names):
            self.listed_as = without_secrets(names[0])
        if not self._grid.config.rollout.concurrency:
            self.concurrency = await _slots_of(client, listing) or self.concurrency

    async def _check(self, probe: Probe, listing: object) -> None:
        """Run the preflight and set `findings`. If the preflight is turned off, look only for the repairs."""
        if not self._grid.config.rollout.preflight:
            if self._engine.launch and self._needs.native_calls:  # repairs change scores, so no switch skips them
                self.findings = await check_prompt(probe)
            else:
                self.findings = msgspec.structs.replace(self.findings, repairs=probe.repairs, counts_prompts=False)
            return
        shared_folder = self._lease.path if self._lease else None
        self.findings, greedy_reply = await preflight(probe, listing, shared_folder)
        if not self._engine.pinned:
            # If the weights were swapped while the run lay unfinished, its replies will likely not match.
            self._salt += greedy_reply
        if self._engine.base_url:
            match await probe.model.client.get("/version"):
                case 200, {"version": str(version)}:
                    self.version = version

    async def watch(self) -> NoReturn:
        """Wait until there is a server, and raise EngineError once it is dead."""
        await self.connected.wait()
        server = await self.connect()
        await server.client.watch(self._check_process, lambda: self.request_format)

    def _is_final(self, outcome: Reply | Fault) -> bool:
        """Whether the outcome stands, because asking again would give the model a second chance."""
        if isinstance(outcome, Reply):
            return True
        if outcome.kind == "context_overflow":
            return self._engine.launch is not None  # an endpoint's context may grow without our knowing
        return outcome.kind == "unparsable"

    def _key(self, request: Json, episode: str | None) -> bytes | None:
        """Return the journal's key for a request of an episode, or None if there is no episode."""
        if episode is None:
            return None
        prefix = f"{self._salt}{self.request_format.key_for(request['messages'])}\0{episode}\0"
        return hashlib.sha256(prefix.encode() + _encode(request)).digest()[:16]

    async def ask(self, request: Json, episode: str | None, min_prompt_tokens: int) -> tuple[Reply | Fault, Timing]:
        """Answer a request from the journal or the server, and check the reply's calls against its text.

        `episode` is the name under which the journal keeps the reply. If it is None, the journal is left out.
        A server that reports fewer than `min_prompt_tokens` has cut the prompt.
        """
        if self._stops_for_faults:
            check_parts_arrive(request["messages"], self.findings, self._engine)
        outcome, timing = await self._answer(request, episode, min_prompt_tokens)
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
        """Compare the calls that the server parsed with what the model wrote, where we can see that.

        An engine that we start is scored on what the model wrote, and an endpoint on what an app would get.
        """
        if isinstance(outcome, Fault) or outcome.cut_off or FROM_TEXT in outcome.step.flags:
            return outcome
        step = outcome.step
        text = outcome.written if step.calls else step.text
        if not text:
            return outcome
        sample = calls_as_rendered(self.findings)
        checked = checked_against(step, text, sample, tools, restores=self._engine.launch is not None)
        return msgspec.structs.replace(outcome, step=checked)

    def _was_cut(self, reply: Reply, min_prompt_tokens: int) -> bool:
        """Whether the server reports a shorter prompt than it can have had."""
        can_tell = self.findings.counts_prompts and not can_shrink(self.findings)
        return can_tell and 0 < reply.step.prompt_tokens < min_prompt_tokens

    def _from_journal(self, key: bytes, max_tokens: int) -> tuple[Reply | Fault, Timing] | None:
        """Return the stored outcome of a request, or None if the request must be sent."""
        stored = self._journal.get(key)
        if stored is None:
            return None
        outcome = read_reply(stored.status, stored.body, max_tokens, self._engine.context)
        if not self._is_final(outcome):
            return None
        if field_for_text(outcome, stored.body):  # it lacks the model's own text, which this server can show
            return None
        return outcome, stored.timing

    async def _stop_if_fatal(self, fault: Fault) -> None:
        """Raise EngineError if the engine has died, or if every request would meet this fault."""
        if fault.retry and self._engine.launch:
            await asyncio.sleep(1)  # if the engine has just died, its log says more than this fault
            self._check_process()
        if fault.fix:
            raise EngineError(f"The server refused the request. {fault.message}\n{fault.fix}")

    def _timing_of(self, exchange: Exchange) -> Timing:
        first_token_s = None if exchange.first_token_s is None else round(exchange.first_token_s, 4)
        concurrency = min(self.concurrency, self._episodes)
        return Timing(round(exchange.latency_s, 4), concurrency, first_token_s, exchange.after_5xx)

    async def _answer(self, request: Json, episode: str | None, min_prompt_tokens: int) -> tuple[Reply | Fault, Timing]:
        """Take the outcome from the journal, or else ask the server and store the outcome if it is final."""
        format_before = self.request_format
        key = self._key(request, episode)
        reused = self._from_journal(key, request["max_tokens"]) if key else None
        if reused:
            self.reused += 1
            return reused

        server = self.server or await self.connect()
        exchange = await server.ask(request, self.findings.repairs)
        if self.request_format != format_before:  # this very request may have changed it
            key = self._key(request, episode)
            self._journal.remember(self._salt, self.request_format.rewrites)
        outcome = exchange.outcome
        if isinstance(outcome, Fault):
            await self._stop_if_fatal(outcome)
        elif self._was_cut(outcome, min_prompt_tokens):
            outcome = Fault("request_error", "the server cut the prompt to fit its context; raise its context")
        if not self._is_final(outcome):
            return outcome, Timing()

        if isinstance(outcome, Reply) and outcome.cached_tokens is not None:
            self.counted_prompt_tokens += outcome.step.prompt_tokens
            self.cached_prompt_tokens += outcome.cached_tokens
        timing = self._timing_of(exchange)
        # A wordless reply is not stored, or it would still be reused once the endpoint had been repaired.
        if key and not is_wordless(outcome):
            await self._journal.put(key, StoredReply(exchange.status, exchange.payload, timing))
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
