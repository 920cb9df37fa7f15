"""Hold a grid's conversations at once, and hand them on in order."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from toolgauge.engines.interface import ResolvedEngine
from toolgauge.engines.lease import EngineLease
from toolgauge.records import Episode, Json
from toolgauge.rollout.cached_model import CachedModel, race
from toolgauge.rollout.grid import Grid
from toolgauge.rollout.progress import Progress

# How far the others may run ahead of one slow episode. It bounds memory.
_WINDOW = 20_000


async def _hold_all(
    grid: Grid, model: CachedModel, concurrency: int, progress: Progress, emit: Callable[[Episode], None]
) -> None:
    pending = enumerate(grid)
    finished: dict[int, Episode] = {}
    emitted = 0

    async def work() -> None:
        nonlocal emitted
        for position, (example, mode, repeat) in pending:
            while position - emitted > _WINDOW:
                await asyncio.sleep(0.1)
            talk, options = grid.start(example, mode), grid.options(example, repeat)
            while not talk.done:
                talk.receive(await model.ask(talk.request() | options, f"{example.example_id}/{repeat}"))
            finished[position] = episode = talk.episode(repeat)
            progress.count(episode)
            while emitted in finished:
                emit(finished.pop(emitted))
                emitted += 1
            if position % 256 == 0:
                await asyncio.sleep(0)  # replies from the journal never yield, and Ctrl-C needs a turn

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(concurrency, len(grid))):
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
    engine: ResolvedEngine,
    journal: Path,
    lease: EngineLease | None,
    progress: Progress,
    emit: Callable[[Episode], None],
) -> Json:
    """Returns what the run record needs to know of the traffic."""
    async with AsyncExitStack() as stack:
        model = CachedModel(grid, engine, journal, stack, lease)
        if not engine.pinned:
            await model.connect()  # its preflight decides which replies may be reused
        concurrency = grid.config.rollout.concurrency or engine.concurrency
        await race(_hold_all(grid, model, concurrency, progress, emit), model.watch(), _keep_drawing(model, progress))
        server = model.server
        return {
            "version": model.version,
            "startup_s": round(model.startup_s, 1),
            "warnings": server.warnings if server else [],
            "requests": server.client.requests if server else 0,
            "retries": server.client.retries if server else 0,
            "replies_from_journal": model.reused,
            "history_rewrites": [rewrite.name for rewrite in server.rewrites] if server else [],
        }
