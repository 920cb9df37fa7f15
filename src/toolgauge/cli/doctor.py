import asyncio
import os
import platform
import shutil
from argparse import Namespace
from contextlib import AsyncExitStack

from msgspec.structs import replace

from toolgauge.console import printable
from toolgauge.plan import load_plans
from toolgauge.project import compose_config
from toolgauge.rollout.engines.target import Target, gpus, resolve_target
from toolgauge.rollout.grid import Grid
from toolgauge.rollout.link import Link


def _passed(check: str) -> None:
    print(printable(f"ok  {check}"), flush=True)


async def _probe(grid: Grid, target: Target) -> None:
    async with AsyncExitStack() as stack:
        link = Link(grid, target, stack)
        link.open_journal(target.journal(grid.config.rollout.cache))
        await link.connect(_passed)


def main(arguments: Namespace) -> None:
    config = compose_config(arguments.overrides)
    config = replace(config, rollout=replace(config.rollout, preflight=True))
    plans = load_plans(config)
    grid = Grid(
        config, plans, lambda: (e for plan in plans.values() for e in plan.examples(config.seeds)), lambda _: False
    )
    _passed(f"the config asks for {len(grid)} episodes of {', '.join(plans)}")
    _passed(f"Python {platform.python_version()}, {os.cpu_count()} CPUs, GPU: {', '.join(gpus()) or 'none'}")
    cache = config.rollout.cache
    cache.mkdir(parents=True, exist_ok=True)
    _passed(f"the cache {cache} has {shutil.disk_usage(cache).free / 2**30:.1f} GiB free")

    target = resolve_target(config)
    _passed(" ".join(target.notes))
    if target.engine != "scripted":
        _passed(f"model {target.subject}, revision {target.revision or 'unknown'}")
        asyncio.run(_probe(grid, target))
    print("Ready to run.")
