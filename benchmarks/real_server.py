"""Rollout time on vLLM's CPU build, beside a bare loop that sends the same requests"""

import asyncio
import os
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from copy import deepcopy
from pathlib import Path
from unittest import mock

import aiohttp

from benchmarks.measure import LOOKUPS, VLLM_CPU, VLLM_CPU_ENVIRONMENT, verdict
from toolgauge.config.compose import compose_config
from toolgauge.config.schema import Config
from toolgauge.core.resources import Resources
from toolgauge.engines.choose import resolve_engine
from toolgauge.engines.server import serving
from toolgauge.pipeline.setup import RunSetup
from toolgauge.pipeline.stages.generate import generate
from toolgauge.pipeline.stages.rollout import rollout
from toolgauge.rollout.client import Client
from toolgauge.rollout.request import RequestFormat
from toolgauge.store.run_dir import RunDir

CONCURRENCY = 16
ROUNDS = 3
_ENGINE = ["model=smollm2", *VLLM_CPU]


def _timed_rollout(config: Config, folder: RunDir) -> float:
    folder.finish(config.rollout.cache)  # so that the journal answers nothing
    started = time.perf_counter()
    rollout(RunSetup(config, Resources()), folder)
    return time.perf_counter() - started


def _record(config: Config, folder: RunDir) -> list[list[dict]]:
    """Each episode's requests. This run also warms the server."""
    episodes, ask = defaultdict(list), Client.ask

    def listen(client: Client, request: dict, request_format: RequestFormat) -> object:
        episodes[request["seed"]].append(request_format.as_sent(deepcopy(request)))
        return ask(client, request, request_format)

    with mock.patch.object(Client, "ask", listen):
        _timed_rollout(config, folder)
    return list(episodes.values())


async def _timed_replay(url: str, episodes: list[list[dict]]) -> float:
    started, pending = time.perf_counter(), iter(episodes)

    async def work() -> None:
        for requests in pending:
            for request in requests:
                async with session.post(f"{url}/chat/completions", json=request) as response:
                    await response.json()

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await asyncio.gather(*(work() for _ in range(CONCURRENCY)))
    return time.perf_counter() - started


def main() -> None:
    os.environ |= VLLM_CPU_ENVIRONMENT
    engine, stack = compose_config(_ENGINE), AsyncExitStack()
    with asyncio.Runner() as runner:
        url = runner.run(stack.enter_async_context(serving(engine, resolve_engine(engine, True), None))).base_url
        try:
            endpoint = [
                "engine=endpoint",
                f"engine.base_url={url}",
                "model=smollm2",
                "model.name=model",
                "rollout.preflight=false",
            ]
            sizes = [
                "task.coherence.num_examples=32",
                "task.coherence.max_tokens=48",
                f"rollout.concurrency={CONCURRENCY}",
            ]
            config, folder = compose_config([*LOOKUPS, *endpoint, *sizes]), RunDir.at(Path())
            generate(RunSetup(config, Resources()), folder)
            episodes = _record(config, folder)
            rounds = [
                (_timed_rollout(config, folder), asyncio.run(_timed_replay(url, episodes))) for _ in range(ROUNDS)
            ]
        finally:
            runner.run(stack.aclose())
    print(
        f"{sum(map(len, episodes))} requests; toolgauge and bare, in seconds:", *(f"{a:.1f}/{b:.1f}" for a, b in rounds)
    )
    ours, bare = map(sum, zip(*rounds, strict=True))
    verdict("rollout over the bare loop", ours / bare, 1.05)
