import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

NAMES = (
    "overhead",
    "commands",
    "scale",
    "linear",
    "cases",
    "scenarios",
    "live",
    "record",
    "compare",
    "pages",
    "gate",
    "real_server",
    "engines",
    "templates",
    "parsers",
    "peer_suite",
    "slots",
    "gpu_use",
    "prefix",
)

parser = argparse.ArgumentParser(description="Run the benchmarks, or those that are named.")
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
names = parser.parse_args().names or NAMES
if unknown := set(names) - set(NAMES):
    parser.error(f"unknown: {', '.join(unknown)}")
# Without cached bytecode, start-up times would measure the compiler.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# DVC's stages and the example tool servers find this environment's programs by the PATH.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
for module in [importlib.import_module(f"benchmarks.{name}") for name in names]:
    print(f"\n## {module.__doc__}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["TOOLGAUGE_CACHE_DIR"] = f"{scratch}/cache"
        module.main()
        os.chdir("/")
