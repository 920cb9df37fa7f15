import os
import subprocess
from pathlib import Path

import pytest
from support.runs import ROOT, commit, new_repository, program, shell

from toolgauge.config.compose import default_params
from toolgauge.io.yaml import YamlFile

WORKFLOW = Path(".github/workflows/toolgauge.yml")


@pytest.mark.slow
def test_the_workflows_commands_gate_a_pull_request(cli, monkeypatch, tmp_path):
    new_repository()
    cli("init", "evals/tool use", "--github")
    job = YamlFile(WORKFLOW).values["jobs"]["gate"]
    monkeypatch.chdir(job["defaults"]["run"]["working-directory"])
    program(tmp_path / "bin/pip", 'echo "$@" > "$HOME/installed"')  # toolgauge is installed already
    summary = tmp_path / "summary.md"

    def choose(agent):
        cli("run", "--cfg", "job", "engine=scripted", f"engine.agent={agent}", "baselines=false", "audit.enabled=false")
        Path("params.yaml").write_text(cli.out)

    def run_job(*names):
        """As the runner would: each step in bash, until one fails."""
        values = {
            "${{ vars.TOOLGAUGE_SOURCE }}": "file:///toolgauge.whl",
            "${{ github.event.pull_request.base.sha }}": base,
        }
        runner = {
            "GITHUB_STEP_SUMMARY": str(summary),
            "HOME": str(tmp_path),
            "PATH": f"{tmp_path}/bin:{os.environ['PATH']}",
        }
        summary.write_text("")
        for step in (step for step in job["steps"] if "run" in step and (not names or step["name"] in names)):
            own = {name: values[value] for name, value in step.get("env", {}).items()}
            if code := subprocess.run(
                ["bash", "-eo", "pipefail", "-c", step["run"]], env=os.environ | runner | own
            ).returncode:
                return code
        return 0

    choose("oracle")
    shell("dvc", "repro")
    commit()
    base = shell("git", "rev-parse", "HEAD").strip()
    assert (run_job("Gate"), summary.read_text()[:9]) == (0, "### pass:")
    choose("idle")
    assert (run_job(), summary.read_text()[:9]) == (1, "### worse")
    assert (tmp_path / "installed").read_text() == "install toolgauge[cpu] @ file:///toolgauge.whl\n"
    assert "exists already" in cli("init", "another", "--github", code=2)


@pytest.mark.installed
def test_actionlint_accepts_the_workflow(cli):
    cli("init", ".", "--github", "--quick")
    assert Path("params.yaml").read_text() == default_params(ROOT / "conf")
    programs = ROOT / ".actionlint/bin"
    assert shell(programs / "actionlint", f"-shellcheck={programs / 'shellcheck'}", WORKFLOW) == ""
