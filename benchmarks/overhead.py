"""What a harness costs, against a test server that answers at once."""

import json
import os
import statistics
import sys
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from benchmarks import instant_server
from benchmarks.measure import LOOKUPS, PEERS, ROOT, TOOLGAUGE, Cost, measure, report_target
from toolgauge.config.compose import compose_config, composed_yaml
from toolgauge.core.resources import Resources
from toolgauge.pipeline.setup import bind_tasks

CONCURRENCY = 64
ROUNDS = 3
_REQUESTS_PER_EPISODE = 2
_TINY_RUN = 8  # episodes, for timing the start-up

# A client takes the server's URL and a number of episodes, and runs them.
Client = Callable[[str, int], Cost]


@dataclass(frozen=True)
class Overhead:
    """A client's CPU time for each episode, and the time from its launch to its first request."""

    episode_ms: float
    start_up_s: float


def _settings(url: str, episodes: int) -> list[str]:
    endpoint = ["engine=endpoint", f"engine.base_url={url}", "model=custom", "model.name=instant"]
    rollout = [f"rollout.concurrency={CONCURRENCY}", "rollout.preflight=false", "shots=0"]
    return [*LOOKUPS, *endpoint, *rollout, f"task.coherence.num_examples={episodes}"]


def _peer(python: object, script: str, url: str, episodes: int) -> Cost:
    """Run a peer's script on the examples that toolgauge generates."""
    task = bind_tasks(compose_config(_settings(url, episodes)), Resources())["coherence"]
    Path("examples.json").write_bytes(msgspec.json.encode(list(task.examples([1]))))
    return measure(python, PEERS / script, url, "examples.json", CONCURRENCY)


def _rollout_stage(url: str, episodes: int) -> Cost:
    Path("params.yaml").write_text(composed_yaml(_settings(url, episodes)))
    measure(TOOLGAUGE, "stage", "generate")
    return measure(TOOLGAUGE, "stage", "rollout")


def _whole_run(url: str, episodes: int) -> Cost:
    return measure(TOOLGAUGE, "run", *_settings(url, episodes))


def _run_and_check(client: Client, url: str, episodes: int) -> tuple[float, float]:
    """Return a client's CPU seconds, and the seconds to its first request. It must have sent every request."""
    cost = client(url, episodes)
    with urllib.request.urlopen(f"{url}/stats") as response:
        stats = json.load(response)
    if stats["requests"] != _REQUESTS_PER_EPISODE * episodes:
        sys.exit(f"The client sent {stats['requests']} requests for {episodes} episodes.")
    return cost.cpu_s, stats["first_request_at"] - cost.started


def _overhead_of(name: str, client: Client, url: str, few: int = 1000, many: int = 5000) -> Overhead:
    """Measure a client. The cost of an episode is the slope between two sizes of run, so start-up drops out."""
    _run_and_check(client, url, _TINY_RUN)  # fills the file and bytecode caches
    start_ups = []
    slopes = []
    for _ in range(ROUNDS):
        _, start_up_s = _run_and_check(client, url, _TINY_RUN)
        start_ups.append(start_up_s)
        small_cpu_s, _ = _run_and_check(client, url, few)
        large_cpu_s, _ = _run_and_check(client, url, many)
        slopes.append(1000 * (large_cpu_s - small_cpu_s) / (many - few))
    overhead = Overhead(episode_ms=statistics.median(slopes), start_up_s=statistics.median(start_ups))
    print(
        f"{name}: {overhead.episode_ms:.2f} ms an episode; first request after {overhead.start_up_s:.2f} s", flush=True
    )
    return overhead


def main() -> None:
    """Measure toolgauge, a bare loop and two peers on the lookup task."""
    os.environ |= {"OPENAI_API_KEY": "unused", "PRIME_RUNS_MODE": "disabled", "HF_HUB_OFFLINE": "1"}
    bare_client = partial(_peer, sys.executable, "bare_loop.py")
    verifiers_client = partial(_peer, ROOT / ".venv-verifiers-0.3/bin/python", "with_verifiers.py")
    inspect_client = partial(_peer, ROOT / ".venv-inspect/bin/python", "with_inspect.py")
    with instant_server.running() as url:
        bare = _overhead_of("bare aiohttp loop", bare_client, url)
        rollout = _overhead_of("toolgauge rollout", _rollout_stage, url)
        run = _overhead_of("toolgauge run", _whole_run, url)
        verifiers = _overhead_of("Verifiers 0.3.1", verifiers_client, url, few=128, many=628)
        inspect = _overhead_of("Inspect AI", inspect_client, url, few=128, many=384)
    help_s = statistics.median(measure(TOOLGAUGE, "--help").wall_s for _ in range(5))
    print(f"toolgauge --help: {help_s:.3f} s")
    report_target("rollout over the bare loop", rollout.episode_ms / bare.episode_ms, at_most=3)
    report_target("run over the bare loop", run.episode_ms / bare.episode_ms, at_most=2)
    report_target("run over Verifiers", run.episode_ms / verifiers.episode_ms, at_most=1 / 5)
    report_target("run over Inspect AI", run.episode_ms / inspect.episode_ms, at_most=1 / 15)
    report_target("--help over Inspect AI's start-up", help_s / inspect.start_up_s, at_most=1 / 10)
    report_target("first request over Inspect AI's", run.start_up_s / inspect.start_up_s, at_most=1 / 3)
