"""granite's speed on each engine that a run can start, on the same episodes"""

import json
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
from huggingface_hub import snapshot_download

from benchmarks.measure import LOOKUPS, ROOT, TOOLGAUGE, VLLM_CPU, VLLM_CPU_ENVIRONMENT, measure
from toolgauge.config.compose import compose_config

EPISODES = 16
_FILES = ["*.json", "*.jinja", "*.txt", "*.safetensors"]


def replies(run: Path) -> list[str]:
    turns = [json.loads(text)[0] for text in pd.read_parquet(run / "data/episodes.parquet")["turns"]]
    return [
        str([(step.get("text"), step.get("calls", [{}])[0].get("arguments")) for step in t["steps"]]) for t in turns
    ]


def convert() -> str:
    model = compose_config([]).model
    weights = snapshot_download(model.name, revision=model.wanted_revision, allow_patterns=_FILES)
    converter = ROOT / ".llamacpp/source/convert_hf_to_gguf.py"
    measure(sys.executable, converter, weights, "--outtype", "q8_0", "--outfile", "Q8_0.gguf")
    return "Q8_0.gguf"


def main() -> None:
    os.environ |= VLLM_CPU_ENVIRONMENT
    convert()
    servers = {"conda-forge's build": ROOT / ".llamacpp/programs/bin/llama-server"}
    servers |= {"from the PATH": own} if (own := shutil.which("llama-server")) else {}
    engines = {"embedded, float32": ["engine=transformers"], "vLLM's CPU build, float32": VLLM_CPU}
    for name, path in servers.items():
        engines[f"llama-server {name}, Q8_0"] = ["engine=llamacpp", f"engine.command='{path}'", "model.name=Q8_0.gguf"]

    for number, (name, engine) in enumerate(engines.items()):
        run = Path(f"run{number}")
        measure(TOOLGAUGE, "run", *LOOKUPS, *engine, f"task.coherence.num_examples={EPISODES}", f"out={run}")
        timings = json.loads((run / "reports/run.json").read_text())["timings"]
        each = (timings["rollout_s"] - timings["engine_start_s"]) / EPISODES
        same = sum(a == b for a, b in zip(replies(run), replies(Path("run0")), strict=True))
        print(
            f"{name}: {timings['engine_start_s']:.0f} s to start and check, {each:.1f} s an episode, "
            f"{same} of {EPISODES} transcripts as on the first engine",
            flush=True,
        )
