"""Make a DVC project that runs the installed package."""

import json
import os
import re
import shutil
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from toolgauge.config.compose import default_params, shipped_project
from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.io.files import expanded, write_text

_DVC_SETTINGS = {"hydra.enabled": "true", "core.analytics": "false", "core.check_update": "false"}
_IGNORED = "/runs/\n/dvc_plots/\n__pycache__/\n"
_WORKFLOW = ".github/workflows/toolgauge.yml"
GATE_SIZE = 200  # examples of each task; docs/comparing.md says how often the gate then decides


def _run(folder: Path, *words: str) -> None:
    done = subprocess.run(words, cwd=folder, env=os.environ | {"DVC_NO_ANALYTICS": "1"}, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"`{' '.join(words)}` failed in {folder}: {done.stderr.strip()}")


def _enlarge(conf: Path) -> None:
    for path in (conf / "task").glob("*.yaml"):
        path.write_text(re.sub(r"num_examples: \d+", f"num_examples: {GATE_SIZE}", path.read_text()))


def _workflow(prefix: str) -> str:
    text = Path(__file__).with_name("workflow.yml").read_text()
    return text.replace("PROJECT", json.dumps(prefix.rstrip("/") or ".", ensure_ascii=False))


def main(arguments: Namespace) -> None:
    folder = expanded(arguments.dir)
    if taken := [name for name in ("conf", "dvc.yaml", "params.yaml", ".dvc") if (folder / name).exists()]:
        raise InputError(f"{folder} already has {', '.join(taken)}. Choose a new folder; a subfolder will do.")
    if not shutil.which("git"):
        raise InputError("DVC needs git. Install it and run this again.")
    folder.mkdir(parents=True, exist_ok=True)
    place = subprocess.run(["git", "rev-parse", "--show-prefix"], cwd=folder, capture_output=True, text=True)
    prefix = place.stdout.rstrip("\n")
    workflow = folder.resolve().joinpath(*[".."] * prefix.count("/"), _WORKFLOW).resolve()
    if arguments.github and workflow.exists():
        raise InputError(f"{workflow} exists already. Move it away, or leave out --github.")
    if place.returncode:
        _run(folder, "git", "init")
    dvc = (sys.executable, "-m", "dvc")
    _run(folder, *dvc, "init", *(["--subdir"] if prefix else []))
    for name, value in _DVC_SETTINGS.items():
        _run(folder, *dvc, "config", name, value)

    shutil.copytree(shipped_project() / "conf", folder / "conf", copy_function=shutil.copyfile)
    shutil.copyfile(shipped_project() / "dvc.yaml", folder / "dvc.yaml")
    if not arguments.quick:
        _enlarge(folder / "conf")
    (folder / "params.yaml").write_text(default_params(folder / "conf"))
    with (folder / ".gitignore").open("a") as ignored:
        ignored.write(f"\n{_IGNORED}" if ignored.tell() else _IGNORED)
    notice(f"Made {folder}. There, run `dvc repro`, and commit before the first `dvc exp run`.")
    if not arguments.quick:
        notice(
            f"It has {GATE_SIZE} examples of each task, so that the gate can decide. "
            "That is hours of work for a CPU; `toolgauge init --quick` makes a project that takes minutes."
        )
    if arguments.github:
        write_text(workflow, _workflow(prefix))
        notice(f"Wrote {workflow}. Set the repository variable TOOLGAUGE_SOURCE to toolgauge's git or wheel URL.")
