"""Run a grid's episodes side by side, and hand them on in order."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from toolgauge.core.records import Episode, Example
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.engines.lease import EngineLease
from toolgauge.rollout.cached_model import CachedModel, race
from toolgauge.rollout.grid import Grid
from toolgauge.rollout.journal import Timing
from toolgauge.rollout.progress import Progress
from toolgauge.store.metadata import Traffic

# How far the others may run ahead of one slow episode. It bounds memory.
_WINDOW = 20_000

Emit = Callable[[Episode, Sequence[tuple[int, Timing]]], None]  # with each request's turn and timing


@dataclass(frozen=True)
class RolloutReport:
    """What run.json records of the server."""

    traffic: Traffic = field(default_factory=Traffic)
    engine_version: str | None = None
    startup_s: float = 0.0
    warnings: tuple[str, ...] = ()
    listed_as: str | None = None


async def _play_round(
    grid: Grid, examples: Iterable[Example], model: CachedModel, concurrency: int, progress: Progress, emit: Emit
) -> None:
    upcoming = grid.episodes_of(examples)
    first = list(islice(upcoming, concurrency))
    pending = enumerate(chain(first, upcoming))
    finished: dict[int, tuple[Episode, list[tuple[int, Timing]]]] = {}
    emitted = 0

    async def work() -> None:
        nonlocal emitted
        for position, (example, mode, repeat) in pending:
            while position - emitted > _WINDOW:
                await asyncio.sleep(0.1)
            conversation, options, timings = grid.start(example, mode), grid.options(example, repeat), []
            while not conversation.done:
                request = grid.as_sent(example.task, conversation.request() | options)
                # Within a turn, each request holds the one before it.
                at_least = conversation.steps[-1].prompt_tokens if conversation.steps else 0
                outcome, timing = await model.ask(request, f"{example.example_id}/{repeat}", len(first), at_least)
                timings.append((len(conversation.turns), timing))
                conversation.receive(outcome)
            finished[position] = (episode := conversation.episode(repeat)), timings
            progress.count(episode)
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


async def _keep_drawing(model: CachedModel, progress: Progress) -> None:
    await model.connected.wait()
    progress.restart_clock()
    while True:
        await asyncio.sleep(1)
        progress.show()


async def roll_out(
    grid: Grid,
    rounds: Iterable[Iterable[Example]],
    engine: ResolvedEngine,
    journal: Path,
    lease: EngineLease | None,
    progress: Progress,
    emit: Emit,
) -> RolloutReport:
    """Each round is played to its end before the next one is taken."""
    async with AsyncExitStack() as stack:
        model = CachedModel(grid, engine, journal, stack, lease)
        if not engine.pinned:
            await model.connect()  # its preflight decides which replies may be reused
        concurrency = grid.config.rollout.concurrency or engine.concurrency

        async def play() -> None:
            for examples in rounds:
                await _play_round(grid, examples, model, concurrency, progress, emit)

        await race(play(), model.watch(), _keep_drawing(model, progress))
        if model.server is None:
            return RolloutReport(Traffic(replies_from_journal=model.reused), model.version)
        client, rewrites = model.server.client, tuple(rewrite.name for rewrite in model.server.rewrites)
        if unverified := model.reused * model.resumes_unpinned:
            model.server.warn(
                f"{unverified:,} replies are from an earlier attempt, and the endpoint's weights cannot be seen, so "
                "this run cannot pass the gate. Run it again in one go, or name the weights in model.revision."
            )
        traffic = Traffic(client.requests, client.retries, model.reused, rewrites, unverified_replies=unverified)
        return RolloutReport(traffic, model.version, model.startup_s, tuple(model.server.warnings), model.listed_as)
