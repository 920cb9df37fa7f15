"""Run the benchmarks, or those that are named. Each runs in a scratch folder, with an empty cache."""

import argparse
import importlib
import os
import sys
import tempfile
from contextlib import chdir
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


def _chosen_names() -> list[str]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names
    for name in names:
        if name not in NAMES:
            parser.error(f"There is no benchmark called {name}. Choose from: {', '.join(NAMES)}.")
    return names or list(NAMES)


def main() -> None:
    """Run each chosen benchmark under a heading, which is the first line of its docstring."""
    names = _chosen_names()
    # Without cached bytecode, start-up times would measure the compiler.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # DVC's stages and the example tool servers find this environment's programs by the PATH.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    modules = [importlib.import_module(f"benchmarks.{name}") for name in names]
    for module in modules:
        print(f"\n## {module.__doc__.splitlines()[0]}", flush=True)
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            os.environ["TOOLGAUGE_CACHE_DIR"] = f"{scratch}/cache"
            module.main()


if __name__ == "__main__":
    main()
