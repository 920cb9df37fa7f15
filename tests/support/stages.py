"""The first stages of a run, for tests of what a server is sent and how its replies are scored."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path

from toolgauge.config.compose import compose_config
from toolgauge.config.overrides import as_hydra_takes
from toolgauge.core.resources import Resources
from toolgauge.pipeline.chain import run_stage
from toolgauge.pipeline.setup import checked_setup
from toolgauge.rollout.cached_model import CachedModel
from toolgauge.rollout.grid import Grid
from toolgauge.store.run_dir import RunDir


def play_and_score(*overrides):
    """Write a run's episodes, scores and run.json to `out`. It gets no summary and no page."""
    with Resources() as resources:
        setup = checked_setup(compose_config(as_hydra_takes([str(word) for word in overrides])), resources)
        for stage in ("generate", "rollout", "score"):
            run_stage(stage, setup, RunDir.at(Path(setup.config.out)))


def preflight(*overrides):
    """What the preflight finds. It raises EngineError where it would stop a run."""

    async def probe(setup):
        grid = Grid(setup.config, setup.tasks, setup.examples, lambda _: False)
        async with AsyncExitStack() as stack:
            model = CachedModel(grid, setup.engine, setup.engine.journal(setup.config.rollout.cache), stack)
            await model.connect(lambda _: None, grid.own_tools())
            return model.findings

    with Resources() as resources:
        return asyncio.run(probe(checked_setup(compose_config(list(overrides)), resources)))
