"""How full a run keeps the official vLLM's server, whose core is a script that takes a fixed time for each step."""

import json
import os
import sys
from pathlib import Path

from benchmarks.measure import ROOT, RUN_ALONE, TOOLGAUGE, measure

PLACES = 64
STEP_S = 0.02
SETTINGS = [
    "task=scenarios",
    "num_examples=2000",
    "tool_mode=auto",
    "model=qwen3_5_2b",
    "rollout.preflight=false",
    *RUN_ALONE,
]


def _share_of_places_filled(*arguments: str) -> float:
    """Run a toolgauge command, and return how full the server was from its first step to its last.

    A pause in which the core has no work counts as empty places.
    """
    log = Path("steps.jsonl")  # the scripted core writes a line for each step
    log.unlink(missing_ok=True)
    measure(TOOLGAUGE, *arguments)
    steps = [json.loads(line) for line in log.read_text().splitlines()]
    possible_steps = (steps[-1]["at"] - steps[0]["at"]) / STEP_S + 1
    filled_places = sum(step["running"] for step in steps)
    return filled_places / (possible_steps * PLACES)


def main() -> None:
    """Measure a run, and then a gate against it."""
    sys.path.append(str(ROOT / "tests"))
    from support import scripts

    os.environ.update(scripts.ENVIRONMENT)
    model = scripts.scripted_checkpoint(scripts.oracles_replies(SETTINGS), step_s=STEP_S)
    engine = [*scripts.ENGINE, model, f"engine.extra_args=[--max-num-seqs,{PLACES}]"]
    run_share = _share_of_places_filled("run", *SETTINGS, *engine, "out=baseline")
    print(f"run: {run_share:.1%} of {PLACES} places", flush=True)
    # The gate has a cache of its own, or the journal would answer.
    gate_share = _share_of_places_filled("gate", "baseline", "rollout.cache_dir=other")
    print(f"gate: {gate_share:.1%} of {PLACES} places")
