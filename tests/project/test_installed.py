"""The package as users get it: in a new environment, away from the checkout."""

import json
import os
import re
import shutil
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest
from support.live import office
from support.logs import recorder
from support.runs import ROOT, commit, new_repository, report, shell
from support.server import agent, completion

pytestmark = pytest.mark.installed
UV = Path(sys.executable).with_name("uv")
DEFAULT_TASKS = {"scenarios", "coherence", "analysis", "repair", "routing", "cases"}


def wheel():
    shell(UV, "build", "--out-dir", "dist", ROOT)  # through the sdist, which must hold all that the wheel needs
    return next(Path("dist").glob("*.whl")).absolute().as_uri()


def git_url():
    for name in shell("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (ROOT / name).is_file():
            Path("origin", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, Path("origin", name))
    os.chdir("origin")
    new_repository()
    commit()
    os.chdir("..")
    return f"git+{Path('origin').absolute().as_uri()}"


def install(*wanted):
    shell(UV, "pip", "install", "--link-mode=copy", "--python", "env", "-c", ROOT / "constraints/cpu.txt", *wanted)


def repro():
    return set(re.findall(r"Running stage '(\w+)'", shell("dvc", "repro")))


def from_a_log_to_a_verdict(server):
    tool = {"type": "function", "function": {"name": "open_door", "parameters": {"type": "object"}}}
    with recorder(server.url, command=["toolgauge"]) as proxy:
        for n in range(40):
            asked = {"tools": [tool], "messages": [{"role": "user", "content": f"Open it, {n}"}]}
            urlopen(f"{proxy.url}/chat/completions", json.dumps(asked).encode()).close()
    shell("toolgauge", "import", "log.jsonl", "-o", "cases.jsonl")
    own = ["task=cases", "task.cases.file=cases.jsonl", "task.cases.num_examples=null", "tool_mode=auto"]
    shell("toolgauge", "run", *server.overrides, *own, "out=before")
    assert report("metrics", "before")["cases"]["auto"]["success"] == 1
    as_tests = ["pytest", "--toolgauge", "cases.jsonl", *(f"--toolgauge-set={each}" for each in server.overrides)]
    assert "40 passed" in shell(*as_tests, "--ignore=origin")
    server.respond = lambda request: completion("No.") if "Open it" in str(request) else agent("oracle")(request)
    assert "to 0.0% on cases/auto" in shell("toolgauge", "gate", "before", "--html", "gate.html", code=1)
    assert "to 0.0% on cases/auto" in Path("gate.html").read_text()
    assert "40 failed" in shell(*as_tests, "--ignore=origin", code=1)


def a_live_case_runs_once_its_extra_is_installed(source):
    office("office")
    live = ["task=cases", "task.cases.file=office/cases.yaml", "task.cases.live=true", "task.cases.ids=archive-draft"]
    live += ["engine=scripted", "out=live"]
    assert "pip install '.[mcp]'" in shell("toolgauge", "run", *live, code=2)
    install(f"toolgauge[mcp] @ {source}")
    shell("toolgauge", "run", *live)
    assert report("metrics", "live")["cases"]["auto"]["success"] == 1


def new_install(address, tmp_path, monkeypatch):
    """Install it in a new environment, put only that and git on the PATH, and return the package's folder."""
    shell(UV, "venv", "--python", sys.executable, "env")
    install(f"toolgauge @ {address}", "pytest")
    monkeypatch.setenv("PATH", f"{tmp_path}/env/bin:{Path(shutil.which('git')).parent}")
    (package,) = tmp_path.glob("env/lib/*/site-packages/toolgauge")
    assert not (package.parent / "torch").exists()
    assert (package.parent / "tool_call_repair.py").exists()
    assert (package / "engines/templates/hermes.jinja").exists()
    return package


def test_a_git_url_installs_a_package_that_runs_and_starts_a_project(tmp_path, monkeypatch):
    new_install(git_url(), tmp_path, monkeypatch)
    shell("toolgauge", "init", "study", "--github")
    assert Path("study/.github/workflows/toolgauge.yml").exists()
    shell("toolgauge", "run", "engine=scripted", "audit.enabled=false")
    assert set(report("metrics", "runs/latest")) == {*DEFAULT_TASKS, "overall"}


def test_the_commands_work_from_the_wheel(server, tmp_path, monkeypatch):
    address = wheel()
    package = new_install(address, tmp_path, monkeypatch)

    shell("toolgauge", "run", *server.overrides)
    assert set(report("metrics", "runs/latest")) == {*DEFAULT_TASKS, "overall"}
    assert "pip install '.[vllm]'" in shell("toolgauge", "run", "engine=vllm", code=2)
    assert "pip install '.[cpu]'" in shell("toolgauge", "run", "engine=transformers", code=2)
    assert "pip install '.[ray]'" in shell("toolgauge", "run", "-m", "seed=1,2", "hydra/launcher=ray", code=2)
    assert "pip install '.[verifiers]'" in shell(
        "python", "-c", "import tool_call_repair as t; t.load_environment()", code=1
    )

    bfcl = ["task=bfcl", "task.bfcl.num_examples=22", "tool_mode=auto", "engine=scripted", "out=bfcl"]
    assert "simple_python" in shell("toolgauge", "run", *bfcl)
    assert report("metrics", "bfcl")["bfcl"]["auto"]["bfcl_accuracy"] == 1
    from_a_log_to_a_verdict(server)
    a_live_case_runs_once_its_extra_is_installed(address)
    server.respond = agent("oracle")

    shell("toolgauge", "init", "study")
    assert "already has" in shell("toolgauge", "init", "study", code=2)
    os.chdir("study")
    Path("params.yaml").write_text(shell("toolgauge", "run", "--cfg", "job", *server.overrides, "model.revision=v1"))
    assert len(repro()) == 9
    assert repro() == {"resolve", "summary"}
    scorer = package / "tasks/repair/score.py"
    scorer.write_text(f"{scorer.read_text()}\n# As an upgrade would change it.\n")
    assert repro() == {"resolve", "score", "baseline", "aggregate", "report", "summary"}


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13"])
@pytest.mark.parametrize("pins", sorted(ROOT.glob("constraints/*.txt")), ids=lambda path: path.stem)
def test_every_constraints_file_resolves(pins, python):
    extras = {"cpu": "cpu,dev,joblib,ray", "vllm": "vllm", "verifiers": "verifiers"}
    if extra := extras.get(re.sub(r"-[\d.]+$", "", pins.stem)):
        Path("wanted.in").write_text(f"{ROOT}[{extra}]")
        source = ["wanted.in", "-c", pins]
    else:
        source = [pins, "--no-deps"]  # as the Makefile installs these
    assert "==" in shell(UV, "pip", "compile", *source, "--python-version", python)
