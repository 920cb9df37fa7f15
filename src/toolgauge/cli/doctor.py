import asyncio
import os
import platform
import shutil
from argparse import Namespace
from contextlib import AsyncExitStack

from msgspec.structs import replace

from toolgauge.console import printable
from toolgauge.engines.choose import resolve_engine
from toolgauge.engines.gpu import gpu_names
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.plan import has_native_calls, load_plans
from toolgauge.project import compose_config
from toolgauge.rollout.cached_model import CachedModel
from toolgauge.rollout.grid import Grid


def _passed(check: str) -> None:
    print(printable(f"ok  {check}"), flush=True)


async def _probe(grid: Grid, engine: ResolvedEngine) -> None:
    async with AsyncExitStack() as stack:
        await CachedModel(grid, engine, engine.journal(grid.config.rollout.cache), stack).connect(_passed)


def main(arguments: Namespace) -> None:
    config = compose_config(arguments.overrides)
    config = replace(config, rollout=replace(config.rollout, preflight=True))
    plans = load_plans(config)
    grid = Grid(
        config, plans, lambda: (e for plan in plans.values() for e in plan.examples(config.seeds)), lambda _: False
    )
    _passed(f"the config asks for {len(grid)} episodes of {', '.join(plans)}")
    _passed(f"Python {platform.python_version()}, {os.cpu_count()} CPUs, GPU: {', '.join(gpu_names()) or 'none'}")
    cache = config.rollout.cache
    cache.mkdir(parents=True, exist_ok=True)
    _passed(f"the cache {cache} has {shutil.disk_usage(cache).free / 2**30:.1f} GiB free")

    engine = resolve_engine(config, has_native_calls(config, plans))
    _passed(" ".join(engine.notes))
    if not engine.agent:
        _passed(f"model {engine.subject}, revision {engine.revision or 'unknown'}")
        asyncio.run(_probe(grid, engine))
    print("Ready to run.")
