"""granite's speed on llama-server with one slot and with several, and whether its replies stay the same"""

import json
import shutil
from pathlib import Path

from benchmarks.engines import convert, replies
from benchmarks.measure import ROOT, TOOLGAUGE, measure

CASES = ["task=cases", "task.cases.num_examples=40", "tool_mode=auto", "baselines=false", "audit.enabled=false"]


def main() -> None:
    program = shutil.which("llama-server") or ROOT / ".llamacpp/programs/bin/llama-server"
    engine = ["engine=llamacpp", f"engine.command='{program}'", f"model.name={convert()}", "model.max_model_len=4096"]
    for slots in (1, 2, 4):
        run = Path(f"slots{slots}")
        own = [f"rollout.concurrency={slots}", f"rollout.cache_dir=cache{slots}"]  # or the journal would answer
        measure(TOOLGAUGE, "run", *CASES, *engine, *own, "rollout.preflight=false", f"out={run}")
        timings = json.loads((run / "reports/run.json").read_text())["timings"]
        same = sum(a == b for a, b in zip(replies(run), replies(Path("slots1")), strict=True))
        print(
            f"{slots} slots: {timings['rollout_s'] - timings['engine_start_s']:.0f} s for 40 cases, "
            f"{same} transcripts as with one slot",
            flush=True,
        )
