"""The stages of a study that make its models."""

import os
import subprocess
from pathlib import Path

from toolgauge.api.running import config_of, evaluate
from toolgauge.core.resources import Resources
from toolgauge.engines import checkpoint
from toolgauge.engines.checkpoint import Checkpoint
from toolgauge.engines.managed import find_program
from toolgauge.errors import EngineError, InputError
from toolgauge.io.console import notice
from toolgauge.pipeline.setup import checked_setup
from toolgauge.store.run_dir import RunDir
from toolgauge.studies.settings import Study, gguf_file

CONVERTER, QUANTISER = "convert_hf_to_gguf.py", "llama-quantize"
TRAINER, TRAINING_DATA, TRAINED = "train.py", Path("data/train.parquet"), Path("models/trained")
TEACHER = Path("data/teacher")
_TRAINING_SEED = 1000
_LINES_OF_A_LOG = 5


def needed_programs(study: Study) -> list[str]:
    if study.study == "quantisation":
        return [CONVERTER, QUANTISER]
    return [CONVERTER, study.train_python] if study.study == "finetune" else []


def program(name: str) -> str:
    if found := find_program(name):
        return found
    source = "It comes with llama.cpp." if name in (CONVERTER, QUANTISER) else "Check train_python."
    raise InputError(f"This study needs the program {name}, which is not on the PATH. {source}")


def baseline_checkpoint(study: Study) -> Checkpoint:
    name, revision = study.source
    return checkpoint.find("model.name", name, revision, study.config_for(study.baseline).rollout.cache)


def _make(output: Path, *command: object) -> None:
    """Run a program that writes `output`, with its messages in a log."""
    log = Path("logs", f"{output.name}.log")
    log.parent.mkdir(exist_ok=True)
    output.parent.mkdir(parents=True, exist_ok=True)
    notice(f"Making {output}. The log is {log}.")
    with log.open("w") as file:
        done = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=file, stderr=file, check=False)
    if done.returncode:
        last_lines = log.read_text(errors="replace").splitlines()[-_LINES_OF_A_LOG:]
        raise EngineError("\n".join([f"{output} could not be made. {log} ends with:", *last_lines]))


def convert(study: Study, run: str) -> None:
    """A model that was trained in BF16 can overflow F16, so only a checkpoint that is in F16 already is kept in it."""
    baseline = baseline_checkpoint(study)
    folder = baseline.download() if run == study.baseline else TRAINED / run
    kind = "f16" if baseline.is_in_float16 and study.study == "quantisation" else "bf16"
    _make(gguf_file(run), program(CONVERTER), folder, "--outtype", kind, "--outfile", gguf_file(run))


def quantise(study: Study, size: str) -> None:
    _make(gguf_file(size), program(QUANTISER), gguf_file(study.baseline), gguf_file(size), size)


def teach(study: Study) -> None:
    """Have the oracle, which needs no model, play the training split."""
    scenarios = ["task=scenarios", "task.scenarios.split=train", f"num_examples={study.examples}", "tool_mode=auto"]
    scenarios.append("task.scenarios.tool_count=10")  # most of a transcript's tokens are its catalog
    config = config_of(
        [*scenarios, "engine=scripted", f"seed={_TRAINING_SEED}", "baselines=false", "audit.enabled=false"]
    )
    with Resources() as resources:
        evaluate(checked_setup(config, resources), RunDir.at(TEACHER))


def train(study: Study) -> None:
    files = baseline_checkpoint(study).download(), TRAINING_DATA, TRAINED
    # Without huge pages, PyTorch on a CPU spends a third of its time on page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    _make(TRAINED, program(study.train_python), TRAINER, *files, *study.train_flags, "--percents", *study.percents)
