"""Play a grid's episodes against a server, and report on the server."""

import asyncio
import resource
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from toolgauge.conversation.loop import Conversation, settle
from toolgauge.core.records import Episode, Json
from toolgauge.core.toolbox import Toolbox
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.engines.lease import EngineLease
from toolgauge.io.console import notice
from toolgauge.rollout.cached_model import CachedModel, race
from toolgauge.rollout.grid import Grid, PlannedEpisode
from toolgauge.rollout.left_as_text import with_grammar_of
from toolgauge.rollout.preflight.probe import Findings
from toolgauge.rollout.progress import Progress
from toolgauge.rollout.scheduler import Emit, RoundOfEpisodes, Scheduler, Timings
from toolgauge.store.metadata import Traffic
from toolgauge.toolboxes import open_toolbox

# Episodes whose tools are processes on this machine, which must not grow in number with the size of the GPU.
_MOST_WITH_PROCESSES = 32


@dataclass(frozen=True)
class RolloutReport:
    """What run.json records of the server."""

    traffic: Traffic = field(default_factory=Traffic)
    engine_version: str | None = None
    startup_s: float = 0.0
    warnings: tuple[str, ...] = ()
    listed_as: str | None = None
    findings: Findings = field(default_factory=Findings)


def _opening_as_sent(model: CachedModel, request: Json, conversation: Conversation) -> dict[int, Json]:
    """By turn, the message that holds the system prompt, where that is not simply the example's own."""
    if conversation.steps or request["messages"][0]["role"] != "system":
        return {}
    sent = next(
        each for each in model.request_format.rewritten(request["messages"]) if each["role"] in ("system", "user")
    )
    return {} if sent["content"] == conversation.example.system else {len(conversation.turns): sent}


@dataclass(frozen=True)
class _Player:
    grid: Grid
    model: CachedModel
    progress: Progress
    places_for_processes: asyncio.Semaphore

    async def play(self, planned: PlannedEpisode) -> tuple[Episode, Timings]:
        example, _, repeat = planned
        async with AsyncExitStack() as place:
            await place.enter_async_context(self.places_for_processes)  # opening a toolbox may start one
            with closing(open_toolbox(self.grid.tasks[example.task], example)) as toolbox:
                if not toolbox.waits:
                    await place.aclose()
                episode, timings = await self._converse(planned, toolbox)
        if not self.grid.is_recheck(repeat):
            self.progress.count(episode)
        return episode, timings

    async def _converse(self, planned: PlannedEpisode, toolbox: Toolbox) -> tuple[Episode, Timings]:
        grid, model = self.grid, self.model
        example, mode, repeat = planned
        conversation = grid.start(example, mode)
        options = grid.options(example, repeat)
        timings = []
        openings: dict[int, Json] = {}
        journaled_as = None if grid.is_recheck(repeat) else f"{example.example_id}/{repeat}"
        while not conversation.done:
            request = grid.as_asked(example.task, conversation.request() | options)
            # Within a turn, each request holds the one before it.
            at_least = conversation.steps[-1].prompt_tokens if conversation.steps else 0
            outcome, timing = await model.ask(request, journaled_as, at_least)
            openings |= _opening_as_sent(model, request, conversation)
            timings.append((len(conversation.turns), timing))
            conversation.receive(outcome)
            if toolbox.waits:
                await asyncio.to_thread(settle, conversation, toolbox)
            else:
                settle(conversation, toolbox)
        return replace(conversation.episode(repeat), openings=openings), timings


async def _play_rounds(player: _Player, rounds: Iterable[RoundOfEpisodes], emit: Emit) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            scheduler = Scheduler(player.grid, player.play, lambda: player.model.concurrency, group)
            for this_round in rounds:
                await scheduler.play_round(this_round, emit)
            scheduler.drop_unneeded()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


def _allow_open_files(connections: int) -> None:
    """A GPU takes more requests at once than the 1,024 files that a process may usually open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = connections + 1024
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def _keep_drawing(model: CachedModel, progress: Progress) -> None:
    await model.connected.wait()
    progress.restart_clock(model.concurrency)
    while True:
        await asyncio.sleep(1)
        progress.show()


def _report(model: CachedModel) -> RolloutReport:
    server, tally = model.server, model.tally
    findings = with_grammar_of(tally.last_parsed, model.findings)
    traffic = Traffic(
        requests=server.client.requests if server else 0,
        retries=server.client.retries if server else 0,
        replies_from_journal=model.reused,
        history_rewrites=(*model.request_format.repairs, *model.request_format.rewrites),
        replies_with_calls=tally.parsed,
        calls_left_as_text=tally.left,
        counted_prompt_tokens=model.prompt_tokens[0],
        cached_prompt_tokens=model.prompt_tokens[1],
        unverified_replies=model.reused * model.resumes_unpinned,
    )
    unsaid = [] if server else list(findings.warnings)
    if traffic.unverified_replies:
        unsaid.append(
            f"{traffic.unverified_replies:,} replies are from an earlier attempt, and the endpoint's weights cannot be "
            "seen, so this run cannot pass the gate. Run it again in one go, or name the weights in model.revision."
        )
    if traffic.leaves_calls_as_text or tally.suspected:
        unsaid.append(
            f"{tally.left:,} of the {tally.left + tally.parsed:,} replies that made a whole call came back as text, "
            "and count as broken calls. Read one: the fault may be the server's parser, and not the model."
        )
    if tally.refused and not (tally.parsed or findings.parsed_a_call):
        unsaid.append(
            f"The server could not parse {tally.refused:,} replies, which count as broken calls, and it parsed no call "
            "at all. The fault may be its parser's, and not the model's: try tool_mode=prompted."
        )
    for each in unsaid:
        notice(f"Warning: {each}")
    warnings = (*(server.warnings if server else ()), *unsaid)
    return RolloutReport(traffic, model.version, model.startup_s, warnings, model.listed_as, findings)


async def roll_out(
    grid: Grid,
    rounds: Iterable[RoundOfEpisodes],
    engine: ResolvedEngine,
    journal: Path,
    lease: EngineLease | None,
    progress: Progress,
    emit: Emit,
) -> RolloutReport:
    """Each round is played to its end before the next one is taken."""
    with_processes = grid.config.rollout.concurrency or _MOST_WITH_PROCESSES
    # A thread for each episode that waits for its tools, and one more to look up the server's name.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(with_processes + 1))
    async with AsyncExitStack() as stack:
        model = CachedModel(grid, engine, journal, stack, lease)
        _allow_open_files(model.concurrency)
        if model.must_connect:
            await model.connect()
        player = _Player(grid, model, progress, asyncio.Semaphore(with_processes))
        await race(_play_rounds(player, rounds, emit), model.watch(), _keep_drawing(model, progress))
        model.check_at_end()
        return _report(model)
