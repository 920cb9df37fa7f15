import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support.runs import ROOT, SMALL, TOOLGAUGE, checkpoint, engine_is_gone, logged, scores, shell
from support.server import agent, patchy

pytestmark = pytest.mark.slow

SWEEP = ["run", "-m", *SMALL[1:], "task=coherence,analysis", "seed=1,2"]
# Ray may look for a cloud's metadata service, so it runs where there is nothing but loopback.
LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def all_scores(out):
    found = {job.name: scores(job).drop(columns="subject", errors="ignore").to_json() for job in Path(out).glob("*=*")}
    assert len(found) == 4
    return found


@pytest.mark.newest_python
def test_a_sweep_has_a_folder_a_job_and_one_combined_result(cli):
    families = "task.coherence.task_families=lookup_required,[prompt_sufficient,tool_conflict]"
    said = cli("run", "-m", "engine=scripted", *SMALL, families, "shots=0,1", "tool_mode=auto")
    table = pd.read_parquet("out/sweep.parquet").query("metric == 'success' and family == 'tool_conflict'")
    assert set(table["swept.shots"]) == {"0", "1"}
    assert set(table["swept.task.coherence.task_families"]) == {"[prompt_sufficient,tool_conflict]"}
    assert all(Path("out", job, "reports/report.html").exists() for job in table["job"])
    assert Path("out/report.html").read_text().count('/reports/report.html">') == 4
    assert cli("show", "out") in said
    assert "holds a sweep" in cli("run", "engine=scripted", *SMALL, code=2)


@pytest.mark.newest_python
def test_hydra_describes_its_own_settings(cli):
    assert "launcher" in cli("run", "--cfg", "hydra")
    assert "model/granite" in cli("run", "--info", "defaults")


def test_a_bad_job_is_refused_before_any_job_runs(cli):
    assert "shots: expected int >= 0" in cli("run", "-m", "engine=scripted", *SMALL, "shots=1,-1", code=2)
    assert not Path("out").exists()


def test_a_failed_job_is_named_and_a_second_run_does_only_what_is_missing(cli, server):
    def refuse_tables(request):
        return (401, {"error": "no"}) if "CSV" in request["messages"][0]["content"] else agent("oracle")(request)

    server.respond = refuse_tables
    words = [*SWEEP, *server.overrides, "rollout.preflight=false"]
    assert "2 of 4 jobs failed" in cli(*words, code=3)
    failed = [job["folder"] for job in json.loads(Path("out/sweep.json").read_text())["jobs"] if job["error"]]
    assert failed == ["task=analysis,seed=1", "task=analysis,seed=2"]
    assert set(pd.read_parquet("out/sweep.parquet")["task"]) == {"coherence"}

    server.respond, server.requests = agent("oracle"), []
    cli(*words)
    assert all("CSV" in request["messages"][0]["content"] for request in server.requests)
    assert set(pd.read_parquet("out/sweep.parquet")["task"]) == {"coherence", "analysis"}


@pytest.mark.parametrize("launcher", [[], ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]])
def test_each_model_is_started_once(launcher):
    checkpoint("idle", "b")
    shell(*TOOLGAUGE, "run", "-m", *SMALL, "seed=1,2", *checkpoint("oracle", "a")[:-1], "model.name=a,b", *launcher)
    assert [Path(start["arguments"][0]).name for start in logged("starts")] == ["a", "b"]
    assert engine_is_gone()
    table = pd.read_parquet("out/sweep.parquet").query("metric == 'success' and family == 'all'")
    assert table.groupby("swept.model.name")["mean"].mean().to_dict() == {"a": 1, "b": 0}


@pytest.fixture
def serial(cli, server):
    server.respond = patchy
    cli(*SWEEP, *server.overrides, "out=serial")
    assert 0 < scores("serial/task=coherence,seed=1")["success"].mean() < 1
    return all_scores("serial")


def test_joblib_gives_the_same_scores(server, serial):
    shell(*TOOLGAUGE, *SWEEP, *server.overrides, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    assert all_scores("out") == serial


@pytest.fixture
def loopback_only(monkeypatch):
    if not shutil.which("unshare") or subprocess.run([*LOOPBACK_ONLY, "true"], check=False).returncode:
        pytest.skip("Ray is tested only in a network namespace, which needs unshare and ip")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    return LOOPBACK_ONLY


def test_ray_gives_the_same_scores_and_its_jobs_share_an_engine_on_their_node(loopback_only, serial):
    shell(*loopback_only, *TOOLGAUGE, *SWEEP, *checkpoint("patchy"), "hydra/launcher=ray")
    assert all_scores("out") == serial
    assert len(logged("starts")) == 1
    assert engine_is_gone()


@pytest.mark.engines
def test_each_gpu_of_each_ray_node_gets_one_engine(loopback_only):
    jobs = ["run", "-m", *SMALL, "seed=range(1,9)", *checkpoint("oracle")]
    on_gpus = ["hydra/launcher=ray", "+hydra.launcher.ray.remote.num_gpus=1"]
    on_gpus += ["+hydra.launcher.ray.init._node_ip_address=127.0.0.2"]
    shell(*loopback_only, sys.executable, "-m", "support.ray_cluster", *TOOLGAUGE, *jobs, *on_gpus)
    places = sorted((start["host"] == "second-node", start["CUDA_VISIBLE_DEVICES"]) for start in logged("starts"))
    assert places == [(False, "0"), (False, "1"), (True, "0"), (True, "1")]
    assert [scores(job)["success"].any() for job in Path("out").glob("seed=*")] == [True] * 8
    assert engine_is_gone()
