"""Seeded simulations of what the intervals, the test and the power figure promise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import xlogy
from scipy.stats import binomtest, chi2, multinomial

from toolgauge.stats.intervals import estimate
from toolgauge.stats.paired import ALPHA, Moves, mean_exceeds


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


def moves_of(differences, clusters=None):
    differences = np.array(differences, dtype=float)
    clusters = np.arange(len(differences), dtype=np.int32) if clusters is None else clusters
    return Moves.of(np.maximum(-differences, 0), np.maximum(differences, 0), clusters)


def counted(size, gained, lost):
    return moves_of([1] * gained + [-1] * lost + [0] * (size - gained - lost))


def test_independent_pairs_get_tangos_interval_and_mcnemars_test():
    """Against a search for the likeliest chance of a loss under each end, where the product has a closed form."""
    for size, gained, lost in ((21, 1, 7), (100, 0, 0), (100, 0, 12), (500, 9, 14)):
        for end in counted(size, gained, lost).interval():
            falling = np.linspace(max(0, -end), (1 - end) / 2, 200_001)
            chances = np.array([falling + end, falling, 1 - 2 * falling - end]).clip(0)
            likeliest = falling[xlogy([[gained], [lost], [size - gained - lost]], chances).sum(axis=0).argmax()]
            correction = 0.5 * ((gained - lost - size * end) * (gained - lost) > 0)
            score = (abs(gained - lost - size * end) - correction) / np.sqrt(size * (2 * likeliest + end * (1 - end)))
            assert abs(score) == pytest.approx(1.96, abs=1e-3)
    assert counted(50, 2, 8).p() == pytest.approx(chi2.sf(5.5**2 / 10, 1))


@given(
    st.lists(st.sampled_from([-1, -0.25, -0.2, 0, 0.2, 0.25, 1]), min_size=1, max_size=40),
    st.sampled_from([1, 2, 5]),
    st.sampled_from([ALPHA, 0.002]),
    st.sampled_from([0, 0.1]),
)
def test_an_interval_holds_its_change_and_agrees_with_p(differences, size, alpha, margin):
    found = moves_of(differences, np.arange(len(differences), dtype=np.int32) // size)
    low, high = found.interval(alpha)
    assert -1 <= low <= found.change <= high <= 1
    assert (low > margin or high < -margin) == (found.p(margin) < alpha)


def exact_coverage(size, gaining, losing):
    outcomes = [(gained, lost) for gained in range(size + 1) for lost in range(size + 1 - gained)]
    chances = multinomial.pmf(
        [(*each, size - sum(each)) for each in outcomes], size, [gaining, losing, 1 - gaining - losing]
    )
    likely = (
        (counted(size, *each).interval(), chance)
        for each, chance in zip(outcomes, chances, strict=True)
        if chance > 1e-6
    )
    return sum(chance for (low, high), chance in likely if low <= gaining - losing <= high)


@pytest.mark.parametrize("flipping", [0, 0.02, 0.04, 0.3])
@pytest.mark.slow
def test_the_interval_of_a_change_covers_on_100_pairs(flipping, record_property):
    """Without other flips, most of these runs have identical replies. Counts are whole, so coverage oscillates."""
    found = [exact_coverage(100, flipping / 2, flipping / 2 + loss) for loss in np.arange(0, 0.101, 0.005)]
    record_property("mean_and_lowest", (float(np.mean(found)), float(min(found))))
    assert np.mean(found) >= 0.95
    assert min(found) >= 0.94


def test_100_identical_replies_leave_room_for_any_loss_that_would_often_hide():
    low, high = counted(100, 0, 0).interval()
    assert low == pytest.approx(-high)
    assert (1 + low) ** 100 <= 0.025


def _flipping(chance, together):
    def draw(rng, clusters):
        luck = np.where(together(clusters), rng.random(len(clusters))[clusters], rng.random(len(clusters)))
        return (luck < chance + 0.02).astype(float), (luck > 0.98).astype(float)

    return draw, -chance


def _tokens(growth):
    def draw(rng, clusters):
        lengths = rng.lognormal(3, 0.8, len(clusters))[clusters]
        return lengths, lengths * growth * rng.gamma(8, 1 / 8, len(clusters))

    return draw, (growth - 1) * np.exp(3 + 0.8**2 / 2)


def _rewards(rng, clusters):
    return np.full(len(clusters), 0.9), rng.choice([1, 0.85, 0], len(clusters), p=[0.3, 0.65, 0.05])


KINDS = {
    "turns flip alone": _flipping(0.03, lambda clusters: False),
    "clusters flip wholly": _flipping(0.03, lambda clusters: True),
    "some clusters flip wholly": _flipping(0.1, lambda clusters: clusters % 3 == 0),
    "rewards": (_rewards, 0.3 + 0.65 * 0.85 - 0.9),
    "tokens stay": _tokens(1),
    "tokens grow a little": _tokens(1.1),
    "tokens grow tenfold": _tokens(10),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("count", "most"), [(40, 15), (200, 5)])
def test_the_interval_of_a_change_covers_for_clusters_rewards_and_tokens(kind, count, most, record_property):
    rng, (draw, truth) = np.random.default_rng(count), KINDS[kind]
    clusters = np.repeat(np.arange(count, dtype=np.int32), rng.integers(1, most + 1, count))
    found = [Moves.of(*draw(rng, clusters), clusters, are_shares="tokens" not in kind).interval() for _ in range(1000)]
    record_property("coverage", coverage := float(np.mean([low <= truth <= high for low, high in found])))
    assert coverage >= 0.94


def test_a_few_small_flips_do_not_rule_out_that_a_large_cluster_flips_wholly():
    clusters = np.repeat(np.arange(50, dtype=np.int32), 15)
    one_gain, twenty_losses = (np.where(np.arange(750) % every == 0, way, 0) for every, way in ((750, 1), (38, -1)))
    assert moves_of(one_gain, clusters).interval()[0] < -0.05
    assert moves_of(twenty_losses, clusters).interval(0.001)[1] < 0


def test_intervals_are_wilsons_at_zero_and_one_and_count_clusters():
    clusters = np.repeat(np.arange(10, dtype=np.int32), 5)
    wilson = binomtest(0, 10).proportion_ci(method="wilson").high
    zero, one = estimate(np.zeros(50), clusters), estimate(np.ones(50), clusters)
    assert (zero.low, zero.high, one.low, one.high) == pytest.approx((0, wilson, 1 - wilson, 1))
    assert estimate(np.full(50, np.nan), clusters) is None


@pytest.mark.parametrize("noise", [0.0, 0.05, 0.2])
def test_a_drop_of_the_detectable_size_is_shown_four_times_in_five(noise):
    rng, clusters = np.random.default_rng(int(100 * noise)), np.repeat(np.arange(128, dtype=np.int32), 3)

    def trials(drop, count):
        moving = 2 * noise + 0.1  # the figure is for the share of pairs that disagree, so that stays fixed
        chances = [(moving + drop) / 2, 1 - moving, (moving - drop) / 2]
        return [moves_of(rng.choice([-1, 0, 1], 384, p=chances), clusters) for _ in range(count)]

    size = np.median([each.detectable() for each in trials(0, 50)])
    assert np.mean([each.p() < ALPHA for each in trials(size, 1000)]) == pytest.approx(0.8, abs=0.06)
    assert counted(3, 0, 3).detectable() is None


def test_the_bet_rarely_wins_at_the_limit_however_often_one_looks():
    rng = np.random.default_rng(0)

    def ever_wins(mean):
        values = rng.choice([1.0, 0.0, -1.0], 400, p=[0.1 + mean, 0.8 - mean, 0.1])
        return any(mean_exceeds(values[:seen], 0.03, ALPHA) for seen in range(5, 401, 5))

    assert np.mean([ever_wins(0.03) for _ in range(300)]) <= ALPHA
    assert np.mean([ever_wins(0.2) for _ in range(50)]) >= 0.95
