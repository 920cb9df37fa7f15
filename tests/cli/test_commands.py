"""The command line: Hydra's habits, exit codes, limits, and the user's own files."""

import logging
import shutil
from pathlib import Path

import pytest
from support.runs import ROOT, SMALL, report

RUN = ["run", "engine=scripted", *SMALL]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run engine=null", "a run needs its engine"),
        ("run model=null", "a run needs its model"),
        ("doctor task=null", "a run needs its task"),
        ("run -m seed=range(1,5,0)", "a step other than 0"),
        ("route x --catalog ~nouser/c.yaml", "is not a file"),
        ("run task.coherence.num_examples=1000000000000", "over the limit of 10,000,000"),
        ("run repeats=1000000000000", "episodes, which is over the limit"),
        ("run -m seed=range(1,1000000000)", "at most 10,000 values"),
        ("run -m seed=range(1000) shots=range(99) repeats=range(1,999)", "over the limit of 10,000 jobs"),
        ("run --config-dir nowhere", "nowhere is not a folder"),
        ("run --resolve", "Add --cfg job"),
    ],
)
def test_bad_input_exits_2_at_once(cli, command, message):
    assert message in cli(*command.split(), code=2)


@pytest.mark.parametrize("error", [KeyError("bug"), SystemExit(1)])
def test_a_bug_has_an_exit_code_of_its_own(cli, monkeypatch, error):
    def broken(*_):
        raise error

    monkeypatch.setattr("toolgauge.api.running.run_all", broken)
    assert "a bug in toolgauge" in cli(*RUN, code=70)


@pytest.mark.parametrize(
    ("words", "printed"),
    [
        ("-c job +experiment=qwen2b", "name: Qwen/Qwen3.5-2B"),
        ("-c job experiment=null", "preset: granite"),
        ("-c job --resolve repeats=${seed} seed=7", "repeats: 7"),
        ("-c job -p sampling", "# @package sampling"),
        ("-c hydra", "launcher:"),
        ("--info defaults task=repair", "task/repair"),
        ("--info task=repair", "Config search path"),
        ("-c job --config-dir mine/conf task=units", "units.TASK"),
    ],
)
def test_hydras_habits_work(cli, words, printed):
    shutil.copytree(ROOT / "examples/units", "mine")
    assert printed in cli("run", *words.split())
    assert not logging.getLogger().isEnabledFor(logging.DEBUG)


def test_a_path_may_have_any_letter_in_it(cli, monkeypatch):
    Path("café/conf").mkdir(parents=True)
    monkeypatch.chdir("café")
    for name in ("é.yaml", "ü.yaml"):
        Path(name).write_text("[{user: Hi, tools: [{name: f}], expect: []}]")
    cli(*RUN, "-m", "task=cases", "task.cases.file=é.yaml,ü.yaml", "out=~nouser/résultats 1")
    assert report("metrics", "~nouser/résultats 1/task.cases.file=ü.yaml")["cases"]["auto"]["success"] == 1


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("reports/metrics.json", []),
        ("data/scores.parquet", []),
        ("report.html", ["-m", "seed=1,2"]),
        ("sweep.json", ["-m", "seed=1,2"]),
        ("seed=2/reports/run.json", ["-m", "seed=1,2"]),
    ],
)
def test_the_users_own_file_is_never_overwritten(cli, name, flags):
    Path("out", name).parent.mkdir(parents=True, exist_ok=True)
    Path("out", name).write_text("{}")
    assert "is not a toolgauge run" in cli(*RUN, *flags, code=2)
    assert [path.read_text() for path in Path("out").rglob("*") if path.is_file()] == ["{}"]


def test_a_damaged_run_of_ours_can_be_made_again(cli):
    cli(*RUN)
    Path("out/reports/outcomes.parquet").write_text("damaged")
    cli(*RUN)
    assert "coherence" in cli("show", "out")
