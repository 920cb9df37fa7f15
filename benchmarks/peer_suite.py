"""Independent examples a minute, beside tool-eval-bench, with granite at Q8_0 on one thread of llama-server"""

import json
import shutil
from pathlib import Path

from benchmarks.engines import convert
from benchmarks.llama_server import serving
from benchmarks.measure import ROOT, TOOLGAUGE, measure, verdict

PEER = ROOT / ".venv-tool-eval-bench/bin/tool-eval-bench"
EXAMPLES = 78  # six of each family, which is about as many as the peer has
_MAX_TOKENS = 1024  # the limit of granite's preset, for both


def _peer_seconds(url: str) -> float:
    """Without --base-url it would look for a server among this machine's ports."""
    server = ["--base-url", f"{url}/v1", "--model", "granite", "--backend", "llamacpp", "--no-probe-engine"]
    sampling = ["--backend-kwargs", json.dumps({"max_tokens": _MAX_TOKENS}), "--timeout", 600]
    cost = measure(PEER, "run", *server, *sampling, "--no-live", "--json-file", "peer.json")
    scenarios = json.loads(Path("peer.json").read_text())["total_scenarios"]
    print(f"tool-eval-bench: {scenarios} scenarios in {cost.wall_s:.0f} s", flush=True)
    return float(cost.wall_s / scenarios)


def _our_seconds(url: str) -> float:
    server = ["engine=endpoint", f"engine.base_url={url}/v1", "rollout.concurrency=1"]
    cost = measure(
        TOOLGAUGE, "run", "task=scenarios", f"num_examples={EXAMPLES}", *server, f"sampling.max_tokens={_MAX_TOKENS}"
    )
    print(f"toolgauge: {EXAMPLES} examples in {cost.wall_s:.0f} s", flush=True)
    return cost.wall_s / EXAMPLES


def main() -> None:
    program = shutil.which("llama-server") or ROOT / ".llamacpp/programs/bin/llama-server"
    command = [program, "--model", convert(), "--alias", "granite", "--jinja"]
    command += ["--ctx-size", 16384, "--parallel", 1, "--threads", 1]
    # Each starts with an empty cache, and its time is that of its whole command.
    with serving(command) as url:
        peer_s = _peer_seconds(url)
    with serving(command) as url:
        our_s = _our_seconds(url)
    print(f"A minute: {60 / peer_s:.1f} of its scenarios, and {60 / our_s:.1f} of our examples")
    verdict("our time for an example, over its time", our_s / peer_s, 1 / 3)
