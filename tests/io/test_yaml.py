from pathlib import Path

import pytest

from toolgauge.config.compose import default_params
from toolgauge.config.project import read_params, shipped_project
from toolgauge.errors import InputError
from toolgauge.io.yaml import YamlFile
from toolgauge.router import load_catalog


def read(text):
    Path("file.yaml").write_text(text)
    return YamlFile(Path("file.yaml")).values


def test_words_times_and_dates_stay_text():
    assert read("{on: [off, NO, 07:45, 2026-12-25], 2026-01-01: [true, 010, 1e3]}") == {
        "on": ["off", "NO", "07:45", "2026-12-25"],
        "2026-01-01": [True, 10, 1000.0],
    }


def test_aliases_that_multiply_are_refused():
    levels = "".join(f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]\n" for n in range(1, 9))
    with pytest.raises(InputError, match="over the limit"):
        read("l0: &l0 x\n" + levels)


def test_a_switch_may_still_be_written_as_a_word():
    Path("catalog.yaml").write_text("families: {a: {terms: [lamp, off], web: no, tools: [{name: t, safe_read: Yes}]}}")
    (family,) = load_catalog("catalog.yaml").families
    assert (family.terms, family.web, family.tools[0].safe_read) == (("lamp", "off"), False, True)
    edited = (
        default_params(shipped_project() / "conf")
        .replace("baselines: true", "baselines: off")
        .replace("repeats: 1", "repeats: ${seed}")
    )
    Path("params.yaml").write_text(
        edited.replace("seed: 1", "seed: 3").replace("revision: null", "revision: 2026-12-25")
    )
    config = read_params()
    assert (config.baselines, config.repeats, config.model.revision) == (False, 3, "2026-12-25")
    Path("params.yaml").write_text(edited.replace("baselines: off", "baselines: maybe"))
    with pytest.raises(InputError, match="baselines: expected bool"):
        read_params()
    Path("params.yaml").write_text(edited.replace("baselines: off", "baselines: ???"))
    with pytest.raises(InputError, match=r"params\.yaml: baselines needs a value"):
        read_params()
