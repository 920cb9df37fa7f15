"""Hold a grid's conversations at once, and hand them on in order."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from toolgauge.records import Episode, Json
from toolgauge.rollout.engines.slot import Slot
from toolgauge.rollout.engines.target import Target
from toolgauge.rollout.grid import Grid
from toolgauge.rollout.link import Link, race
from toolgauge.rollout.progress import Progress

# How far the others may run ahead of one slow episode. It bounds memory.
_WINDOW = 20_000


async def _hold_all(
    grid: Grid, link: Link, concurrency: int, progress: Progress, emit: Callable[[Episode], None]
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
                talk.receive(await link.ask(talk.request() | options, f"{example.example_id}/{repeat}"))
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


async def _keep_drawing(link: Link, progress: Progress) -> None:
    await link.connected.wait()
    progress.restart_clock()
    while True:
        await asyncio.sleep(1)
        progress.show()


async def roll_out(
    grid: Grid,
    target: Target,
    journal: Path,
    slot: Slot | None,
    progress: Progress,
    emit: Callable[[Episode], None],
) -> Json:
    """Returns what the run record needs to know of the traffic."""
    async with AsyncExitStack() as stack:
        link = Link(grid, target, stack, slot)
        link.open_journal(journal)
        if not target.pinned:
            await link.connect()  # its preflight decides which replies may be reused
        # The embedded engine attends over its whole batch at once, so a large one is slower.
        concurrency = grid.config.rollout.concurrency or (4 if target.engine == "transformers" else 32)
        await race(_hold_all(grid, link, concurrency, progress, emit), link.watch(), _keep_drawing(link, progress))
        return {
            "version": link.version,
            "startup_s": round(link.startup_s, 1),
            "requests": link.client.requests if link.client else 0,
            "retries": link.client.retries if link.client else 0,
            "replies_from_journal": link.reused,
        }
