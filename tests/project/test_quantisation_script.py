"""`examples/quantisation.sh`, with small scripts in place of toolgauge and llama.cpp's programs."""

import os
from pathlib import Path

import pytest
from support.runs import ROOT, program, shell

SCRIPT = ROOT / "examples/quantisation.sh"


@pytest.fixture
def programs(monkeypatch, tmp_path):
    Path("checkpoint").mkdir()
    program("bin/convert_hf_to_gguf.py", 'echo weights > "$5"')
    program("bin/llama-quantize", 'cp "$1" "$2"')
    program("bin/toolgauge", 'printf "[%s]" "$@"; echo; [ "$1" != gate ] || exit "$GATE"')
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("STUDY", "my study")
    monkeypatch.setenv("QUANTS", "Q6_K Q2_K")


@pytest.mark.parametrize("result", [0, 1, 4])
def test_every_result_of_a_gate_leads_on_to_the_comparison(programs, monkeypatch, result):
    monkeypatch.setenv("GATE", str(result))
    assert shell(SCRIPT, "checkpoint", "seed=2").splitlines()[1:] == [
        "[run][experiment=quantisation][model.name='my study/F16.gguf'][out='my study/F16'][seed=2]",
        "[gate][my study/F16][model.name='my study/Q6_K.gguf'][out='my study/Q6_K']",
        "[gate][my study/F16][model.name='my study/Q2_K.gguf'][out='my study/Q2_K']",
        "[compare][F16][Q6_K][Q2_K][--html][comparison.html]",
    ]


def test_a_failed_engine_stops_the_study_with_its_code(programs, monkeypatch):
    monkeypatch.setenv("GATE", "3")
    assert "compare" not in shell(SCRIPT, "checkpoint", code=3)


def test_a_failed_conversion_shows_the_end_of_its_log(programs):
    program("bin/convert_hf_to_gguf.py", "echo Model Foo is not supported; exit 1")
    said = shell(SCRIPT, "checkpoint", code=2)
    assert "Model Foo is not supported" in said
    assert "[run]" not in said


def test_the_gates_flags_reach_each_gate_and_the_comparison(programs, monkeypatch):
    monkeypatch.setenv("GATE", "0")
    monkeypatch.setenv("GATE_FLAGS", "--max-broken 2")
    lines = shell(SCRIPT, "checkpoint").splitlines()[1:]
    assert [line.endswith("[--max-broken][2]") for line in lines] == [False, True, True, True]


def test_a_hub_id_is_fetched_at_its_revision_and_a_wrong_name_is_bad_input(programs, monkeypatch):
    monkeypatch.setenv("GATE", "0")
    program("bin/hf", '[ "$*" = "download --quiet my/model --revision abc" ] && echo checkpoint')
    assert "[compare]" in shell(SCRIPT, "my/model@abc")
    assert "./typo is not a folder" in shell(SCRIPT, "./typo", code=2)


def test_a_mistyped_setting_is_refused_before_anything_is_converted(programs):
    Path("bin/toolgauge").unlink()
    assert "Did you mean shots?" in shell(SCRIPT, "checkpoint", "shot=1", code=2)
    assert not Path("my study").exists()


@pytest.mark.installed
def test_shellcheck_accepts_it():
    assert shell(ROOT / ".actionlint/bin/shellcheck", SCRIPT) == ""
