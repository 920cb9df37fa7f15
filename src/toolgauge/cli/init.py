"""Make a DVC project that runs the installed package."""

import json
import os
import re
import shutil
import subprocess
import sys
from argparse import Namespace
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from jinja2 import Template

from toolgauge.config.compose import default_params, shipped_project
from toolgauge.core.metric import counted
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.io.files import expanded, write_text
from toolgauge.io.proxy import is_this_machine
from toolgauge.io.secrets import without_secrets
from toolgauge.io.yaml import edited_yaml, quoted
from toolgauge.tasks.cases.file.reader import Replacements, read_case_file

_DVC_SETTINGS = {"hydra.enabled": "true", "core.analytics": "false", "core.check_update": "false"}
_IGNORED = "/runs/\n/dvc_plots/\n__pycache__/\n"
_WORKFLOW = ".github/workflows/toolgauge.yml"
_QUICK_SCENARIOS = 39  # three of each family
FEWEST_TO_PASS = 125  # independent examples, even with identical replies


def _run(folder: Path, *words: str) -> None:
    done = subprocess.run(words, cwd=folder, env=os.environ | {"DVC_NO_ANALYTICS": "1"}, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"`{' '.join(words)}` failed in {folder}: {done.stderr.strip()}")


def _as_setting(text: str) -> str:
    """The user's text, which Hydra must not read as an interpolation."""
    return quoted(text.replace("${", "\\${"))


def _choose(top: Any, group: str, option: str) -> None:
    """Choose an option of a Hydra group, in the list of defaults."""
    entry = next(entry for entry in top["defaults"] if isinstance(entry, dict) and group in entry)
    entry[group] = option


def _from_the_project(path: Path, folder: Path) -> str:
    return os.path.relpath(path.resolve(), folder.resolve())


def _use_cases(conf: Path, arguments: Namespace) -> None:
    with edited_yaml(conf / "config.yaml") as top:
        _choose(top, "task", "cases")
        top["tool_mode"] = "auto"
    with edited_yaml(conf / "task/cases.yaml") as task:
        task["cases"]["file"] = _as_setting(_from_the_project(expanded(arguments.cases), conf.parent))
        task["cases"]["live"] = arguments.live


def _use_few_scenarios(conf: Path) -> None:
    with edited_yaml(conf / "task/scenarios.yaml") as task:
        task["scenarios"]["num_examples"] = _QUICK_SCENARIOS


def _use_endpoint(conf: Path, url: str) -> None:
    with edited_yaml(conf / "config.yaml") as top:
        _choose(top, "model", "custom")
        _choose(top, "engine", "endpoint")
    with edited_yaml(conf / "engine/endpoint.yaml") as endpoint:
        endpoint["engine"]["base_url"] = _as_setting(url)


def _use_model(conf: Path, name: str) -> None:
    with edited_yaml(conf / "config.yaml") as top:
        _choose(top, "model", "custom")
    with edited_yaml(conf / "model/custom.yaml") as model:
        model["name"] = _as_setting(name)


def _configure(conf: Path, arguments: Namespace) -> None:
    if arguments.cases:
        _use_cases(conf, arguments)
    elif arguments.quick:
        _use_few_scenarios(conf)
    if arguments.endpoint:
        _use_endpoint(conf, arguments.endpoint)
    if name := arguments.model:
        is_a_path = not arguments.endpoint and expanded(name).exists()
        _use_model(conf, _from_the_project(expanded(name), conf.parent) if is_a_path else name)


def _independent_cases(arguments: Namespace) -> int:
    """Reads the file, and so refuses a bad one before anything is made."""
    not_live = None if arguments.live else "this file starts programs, with your rights. If you trust it, add --live."
    with Resources() as resources:
        cases = read_case_file(expanded(arguments.cases), resources, not_live, Replacements()).cases
    if not (clusters := {case.cluster for case in cases if case.is_judged}):
        raise InputError(
            f"No case of {arguments.cases} has an `expect`, so a gate would have nothing to lose. Add some."
        )
    return len(clusters)


def _check(arguments: Namespace, folder: Path) -> None:
    if taken := [name for name in ("conf", "dvc.yaml", "params.yaml", ".dvc") if (folder / name).exists()]:
        raise InputError(f"{folder} already has {', '.join(taken)}. Choose a new folder; a subfolder will do.")
    if not shutil.which("git"):
        raise InputError("DVC needs git. Install it and run this again.")
    if arguments.live and not arguments.cases:
        raise InputError("--live is for a case file. Add --cases FILE.")
    if arguments.quick and arguments.cases:
        raise InputError("--quick is for our own tasks, and --cases runs none of them. Give one of the two.")
    if (url := arguments.endpoint) is not None and not re.match(r"https?://[^/\s]", url):
        raise InputError("--endpoint must be the server's URL, such as http://127.0.0.1:8080/v1.")
    if url and without_secrets(url) != url:
        raise InputError("--endpoint would put a key into git. Leave it out, and name it in engine.api_key_env later.")


def _repository_of(folder: Path) -> Path | None:
    nearest = next(each for each in (folder.resolve(), *folder.resolve().parents) if each.is_dir())
    found = subprocess.run(["git", "rev-parse", "--show-toplevel"], cwd=nearest, capture_output=True, text=True)
    return None if found.returncode else Path(found.stdout.rstrip("\n")).resolve()


def _own_source() -> str:
    """The URL that this toolgauge was installed from, if another machine could use it."""
    origin = json.loads(distribution("toolgauge").read_text("direct_url.json") or "{}")
    url = str(origin.get("url", ""))
    if not url.startswith("https://") or without_secrets(url) != url:
        return ""
    return f"git+{url}@{origin['vcs_info']['commit_id']}" if "vcs_info" in origin else url


def _write_workflow(path: Path, project: str, flags: str, arguments: Namespace) -> None:
    extras = ",".join(["cpu"] * (not arguments.endpoint) + ["mcp"] * arguments.live)
    # GitHub's own expressions have Jinja's usual brackets.
    text = Path(__file__).with_name("workflow.yml.jinja").read_text()
    template = Template(text, "<%", "%>", "<<", ">>", trim_blocks=True, keep_trailing_newline=True)
    values = {"project": json.dumps(project, ensure_ascii=False), "extras": extras and f"[{extras}]", "flags": flags}
    values["revision"] = ' model.revision="job-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"' if arguments.endpoint else ""
    write_text(path, template.render(values, source=_own_source(), endpoint=arguments.endpoint))
    notice(f"Wrote {path}." + " Write toolgauge's git or wheel URL into its TOOLGAUGE_SOURCE." * (not _own_source()))
    if arguments.endpoint and is_this_machine(urlsplit(arguments.endpoint).hostname or ""):
        notice("GitHub's runner cannot reach a server on this machine. Add a step to the workflow that starts one.")


def main(arguments: Namespace) -> None:
    folder = expanded(arguments.dir)
    _check(arguments, folder)
    repository = _repository_of(folder)
    root = repository or folder.resolve()
    if arguments.github and (root / _WORKFLOW).exists():
        raise InputError(f"{root / _WORKFLOW} exists already. Move it away, or leave out --github.")
    count = _independent_cases(arguments) if arguments.cases else None
    if arguments.github and count and not expanded(arguments.cases).resolve().is_relative_to(root):
        raise InputError(
            f"The workflow could not read {arguments.cases}, which is in no git repository with {folder}. "
            "Move it there, or run `git init` above both."
        )
    folder.mkdir(parents=True, exist_ok=True)
    if not repository:
        _run(folder, "git", "init")
    dvc = (sys.executable, "-m", "dvc")
    _run(folder, *dvc, "init", *(["--subdir"] if folder.resolve() != root else []))
    for name, value in _DVC_SETTINGS.items():
        _run(folder, *dvc, "config", name, value)

    shutil.copytree(shipped_project() / "conf", folder / "conf", copy_function=shutil.copyfile)
    shutil.copyfile(shipped_project() / "dvc.yaml", folder / "dvc.yaml")
    _configure(folder / "conf", arguments)
    (folder / "params.yaml").write_text(default_params(folder / "conf"))
    with (folder / ".gitignore").open("a") as ignored:
        ignored.write(f"\n{_IGNORED}" if ignored.tell() else _IGNORED)
    notice(f"Made {folder}. There, run `dvc repro`, and commit before the first `dvc exp run`.")
    flags = " --max-broken 0" * (arguments.quick or (count is not None and count < FEWEST_TO_PASS))
    if count:
        why = f"With {counted(count, 'independent case')}, statistics could never give a pass, so count what breaks. "
        notice(f"{why * bool(flags)}After a change: toolgauge gate HEAD{flags}")
    elif not arguments.quick:
        notice(
            "It has about 400 examples, so that the gate can decide. "
            "`toolgauge init --quick` makes a smaller project, for a first look on a CPU."
        )
    if arguments.github:
        _write_workflow(root / _WORKFLOW, _from_the_project(folder, root), flags, arguments)
