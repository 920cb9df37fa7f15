"""Rollout time on vLLM's CPU build, beside a bare loop that sends the same requests."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from copy import deepcopy
from pathlib import Path
from unittest import mock

import aiohttp

from benchmarks.measure import LOOKUPS, VLLM_CPU, VLLM_CPU_ENVIRONMENT, report_target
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

Requests = list[dict]  # those of one episode, in order


@contextmanager
def _serving_smollm2() -> Iterator[str]:
    """Start vLLM as a run would, and yield its base URL."""
    config = compose_config(["model=smollm2", *VLLM_CPU])
    engine = resolve_engine(config, native_calls=True)
    stack = AsyncExitStack()
    # A rollout runs an event loop of its own, so this loop runs only to start the server and to stop it.
    with asyncio.Runner() as runner:
        server = runner.run(stack.enter_async_context(serving(config, engine, shared=None)))
        try:
            yield server.base_url
        finally:
            runner.run(stack.aclose())


def _config_for(url: str) -> Config:
    return compose_config(
        [
            *LOOKUPS,
            "engine=endpoint",
            f"engine.base_url={url}",
            "model=smollm2",
            "model.name=model",
            "rollout.preflight=false",
            f"rollout.concurrency={CONCURRENCY}",
            "task.coherence.num_examples=32",
            "task.coherence.max_tokens=48",
        ]
    )


def _time_rollout(config: Config, folder: RunDir) -> float:
    folder.finish(config.rollout.cache)  # so that the journal answers nothing
    started = time.perf_counter()
    rollout(RunSetup(config, Resources()), folder)
    return time.perf_counter() - started


def _record_requests(config: Config, folder: RunDir) -> list[Requests]:
    """Run a rollout, and return the requests of each episode. This also warms the server."""
    requests_by_seed = defaultdict(list)  # each episode has its own seed
    real_ask = Client.ask

    def record_and_ask(client: Client, request: dict, request_format: RequestFormat) -> object:
        requests_by_seed[request["seed"]].append(request_format.as_sent(deepcopy(request)))
        return real_ask(client, request, request_format)

    with mock.patch.object(Client, "ask", record_and_ask):
        _time_rollout(config, folder)
    return list(requests_by_seed.values())


async def _replay(session: aiohttp.ClientSession, url: str, pending: Iterator[Requests]) -> None:
    for requests in pending:
        for request in requests:
            async with session.post(f"{url}/chat/completions", json=request) as response:
                await response.json()


async def _time_bare_loop(url: str, episodes: list[Requests]) -> float:
    started = time.perf_counter()
    pending = iter(episodes)  # the workers share it
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await asyncio.gather(*(_replay(session, url, pending) for _ in range(CONCURRENCY)))
    return time.perf_counter() - started


def main() -> None:
    """Time a rollout and the bare loop in turn, on one server."""
    os.environ |= VLLM_CPU_ENVIRONMENT
    our_seconds = []
    bare_seconds = []
    with _serving_smollm2() as url:
        config = _config_for(url)
        folder = RunDir.at(Path())
        generate(RunSetup(config, Resources()), folder)
        episodes = _record_requests(config, folder)
        print(f"{sum(map(len, episodes))} requests in each round")
        for _ in range(ROUNDS):
            our_seconds.append(_time_rollout(config, folder))
            bare_seconds.append(asyncio.run(_time_bare_loop(url, episodes)))
            print(f"toolgauge {our_seconds[-1]:.1f} s, bare loop {bare_seconds[-1]:.1f} s", flush=True)
    report_target("rollout over the bare loop", sum(our_seconds) / sum(bare_seconds), at_most=1.05)
