"""`num_examples` at the top of the settings."""

from pathlib import Path

import pytest

from toolgauge.config.compose import compose_config, composed_yaml
from toolgauge.config.overrides import as_hydra_takes, rerun_config
from toolgauge.config.project import params_hash, read_params


def sizes(config):
    return {name: settings["num_examples"] for name, settings in config.task.items()}


@pytest.mark.parametrize("experiment", ["first_run", "qwen2b"])
def test_it_sizes_every_task_whatever_an_experiment_gave_them(experiment):
    found = sizes(compose_config(as_hydra_takes([f"experiment={experiment}", "num_examples=7"])))
    assert next(iter(found)) == "scenarios"
    assert set(found.values()) == {7}


def test_a_later_run_can_change_the_size_of_all_tasks_or_of_one():
    earlier = compose_config(["task=[repair,routing]", "num_examples=7"]).as_json()
    assert sizes(rerun_config(earlier, as_hydra_takes(["num_examples=9"]))) == {"repair": 9, "routing": 9}
    assert sizes(rerun_config(earlier, ["task.repair.num_examples=2"])) == {"repair": 2, "routing": 7}


def test_a_tasks_own_size_on_the_command_line_wins():
    both = as_hydra_takes(["num_examples=7", "task.repair.num_examples=2"])
    for config in (compose_config(both), rerun_config(compose_config([]).as_json(), both)):
        assert (config.task["repair"]["num_examples"], config.task["scenarios"]["num_examples"]) == (2, 7)


def test_an_edit_of_it_in_params_yaml_takes_effect_and_makes_the_last_run_stale():
    Path("params.yaml").write_text(composed_yaml([]))
    before = params_hash()
    Path("params.yaml").write_text(composed_yaml(["num_examples=7"]))
    assert set(sizes(read_params()).values()) == {7}
    assert params_hash() != before
