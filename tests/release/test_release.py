"""The two promises: programs written against a release keep working, and what it stored keeps opening.

record.py made the archives: v1 with commit 1b31527, and v2 with commit a0a4859. Never make one again.
"""

import json
import shutil
import sys
import tarfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from release import surface
from support.runs import TOOLGAUGE, commit, new_repository, report, scores, shell

import toolgauge
from toolgauge.cli import main

pytestmark = pytest.mark.slow

ARCHIVES = {path.name.partition(".")[0]: path for path in sorted(Path(__file__).parent.glob("v*.tar.xz"))}
since_v2 = pytest.mark.parametrize("version", list(ARCHIVES)[1:])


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


@pytest.fixture
def run(capsys):
    def output(*words):
        with suppress(SystemExit):  # --help
            main(words)
        return capsys.readouterr().out

    return output


def test_python_names_take_the_same_arguments(release):
    today = surface.python_names()
    for name, members in release["python"].items():
        for member, before in members.items():
            now = today[name][member]
            if before is None:
                continue
            by_position = [each[0] for each in before if each[1] == "POSITIONAL_OR_KEYWORD"]
            assert [each[0] for each in now[: len(by_position)]] == by_position, (name, member)
            assert {tuple(each[:2]) for each in before} <= {tuple(each[:2]) for each in now}, (name, member)
            assert {each[0] for each in now if each[2]} <= {each[0] for each in before if each[2]}, (name, member)


def test_commands_keep_their_flags(run, release):
    today = surface.flags(run)
    assert [(name, flag) for name, flags in release["flags"].items() for flag in flags if flag not in today[name]] == []


def without_counts(paths):
    """A confusion table has a key only for what happened, so its keys are results."""
    return {path for path in paths if ".confusion." not in path}


def test_json_output_keeps_its_keys(run, stored, release):
    today = surface.json_keys(run)
    for command, keys in release["json_keys"].items():
        assert without_counts(keys) <= set(today[command]), command


@pytest.mark.parametrize(("version", "groups"), each_of("settings"))
def test_every_config_key_can_still_be_set(cli, release, groups, bfcl_wheel):
    shutil.copytree(bfcl_wheel.parent, Path("cache", bfcl_wheel.parent.name))
    overrides = [f"{key}={json.dumps(value)}" for key, value in release["settings"][groups].items()]
    # `experiment` is a group as well as a key.
    cli("run", "--cfg", "job", *groups.split(), *(word for word in overrides if not word.startswith("experiment=")))
    Path("params.yaml").write_text(cli.out)
    cli("stage", "generate")


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("--version", 0),
        ("", 2),
        ("show scripted", 0),
        ("show sweep", 0),
        ("show nowhere", 2),
        ("compare sweep/engine.agent=oracle sweep/engine.agent=liar --markdown --metric reward --margin 0.1", 0),
        ("compare scripted scripted --fail-on-regression", 0),
        ("compare large stopped --gate --html page.html", 1),
        ("compare large large large --gate --tolerance 0.05 --min-success 0.9", 0),
        ("gate large engine.agent=idle --max-broken 3 --markdown", 1),
        ("gate own_cases engine=scripted --max-broken 0 --json", 0),
        ("import own_cases --sample 2 --seed 3 -o imported.jsonl --force", 0),
        ("show stopped --all", 0),
        ("show own_cases plain --json", 0),
        ("route notes --router fuzzy --after hello --no-web", 0),
        ("audit --dev-only --protocol clean --min-exact 1 --max-wrong-family 0", 1),
        ("export endpoint -o chats.jsonl --string-arguments", 0),
        ("export endpoint --oracle", 0),
        ("doctor engine=scripted", 0),
        ("run sampling.temprature=1", 2),
        ("run engine=endpoint engine.base_url=http://127.0.0.1:1/v1 model=custom model.name=x task=repair", 3),
        ("stage nothing", 2),
        ("init project", 2),
    ],
)
@pytest.mark.parametrize("version", list(ARCHIVES)[-1:])
def test_exit_codes(cli, stored, command, code):
    assert cli(*command.split(), code=code)


def test_a_regression_exits_1(cli):
    for agent in ("oracle", "idle"):
        cli("run", *surface.PROJECT, f"engine.agent={agent}", f"out={agent}")
    assert "repair" in cli("compare", "oracle", "idle", "--fail-on-regression", code=1)


def test_example_ids_are_the_same(release):
    assert surface.example_ids() == release["example_ids"]


@pytest.mark.parametrize("folder", ["scripted", "endpoint", "sweep/engine.agent=liar", "project"])
def test_a_stored_run_opens_whole(cli, stored, folder):
    check_opens_whole(cli, folder)


@since_v2
@pytest.mark.parametrize("folder", ["own_cases", "stopped", "stopped_at_a_pass"])
def test_a_stored_run_of_cases_or_of_the_gate_opens_whole(cli, stored, folder):
    check_opens_whole(cli, folder)


@since_v2
def test_a_stored_case_file_gives_the_same_ids_and_verdicts(run, stored, release):
    assert surface.case_verdicts(run) == release["case_verdicts"]


@since_v2
def test_a_stored_journal_answers_the_requests_of_a_case_file(stored):
    shell(*TOOLGAUGE, "run", *surface.OWN_CASES, "out=new")  # nothing listens at this endpoint
    assert scores("new")["failed_at"].equals(scores("own_cases")["failed_at"])


def check_opens_whole(cli, folder):
    run = toolgauge.load_run(folder)
    for name in ("data/examples", "data/episodes", "data/scores", "reports/metrics"):
        plain = pd.read_parquet(f"{folder}/{name}.parquet").drop(columns="parts", errors="ignore")
        assert getattr(run, Path(name).name)[plain.columns].shape == plain.shape
    assert run.scores["reward"].tolist() == pytest.approx(scores(folder)["reward"].tolist(), nan_ok=True)
    assert report("run", folder)["subject"] in cli("show", folder)
    last = run.scores.iloc[-1]
    assert last["reason"] in cli("show", folder, last["example_id"])


def test_a_stored_run_pairs_with_a_new_one_whose_files_keep_their_keys(cli, stored):
    cli("run", *surface.SCRIPTED, "out=new")
    cli("compare", "scripted", "new", "--json")
    rows = json.loads(cli.out)["comparisons"]
    assert sum(row["n"] for row in rows) == len(scores("scripted").query("not control"))
    assert {row["change"] for row in rows} == {0}
    for old in Path("scripted").glob("*/*"):
        new = Path("new", *old.parts[1:])
        assert new.exists()
        if old.suffix == ".parquet":
            assert set(pd.read_parquet(old)) <= set(pd.read_parquet(new))
        elif old.suffix == ".json":
            before, after = (surface.key_paths(json.loads(path.read_text())) for path in (old, new))
            assert without_counts(before) <= after, old


def test_a_stored_journal_answers_every_unchanged_request(stored):
    """On a user's own task and with native tools, since the built-in tasks and `prompted` have been reworded."""
    shell(*TOOLGAUGE, "run", *surface.OWN_TASK, "tool_mode=[auto,required]", "out=new")  # nothing listens there
    assert report("run", "new")["traffic"]["requests"] == 0
    before, after = (pd.read_parquet(f"{name}/data/episodes.parquet") for name in ("own", "new"))
    assert after[before.columns].equals(before.query("tool_mode != 'prompted'").reset_index(drop=True))


@pytest.mark.parametrize(("version", "name"), each_of("identities"))
def test_an_engine_keeps_its_identity(cli, release, name):
    surface.stand_in_engines()
    cli("run", "--cfg", "job", *surface.MANAGED[name])
    for params in (release["identities"][name]["params"], cli.out):
        Path("params.yaml").write_text(params)
        cli("stage", "resolve")
        found = json.loads(Path("data/fingerprints/rollout.json").read_text())
        assert found["identity"] == release["identities"][name]["identity"]


def test_a_stored_project_reproduces_and_compares_with_its_past(cli, stored, monkeypatch):
    monkeypatch.chdir("project")
    new_repository()
    commit()
    before = report("metrics", ".")
    shell(sys.executable, "-m", "dvc", "repro", "--force")
    assert {task: set(modes) for task, modes in report("metrics", ".").items()} == {
        t: set(m) for t, m in before.items()
    }
    cli("compare", "HEAD", ".", "--json")
    assert [(row["a"], row["b"]) for row in json.loads(cli.out)["comparisons"]] == [(1, 1)] * 3
    cli("run", *surface.PROJECT, "out=runs/own")  # composed from the project's own, older conf/
