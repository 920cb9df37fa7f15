"""`make run` on a GPU machine, with small scripts in place of nvidia-smi, pip and DVC."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support.runs import ROOT, program, shell

CHECK = [sys.executable, "-I", ROOT / "src/toolgauge/engines/gpu.py"]


@pytest.fixture
def machine(monkeypatch, tmp_path):
    shutil.copy(ROOT / "Makefile", ".")
    for name in ("pyproject.toml", "constraints", "src"):
        Path(name).symlink_to(ROOT / name)
    Path("params.yaml").write_text("experiment: null\n")
    for environment in (".venv", ".venv-dev"):
        program(f"{environment}/bin/pip", 'echo installed "$@"')
        program(f"{environment}/bin/python", f'exec {sys.executable} "$@"')
        program(f"{environment}/bin/toolgauge", "")
        program(f"{environment}/bin/dvc", 'echo "$0 sees [${CUDA_VISIBLE_DEVICES-all}]"')
    program("bin/nvidia-smi", "echo 580.65.06")
    program("bin/gcc", "")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.environ['PATH']}")
    for name in ("CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "CC", "MAKEFLAGS", "ENGINE", "EXPERIMENT"):
        monkeypatch.delenv(name, raising=False)


def test_the_cpu_engine_gets_its_own_environment_and_no_gpu(machine):
    assert ".venv/bin/dvc sees [all]" in shell("make", "run")
    assert ".venv-dev/bin/dvc sees []" in shell("make", "run", "ENGINE=cpu")
    assert "must be cpu or vllm" in shell("make", "run", "ENGINE=gpu", code=2)


@pytest.mark.parametrize("code", [0, 2])
def test_an_experiment_does_not_stay_in_params(machine, code):
    program(".venv/bin/dvc", f'echo "$@" | tee params.yaml; exit {code}')
    assert "exp run -S experiment=qwen2b" in shell("make", "run", "EXPERIMENT=qwen2b", code=code)
    assert Path("params.yaml").read_text() == "experiment: null\n"


def test_an_old_driver_is_refused_before_anything_is_installed(machine, monkeypatch):
    program("bin/nvidia-smi", "echo 570.133.20")
    said = shell("make", "run", code=2)
    assert "driver 580 or later, and this machine has 570.133.20" in said
    assert "installed" not in said
    monkeypatch.setenv("LD_LIBRARY_PATH", "/usr/local/cuda/compat")
    assert shell(*CHECK) == ""


def test_a_missing_compiler_and_missing_headers_are_named(machine, monkeypatch, tmp_path):
    Path("bin/gcc").unlink()
    monkeypatch.setenv("PATH", f"{tmp_path}/bin")
    without_headers = "import runpy, sys, sysconfig; sysconfig.get_path = lambda name: '.'; "
    said = shell(
        sys.executable, "-c", without_headers + "runpy.run_path(sys.argv[1], None, '__main__')", CHECK[-1], code=1
    )
    assert "Install gcc" in said
    assert "Python.h is missing" in said
