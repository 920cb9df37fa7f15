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

CONVERTER = "convert_hf_to_gguf.py"
QUANTISER = "llama-quantize"
TRAINER = "train.py"
TRAINING_DATA = Path("data/train.parquet")
TRAINED = Path("models/trained")
TEACHER = Path("data/teacher")  # the oracle's run, from which the training data is made
_TRAINING_SEED = 1000
_LOG_LINES_QUOTED = 5


def needed_programs(study: Study) -> list[str]:
    """Return the programs that the study runs to make its models."""
    if study.study == "quantisation":
        return [CONVERTER, QUANTISER]
    if study.study == "finetune":
        return [CONVERTER, study.train_python]
    return []


def program(name: str) -> str:
    """Return the path of a program that the study needs. Raises InputError if it is not installed."""
    path = find_program(name)
    if path:
        return path
    hint = "It comes with llama.cpp." if name in (CONVERTER, QUANTISER) else "Check train_python."
    raise InputError(f"This study needs the program {name}, which is not on the PATH. {hint}")


def baseline_checkpoint(study: Study) -> Checkpoint:
    """Find the checkpoint that the study starts from, in a folder or on the hub."""
    name, revision = study.source
    cache = study.config_for(study.baseline).rollout.cache
    return checkpoint.find("model.name", name, revision, cache)


def _make(output: Path, *command: object) -> None:
    """Run a program that writes `output`, with its messages in a log. Raises EngineError if it fails."""
    log = Path("logs", f"{output.name}.log")
    log.parent.mkdir(exist_ok=True)
    output.parent.mkdir(parents=True, exist_ok=True)
    notice(f"Making {output}. The log is {log}.")
    arguments = [str(argument) for argument in command]
    with log.open("w") as file:
        process = subprocess.run(arguments, stdin=subprocess.DEVNULL, stdout=file, stderr=file, check=False)
    if process.returncode:
        last_lines = log.read_text(errors="replace").splitlines()[-_LOG_LINES_QUOTED:]
        raise EngineError("\n".join([f"{output} could not be made. {log} ends with:", *last_lines]))


def convert(study: Study, run: str) -> None:
    """Convert the checkpoint of one run to a GGUF file."""
    baseline = baseline_checkpoint(study)
    folder = baseline.download() if run == study.baseline else TRAINED / run
    # A model that was trained in BF16 can overflow F16, so only a checkpoint that is in F16 already is kept in it.
    keeps_float16 = baseline.is_in_float16 and study.study == "quantisation"
    precision = "f16" if keeps_float16 else "bf16"
    _make(gguf_file(run), program(CONVERTER), folder, "--outtype", precision, "--outfile", gguf_file(run))


def quantise(study: Study, size: str) -> None:
    """Quantise the baseline's GGUF file to one of llama.cpp's types, such as Q4_K_M."""
    _make(gguf_file(size), program(QUANTISER), gguf_file(study.baseline), gguf_file(size), size)


def teach(study: Study) -> None:
    """Make the transcripts to train on: the oracle, which needs no model, plays the training split of scenarios."""
    config = config_of(
        [
            "task=scenarios",
            "task.scenarios.split=train",
            f"num_examples={study.examples}",
            "tool_mode=auto",
            "task.scenarios.tool_count=10",  # most of a transcript's tokens are its catalog
            "engine=scripted",
            f"seed={_TRAINING_SEED}",
            "baselines=false",
            "audit.enabled=false",
        ]
    )
    with Resources() as resources:
        evaluate(checked_setup(config, resources), RunDir.at(TEACHER))


def train(study: Study) -> None:
    """Run the project's training script, which saves a checkpoint at each of the study's `percents`."""
    baseline_folder = baseline_checkpoint(study).download()
    # Without huge pages, PyTorch on a CPU spends a third of its time on page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    command = [program(study.train_python), TRAINER, baseline_folder, TRAINING_DATA, TRAINED]
    _make(TRAINED, *command, *study.train_flags, "--percents", *study.percents)
