"""The studies' scripts under `examples/`, with small scripts in place of toolgauge, TRL and llama.cpp's programs."""

import os
from pathlib import Path

import pytest
from support.runs import ROOT, program, shell

SCRIPT = ROOT / "examples/quantisation.sh"
FINETUNE = ROOT / "examples/finetune.sh"
TOOLGAUGE = """printf "[%s]" "$@"; echo
[ "$1" != export ] || echo "$CHATS" > "$4"
[ "$1" != gate ] || exit "$GATE"
"""


@pytest.fixture
def programs(monkeypatch, tmp_path):
    Path("checkpoint").mkdir()
    Path("checkpoint/weights").write_text("first")
    program("bin/convert_hf_to_gguf.py", 'cp "$1/weights" "$5"')
    program("bin/trl", 'mkdir -p "$4"; cat "$2/weights" "$3" > "$4/weights"; echo "$5" >> "$4/weights"')
    program("bin/llama-quantize", 'cp "$1" "$2"')
    program("bin/toolgauge", TOOLGAUGE)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("STUDY", "my study")
    monkeypatch.setenv("QUANTS", "Q6_K Q2_K")
    monkeypatch.setenv("TRL_PYTHON", "trl")
    monkeypatch.setenv("GATE", "0")


def commands(said):
    return [line for line in said.splitlines() if line.startswith("[")]


def made(script):
    return [Path(line.partition(". ")[0]).name for line in shell(script, "checkpoint").splitlines() if "Making" in line]


@pytest.mark.parametrize("result", [0, 1, 4])
def test_every_result_of_a_gate_leads_on_to_the_comparison(programs, monkeypatch, result):
    monkeypatch.setenv("GATE", str(result))
    assert commands(shell(SCRIPT, "checkpoint", "seed=2")) == [
        "[run][experiment=quantisation][model.name='my study/BF16.gguf'][out='my study/BF16'][seed=2]",
        "[gate][my study/BF16][model.name='my study/Q6_K.gguf'][out='my study/Q6_K']",
        "[gate][my study/BF16][model.name='my study/Q2_K.gguf'][out='my study/Q2_K']",
        "[compare][BF16][Q6_K][Q2_K][--html][comparison.html]",
    ]


def test_a_size_whose_server_fails_is_listed_and_the_study_goes_on(programs):
    program("bin/toolgauge", f'case "$*" in *Q6_K.gguf*) exit 3;; esac\n{TOOLGAUGE}')
    said = shell(SCRIPT, "checkpoint", code=3)
    assert commands(said)[-1] == "[compare][BF16][Q2_K][--html][comparison.html]"
    assert "have no score: Q6_K." in said


def test_only_a_checkpoint_in_f16_is_converted_to_it(programs):
    Path("checkpoint/config.json").write_text('{"torch_dtype": "float16"}')
    assert made(SCRIPT)[0] == "F16.gguf"


def test_a_failed_conversion_shows_the_end_of_its_log(programs):
    program("bin/convert_hf_to_gguf.py", "echo Model Foo is not supported; exit 1")
    said = shell(SCRIPT, "checkpoint", code=2)
    assert "Model Foo is not supported" in said
    assert "[run]" not in said


def test_the_gates_flags_reach_each_gate_and_the_comparison(programs, monkeypatch):
    monkeypatch.setenv("GATE_FLAGS", "--max-broken 2")
    lines = commands(shell(SCRIPT, "checkpoint"))
    assert [line.endswith("[--max-broken][2]") for line in lines] == [False, True, True, True]


def test_a_hub_id_is_fetched_at_its_revision_and_a_wrong_name_is_bad_input(programs):
    program("bin/hf", '[ "$*" = "download --quiet my/model --revision abc" ] && echo checkpoint')
    assert "[compare]" in shell(SCRIPT, "my/model@abc")
    assert "./typo is not a folder" in shell(SCRIPT, "./typo", code=2)


def test_a_file_is_made_again_only_if_it_is_missing_or_its_checkpoint_changed(programs):
    assert made(SCRIPT) == ["BF16.gguf", "Q6_K.gguf", "Q2_K.gguf"]
    assert made(SCRIPT) == []
    Path("my study/Q2_K.gguf").unlink()
    assert made(SCRIPT) == ["Q2_K.gguf"]
    Path("checkpoint/weights").write_text("other")
    made(SCRIPT)
    assert {path.read_text() for path in Path("my study").glob("*.gguf")} == {"other"}


def test_a_half_written_file_is_not_kept(programs):
    made(SCRIPT)
    Path("my study/Q6_K.gguf").unlink()
    program("bin/llama-quantize", 'echo half > "$2"; exit 1')
    shell(SCRIPT, "checkpoint", code=2)
    program("bin/llama-quantize", 'cp "$1" "$2"')
    assert made(SCRIPT) == ["Q6_K.gguf"]


def test_the_fine_tune_is_compared_whole_with_the_same_settings(programs, monkeypatch):
    monkeypatch.setenv("GATE_FLAGS", "--tolerance 0.05")
    assert commands(shell(FINETUNE, "checkpoint", "seed=3"))[-3:] == [
        "[run][experiment=finetune][model.name='my study/before.gguf'][out='my study/before'][seed=3]",
        "[run][experiment=finetune][model.name='my study/after.gguf'][out='my study/after'][seed=3]",
        "[compare][before][after][--html][comparison.html][--tolerance][0.05]",
    ]


def test_the_fine_tune_is_served_in_bf16(programs):
    program("bin/convert_hf_to_gguf.py", 'echo "$3" > "$5"')
    made(FINETUNE)
    assert {path.read_text() for path in Path("my study").glob("*.gguf")} == {"bf16\n"}


def test_it_trains_again_only_for_other_weights_chats_or_flags(programs, monkeypatch):
    assert made(FINETUNE) == ["tuned", "before.gguf", "after.gguf"]
    assert made(FINETUNE) == []
    for name, value in {"CHATS": "more", "TRAIN_FLAGS": "--rank=4"}.items():
        monkeypatch.setenv(name, value)
        assert made(FINETUNE) == ["tuned", "after.gguf"]
    Path("checkpoint/weights").write_text("other")
    made(FINETUNE)
    assert Path("my study/after.gguf").read_text() == "othermore\n--rank=4\n"


@pytest.mark.parametrize("script", [SCRIPT, FINETUNE])
def test_a_mistyped_setting_is_refused_before_anything_is_converted(programs, script):
    Path("bin/toolgauge").unlink()
    assert "Did you mean shots?" in shell(script, "checkpoint", "shot=1", code=2)
    assert not Path("my study").exists()


@pytest.mark.installed
def test_shellcheck_accepts_them():
    scripts = ROOT.glob("examples/*.sh")
    assert shell(ROOT / ".actionlint/bin/shellcheck", "-x", f"--source-path={ROOT}", *scripts) == ""
