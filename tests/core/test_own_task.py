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
    assert "worse on units/auto" in cli("compare", oracle, guess, "--fail-on-regression", code=1)
    assert "it never got the rate" in Path(guess, "reports/report.html").read_text()


def test_an_edit_of_the_scorers_module_is_reported_unless_the_task_has_a_version(cli):
    def says_scorers_differ(old, new):
        cli(*RUN)
        edit_the_task(old, new)
        cli(*RUN, "out=edited")
        return "scorer versions" in cli("compare", "out", "edited")

    assert says_scorers_differ("score=score,", "score=score, scorer_version=1,")
    assert not says_scorers_differ("Convert the amount.", "Please convert the amount.")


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
