"""granite's speed on each engine that a run can start, on the same episodes."""

import os
import shutil
from pathlib import Path

from benchmarks import granite
from benchmarks.llama_server import CONDA_FORGE_BUILD
from benchmarks.measure import LOOKUPS, TOOLGAUGE, VLLM_CPU, VLLM_CPU_ENVIRONMENT, measure

EPISODES = 16


def _engines() -> dict[str, list[str]]:
    """Return the settings of each engine, by its name."""
    engines = {"embedded, float32": ["engine=transformers"], "vLLM's CPU build, float32": VLLM_CPU}
    builds = {"conda-forge's build": CONDA_FORGE_BUILD}
    if own_build := shutil.which("llama-server"):
        builds["from the PATH"] = own_build
    model = granite.make_q8_gguf()
    for build, path in builds.items():
        engines[f"llama-server {build}, Q8_0"] = ["engine=llamacpp", f"engine.command='{path}'", f"model.name={model}"]
    return engines


def main() -> None:
    """Run the lookup task on each engine, and compare its transcripts with the first engine's."""
    os.environ |= VLLM_CPU_ENVIRONMENT
    for number, (name, settings) in enumerate(_engines().items()):
        run = Path(f"run{number}")
        measure(TOOLGAUGE, "run", *LOOKUPS, *settings, f"task.coherence.num_examples={EPISODES}", f"out={run}")
        start_s, asking_s = granite.start_and_asking_seconds(run)
        equal = granite.count_equal_transcripts(run, Path("run0"))
        print(
            f"{name}: {start_s:.0f} s to start and check, {asking_s / EPISODES:.1f} s an episode, "
            f"{equal} of {EPISODES} transcripts as on the first engine",
            flush=True,
        )
