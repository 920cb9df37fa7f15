import json
import os
import subprocess
from pathlib import Path

import pytest
from support.cases import tool
from support.runs import ROOT, commit, new_repository, program, shell
from support.server import agent, completion

from toolgauge.cli import init
from toolgauge.config.compose import default_params
from toolgauge.io.yaml import YamlFile

WORKFLOW = Path(".github/workflows/toolgauge.yml")


def write_cases(count, path="cases.json"):
    cases = [{"user": f"Ring {n}", "expect": [{"name": "ring"}]} for n in range(count)]
    Path(path).write_text(json.dumps({"system": "Be kind.", "tools": [tool("ring")], "cases": cases}))


def run_job(event, scratch):
    """As the runner would: each step in bash, until one fails. Returns the exit code and the job's summary."""
    workflow = YamlFile(WORKFLOW).values
    job, summary = workflow["jobs"]["gate"], scratch / "summary.md"
    program(scratch / "bin/pip", 'echo "$@" > "$RUNNER_TEMP/installed"')  # toolgauge is installed already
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
        if "run" in step and not code and step.get("if", f"'{event}'").endswith(f"'{event}'"):
            words = ["bash", "-eo", "pipefail", "-c", step["run"]]
            code = subprocess.run(words, cwd=folder, env=os.environ | workflow["env"] | runner).returncode
    return code, summary.read_text()


def test_the_workflow_gates_a_pull_request_on_the_users_own_cases(cli, server, monkeypatch, tmp_path):
    def respond(request):
        if not str(request["messages"][-1]["content"]).startswith("Ring "):
            return agent("oracle")(request)
        asked.append(request)  # and no two answers are alike, as on a busy server
        return completion(calls=[("ring", {})]) if "Be kind" in str(request) and len(asked) % 7 else completion("No.")

    def pull_request(name):
        shell("git", "checkout", "-qb", name)
        commit()
        shell("git", "checkout", "-q", "main")
        shell("git", "merge", "-q", "--no-ff", "-m", "Merge", name)
        return run_job("pull_request", tmp_path / name)

    server.respond, asked = respond, []
    monkeypatch.setattr(init, "_own_source", lambda: "https://files.test/toolgauge.whl")
    Path("repository").mkdir()
    monkeypatch.chdir("repository")
    new_repository()
    write_cases(12)
    commit()
    said = cli("init", "evals/tool use", "--cases", "cases.json", "--endpoint", server.url, "--github")
    assert "--gate --max-broken 0" in said
    code, summary = pull_request("adds")
    assert (code, "no baseline yet" in summary, len(asked)) == (0, True, 12 + 1)  # the preflight asks one too
    assert (tmp_path / "adds/installed").read_text() == "install toolgauge @ https://files.test/toolgauge.whl\n"
    Path("README").write_text("Nothing that matters.")
    code, summary = pull_request("harmless")
    assert (code, summary[:9], len(asked)) == (0, "### pass:", 2 * 13)
    Path("cases.json").write_text(Path("cases.json").read_text().replace("Be kind", "Be rude"))
    code, summary = pull_request("harmful")
    assert (code, summary[:9], "Be rude" in summary) == (1, "### worse", True)
    assert "exists already" in cli("init", "another", "--github", code=2)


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
    cli("init", ".", "--github", "--quick", *flags)
    assert (Path("params.yaml").read_text() == default_params(ROOT / "conf")) == (not flags)
    programs = ROOT / ".actionlint/bin"
    assert shell(programs / "actionlint", f"-shellcheck={programs / 'shellcheck'}", WORKFLOW) == ""
    workflow = YamlFile(WORKFLOW).values
    saved = [step for step in workflow["jobs"]["gate"]["steps"] if "cache/save" in step.get("uses", "")]
    assert "push" in workflow["on"]
    assert [step["if"].startswith("always()") for step in saved] == [True] * (1 if flags else 2)
