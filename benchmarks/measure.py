"""Run a command, read what it cost from the kernel, and compare a figure with its target."""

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

# Settings that leave out the shortcut scripts and the router's audit, so that only the run itself is measured.
RUN_ALONE = ["baselines=false", "audit.enabled=false"]
# The lookup task, whose episodes take two requests: one tool call, and then the answer.
LOOKUPS = ["task=coherence", "task.coherence.task_families=lookup_required", "tool_mode=auto", *RUN_ALONE]

VLLM_CPU = [
    "engine=vllm",
    "engine.extra_args=[--enforce-eager]",
    "model.dtype=float32",
    f"engine.command=['{ROOT}/.venv-vllm-cpu/bin/python',-m,vllm.entrypoints.openai.api_server,--model]",
]
VLLM_CPU_ENVIRONMENT = {
    "VLLM_CPU_KVCACHE_SPACE": "2",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": str(os.cpu_count()),
}

# The kernel gives peak memory in bytes on macOS, and in KiB on Linux.
_RSS_UNITS_PER_MIB = 2**20 if sys.platform == "darwin" else 2**10


@dataclass(frozen=True)
class Cost:
    """What one command cost. `started` is the time on the clock at which it was launched."""

    started: float
    wall_s: float
    cpu_s: float
    peak_mib: float


def measure(*command: object, exit_codes: tuple[int, ...] = (0,)) -> Cost:
    """Run a command to its end, and return its cost. Any other exit code than these stops the benchmark."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as log:
        started = time.time()
        process = subprocess.Popen(words, stdout=log, stderr=log, stdin=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.time() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in exit_codes:
            log.seek(0)
            sys.exit(f"{words} failed:\n{log.read().decode()[-3000:]}")
    return Cost(
        started=started,
        wall_s=wall_s,
        cpu_s=usage.ru_utime + usage.ru_stime,
        peak_mib=usage.ru_maxrss / _RSS_UNITS_PER_MIB,
    )


def report_target(name: str, value: float, *, at_most: float) -> None:
    """Print a figure, and whether it meets its target."""
    outcome = "met" if value <= at_most else "MISSED"
    print(f"{name}: {value:.3g} (at most {at_most:.3g}: {outcome})", flush=True)
