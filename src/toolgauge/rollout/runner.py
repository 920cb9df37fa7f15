"""Run a grid's episodes side by side, and hand them on in order."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from msgspec.structs import replace

from toolgauge.conversation.loop import Conversation, settle
from toolgauge.core.records import Episode, Example, Json, ToolMode
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.engines.lease import EngineLease
from toolgauge.io.console import notice
from toolgauge.rollout.cached_model import CachedModel, race
from toolgauge.rollout.grid import MOST_SORTED, Grid, PlannedEpisode
from toolgauge.rollout.journal import Timing
from toolgauge.rollout.left_as_text import with_grammar_of
from toolgauge.rollout.preflight.probe import Findings
from toolgauge.rollout.progress import Progress
from toolgauge.store.metadata import Traffic
from toolgauge.toolboxes import open_toolbox

# How far the others may run ahead of one slow episode. It bounds memory.
_WINDOW = 4 * MOST_SORTED

Emit = Callable[[Episode, Sequence[tuple[int, Timing]]], None]  # with each request's turn and timing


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


async def _play(
    grid: Grid, model: CachedModel, concurrency: int, example: Example, mode: ToolMode, repeat: int
) -> tuple[Episode, list[tuple[int, Timing]]]:
    conversation, options, timings = grid.start(example, mode), grid.options(example, repeat), []
    openings: dict[int, Json] = {}
    journaled_as = None if grid.is_recheck(repeat) else f"{example.example_id}/{repeat}"
    with closing(open_toolbox(conversation.bound, example)) as toolbox:
        while not conversation.done:
            request = grid.as_asked(example.task, conversation.request() | options)
            # Within a turn, each request holds the one before it.
            at_least = conversation.steps[-1].prompt_tokens if conversation.steps else 0
            outcome, timing = await model.ask(request, journaled_as, concurrency, at_least)
            openings |= _opening_as_sent(model, request, conversation)
            timings.append((len(conversation.turns), timing))
            conversation.receive(outcome)
            if toolbox.waits:
                await asyncio.to_thread(settle, conversation, toolbox)
            else:
                settle(conversation, toolbox)
    return replace(conversation.episode(repeat), openings=openings), timings


async def _play_round(
    grid: Grid, episodes: Iterable[PlannedEpisode], model: CachedModel, concurrency: int, progress: Progress, emit: Emit
) -> None:
    upcoming = grid.in_asking_order(episodes)
    first = list(islice(upcoming, concurrency))
    pending = chain(first, upcoming)
    finished: dict[int, tuple[Episode, list[tuple[int, Timing]]]] = {}
    emitted = 0

    async def work() -> None:
        nonlocal emitted
        for position, (example, mode, repeat) in pending:
            while position - emitted > _WINDOW:
                await asyncio.sleep(0.1)
            finished[position] = await _play(grid, model, len(first), example, mode, repeat)
            if not grid.is_recheck(repeat):
                progress.count(finished[position][0])
            while emitted in finished:
                emit(*finished.pop(emitted))
                emitted += 1
            if position % 256 == 0:
                await asyncio.sleep(0)  # replies from the journal never yield, and Ctrl-C needs a turn

    try:
        async with asyncio.TaskGroup() as group:
            for _ in first:
                group.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _keep_drawing(model: CachedModel, progress: Progress, concurrency: int) -> None:
    await model.connected.wait()
    progress.restart_clock(concurrency)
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
    if traffic.leaves_calls_as_text:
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
    rounds: Iterable[Iterable[PlannedEpisode]],
    engine: ResolvedEngine,
    journal: Path,
    lease: EngineLease | None,
    progress: Progress,
    emit: Emit,
) -> RolloutReport:
    """Each round is played to its end before the next one is taken."""
    concurrency = grid.config.rollout.concurrency or engine.concurrency
    # A thread for each episode that waits for its tools, and one more to look up the server's name.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(concurrency + 1))
    async with AsyncExitStack() as stack:
        model = CachedModel(grid, engine, journal, stack, lease)
        if model.must_connect:
            await model.connect()

        async def play() -> None:
            for episodes in rounds:
                await _play_round(grid, episodes, model, concurrency, progress, emit)

        await race(play(), model.watch(), _keep_drawing(model, progress, concurrency))
        model.tally.check()
        return _report(model)
