import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.cases import tool
from support.runs import ROOT, commit, new_repository, program, shell
from support.server import agent, completion
from support.sizes import IS_THOROUGH

from toolgauge.cli import init
from toolgauge.config.compose import default_params
from toolgauge.io.yaml import YamlFile

WORKFLOW = Path(".github/workflows/toolgauge.yml")
EVERY_STAGE = """
from toolgauge.cli import main
raise SystemExit(any(main(["stage", name]) for name in ("generate", "rollout", "score", "aggregate")))
"""


def write_cases(count, path="cases.json"):
    cases = [{"user": f"Ring {n}", "expect": [{"name": "ring"}]} for n in range(count)]
    Path(path).write_text(json.dumps({"system": "Be kind.", "tools": [tool("ring")], "cases": cases}))


def run_job(event, scratch):
    """As the runner would: each step in bash, until one fails. Returns the exit code and the job's summary."""
    workflow = YamlFile(WORKFLOW).values
    job, summary = workflow["jobs"]["gate"], scratch / "summary.md"
    program(scratch / "bin/pip", 'echo "$@" > "$RUNNER_TEMP/installed"')  # toolgauge is installed already
    if not IS_THOROUGH:  # DVC starts a process for each stage, and has tests of its own
        program(scratch / "bin/dvc", f"exec '{sys.executable}' -c '{EVERY_STAGE}'")
    summary.write_text("")
    runner = {"GITHUB_EVENT_NAME": event, "GITHUB_RUN_ID": scratch.name, "GITHUB_RUN_ATTEMPT": "1", "VARIABLE": ""}
    runner |= {
        "GITHUB_STEP_SUMMARY": str(summary),
        "RUNNER_TEMP": str(scratch),
        "PATH": f"{scratch}/bin:{os.environ['PATH']}",
    }
    shell("git", "clone", "-q", "--depth=2", Path.cwd().as_uri(), scratch / "clone")
    folder, code = scratch / "clone" / job["defaults"]["run"]["working-directory"], 0
    for step in job["steps"]:
        condition = step.get("if", f"'{event}'")
        if "run" in step and f"'{event}'" in condition and (not code or "!cancelled()" in condition):
            words = ["bash", "-eo", "pipefail", "-c", step["run"]]
            code = subprocess.run(words, cwd=folder, env=os.environ | workflow["env"] | runner).returncode or code
    return code, summary.read_text()


class Repository:
    """One with the workflow, whose endpoint is the test server. It is never right on cases 7 and 11."""

    def __init__(self, cli, server, scratch):
        self.scratch, self.asked, self.is_ruined = scratch, 0, False
        server.respond = self.respond
        new_repository()
        write_cases(12)
        commit()
        self.said = cli("init", "evals/tool use", "--cases", "cases.json", "--endpoint", server.url, "--github")

    def respond(self, request):
        words = str(request["messages"][-1]["content"])
        if not words.startswith("Ring "):
            return agent("oracle")(request)
        self.asked += 1
        is_right = "Be kind" in str(request) and words not in ("Ring 7", "Ring 11") and not self.is_ruined
        return completion(calls=[("ring", {})]) if is_right else completion(f"No, for the {self.asked}th time.")

    def pull_request(self, name):
        shell("git", "checkout", "-qb", name)
        commit()
        shell("git", "checkout", "-q", "main")
        shell("git", "merge", "-q", "--no-ff", "-m", "Merge", name)
        return run_job("pull_request", self.scratch / name)


@pytest.fixture
def repository(cli, server, monkeypatch, tmp_path):
    monkeypatch.setattr(init, "_own_source", lambda: "https://files.test/toolgauge.whl")
    Path("repository").mkdir()
    monkeypatch.chdir("repository")
    return Repository(cli, server, tmp_path)


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


def test_the_workflow_gates_a_pull_request_on_the_users_own_cases(cli, repository, tmp_path):
    assert "toolgauge gate HEAD --max-broken 0" in repository.said
    code, summary = repository.pull_request("adds")
    assert (code, "no baseline yet" in summary, repository.asked) == (0, True, 12 + 1)  # the preflight asks one too
    assert (tmp_path / "adds/installed").read_text() == "install toolgauge @ https://files.test/toolgauge.whl\n"
    edit("cases.json", "Be kind", "Be rude")
    code, summary = repository.pull_request("harmful")
    assert (code, summary[:9], "Be rude" in summary) == (1, "### WORSE", True)
    assert "Not checked: the base has no reports" in summary
    edit("evals/tool use/conf/config.yaml", "shots: 0", "shots: 1")
    assert repository.pull_request("through-conf")[0] == 2
    assert "exists already" in cli("init", "another", "--github", code=2)


def test_the_workflow_sees_an_endpoint_that_changed_under_both_runs(cli, repository, monkeypatch):
    def renew_the_reports():
        with monkeypatch.context() as patch:
            patch.chdir("evals/tool use")
            for stage in ("generate", "rollout", "score", "aggregate"):
                cli("stage", stage)

    renew_the_reports()
    commit()
    repository.is_ruined = True
    Path("README").write_text("Nothing that matters.")
    code, summary = repository.pull_request("harmless")
    assert (code, "so nothing was tested" in summary, "The endpoint changed" in summary) == (1, True, True)
    renew_the_reports()
    assert "only renews the reports" in repository.pull_request("accepts")[1]


def test_enough_cases_get_statistics_and_a_bad_start_leaves_nothing(cli):
    write_cases(init.FEWEST_TO_PASS)
    assert "in no git repository" in cli("init", "evals", "--cases", "cases.json", "--github", code=2)
    assert "absent.yaml" in cli("init", "evals", "--cases", "absent.yaml", code=2)
    assert "must be the server's URL" in cli("init", "evals", "--endpoint", "localhost:1", code=2)
    assert "sesame" not in cli("init", "evals", "--endpoint", "http://me:open-sesame@127.0.0.1:1/v1", code=2)
    assert not Path("evals").exists()
    assert "--max-broken" not in cli("init", ".", "--cases", "cases.json", "--model", "org/a: #b", "--github")
    assert "--max-broken" not in WORKFLOW.read_text()
    params = YamlFile(Path("params.yaml")).values
    assert (list(params["task"]), params["model"]["name"]) == (["cases"], "org/a: #b")
    for count, code in ((init.FEWEST_TO_PASS, 0), (init.FEWEST_TO_PASS - 1, 4)):
        cli("run", "engine=scripted", f"task.cases.num_examples={count}", "out=runs/a")
        cli("compare", "runs/a", "runs/a", "--gate", code=code)


@pytest.mark.installed
@pytest.mark.parametrize("flags", [[], ["--endpoint", "http://127.0.0.1:1/v1"]])
def test_actionlint_accepts_the_workflow_whose_caches_follow_githubs_rules(cli, flags):
    cli("init", ".", "--github", *flags)
    assert (Path("params.yaml").read_text() == default_params(ROOT / "conf")) == (not flags)
    programs = ROOT / ".actionlint/bin"
    assert shell(programs / "actionlint", f"-shellcheck={programs / 'shellcheck'}", WORKFLOW) == ""
    workflow = YamlFile(WORKFLOW).values
    saved = [step for step in workflow["jobs"]["gate"]["steps"] if "cache/save" in step.get("uses", "")]
    assert "push" in workflow["on"]
    assert [step["if"].startswith("always()") for step in saved] == [True] * (1 if flags else 2)


def test_it_joins_a_dvc_project_and_leaves_its_settings_alone(cli):
    new_repository()
    shell("dvc", "init", "--quiet")
    Path("params.yaml").write_text("rate: 0.1\n")
    before = Path(".dvc/config").read_text()
    assert "already has params.yaml" in cli("init", ".", code=2)
    assert "Added evals to the DVC project" in cli("init", "evals", "--model", "my/model")
    assert sorted(path.name for path in Path("evals").iterdir()) == [".gitignore", "dvc.yaml", "params.yaml"]
    assert YamlFile(Path("evals/params.yaml")).values["model"]["name"] == "my/model"
    assert Path(".dvc/config").read_text() == before


def test_a_folder_that_git_ignores_becomes_a_project_of_its_own(cli):
    new_repository()
    shell("dvc", "init", "--quiet")
    Path(".gitignore").write_text("runs/\n")
    cli("init", "runs/study", "--study", "quantisation")
    assert Path("runs/study/.git").is_dir()
    assert Path("runs/study/.dvc/config").is_file()


def test_a_revision_lets_an_endpoints_replies_be_reused(cli):
    endpoint = ["--endpoint", "http://127.0.0.1:1/v1"]
    assert "every `dvc repro` asks the model again" in cli("init", "a", *endpoint)
    assert "asks the model again" not in cli("init", "b", *endpoint, "--revision", "2026-01")
    assert YamlFile(Path("b/params.yaml")).values["model"]["revision"] == "2026-01"
    assert "Add --endpoint" in cli("init", "c", "--revision", "v1", code=2)
