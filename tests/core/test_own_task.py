"""The worked example in examples/units, used as a user would."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from support.runs import ROOT, TOOLGAUGE, report, shell

pytestmark = pytest.mark.slow

RUN = ["run", "engine=scripted", "task=units", "audit.enabled=false", "out=out"]


@pytest.fixture(autouse=True)
def project(isolated, monkeypatch):
    shutil.copytree(ROOT / "examples/units", ".", dirs_exist_ok=True)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # an edit may come within the same second
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    sys.modules.pop("units", None)


def edit_the_task(old, new):
    Path("units.py").write_text(Path("units.py").read_text().replace(old, new))
    sys.modules.pop("units", None)


def test_it_gets_sweeps_baselines_comparison_and_the_report(cli):
    assert re.findall(r"^(?:from|import) (toolgauge\S*)", Path("units.py").read_text(), re.MULTILINE) == ["toolgauge"]
    shell(*TOOLGAUGE, *RUN, "-m", "engine.agent=oracle,guess")
    oracle, guess = "out/engine.agent=oracle", "out/engine.agent=guess"
    baselines = report("baselines", oracle)["units"]["auto"]
    assert {name: figures["success"] for name, figures in baselines.items()} == {"oracle": 1, "idle": 0, "guess": 0}
    assert "units/auto" in cli("compare", oracle, guess, "--gate", code=1).splitlines()[0]
    assert "it never got the rate" in Path(guess, "reports/report.html").read_text()


def test_an_edit_of_the_scorers_module_stops_a_comparison_unless_a_version_vouches_for_it(cli):
    def is_refused(old, new, *overrides):
        cli(*RUN, *overrides)
        edit_the_task(old, new)
        cli(*RUN, *overrides, "out=edited")
        return "judged by another scorer" in cli("compare", "out", "edited")

    assert is_refused("score=score,", "score=score, scorer_version=1,")
    assert not is_refused("Convert the amount.", "Please convert the amount.")
    looser = '    return Score(None, 1.0, "right", metrics)\n    if not turn.offered:'
    assert is_refused("    if not turn.offered:", looser, "engine.agent=guess")  # the same replies got other verdicts


WRAPPER = """
from dataclasses import replace
from toolgauge import Score
from toolgauge.tasks import repair
TASK = replace(repair.TASK, score=lambda example, turn: Score(None, 1.0, "anything goes"))
"""


def test_a_scorer_that_replaces_a_built_in_one_does_not_inherit_its_version(cli):
    cli(*RUN, "task=repair")
    Path("units.py").write_text(WRAPPER)
    wrapped = ["task.repair._target_=units.TASK", "engine.agent=idle"]
    assert "toolgauge run --like out" in cli("gate", "out", *wrapped, code=2)
    cli("run", "--like", "out", *wrapped, "out=wrapped")
    assert "judged by another scorer of repair" in cli("compare", "out", "wrapped", "--max-broken=0", code=4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("amount * rate", "amount / 0", "could not draw example 0: ZeroDivisionError('division by zero') at units.py:"),
        ("world[unit]}", "world[0]}", "Tool get_rate of task units raised KeyError(0) at units.py:"),
        ('None, 1.0, "right"', 'None, 2.0, "right"', "gave reward the value 2.0"),
        ('metrics=("looked_up",)', "metrics=()", "not among its `metrics`"),
        ('("small", "large")', '("all",)', "units.TASK: This Task is not valid: reports use 'all'"),
        ('"oracle": oracle', '"best": oracle', "no agent named oracle"),
    ],
)
def test_a_mistake_in_a_task_is_named(cli, old, new, message):
    edit_the_task(old, new)
    said = cli(*RUN, code=2)
    assert message in said
    assert "Traceback" not in said


@pytest.mark.parametrize("more", [[], ["num_examples=3", "task.num_examples=5"], ["-m", "seed=1,2"]])
def test_a_file_without_the_tasks_name_is_refused_with_the_fix(cli, more):
    Path("conf/task/units.yaml").write_text("_target_: units.TASK\nnum_examples: 4\n")
    assert "In conf/task/NAME.yaml, put it under `NAME:`" in cli(*RUN, *more, code=2)
