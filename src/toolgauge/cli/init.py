"""`toolgauge init`: make a DVC project that runs the installed package."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from jinja2 import Template

from toolgauge.config.compose import default_params
from toolgauge.config.project import shipped_project
from toolgauge.core.metric import counted
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.io.files import expanded, write_text
from toolgauge.io.proxy import is_this_machine
from toolgauge.io.secrets import without_secrets
from toolgauge.io.yaml import edited_yaml, quoted
from toolgauge.pipeline.upstream import dvc_root
from toolgauge.studies.project import study_files
from toolgauge.studies.settings import set_setting
from toolgauge.tasks.cases.file.reader import Replacements, read_case_file

_DVC_SETTINGS = {"core.analytics": "false", "core.check_update": "false"}
_HYDRA_SETTINGS = {"hydra.enabled": "true"}
_IGNORED = "/runs/\n/dvc_plots/\n__pycache__/\n"
_IGNORED_IN_A_STUDY = "/logs/\n/runs/confirm-*/\n/dvc_plots/\n__pycache__/\n"
_WORKFLOW = ".github/workflows/toolgauge.yml"
_QUICK_SCENARIOS = 39  # three of each family
FEWEST_TO_PASS = 125  # independent examples, even with identical replies


def _run(folder: Path, *words: str) -> None:
    """Run a command in the folder, and raise `InputError` with its error output if it fails."""
    done = subprocess.run(words, cwd=folder, env=os.environ | {"DVC_NO_ANALYTICS": "1"}, capture_output=True, text=True)
    if done.returncode:
        raise InputError(f"`{' '.join(words)}` failed in {folder}: {done.stderr.strip()}")


def _as_setting(text: str) -> str:
    """Quote the user's text, so that Hydra does not read it as an interpolation."""
    return quoted(text.replace("${", "\\${"))


def _choose(top: Any, group: str, option: str) -> None:
    """Choose an option of a Hydra group, in the list of defaults."""
    for entry in top["defaults"]:
        if isinstance(entry, dict) and group in entry:
            entry[group] = option


def _from_the_project(path: Path, folder: Path) -> str:
    """Return a path as it is written from inside the project's folder."""
    return os.path.relpath(path.resolve(), folder.resolve())


def _use_cases(conf: Path, folder: Path, arguments: Namespace) -> None:
    with edited_yaml(conf / "config.yaml") as top:
        _choose(top, "task", "cases")
        top["tool_mode"] = "auto"
    with edited_yaml(conf / "task/cases.yaml") as task:
        task["cases"]["file"] = _as_setting(_from_the_project(expanded(arguments.cases), folder))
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


def _configure(conf: Path, folder: Path, arguments: Namespace) -> None:
    """Edit a copy of conf/ as the flags ask."""
    if arguments.cases:
        _use_cases(conf, folder, arguments)
    elif arguments.quick:
        _use_few_scenarios(conf)
    if arguments.endpoint:
        _use_endpoint(conf, arguments.endpoint)
    if name := arguments.model:
        is_a_path = not arguments.endpoint and expanded(name).exists()
        _use_model(conf, _from_the_project(expanded(name), folder) if is_a_path else name)
    if arguments.revision:
        with edited_yaml(conf / "model/custom.yaml") as model:
            model["revision"] = _as_setting(arguments.revision)


def _independent_cases(arguments: Namespace) -> int:
    """Count the clusters of cases that have an expected answer. A bad file is refused here, before anything is made."""
    not_live = None if arguments.live else "this file starts programs, with your rights. If you trust it, add --live."
    with Resources() as resources:
        cases = read_case_file(expanded(arguments.cases), resources, not_live, Replacements()).cases
    clusters = {case.cluster for case in cases if case.is_judged}
    if not clusters:
        raise InputError(
            f"No case of {arguments.cases} has an `expect`, so a gate would have nothing to check. Add some."
        )
    return len(clusters)


def _check_folder_is_free(arguments: Namespace, folder: Path, *, joins_a_project: bool) -> None:
    """Refuse a folder that already has a file that the project would write."""
    names = ["dvc.yaml", "params.yaml"]
    if not (joins_a_project or arguments.study):
        names.append("conf")
    if arguments.study:  # DVC deletes a stage's outputs before it runs
        names += ["data", "models", "runs", "reports"]
    if arguments.study == "finetune":
        names.append("train.py")
    if taken := [name for name in names if (folder / name).exists()]:
        raise InputError(f"{folder} already has {', '.join(taken)}. Choose a new folder; a subfolder will do.")


def _check_flags(arguments: Namespace) -> None:
    """Refuse flags that cannot take effect, or that would put a secret into git."""
    if arguments.revision and not arguments.endpoint:
        raise InputError("--revision names the weights behind an endpoint. Add --endpoint URL, or leave it out.")
    if arguments.study and (arguments.endpoint or arguments.github):
        raise InputError("A study makes and serves its own models, so it takes neither --endpoint nor --github.")
    if not shutil.which("git"):
        raise InputError("DVC needs git. Install it and run this again.")
    if arguments.live and not arguments.cases:
        raise InputError("--live is for a case file. Add --cases FILE.")
    if arguments.quick and arguments.cases:
        raise InputError("--quick is for the built-in tasks, and --cases runs none of them. Give one of the two.")
    url = arguments.endpoint
    if url is not None and not re.match(r"https?://[^/\s]", url):
        raise InputError("--endpoint must be the server's URL, such as http://127.0.0.1:8080/v1.")
    if url and without_secrets(url) != url:
        raise InputError(
            "--endpoint would put an API key into git. Leave it out, and name it in engine.api_key_env later."
        )


def _repository_of(folder: Path) -> Path | None:
    """Return the git repository that the folder will be in, or None.

    A folder that git ignores is in none, as DVC cannot work there.
    """
    nearest = folder.resolve()
    while not nearest.is_dir():
        nearest = nearest.parent
    top = subprocess.run(["git", "rev-parse", "--show-toplevel"], cwd=nearest, capture_output=True, text=True)
    if top.returncode:
        return None
    ignored = subprocess.run(["git", "check-ignore", "--quiet", folder.resolve() / "dvc.yaml"], cwd=nearest)
    if ignored.returncode == 0:
        return None
    return Path(top.stdout.rstrip("\n")).resolve()


def _own_source() -> str:
    """Return the URL that this toolgauge was installed from, or nothing if another machine could not use it."""
    origin = json.loads(distribution("toolgauge").read_text("direct_url.json") or "{}")
    url = str(origin.get("url", ""))
    if not url.startswith("https://") or without_secrets(url) != url:
        return ""
    return f"git+{url}@{origin['vcs_info']['commit_id']}" if "vcs_info" in origin else url


def _write_workflow(path: Path, project: str, flags: str, arguments: Namespace) -> None:
    """Write the GitHub workflow that runs the gate with these flags, in the project at this path."""
    extras = []
    if not arguments.endpoint:
        extras.append("cpu")
    if arguments.live:
        extras.append("mcp")
    source = _own_source()
    text = Path(__file__).with_name("workflow.yml.jinja").read_text()
    # GitHub's own expressions have Jinja's usual brackets.
    template = Template(text, "<%", "%>", "<<", ">>", trim_blocks=True, keep_trailing_newline=True)
    workflow = template.render(
        project=json.dumps(project, ensure_ascii=False),
        extras=f"[{','.join(extras)}]" if extras else "",
        flags=flags,
        revision=' model.revision="job-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"' if arguments.endpoint else "",
        source=source,
        endpoint=arguments.endpoint,
    )
    write_text(path, workflow)
    if source:
        notice(f"Wrote {path}.")
    else:
        notice(f"Wrote {path}. Write toolgauge's git or wheel URL into its TOOLGAUGE_SOURCE.")
    if arguments.endpoint and is_this_machine(urlsplit(arguments.endpoint).hostname or ""):
        notice("GitHub's runner cannot reach a server on this machine. Add a step to the workflow that starts one.")


def _start_dvc(folder: Path, repository: Path | None, *, with_hydra: bool) -> None:
    """Make the folder a DVC project with telemetry off, and a git repository unless it is in one."""
    if not repository:
        _run(folder, "git", "init")
    dvc = (sys.executable, "-m", "dvc")
    is_in_a_subfolder = repository is not None and folder.resolve() != repository
    if is_in_a_subfolder:
        _run(folder, *dvc, "init", "--subdir")
    else:
        _run(folder, *dvc, "init")
    settings = (_DVC_SETTINGS | _HYDRA_SETTINGS) if with_hydra else _DVC_SETTINGS
    for name, value in settings.items():
        _run(folder, *dvc, "config", name, value)


def _append(file: Path, lines: str) -> None:
    """Add lines to a file, after a blank line if it has any text already."""
    with file.open("a") as out:
        out.write(f"\n{lines}" if out.tell() else lines)


def _write_evaluation(folder: Path, arguments: Namespace, *, joins_a_project: bool) -> None:
    """Write dvc.yaml, params.yaml and conf/.

    DVC composes conf/ only for the params.yaml at a project's top, so a part of a larger project has no conf/.
    """
    with tempfile.TemporaryDirectory() as scratch:
        conf = Path(scratch, "conf") if joins_a_project else folder / "conf"
        shutil.copytree(shipped_project() / "conf", conf, copy_function=shutil.copyfile)
        _configure(conf, folder, arguments)
        (folder / "params.yaml").write_text(default_params(conf))
    shutil.copyfile(shipped_project() / "dvc.yaml", folder / "dvc.yaml")
    _append(folder / ".gitignore", _IGNORED)


def _study_overrides(arguments: Namespace, folder: Path, cases: int | None) -> list[str]:
    """Return the settings with which a study evaluates each of its models."""
    if cases is None:
        return [f"num_examples={_QUICK_SCENARIOS}"] if arguments.quick else []
    file = _from_the_project(expanded(arguments.cases), folder).replace("'", "\\'")
    overrides = ["task=cases", f"task.cases.file='{file}'", "task.cases.num_examples=null", "tool_mode=auto"]
    return [*overrides, "task.cases.live=true"] if arguments.live else overrides


def _say_what_comes_next(arguments: Namespace, cases: int | None, flags: str) -> None:
    if arguments.endpoint and not arguments.revision:
        notice(
            "The endpoint's weights cannot be seen, so every `dvc repro` asks the model again. To reuse its replies, "
            "give the weights a name with --revision, or in model.revision, and change it when they change."
        )
    if cases and flags:
        notice(
            f"With {counted(cases, 'independent case')}, statistics could never give a pass. "
            "--max-broken 0 passes if no case goes from right to wrong."
        )
    if cases:
        notice(f"After a change: toolgauge gate HEAD{flags}")
    elif not arguments.quick:
        notice(
            "It has about 400 examples, so that the gate can decide. "
            "`toolgauge init --quick` makes a smaller project, for a first look on a CPU."
        )


def _check_workflow(arguments: Namespace, folder: Path, root: Path) -> None:
    """Refuse --github if the workflow's file is taken, or its job could not read the cases."""
    if (root / _WORKFLOW).exists():
        raise InputError(f"{root / _WORKFLOW} exists already. Move it away, or leave out --github.")
    if arguments.cases and not expanded(arguments.cases).resolve().is_relative_to(root):
        raise InputError(
            f"The workflow could not read {arguments.cases}, which is in no git repository with {folder}. "
            "Move it there, or run `git init` above both."
        )


def _write_study(folder: Path, files: Mapping[Path, str], *, counts_broken_turns: bool) -> None:
    for name, text in files.items():
        write_text(folder / name, text)
    _append(folder / ".gitignore", _IGNORED_IN_A_STUDY)
    _append(folder / ".dvcignore", ".toolgauge/\n")
    if counts_broken_turns:
        set_setting(folder, "gate_flags", ["--max-broken", "0"])


def main(arguments: Namespace) -> None:
    """Make a project or a study, or add one to the DVC project above it. Bad input is refused before any is made."""
    folder = expanded(arguments.dir)
    repository = _repository_of(folder) if shutil.which("git") else None
    project = dvc_root(folder) if repository else None
    root = repository or folder.resolve()
    _check_folder_is_free(arguments, folder, joins_a_project=project is not None)
    _check_flags(arguments)
    cases = _independent_cases(arguments) if arguments.cases else None
    if arguments.github:
        _check_workflow(arguments, folder, root)
    is_too_small_for_statistics = arguments.quick or (cases is not None and cases < FEWEST_TO_PASS)
    study = {}
    if arguments.study:
        study = study_files(arguments.study, arguments.model, _study_overrides(arguments, folder, cases), folder)

    folder.mkdir(parents=True, exist_ok=True)
    if project is None:
        _start_dvc(folder, repository, with_hydra=not study)
    plots = (project or folder) / ".dvc/plots"
    shutil.copytree(shipped_project() / ".dvc/plots", plots, copy_function=shutil.copyfile, dirs_exist_ok=True)
    made = f"Added {folder} to the DVC project in {project}." if project else f"Made {folder}."
    if study:
        _write_study(folder, study, counts_broken_turns=is_too_small_for_statistics)
        notice(f"{made} Its settings are in params.yaml. There, run `dvc repro`.")
        return

    _write_evaluation(folder, arguments, joins_a_project=project is not None)
    if project:
        notice(f"{made} Its settings are in its own params.yaml. There, run `dvc repro`.")
    else:
        notice(f"{made} There, run `dvc repro`, and commit before the first `dvc exp run`.")
    flags = " --max-broken 0" if is_too_small_for_statistics else ""
    _say_what_comes_next(arguments, cases, flags)
    if arguments.github:
        _write_workflow(root / _WORKFLOW, _from_the_project(folder, root), flags, arguments)
