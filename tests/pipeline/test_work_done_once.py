import shutil
import subprocess
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest
from support.runs import ROOT, SMALL, report

import toolgauge

pytestmark = pytest.mark.slow

PROMPTS = "prompt,family\ncheck my email,email\nopen my notes,notes\nhello,none\n"


@pytest.fixture
def counting(monkeypatch):
    calls = Counter()

    def count(module, name):
        function = getattr(import_module(module), name)
        monkeypatch.setattr(f"{module}.{name}", lambda *given: calls.update([name]) or function(*given))
        return calls

    return count


def test_a_run_resolves_its_engine_and_binds_each_task_once(cli, server, counting):
    counting("toolgauge.pipeline.setup", "resolve_engine")
    calls = counting("toolgauge.pipeline.setup", "bind")
    cli("run", *server.overrides, *SMALL, "task=[coherence,repair]", "baselines=true")
    assert calls == {"resolve_engine": 1, "bind": 2}


def test_the_audit_is_measured_once_for_a_catalog_prompts_and_code(cli, counting, monkeypatch):
    calls = counting("toolgauge.router.audit", "measure")
    Path("prompts.csv").write_text(PROMPTS)
    run = ["run", "engine=scripted", *SMALL, "audit.enabled=true", "audit.prompts=prompts.csv"]
    cli(*run, "-m", "audit.min_exact=0.5,0.6", "out=sweep")
    assert calls["measure"] == 1
    assert report("routing_audit", "sweep/audit.min_exact=0.6")["acceptance"]["min_exact"] == 0.6

    Path("prompts.csv").write_text(PROMPTS + "show my calendar,calendar\n")
    cli(*run)
    assert (calls["measure"], report("routing_audit")["input"]["prompts"]) == (2, 4)
    monkeypatch.setattr("toolgauge.pipeline.stages.audit.code_hash", lambda modules: "edited")
    cli(*run)
    assert calls["measure"] == 3
    for kept in Path("cache/audits").glob("*.json"):
        kept.write_text("{")
    cli(*run)
    assert calls["measure"] == 4


def test_the_import_path_is_left_as_it_was(cli, monkeypatch):
    shutil.copytree(ROOT / "examples/units", ".", dirs_exist_ok=True)
    before = list(sys.path)
    assert toolgauge.load_environment("units.TASK").dataset
    cli("run", "engine=scripted", *SMALL, "task=units")
    assert sys.path == before
    del sys.modules["units"]


@pytest.mark.parametrize(
    ("modules", "unneeded"),
    [
        ("toolgauge.cli.stage, toolgauge.tasks.cases.agents", {"hydra", "pandas", "pydantic", "scipy"}),
        ("toolgauge.pipeline.stages.resolve", {"pandas", "scipy"}),
    ],
)
def test_a_dvc_stage_starts_without_the_large_libraries_that_it_does_not_use(modules, unneeded):
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert unneeded.intersection(loaded.split()) == set()
