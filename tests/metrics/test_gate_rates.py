"""The gate's promises, in a few trials of the simulation that `make bench ONLY=gate` runs at length."""

import pytest

from benchmarks.gate import CHURN, FULL, WITH_A_FAMILY_OF_30, collapse, design, drop, simulate

pytestmark = pytest.mark.slow

SMALLER = {"coherence": 90, "analysis": 30}


def test_with_no_true_change_it_is_rarely_worse():
    assert simulate(design(**SMALLER), 200, 1, early=True)["worse"] <= 0.05


def test_a_drop_as_large_as_the_tolerance_rarely_passes():
    assert simulate(design(analysis=300), 100, CHURN, drop(0.03), early=True)["pass"] <= 0.05


def test_a_collapse_in_one_family_of_30_clusters_is_worse():
    plan = design(**WITH_A_FAMILY_OF_30)
    assert plan.turns.loc[collapse(None, plan.turns), "cluster_id"].nunique() == 30
    assert simulate(plan, 60, CHURN, collapse, early=False)["worse"] >= 0.95


@pytest.mark.parametrize("sizes", [FULL, {"coherence": 1000}], ids=["four tasks", "one task"])
def test_it_stops_early_on_identical_replies_and_on_a_broken_model(sizes):
    same, broken = (simulate(design(**sizes), 2, 0, harm, early=True) for harm in (None, drop(1)))
    assert (same["pass"], broken["worse"]) == (1, 1)
    assert same["asked"] <= 0.5
    assert broken["asked"] <= 0.1
