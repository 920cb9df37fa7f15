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
from toolgauge.rollout.left_as_text import CallTally, with_grammar_of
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


def _opening_as_sent(model: CachedModel, request: Json, conversation: Conversation) -> Json | None:
    """Return the message that carried the system prompt in the first request of a turn.

    It is None for a later request, and where the system prompt was sent just as the example has it.
    """
    if conversation.steps or request["messages"][0]["role"] != "system":
        return None
    messages = model.request_format.rewritten(request["messages"])
    opening = next(message for message in messages if message["role"] in ("system", "user"))
    if opening["content"] == conversation.example.system:
        return None
    return opening


@dataclass(frozen=True)
class _Player:
    """Plays single episodes against the model."""

    grid: Grid
    model: CachedModel
    progress: Progress
    places_for_processes: asyncio.Semaphore

    async def play(self, planned: PlannedEpisode) -> tuple[Episode, Timings]:
        """Play one episode with a toolbox of its own, and count it in the progress line."""
        example, _, repeat = planned
        async with AsyncExitStack() as place:
            await place.enter_async_context(self.places_for_processes)  # opening a toolbox may start a process
            with closing(open_toolbox(self.grid.tasks[example.task], example)) as toolbox:
                if not toolbox.waits:
                    await place.aclose()  # its tools run in this process, so it gives the place back
                episode, timings = await self._converse(planned, toolbox)
        if not self.grid.is_recheck(repeat):
            self.progress.count(episode)
        return episode, timings

    async def _converse(self, planned: PlannedEpisode, toolbox: Toolbox) -> tuple[Episode, Timings]:
        """Drive the turn loop until the episode is over."""
        grid = self.grid
        model = self.model
        example, mode, repeat = planned
        conversation = grid.start(example, mode)
        options = grid.options(example, repeat)
        timings = []
        openings: dict[int, Json] = {}
        # A recheck bypasses the journal, since its purpose is to get a fresh reply.
        journaled_as = None if grid.is_recheck(repeat) else f"{example.example_id}/{repeat}"
        while not conversation.done:
            request = grid.as_asked(example.task, conversation.request() | options)
            # Within a turn, each request holds the one before it, and so cannot be shorter.
            min_prompt_tokens = conversation.steps[-1].prompt_tokens if conversation.steps else 0
            outcome, timing = await model.ask(request, journaled_as, min_prompt_tokens)
            turn_index = len(conversation.turns)
            if opening := _opening_as_sent(model, request, conversation):
                openings[turn_index] = opening
            timings.append((turn_index, timing))
            conversation.receive(outcome)
            if toolbox.waits:
                await asyncio.to_thread(settle, conversation, toolbox)
            else:
                settle(conversation, toolbox)
        return replace(conversation.episode(repeat), openings=openings), timings


async def _play_rounds(player: _Player, rounds: Iterable[RoundOfEpisodes], emit: Emit) -> None:
    """Play the rounds one after another. The first error in any episode ends them all, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            scheduler = Scheduler(player.grid, player.play, lambda: player.model.concurrency, group)
            for this_round in rounds:
                await scheduler.play_round(this_round, emit)
            scheduler.drop_unneeded()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


def _allow_open_files(connections: int) -> None:
    """Raise this process's limit on open files, so that it can hold so many connections.

    A GPU takes more requests at once than the 1,024 files that a process may usually open.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = connections + 1024
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def _keep_drawing(model: CachedModel, progress: Progress) -> None:
    """Redraw the progress line every second, from the moment that the server is ready."""
    await model.connected.wait()
    progress.restart_clock(model.concurrency)
    while True:
        await asyncio.sleep(1)
        progress.show()


def _traffic(model: CachedModel) -> Traffic:
    """Count the run's requests, replies and tokens."""
    server = model.server
    return Traffic(
        requests=server.client.requests if server else 0,
        retries=server.client.retries if server else 0,
        replies_from_journal=model.reused,
        history_rewrites=(*model.request_format.repairs, *model.request_format.rewrites),
        replies_with_calls=model.tally.parsed,
        calls_left_as_text=model.tally.left,
        counted_prompt_tokens=model.counted_prompt_tokens,
        cached_prompt_tokens=model.cached_prompt_tokens,
        unverified_replies=model.reused if model.resumes_unpinned else 0,
    )


def _warnings_about_replies(traffic: Traffic, tally: CallTally, findings: Findings) -> list[str]:
    """Return the warnings that only the run's replies as a whole can give."""
    warnings = []
    if traffic.unverified_replies:
        warnings.append(
            f"{traffic.unverified_replies:,} replies are from an earlier attempt, and the endpoint's weights cannot be "
            "seen, so this run cannot pass the gate. Run it again in one go, or name the weights in model.revision."
        )
    if traffic.leaves_calls_as_text or tally.suspected:
        warnings.append(
            f"{tally.left:,} of the {tally.left + tally.parsed:,} replies that made a whole call came back as text, "
            "and count as broken calls. Read one: the fault may be the server's parser, and not the model."
        )
    if tally.refused and not (tally.parsed or findings.parsed_a_call):
        warnings.append(
            f"The server could not parse {tally.refused:,} replies, which count as broken calls, and it parsed no call "
            "at all. The fault may be its parser's, and not the model's: try tool_mode=prompted."
        )
    return warnings


def _report(model: CachedModel) -> RolloutReport:
    """Sum up a finished run, and print the warnings that the user has not yet seen."""
    findings = with_grammar_of(model.tally.last_parsed, model.findings)
    traffic = _traffic(model)
    printed: list[str] = []
    unprinted: list[str] = []
    if model.server:
        printed += model.server.warnings
    else:
        unprinted += findings.warnings  # those of the run whose replies the journal gave
    unprinted += _warnings_about_replies(traffic, model.tally, findings)
    for warning in unprinted:
        notice(f"Warning: {warning}")
    warnings = (*printed, *unprinted)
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
    """Play the episodes against the engine, pass each to `emit`, and return what the run learnt of the server.

    Each round is played to its end before the next one is taken.
    """
    most_with_processes = grid.config.rollout.concurrency or _MOST_WITH_PROCESSES
    # A thread for each episode that waits for its tools, and one more to look up the server's name.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(most_with_processes + 1))
    async with AsyncExitStack() as stack:
        model = CachedModel(grid, engine, journal, stack, lease)
        _allow_open_files(model.concurrency)
        if model.must_connect:
            await model.connect()
        player = _Player(grid, model, progress, asyncio.Semaphore(most_with_processes))
        await race(_play_rounds(player, rounds, emit), model.watch(), _keep_drawing(model, progress))
        model.check_at_end()
        return _report(model)
