"""One reader for folders, revisions and experiments, and what it refuses."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.runs import SMALL, commit, new_repository, report, scores
from support.server import agent

import toolgauge
from toolgauge.store import formats
from toolgauge.tasks import coherence

pytestmark = pytest.mark.slow

RUN = ["run", "engine=scripted", *SMALL]


@pytest.fixture
def example(cli):
    cli(*RUN)
    return scores()["example_id"].iloc[-1]


def rewrite(name, change):
    table = pq.read_table(f"out/{name}")
    pq.write_table(change(table).replace_schema_metadata(table.schema.metadata), f"out/{name}")


def edit_json(name, change):
    values = json.loads(Path("out", name).read_text())
    change(values)
    Path("out", name).write_text(json.dumps(values))


DAMAGE = {
    "reports/run.json": (lambda name: edit_json(name, lambda run: run.pop("config")), "compare out out", "config"),
    "reports/outcomes.parquet": (lambda name: rewrite(name, lambda t: t.drop("control")), "show out", "column control"),
    "reports/metrics.parquet": (lambda name: Path("out", name).write_text("x"), "show out", "is damaged"),
    "reports/tool_effects.json": (lambda name: edit_json(name, lambda e: e.update(coherence=3)), "show out", "damaged"),
    "reports/routing_audit.json": (lambda name: Path("out", name).write_text('{"a": 1}'), "show out", "is damaged"),
    "data/scores.parquet": (lambda name: rewrite(name, lambda t: t.drop("used_tool")), "show out ID", "used_tool"),
    "data/examples.parquet": (lambda name: Path("out", name).unlink(), "export out", "dvc pull"),
    "data/episodes.parquet": (
        lambda name: rewrite(name, lambda t: t.set_column(5, "turns", pa.repeat("[{", len(t)))),
        "show out ID",
        "is from another run",
    ),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_file_is_refused_by_name(cli, example, name):
    damage, command, cause = DAMAGE[name]
    damage(name)
    said = cli(*command.replace("ID", example).split(), code=2)
    assert f"out/{name}" in said
    assert cause in said


@pytest.mark.parametrize("other", ["engine.agent=liar", "seed=2"])
@pytest.mark.parametrize("name", ["data/scores.parquet", "data/episodes.parquet"])
def test_another_runs_file_is_refused_by_name(cli, example, name, other):
    cli(*RUN, other, "out=other")
    shutil.copy(f"other/{name}", f"out/{name}")
    for command in (["show", "out", example], ["export", "out"]):
        assert f"out/{name} is from another run" in cli(*command, code=2)
    with pytest.raises(ValueError, match="is from another run"):
        getattr(toolgauge.load_run("out"), Path(name).stem)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("data/examples.parquet", "export out"),
        ("reports/metrics.parquet", "show out"),
        ("reports/run.json", "compare out out"),
    ],
)
def test_another_runs_examples_summary_or_record_is_refused_by_name(cli, example, name, command):
    cli(*RUN, "task.coherence.num_examples=9", "out=other")
    shutil.copy(f"other/{name}", f"out/{name}")
    assert f"out/{name} is from another run" in cli(*command.split(), code=2)


def test_columns_and_keys_that_a_later_release_adds_change_nothing(cli, example):
    before = cli("show", "out", example)
    for name in ("data/examples.parquet", "data/episodes.parquet", "data/scores.parquet", "reports/metrics.parquet"):
        rewrite(name, lambda table: table.add_column(1, "later", pa.repeat("x", len(table))))
    edit_json("reports/run.json", lambda run: run.update(later=1))
    assert cli("show", "out", example) == before
    assert "no clear change" in cli("compare", "out", "out")


def test_each_file_has_its_own_version(cli, monkeypatch):
    with monkeypatch.context() as later:
        later.setitem(formats.FORMAT_VERSIONS, "episodes.parquet", 2)
        later.setitem(formats.PLAIN_FORMAT_VERSIONS, "baselines.json", 2)
        cli(*RUN)
    cli("compare", "out", "out")
    assert "episodes.parquet has format version 2" in cli("export", "out", code=2)
    assert "baselines.json has format version 2" in cli("show", "out", code=2)


def test_a_revision_shows_its_tables_and_says_what_its_transcripts_need(cli, example, monkeypatch):
    monkeypatch.chdir("out")
    new_repository()
    Path(".gitignore").write_text("data/\n")
    commit()
    cli(*RUN, "engine.agent=idle", "out=.")
    assert "scripted agent oracle" in cli("show", "HEAD")
    assert toolgauge.load_run("HEAD").scores["success"].any()
    assert "HEAD:data/examples.parquet does not exist here" in cli("show", "HEAD", example, code=2)


@pytest.mark.parametrize("moves", [0, 1, 5, 11])
def test_a_run_that_is_killed_while_it_publishes_loses_nothing(cli, example, monkeypatch, moves):
    allowed = iter(range(moves))

    def move(source, target):
        assert Path(target).exists()
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        Path(source).replace(target)

    with monkeypatch.context() as dying:
        dying.setattr("shutil.move", move)
        cli(*RUN, "engine.agent=liar", code=130)
    assert "scripted agent liar" in cli("show", "out", example)
    cli(*RUN, "engine.agent=idle")
    assert report("run")["subject"].startswith("scripted agent idle")
    assert not Path("out/.toolgauge/finished").exists()


@pytest.mark.parametrize(
    ("name", "command"), [("data/episodes.parquet", "export out"), ("reports/run.json", "compare out out")]
)
def test_another_run_of_the_same_model_on_the_same_examples_is_told_apart(cli, server, name, command):
    for out, script in (("out", "oracle"), ("other", "liar")):
        server.respond = agent(script)
        cli("run", *server.overrides, *SMALL, f"out={out}")
    shutil.copy(f"other/{name}", f"out/{name}")
    assert f"out/{name} is from another run" in cli(*command.split(), code=2)


def test_a_folder_called_workspace_is_a_folder(cli):
    cli(*RUN, "out=workspace")
    assert len(toolgauge.load_run("workspace").examples) == 12


def test_a_stored_run_with_a_family_called_all_opens(cli, monkeypatch):
    monkeypatch.setitem(coherence.TASK.__dict__, "families", ("all", "lookup_required"))
    cli(*RUN)
    assert "coherence" in cli("show", "out")
