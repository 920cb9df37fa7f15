import asyncio
import os
import platform
import shutil
import textwrap
from argparse import Namespace
from contextlib import AsyncExitStack

from msgspec.structs import replace

from toolgauge.config.compose import compose_config
from toolgauge.config.overrides import as_hydra_takes
from toolgauge.core.metric import counted
from toolgauge.core.resources import Resources
from toolgauge.engines.gpu import gpu_names
from toolgauge.engines.interface import ResolvedEngine
from toolgauge.io.console import printable
from toolgauge.pipeline.setup import RunSetup, checked_setup
from toolgauge.rollout.cached_model import CachedModel
from toolgauge.rollout.grid import Grid


def _passed(check: str) -> None:
    print(printable(f"ok  {check}"), flush=True)


async def _probe(grid: Grid, engine: ResolvedEngine, shows_prompts: bool) -> tuple[str, ...]:
    """Returns what could not be checked."""
    async with AsyncExitStack() as stack:
        model = CachedModel(grid, engine, engine.journal(grid.config.rollout.cache), stack)
        await model.connect(_passed, grid.own_tools())
        for name, prompt in model.findings.prompt.rendered.items() if shows_prompts and model.findings.prompt else ():
            print(printable(f"\nThe prompt {name}:\n{textwrap.indent(prompt, '  | ', lambda _: True)}\n"))
        return model.findings.unchecked


def _examine(setup: RunSetup, shows_prompts: bool) -> tuple[str, ...]:
    config = setup.config
    grid = Grid(config, setup.tasks, setup.examples, lambda _: False)
    _passed(f"the config asks for {len(grid)} episodes of {', '.join(setup.tasks)}")
    _passed(f"Python {platform.python_version()}, {os.cpu_count()} CPUs, GPU: {', '.join(gpu_names()) or 'none'}")
    cache = config.rollout.cache
    cache.mkdir(parents=True, exist_ok=True)
    _passed(f"the cache {cache} has {shutil.disk_usage(cache).free / 2**30:.1f} GiB free")

    engine = setup.engine
    _passed(" ".join(engine.notes))
    if engine.agent:
        return ()
    _passed(f"model {engine.subject}, revision {engine.revision or 'unknown'}")
    return asyncio.run(_probe(grid, engine, shows_prompts))


def main(arguments: Namespace) -> None:
    config = compose_config(as_hydra_takes(arguments.overrides))
    config = replace(config, rollout=replace(config.rollout, preflight=True))
    with Resources() as resources:
        unchecked = _examine(checked_setup(config, resources), arguments.prompts)
    if unchecked:
        print(f"Ready to run, but {counted(len(unchecked), 'check')} could not be made on this server.")
    else:
        print("Ready to run.")
