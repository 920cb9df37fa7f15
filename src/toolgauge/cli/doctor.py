"""`toolgauge doctor`: list the checks of the machine, the engine and the server."""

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


def _print_prompts(prompts: dict[str, str]) -> None:
    for name, prompt in prompts.items():
        quoted = textwrap.indent(prompt, "  | ", lambda _: True)  # blank lines too
        print(printable(f"\nThe prompt {name}:\n{quoted}\n"))


async def _check_server(grid: Grid, engine: ResolvedEngine, shows_prompts: bool) -> tuple[str, ...]:
    """Start or reach the server and run the preflight. Returns the checks that could not be made."""
    async with AsyncExitStack() as stack:
        model = CachedModel(grid, engine, engine.journal(grid.config.rollout.cache), stack)
        await model.connect(_passed, grid.own_tools())
        if shows_prompts and model.findings.prompt:
            _print_prompts(model.findings.prompt.rendered)
        return model.findings.unchecked


def _token_limits(grid: Grid) -> str:
    """Give the limit on a reply's tokens, by task if the tasks differ."""
    limits = {task: grid.token_limit(task) for task in grid.tasks}
    if len(set(limits.values())) == 1:
        return f"{max(limits.values()):,} tokens"
    return ", ".join(f"{limit:,} tokens in {task}" for task, limit in limits.items())


def _examine(setup: RunSetup, shows_prompts: bool) -> tuple[str, ...]:
    """Print each check as it passes, and raise at the first that fails. Returns those that could not be made."""
    config = setup.config
    grid = Grid(config, setup.tasks, setup.examples, lambda _: False)
    _passed(f"the settings ask for {counted(len(grid), 'episode')} of {', '.join(setup.tasks)}")
    _passed(f"Python {platform.python_version()}, {os.cpu_count()} CPUs, GPU: {', '.join(gpu_names()) or 'none'}")
    cache = config.rollout.cache
    cache.mkdir(parents=True, exist_ok=True)
    _passed(f"the cache {cache} has {shutil.disk_usage(cache).free / 2**30:.1f} GiB free")

    engine = setup.engine
    _passed(" ".join(engine.notes))
    if engine.agent:
        return ()
    _passed(f"model {engine.subject}, revision {engine.revision or 'unknown'}")
    _passed(f"a reply may have {_token_limits(grid)} (sampling.max_tokens)")
    return asyncio.run(_check_server(grid, engine, shows_prompts))


def main(arguments: Namespace) -> None:
    """Make every check, even if the settings turn the preflight off, and say whether a run can start."""
    config = compose_config(as_hydra_takes(arguments.overrides))
    config = replace(config, rollout=replace(config.rollout, preflight=True))
    with Resources() as resources:
        unchecked = _examine(checked_setup(config, resources), arguments.prompts)
    if unchecked:
        print(f"Ready to run, but {counted(len(unchecked), 'check')} could not be made on this server.")
    else:
        print("Ready to run.")
