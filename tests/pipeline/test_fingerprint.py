"""A fingerprint follows every import that the code could run."""

import importlib
from pathlib import Path

import pytest
from support.tasks import bound_tasks

from toolgauge.pipeline.fingerprint import _reach, code_hash, playing

PLACES = {
    "method": "class A:\n    async def f(self):\n        with self:\n            import helper",
    "otherwise": "if True:\n    pass\nelse:\n    import helper",
    "handler": "try:\n    pass\nexcept OSError:\n    from helper import VALUE",
    "at_the_end": "def f():\n    try:\n        pass\n    finally:\n        import helper",
    "case": "match 1:\n    case 2:\n        import helper",
}


@pytest.mark.parametrize("place", PLACES)
def test_an_edit_of_a_module_that_is_imported_anywhere_changes_the_hash(place, monkeypatch):
    module = f"imports_in_{place}"
    Path(f"{module}.py").write_text(PLACES[place])
    Path("helper.py").write_text("VALUE = 1")
    monkeypatch.syspath_prepend(Path.cwd())
    importlib.import_module(module)
    before = code_hash([module])
    Path("unrelated.py").write_text("VALUE = 2")
    assert code_hash([module]) == before
    Path("helper.py").write_text("VALUE = 2")
    assert code_hash([module]) != before


def test_an_edit_of_the_reports_does_not_make_dvc_ask_the_model_again():
    for task in bound_tasks("task=[scenarios,cases,coherence,analysis,repair,routing]").values():
        modules = {function.__module__ for function in playing(task) if function}
        reached = {name for module in modules for name, _ in _reach(module)}
        assert [name for name in reached if name.startswith("toolgauge.report")] == []
