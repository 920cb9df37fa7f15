"""Find llama.cpp, convert a model for it, and run a llama-server of a benchmark's own on loopback."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.request import urlopen

from benchmarks.measure import ROOT, measure
from toolgauge.engines.server import free_port

SOURCE = ROOT / ".llamacpp/source"
CONDA_FORGE_BUILD = str(ROOT / ".llamacpp/programs/bin/llama-server")


def program() -> str:
    """Return the llama-server on the PATH, which may be built for this CPU, or else the one that `make` installs."""
    return shutil.which("llama-server") or CONDA_FORGE_BUILD


def convert(checkpoint: str, gguf_file: str, *flags: str) -> None:
    """Convert a checkpoint's folder to a GGUF file."""
    measure(sys.executable, SOURCE / "convert_hf_to_gguf.py", checkpoint, "--outfile", gguf_file, *flags)


def _is_ready(url: str) -> bool:
    try:
        with urlopen(f"{url}/health"):
            return True
    except OSError:
        return False


@contextmanager
def serving(flags: Sequence[str]) -> Iterator[str]:
    """Start llama-server with these flags, wait until it answers, and yield its address."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [program(), *flags, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not _is_ready(url):
                if server.poll() is not None:
                    sys.exit(f"llama-server stopped before it was ready. To see why, run: {' '.join(command)}")
                time.sleep(0.1)
            yield url
        finally:
            server.terminate()
