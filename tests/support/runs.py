"""Helpers for tests that run the pipeline."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil

from toolgauge.engines.chat_template import TEMPLATES

ROOT = Path(__file__).parents[2]
TOOLGAUGE = [sys.executable, "-m", "toolgauge"]
ALL_MODES = "tool_mode=[none,auto,required,prompted]"
SMALL = ["task=coherence", "baselines=false", "audit.enabled=false", "out=out"]


def scores(run="out"):
    return pd.read_parquet(Path(run, "data/scores.parquet"))


def turns(run="out"):
    episodes = pd.read_parquet(Path(run, "data/episodes.parquet"))
    return [turn for text in episodes["turns"] for turn in json.loads(text)]


def report(name, run="out"):
    return json.loads(Path(run, "reports", f"{name}.json").read_text())


def shell(*words, code=0, **options):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, check=False, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def checkpoint(script, name="checkpoint"):
    """A local "model" for the stand-in engine, and the overrides that run it."""
    Path(name).mkdir(exist_ok=True)
    Path(name, "config.json").write_text("{}")
    shutil.copy(TEMPLATES / "hermes.jinja", Path(name, "chat_template.jinja"))
    Path(name, "model.safetensors").write_text(script)
    command = f"engine.command=['{sys.executable}','{ROOT / 'tests/support/server.py'}']"
    return ["engine=vllm", command, "model=custom", f"model.name={name}"]


def program(name, script):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(f"#!/bin/sh\n{script}\n")
    Path(name).chmod(0o755)
    return name


def logged(name):
    path = Path(f"{name}.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def engine_is_gone():
    def alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    pids = [pid for start in logged("starts") for pid in start["pids"]]
    assert pids
    return not any(map(alive, pids))


def commit(message="Save"):
    shell("git", "add", "-A")
    shell("git", "commit", "-qm", message)


def new_repository():
    shell("git", "init", "-q", "-b", "main")
    shell("git", "config", "user.name", "Test")
    shell("git", "config", "user.email", "test@example.invalid")


def dvc_project():
    """A copy of this project, source and all, in the current folder."""
    for name in ("conf", "src"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("__pycache__"))
    Path(".dvc").mkdir()
    shutil.copytree(ROOT / ".dvc/plots", ".dvc/plots")
    for name in ("dvc.yaml", "params.yaml", ".dvc/config", ".dvc/.gitignore"):
        shutil.copy(ROOT / name, name)
    Path(".gitignore").write_text("__pycache__\n/cache\n/*.jsonl\n")
    new_repository()
    commit()
