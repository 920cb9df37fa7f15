"""The machine's GPUs, and what vLLM needs of the machine.

It imports only the standard library, since it also runs as a script: under an engine's own Python,
and from the Makefile before anything is installed. It then prints each problem and exits 1.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

CUDA_13_DRIVER = 580


def _query(field: str) -> list[str]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in ("", "-1") or not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    if visible:
        chosen = subprocess.run([*command, f"--id={visible}"], capture_output=True, text=True, check=False)
        if chosen.returncode == 0:  # it does not know every name that CUDA does, such as that of a part of a GPU
            return chosen.stdout.splitlines()
    found = subprocess.run(command, capture_output=True, text=True, check=False)
    return found.stdout.splitlines() if found.returncode == 0 else []


def gpu_names() -> list[str]:
    """Return the names of the NVIDIA GPUs that this process may use."""
    return _query("name")


def _numbers(field: str) -> list[float]:
    """The field of each GPU that reports it, without its unit."""
    found = (re.match(r"\d+(\.\d+)?", line) for line in _query(field))
    return [float(number[0]) for number in found if number]


def lacks_bfloat16() -> bool:
    """Whether a GPU is older than Ampere, as a T4 or a V100 is."""
    return any(capability < 8 for capability in _numbers("compute_cap"))


def least_memory_gib() -> float:
    """Return the memory of the smallest GPU, or 0 if there is none."""
    return min(_numbers("memory.total"), default=0) / 1024


def _problems() -> Iterator[str]:
    drivers = _query("driver_version")
    if not drivers:
        yield "vLLM needs an NVIDIA GPU, and nvidia-smi shows none. Use engine=transformers (make run ENGINE=cpu)."
        return
    # NVIDIA's forward compatibility libraries let a data centre GPU run on an older driver.
    compatible = "compat" in os.environ.get("LD_LIBRARY_PATH", "")
    compatible |= os.environ.get("VLLM_ENABLE_CUDA_COMPATIBILITY", "").lower() in ("1", "true")
    major = drivers[0].partition(".")[0].strip()
    if major.isdigit() and int(major) < CUDA_13_DRIVER and not compatible:
        yield f"vLLM needs NVIDIA driver {CUDA_13_DRIVER} or later, and this machine has {drivers[0]}. Upgrade it."
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        yield "vLLM compiles kernels when it starts, and there is no C compiler. Install gcc."
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        package = f"python{sysconfig.get_python_version()}-dev"
        yield f"vLLM compiles kernels when it starts, and Python.h is missing. Install Python's headers ({package})."


if __name__ == "__main__":
    sys.exit("\n".join(_problems()) or None)
