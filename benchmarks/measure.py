"""Run a command, and read what it cost from the kernel."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
PEERS = ROOT / "benchmarks/peers"
TOOLGAUGE = str(Path(sys.executable).with_name("toolgauge"))
# The two-turn task of every benchmark: one call, then the answer.
LOOKUPS = ["task=coherence", "task.coherence.task_families=lookup_required", "tool_mode=auto"]
LOOKUPS += ["baselines=false", "audit.enabled=false"]
VLLM_CPU = ["engine=vllm", "engine.extra_args=[--enforce-eager]", "model.dtype=float32"]
VLLM_CPU += [f"engine.command=['{ROOT}/.venv-vllm-cpu/bin/python',-m,vllm.entrypoints.openai.api_server,--model]"]
VLLM_CPU_ENVIRONMENT = {
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": str(os.cpu_count()),
}


@dataclass(frozen=True)
class Cost:
    started: float
    wall_s: float
    cpu_s: float
    peak_mib: float


def measure(*words: object, codes: tuple[int, ...] = (0,)) -> Cost:
    with tempfile.TemporaryFile() as log:
        started = time.time()
        process = subprocess.Popen([str(word) for word in words], stdout=log, stderr=log, stdin=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in codes:
            log.seek(0)
            sys.exit(f"{words} failed:\n{log.read().decode()[-3000:]}")
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(started, time.time() - started, usage.ru_utime + usage.ru_stime, peak)


def verdict(name: str, value: float, limit: float) -> None:
    print(f"{name}: {value:.3g} (at most {limit:.3g}: {'met' if value <= limit else 'MISSED'})", flush=True)
