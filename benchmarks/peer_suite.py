"""Independent examples a minute, beside tool-eval-bench, with granite at Q8_0 on one thread of llama-server."""

import json
from pathlib import Path

from benchmarks import granite
from benchmarks.llama_server import serving
from benchmarks.measure import ROOT, TOOLGAUGE, measure, report_target

PEER = ROOT / ".venv-tool-eval-bench/bin/tool-eval-bench"
EXAMPLES = 78  # six of each family, which is about as many as the peer has
_MAX_TOKENS = 1024  # the limit of granite's preset, for both


def _peer_seconds_per_scenario(url: str) -> float:
    # Without --base-url it would look for a server among this machine's ports.
    server = ["--base-url", f"{url}/v1", "--model", "granite", "--backend", "llamacpp", "--no-probe-engine"]
    sampling = ["--backend-kwargs", json.dumps({"max_tokens": _MAX_TOKENS}), "--timeout", 600]
    cost = measure(PEER, "run", *server, *sampling, "--no-live", "--json-file", "peer.json")
    scenarios = json.loads(Path("peer.json").read_text())["total_scenarios"]
    print(f"tool-eval-bench: {scenarios} scenarios in {cost.wall_s:.0f} s", flush=True)
    return cost.wall_s / scenarios


def _our_seconds_per_example(url: str) -> float:
    server = ["engine=endpoint", f"engine.base_url={url}/v1", "rollout.concurrency=1"]
    task = ["task=scenarios", f"num_examples={EXAMPLES}", f"sampling.max_tokens={_MAX_TOKENS}"]
    cost = measure(TOOLGAUGE, "run", *task, *server)
    print(f"toolgauge: {EXAMPLES} examples in {cost.wall_s:.0f} s", flush=True)
    return cost.wall_s / EXAMPLES


def main() -> None:
    """Time each suite's whole command, on a server of its own that starts with an empty cache."""
    flags = ["--model", granite.make_q8_gguf(), "--alias", "granite", "--jinja"]
    flags += ["--ctx-size", "16384", "--parallel", "1", "--threads", "1"]
    with serving(flags) as url:
        peer_s = _peer_seconds_per_scenario(url)
    with serving(flags) as url:
        our_s = _our_seconds_per_example(url)
    print(f"A minute: {60 / peer_s:.1f} of its scenarios, and {60 / our_s:.1f} of our examples")
    report_target("our time for an example, over its time", our_s / peer_s, at_most=1 / 3)
