"""The gate's promises, in a few trials of the simulation that `make bench ONLY=gate` runs at length."""

import pytest

from benchmarks import advice, effects, gate, small_suite
from benchmarks.gate import NOISE, founding_tasks
from benchmarks.simulated_runs import TrueChange, design, simulate

pytestmark = pytest.mark.slow


def test_a_harmless_change_on_the_defaults_mostly_passes_after_the_whole_run():
    found = simulate(design(), TrueChange(NOISE / 2), trials=20)
    assert found["pass"] >= 0.85
    assert found["asked"] == 1


def test_a_drop_as_large_as_the_tolerance_rarely_passes():
    found = simulate(design(analysis=300), TrueChange(NOISE, effects.lose(0.03)), trials=40)
    assert found["pass"] <= 0.05


@pytest.mark.parametrize("harm", [gate.TRADED_TASKS, gate.BROKEN_FAMILY, gate.MORE_BROKEN_CALLS, gate.MORE_WRITES])
def test_harm_that_the_overall_success_hides_is_worse_under_both_commands(harm):
    plan = design(**gate.WITH_A_FAMILY_OF_30)
    assert plan.turns.query("family == 'stringified_numbers'")["cluster_id"].nunique() == 30
    found = simulate(plan, harm, trials=8)
    assert (found["worse"], found["gate agrees"]) == (1, 1)


def test_a_broken_model_costs_few_requests():
    found = simulate(design(**founding_tasks(1000)), gate.BROKEN_MODEL, trials=10)
    assert (found["worse"], found["gate agrees"]) == (1, 1)
    assert found["asked"] <= 0.05


def test_a_noisy_server_rarely_fails_a_small_suite_and_a_general_loss_rarely_passes():
    rows = small_suite.SETTINGS
    assert small_suite.simulate(*rows["no change, and 3% of replies are wrong at random"], 20)["pass"] >= 0.9
    assert small_suite.simulate(*rows["every case falls from 100% to 80%"], 20)["pass"] <= 0.1


def test_the_advised_examples_settle_a_harmless_change_whose_few_flips_understate_its_noise():
    kept, _ = advice.simulate(advice.Setting(100, lost=0.05, gained=0.05), trials=30)
    assert kept >= 0.75
