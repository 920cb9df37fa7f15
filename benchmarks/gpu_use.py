"""How full a run keeps the official vLLM's server, whose core is a script that takes a fixed time for each step"""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.measure import ROOT, TOOLGAUGE

PLACES = 64
STEP_S = 0.02
RUN = ["task=scenarios", "num_examples=2000", "tool_mode=auto", "model=qwen3_5_2b"]
RUN += ["baselines=false", "audit.enabled=false", "rollout.preflight=false"]


def share_of_places_filled(*command: str) -> float:
    """From the first step to the last. A pause in which the core has no work counts as empty places."""
    log = Path("steps.jsonl")
    log.unlink(missing_ok=True)
    done = subprocess.run([TOOLGAUGE, *command], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    steps = [json.loads(line) for line in log.read_text().splitlines()]
    possible_steps = (steps[-1]["at"] - steps[0]["at"]) / STEP_S + 1
    return float(sum(step["running"] for step in steps) / (possible_steps * PLACES))


def main() -> None:
    sys.path.append(str(ROOT / "tests"))
    from support import scripts

    os.environ.update(scripts.ENVIRONMENT)
    model = scripts.scripted_checkpoint(scripts.oracles_replies(RUN), step_s=STEP_S)
    engine = [*scripts.ENGINE, model, f"engine.extra_args=[--max-num-seqs,{PLACES}]"]
    print(f"run: {share_of_places_filled('run', *RUN, *engine, 'out=baseline'):.1%} of {PLACES} places", flush=True)
    # In another cache, or the journal would answer.
    print(f"gate: {share_of_places_filled('gate', 'baseline', 'rollout.cache_dir=other'):.1%} of {PLACES} places")
