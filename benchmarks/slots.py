"""granite's speed on llama-server with one slot and with several, and whether its replies stay the same."""

from pathlib import Path

from benchmarks import granite, llama_server
from benchmarks.measure import RUN_ALONE, TOOLGAUGE, measure

CASES = 40


def main() -> None:
    """Run the example cases with one, two and four slots."""
    settings = [
        "task=cases",
        f"task.cases.num_examples={CASES}",
        "tool_mode=auto",
        "engine=llamacpp",
        f"engine.command='{llama_server.program()}'",
        f"model.name={granite.make_q8_gguf()}",
        "model.max_model_len=4096",
        "rollout.preflight=false",
        *RUN_ALONE,
    ]
    for slots in (1, 2, 4):
        run = Path(f"slots{slots}")
        own_cache = f"rollout.cache_dir=cache{slots}"  # or the journal would answer
        measure(TOOLGAUGE, "run", *settings, f"rollout.concurrency={slots}", own_cache, f"out={run}")
        _, asking_s = granite.start_and_asking_seconds(run)
        equal = granite.count_equal_transcripts(run, Path("slots1"))
        print(f"{slots} slots: {asking_s:.0f} s for {CASES} cases, {equal} transcripts as with one slot", flush=True)
