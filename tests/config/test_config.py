from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from support.runs import ROOT
from support.tasks import bound_tasks, resources

from toolgauge.config.compose import compose_config
from toolgauge.pipeline.setup import bind_tasks

NEEDS = {"model=custom": ["model.name=x"], "engine=endpoint": ["engine.base_url=http://127.0.0.1:1/v1"]}


def test_params_yaml_is_what_dvc_composes():
    assert "config_name = first_run" in (ROOT / ".dvc/config").read_text()
    with initialize_config_dir(str(ROOT / "conf"), version_base="1.3"):
        assert (ROOT / "params.yaml").read_text() == OmegaConf.to_yaml(compose("first_run"), resolve=True)
        assert compose("first_run", ["experiment=qwen2b"]) == compose("config", ["experiment=qwen2b"])


@pytest.mark.parametrize("choice", [f"{path.parent.name}={path.stem}" for path in sorted(ROOT.glob("conf/*/*.yaml"))])
@pytest.mark.slow
def test_every_shipped_config_loads(choice):
    assert bound_tasks(choice, *NEEDS.get(choice, []))


def test_the_study_is_the_full_grid():
    config = compose_config(["experiment=qwen2b"])
    assert (config.model.name, config.engine.name) == ("Qwen/Qwen3.5-2B", "vllm")
    assert (len(config.seeds), len(config.tool_modes)) == (3, 4)
    assert [bound.size for bound in bind_tasks(config, resources()).values()] == [624, *[128] * 4, 48, 3691]
    assert [bound.size for bound in bound_tasks("experiment=qwen2b", "task=repair").values()] == [128]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("sampling.temprature=1", "Did you mean sampling.temperature?"),
        ("+rollout.concurency=1", "Unknown setting rollout.concurency. Did you mean concurrency?"),
        ("task.coherence.num_exampls=1", "num_exampls. Did you mean num_examples?"),
        ("+task.coherence.stale=1", "Unknown setting task.coherence.stale"),
        ("+task.other.num_examples=1", "The task other is not selected"),
        ("task=coherense", "Could not find 'task/coherense'"),
        ("tool_mode=sometimes", "Choose from: auto, none, prompted, required"),
        ("tool_mode=[auto,auto]", "each of them once"),
        ("seed=1,2", "--multirun"),
        ("out=2026_12_25", "put ./ before it"),
        ("seed=[]", "seed needs one value"),
        ("shots=-1", "shots: expected int >= 0"),
        ("shots", "Cannot parse an override"),
        ("sampling.top_p=nan", "sampling.top_p"),
        ("task.coherence.num_examples=null", "no natural size"),
        ("task.coherence.task_families=lookup", "unknown family 'lookup'"),
        ("task.coherence.min_signal=500", "min_signal must be below max_signal"),
        ("task.coherence._target_=nowhere.TASK", "Cannot load _target_"),
        ("model=custom", "model.name needs a value"),
        ("engine=scripted task=coherence engine.agent=lier", "Did you mean liar?"),
        ("engine=scripted +engine.tensor_parallel_size=2", "no use for engine.tensor_parallel_size"),
        ("engine=endpoint engine.base_url=localhost", "must look like http://"),
        ("engine=endpoint engine.base_url=http://me:secret@127.0.0.1:1", "may hold no key"),
        ("engine=endpoint engine.base_url=http://127.0.0.1:1 model.lora=x", "does not support model.lora"),
        ("engine=endpoint engine.base_url=http://127.0.0.1:1 engine.api_key_env=UNSET_KEY", "Export the key"),
        ("engine.extra_args=[--host,x]", "may not hold --host"),
        ("engine=transformers tool_mode=required", "cannot run tool_mode=required"),
        ("engine=transformers model.quantization=awq", "does not support model.quantization"),
        ("engine=transformers model.chat_template=missing.jinja", "missing.jinja is not a file"),
        ("engine=vllm engine.command=no-such-program", "no-such-program, which is not installed"),
    ],
)
def test_a_bad_setting_is_refused_by_name_before_any_work(cli, overrides, message):
    assert message in cli("run", "out=out", *overrides.split(), code=2)
    assert not Path("out").exists()
