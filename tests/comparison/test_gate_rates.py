"""The gate's promises, in a few trials of the simulation that `make bench ONLY=gate` runs at length."""

import pytest

from benchmarks import advice, gate, small_suite
from benchmarks.gate import CHURN, design, of_each_task, simulate

pytestmark = pytest.mark.slow


def test_a_harmless_change_on_the_defaults_mostly_passes_after_the_whole_run():
    found = simulate(design(), 20, CHURN / 2)
    assert found["pass"] >= 0.85
    assert found["asked"] == 1


def test_a_drop_as_large_as_the_tolerance_rarely_passes():
    assert simulate(design(analysis=300), 40, CHURN, gate.drop(0.03))["pass"] <= 0.05


@pytest.mark.parametrize("harm", [gate.fine_tune, gate.collapse, gate.break_calls, gate.write_more])
def test_harm_that_the_overall_success_hides_is_worse_under_both_commands(harm):
    plan = design(**gate.WITH_A_FAMILY_OF_30)
    assert plan.turns.query("family == 'stringified_numbers'")["cluster_id"].nunique() == 30
    found = simulate(plan, 8, CHURN, harm)
    assert (found["worse"], found["gate agrees"]) == (1, 1)


def test_a_broken_model_costs_few_requests():
    found = simulate(design(**of_each_task(1000)), 10, 0, gate.break_model)
    assert (found["worse"], found["gate agrees"]) == (1, 1)
    assert found["asked"] <= 0.05


def test_a_noisy_server_rarely_fails_a_small_suite_and_a_general_loss_rarely_passes():
    rows = small_suite.SCENARIOS
    assert small_suite.simulate(*rows["no change, and 3% of replies are wrong at random"], 20)["pass"] >= 0.9
    assert small_suite.simulate(*rows["every case falls from 100% to 80%"], 20)["pass"] <= 0.1


def test_the_advised_examples_settle_a_harmless_change_whose_few_flips_understate_its_noise():
    kept, _ = advice.simulate(100, 0.05, 0.05, 30)
    assert kept >= 0.75
