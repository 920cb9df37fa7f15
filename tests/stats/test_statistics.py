"""Seeded simulations of what the intervals, the test and the power figure promise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from toolgauge.stats.intervals import estimate
from toolgauge.stats.paired import ALPHA, holm, paired_change


def clustered(rng, rate, count, size):
    """Each cluster has a rate of its own, which gives a correlation of 1/3 within it."""
    rates = np.repeat(rng.beta(2 * rate, 2 * (1 - rate), count), size)
    return rates, np.repeat(np.arange(count, dtype=np.int32), size)


def flips(rng, rates):
    return (rng.random(len(rates)) < rates).astype(float)


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.8])
@pytest.mark.parametrize(("count", "size"), [(50, 1), (50, 3), (128, 6)])
def test_intervals_cover(rate, count, size, record_property):
    rng = np.random.default_rng([count, size, int(100 * rate)])
    draws = (clustered(rng, rate, count, size) for _ in range(4000))
    found = [estimate(flips(rng, rates), clusters) for rates, clusters in draws]
    coverage = np.mean([each.low <= rate <= each.high for each in found])
    record_property("coverage", float(coverage))
    assert 0.93 <= coverage <= 0.97


@pytest.mark.parametrize("rare", [0.02, 0.05, 0.1, 0.3])
def test_intervals_cover_a_reward_that_is_nearly_always_the_same(rare):
    rng, clusters = np.random.default_rng(int(100 * rare)), np.arange(24, dtype=np.int32)
    rewards, chances = np.array([0.25, 0.3, 1]), np.array([(1 - rare) / 2] * 2 + [rare])
    found = (estimate(rng.choice(rewards, 24, p=chances), clusters) for _ in range(1000))
    assert np.mean([each.low <= rewards @ chances <= each.high for each in found]) >= 0.93


@given(
    st.lists(st.sampled_from([-1, -0.25, -0.2, 0, 0.2, 0.25, 1]), min_size=1, max_size=14),
    st.sampled_from([1, 2, 8]),
    st.sampled_from([0, 0.1]),
)
def test_an_interval_agrees_with_its_verdict(differences, rows, margin):
    found = paired_change(np.array(differences, dtype=float), np.arange(len(differences), dtype=np.int32), margin)
    corrected = min(1, rows * found.p)
    shown = found.agreeing_with(corrected, margin)
    assert shown.low <= shown.change <= shown.high
    assert (shown.low > margin or shown.high < -margin) == (corrected < ALPHA)
    assert corrected >= ALPHA or shown.detectable(ALPHA / rows, margin) is not None


def test_seven_clusters_that_all_gain_a_little_get_an_interval_above_zero():
    found = paired_change(np.full(7, 0.23), np.arange(7, dtype=np.int32))
    assert found.low < 0 < found.agreeing_with(found.p, 0).low


def test_intervals_are_wilsons_at_zero_and_one_and_count_clusters():
    clusters = np.repeat(np.arange(10, dtype=np.int32), 5)
    wilson = binomtest(0, 10).proportion_ci(method="wilson").high
    zero, one = estimate(np.zeros(50), clusters), estimate(np.ones(50), clusters)
    assert (zero.low, zero.high, one.low, one.high) == pytest.approx((0, wilson, 1 - wilson, 1))
    assert estimate(np.full(50, np.nan), clusters).mean is None


@pytest.mark.parametrize(("count", "size", "cells"), [(6, 1, 1), (30, 3, 1), (128, 3, 1), (128, 3, 8)])
def test_with_no_true_change_a_row_is_rarely_worse(count, size, cells, record_property):
    rng = np.random.default_rng([count, cells])

    def cell():
        (before, clusters), (after, _) = clustered(rng, 0.6, count, size), clustered(rng, 0.6, count, size)
        return paired_change(flips(rng, after) - flips(rng, before), clusters)

    def fires(changes):
        return any(p < ALPHA and each.change < 0 for each, p in zip(changes, holm([c.p for c in changes]), strict=True))

    rate = np.mean([fires([cell() for _ in range(cells)]) for _ in range(2000)])
    record_property("false_alarms", float(rate))
    # One side of a two-sided test at 5%. Six clusters reach it only by all moving one way, which is rare.
    assert (0.01 if count > 6 else 0) <= rate <= (0.033 if count > 6 else 0.002)


@pytest.mark.parametrize("noise", [0.0, 0.1, 0.2])
def test_a_planted_drop_is_caught_as_often_as_the_power_figure_says(noise, record_property):
    rng = np.random.default_rng(int(100 * noise))
    clusters = np.repeat(np.arange(128, dtype=np.int32), 3)

    def trials(drop):
        # The share of pairs that disagree, which is the noise that the figure is given for, stays fixed.
        moving = 2 * noise + 0.1
        chances = [(moving + drop) / 2, 1 - moving, (moving - drop) / 2]
        return [paired_change(rng.choice([-1.0, 0.0, 1.0], 384, p=chances), clusters) for _ in range(2000)]

    def caught(changes):
        return np.mean([each.p < ALPHA and each.change < 0 for each in changes])

    changes = trials(0.1)
    predicted = np.mean([each.power(0.1, ALPHA) for each in changes])
    record_property("caught_and_predicted", (float(caught(changes)), float(predicted)))
    assert caught(changes) == pytest.approx(predicted, abs=0.03)
    if noise:
        detectable = np.median([each.detectable(ALPHA) for each in changes[:100]])
        assert caught(trials(detectable)) == pytest.approx(0.8, abs=0.04)


def test_few_flips_get_mcnemars_exact_p_and_few_clusters_detect_nothing():
    differences = np.array([-1.0] * 8 + [1.0] * 2 + [0.0] * 40)
    assert paired_change(differences, np.arange(50, dtype=np.int32)).p == pytest.approx(binomtest(2, 10).pvalue)
    assert paired_change(differences, np.arange(50, dtype=np.int32) % 4).detectable(ALPHA) is None


def test_a_drop_as_large_as_the_margin_rarely_fires():
    rng, clusters = np.random.default_rng(0), np.arange(384, dtype=np.int32)
    draws = (rng.choice([-1.0, 0.0, 1.0], 384, p=[0.15, 0.75, 0.1]) for _ in range(2000))
    assert np.mean([paired_change(differences, clusters, margin=0.05).p < ALPHA for differences in draws]) <= 0.05


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
