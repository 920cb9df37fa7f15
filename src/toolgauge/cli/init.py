"""Make a DVC project that runs the installed package."""

import os
import shutil
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from toolgauge.config.compose import default_params, shipped_project
from toolgauge.errors import InputError
from toolgauge.io.console import notice

_DVC_SETTINGS = {"hydra.enabled": "true", "core.analytics": "false", "core.check_update": "false"}
_IGNORED = "/runs/\n/dvc_plots/\n__pycache__/\n"


def _run(folder: Path, *words: str) -> None:
    done = subprocess.run(words, cwd=folder, env=os.environ | {"DVC_NO_ANALYTICS": "1"}, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"`{' '.join(words)}` failed in {folder}: {done.stderr.strip()}")


def main(arguments: Namespace) -> None:
    folder = Path(arguments.dir).expanduser()
    if taken := [name for name in ("conf", "dvc.yaml", "params.yaml", ".dvc") if (folder / name).exists()]:
        raise InputError(f"{folder} already has {', '.join(taken)}. Choose a new folder; a subfolder will do.")
    if not shutil.which("git"):
        raise InputError("DVC needs git. Install it and run this again.")
    folder.mkdir(parents=True, exist_ok=True)
    place = subprocess.run(["git", "rev-parse", "--show-prefix"], cwd=folder, capture_output=True, text=True)
    if place.returncode:
        _run(folder, "git", "init")
    dvc = (sys.executable, "-m", "dvc")
    _run(folder, *dvc, "init", *(["--subdir"] if place.stdout.strip() else []))
    for name, value in _DVC_SETTINGS.items():
        _run(folder, *dvc, "config", name, value)

    shutil.copytree(shipped_project() / "conf", folder / "conf", copy_function=shutil.copyfile)
    shutil.copyfile(shipped_project() / "dvc.yaml", folder / "dvc.yaml")
    (folder / "params.yaml").write_text(default_params())
    with (folder / ".gitignore").open("a") as ignored:
        ignored.write(f"\n{_IGNORED}" if ignored.tell() else _IGNORED)
    notice(f"Made {folder}. There, run `dvc repro`, and commit before the first `dvc exp run`.")
