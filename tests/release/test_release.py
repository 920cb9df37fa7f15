"""What a release stored keeps opening. `tests/project/test_docs.py` runs the manual's programs.

record.py made the archives: v1 with commit 1b31527, v2 with a0a4859, and v3 with f5f8a59. Never make one again.
"""

import json
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from release import surface
from support.runs import TOOLGAUGE, commit, new_repository, report, scores, shell
from support.tasks import agent_scores, bound_task, resources

import toolgauge
from toolgauge.config.compose import compose_config
from toolgauge.config.project import read_params
from toolgauge.pipeline.setup import RunSetup

pytestmark = pytest.mark.slow

ARCHIVES = {path.name.partition(".")[0]: path for path in sorted(Path(__file__).parent.glob("v*.tar.xz"))}
_FIRST_RUNS = ["scripted", "endpoint", "sweep/engine.agent=liar", "project"]
_GATED_RUNS = [*_FIRST_RUNS, "own_cases", "stopped", "stopped_at_a_pass"]
RUNS = {"v1": _FIRST_RUNS, "v2": _GATED_RUNS, "v3": [*_GATED_RUNS, "recorded", "live", "multi_turn", "cases_project"]}
OLD_LIMIT = "sampling.max_tokens=1024"  # the default of those releases, which is part of each request
only_v3 = pytest.mark.parametrize("version", ["v3"])


def facts_of(version):
    with tarfile.open(ARCHIVES[version]) as archive:
        return json.load(archive.extractfile("release.json"))


RELEASES = {version: facts_of(version) for version in ARCHIVES}


def each_of(section):
    return [(version, name) for version, facts in RELEASES.items() for name in facts[section]]


@pytest.fixture(params=ARCHIVES)
def version(request):
    return request.param


@pytest.fixture
def release(version):
    return RELEASES[version]


@pytest.fixture
def stored(version):
    with tarfile.open(ARCHIVES[version]) as archive:
        archive.extractall(filter="data")


def test_example_ids_are_the_same():
    today = surface.example_ids()
    assert [version for version, facts in RELEASES.items() if facts["example_ids"] != today] == []


def test_every_stored_run_opens_whole(cli, stored, version):
    for folder in RUNS[version]:
        run = toolgauge.load_run(folder)
        for name in ("data/examples", "data/episodes", "data/scores", "reports/metrics"):
            plain = pd.read_parquet(f"{folder}/{name}.parquet").drop(columns="parts", errors="ignore")
            assert getattr(run, Path(name).name)[plain.columns].shape == plain.shape
        assert run.scores["reward"].tolist() == pytest.approx(scores(folder)["reward"].tolist(), nan_ok=True)
        assert report("run", folder)["subject"] in cli("show", folder)
        last = run.scores.iloc[-1]
        assert last["reason"] in cli("show", folder, last["example_id"])
    assert "engine.agent=liar" in cli("show", "sweep")


@only_v3
@pytest.mark.parametrize(
    ("folder", "causes"),
    [
        ("recorded", {"unasked_write", "confused_tools", "needless_call", "wrong_argument"}),
        ("live", {"unasked_write", "wrong_argument"}),
        ("multi_turn", {"wrong_argument"}),
    ],
)
def test_a_stored_run_gives_the_causes_of_its_failures(cli, stored, folder, causes):
    cli("show", folder, "--failures", "--json")
    assert {group["cause"] for group in json.loads(cli.out)["causes"]} == causes


@pytest.mark.parametrize("version", ["v2", "v3"])
def test_a_stored_case_file_gives_the_same_ids_and_verdicts(stored, release):
    for label, verdicts in release["case_verdicts"].items():
        file, agent = label.split()
        bound = bound_task("cases", file=file, task_families=["recorded", "renamed", "typo"])
        today = [
            [example.example_id, example.cluster_id, (score.failed_at or "") if example.judged else ""]
            for example, score in agent_scores(bound, agent, "auto")
        ]
        assert today == verdicts, label


@pytest.mark.parametrize(
    ("version", "folder", "settings"),
    [
        ("v2", "own_cases", surface.OWN_CASES),
        ("v3", "recorded", surface.RECORDED),
        ("v3", "live", surface.LIVE),
        ("v3", "multi_turn", surface.MULTI_TURN),
    ],
)
def test_a_stored_journal_answers_the_requests_of_cases_with_the_same_scores(cli, stored, folder, settings):
    cli("run", *settings, OLD_LIMIT, "baselines=false", "out=new")  # nothing listens at this endpoint
    columns = ["example_id", "failed_at", "reward"]
    assert scores("new")[columns].equals(scores(folder)[columns])


@only_v3
def test_a_stored_log_gives_the_same_cases(cli, stored):
    cli("import", "log.jsonl", "-o", "new.yaml")
    assert Path("new.yaml").read_text() == Path("from_log.yaml").read_text()


def test_a_stored_run_pairs_with_a_new_one(cli, stored):
    cli("run", *surface.SCRIPTED, "baselines=false", "audit.enabled=false", "out=new")
    cli("compare", "scripted", "new", "--json")
    rows = json.loads(cli.out)["comparisons"]
    assert sum(row["n"] for row in rows) == len(scores("scripted").query("not control"))
    assert {row["change"] for row in rows} == {0}


def test_a_stored_journal_answers_every_unchanged_request(stored):
    """On a user's own task and with native tools, since the built-in tasks and `prompted` have been reworded."""
    shell(*TOOLGAUGE, "run", *surface.OWN_TASK, OLD_LIMIT, "tool_mode=[auto,required]", "out=new")  # nothing listens
    assert report("run", "new")["traffic"]["requests"] == 0
    before, after = (pd.read_parquet(f"{name}/data/episodes.parquet") for name in ("own", "new"))
    assert after[before.columns].equals(before.query("tool_mode != 'prompted'").reset_index(drop=True))


@pytest.mark.parametrize(("version", "name"), each_of("identities"))
def test_an_engine_keeps_its_identity(release, name):
    surface.stand_in_engines()
    stored = release["identities"][name]
    Path("params.yaml").write_text(stored["params"])
    for config in (read_params(), compose_config(surface.MANAGED[name])):
        assert RunSetup(config, resources()).engine.identity == stored["identity"]


@pytest.mark.parametrize(("version", "folder"), [("v1", "project"), ("v2", "project"), ("v3", "cases_project")])
def test_a_stored_project_reproduces_and_compares_with_its_past(cli, stored, folder, monkeypatch):
    monkeypatch.chdir(folder)
    new_repository()
    commit()
    parts = {(task, mode) for task, modes in report("metrics", ".").items() for mode in modes}
    shell(sys.executable, "-m", "dvc", "repro", "--force")
    cli("compare", "HEAD", ".", "--json")
    rows = json.loads(cli.out)["comparisons"]
    assert {(row["task"], row["tool_mode"]): (row["a"], row["b"]) for row in rows} == dict.fromkeys(parts, (1, 1))
    cli("run", *surface.PROJECT, "out=runs/own")  # composed from the project's own, older conf/
