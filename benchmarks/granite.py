"""What the benchmarks that run the default model share: its GGUF file, and reading a run of it."""

import json
from pathlib import Path

import pandas as pd
from huggingface_hub import snapshot_download

from benchmarks import llama_server
from toolgauge.config.compose import compose_config

_CHECKPOINT_FILES = ["*.json", "*.jinja", "*.txt", "*.safetensors"]


def make_q8_gguf() -> str:
    """Download granite-4.0-350m, convert it to Q8_0, and return the file's name."""
    model = compose_config([]).model
    checkpoint = snapshot_download(model.name, revision=model.wanted_revision, allow_patterns=_CHECKPOINT_FILES)
    llama_server.convert(checkpoint, "Q8_0.gguf", "--outtype", "q8_0")
    return "Q8_0.gguf"


def start_and_asking_seconds(run: Path) -> tuple[float, float]:
    """Return how long a run took to start its engine, and how long it then took to ask its examples."""
    timings = json.loads((run / "reports/run.json").read_text())["timings"]
    return timings["engine_start_s"], timings["rollout_s"] - timings["engine_start_s"]


def _replies(stored_turns: str) -> list[object]:
    """Return the text and the calls of every reply in an episode, without the calls' ids, which servers make up."""
    replies = []
    for turn in json.loads(stored_turns):
        for step in turn["steps"]:
            calls = [(call.get("name"), call.get("arguments")) for call in step.get("calls", [])]
            replies.append((step.get("text"), calls))
    return replies


def count_equal_transcripts(run: Path, other_run: Path) -> int:
    """Count the episodes in which the model gave the same replies in both runs."""
    episodes = pd.read_parquet(run / "data/episodes.parquet")["turns"]
    other_episodes = pd.read_parquet(other_run / "data/episodes.parquet")["turns"]
    return sum(_replies(first) == _replies(second) for first, second in zip(episodes, other_episodes, strict=True))
