"""What a harness costs, against a test server that answers at once"""

import json
import os
import statistics
import subprocess
import sys
import urllib.request
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.measure import LOOKUPS, PEERS, ROOT, TOOLGAUGE, Cost, measure, verdict
from toolgauge.config.compose import compose_config, composed_yaml
from toolgauge.core.resources import Resources
from toolgauge.pipeline.setup import bind_tasks

CONCURRENCY = 64
ROUNDS = 3


def _settings(url: str, episodes: int) -> list[str]:
    endpoint = ["engine=endpoint", f"engine.base_url={url}", "model=custom", "model.name=instant"]
    rules = [f"rollout.concurrency={CONCURRENCY}", "rollout.preflight=false", "shots=0"]
    return [*LOOKUPS, *endpoint, *rules, f"task.coherence.num_examples={episodes}"]


def _peer(python: object, script: str, url: str, episodes: int) -> Cost:
    (bound,) = bind_tasks(compose_config(_settings(url, episodes)), Resources()).values()
    Path("examples.json").write_bytes(msgspec.json.encode(list(bound.examples([1]))))
    return measure(python, PEERS / script, url, "examples.json", CONCURRENCY)


def _rollout_stage(url: str, episodes: int) -> Cost:
    Path("params.yaml").write_text(composed_yaml(_settings(url, episodes)))
    measure(TOOLGAUGE, "stage", "generate")
    return measure(TOOLGAUGE, "stage", "rollout")


def _whole_run(url: str, episodes: int) -> Cost:
    return measure(TOOLGAUGE, "run", *_settings(url, episodes))


def _profile(name: str, run: Callable[[str, int], Cost], url: str, few: int, many: int) -> tuple[float, float]:
    """CPU an episode, as the slope between two sizes so that start-up drops out, and the start-up itself."""

    def checked(episodes: int) -> tuple[Cost, float]:
        cost = run(url, episodes)
        with urllib.request.urlopen(f"{url}/stats") as response:
            stats = json.load(response)
        if stats["requests"] != 2 * episodes:
            sys.exit(f"{name} sent {stats['requests']} requests for {episodes} episodes.")
        return cost, stats["first_request_at"] - cost.started

    checked(8)  # fills the file and bytecode caches
    startup = statistics.median(checked(8)[1] for _ in range(ROUNDS))
    pairs = [(checked(few)[0], checked(many)[0]) for _ in range(ROUNDS)]
    cpu_ms = statistics.median(1000 * (large.cpu_s - small.cpu_s) / (many - few) for small, large in pairs)
    print(f"{name}: {cpu_ms:.2f} ms an episode; first request after {startup:.2f} s", flush=True)
    return cpu_ms, startup


def main() -> None:
    os.environ |= {"OPENAI_API_KEY": "unused", "PRIME_RUNS_MODE": "disabled", "HF_HUB_OFFLINE": "1"}
    with subprocess.Popen([sys.executable, ROOT / "benchmarks/instant_server.py"], stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
            bare, _ = _profile("bare aiohttp loop", partial(_peer, sys.executable, "bare_loop.py"), url, 1000, 5000)
            rollout, _ = _profile("toolgauge rollout", _rollout_stage, url, 1000, 5000)
            whole, launch = _profile("toolgauge run", _whole_run, url, 1000, 5000)
            verifiers = partial(_peer, ROOT / ".venv-verifiers-0.3/bin/python", "with_verifiers.py")
            theirs, _ = _profile("Verifiers 0.3.1", verifiers, url, 128, 628)
            inspect = partial(_peer, ROOT / ".venv-inspect/bin/python", "with_inspect.py")
            slowest, startup = _profile("Inspect AI", inspect, url, 128, 384)
        finally:
            server.terminate()
    help_s = statistics.median(measure(TOOLGAUGE, "--help").wall_s for _ in range(5))
    print(f"toolgauge --help: {help_s:.3f} s")
    verdict("rollout over the bare loop", rollout / bare, 3)
    verdict("run over the bare loop", whole / bare, 2)
    verdict("run over Verifiers", whole / theirs, 1 / 5)
    verdict("run over Inspect AI", whole / slowest, 1 / 15)
    verdict("--help over Inspect AI's start-up", help_s / startup, 1 / 10)
    verdict("first request over Inspect AI's", launch / startup, 1 / 3)
