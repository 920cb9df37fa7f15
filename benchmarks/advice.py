"""How often the further examples that an undecided result asks for do what it says."""

from statistics import median

import numpy as np

from benchmarks.small_suite import METADATA, scores_of
from toolgauge.comparison.advice import advise
from toolgauge.comparison.pairing import Pairs, pair
from toolgauge.comparison.records import Rule
from toolgauge.comparison.side import side_of
from toolgauge.comparison.verdict import decide

TRIALS = 300
# The number of examples, and the shares of them that go from right to wrong and back.
HARMLESS = [(50, 0, 0), (50, 0.01, 0.01), (50, 0.05, 0.05), (100, 0.02, 0.02), (100, 0.05, 0.05), (400, 0.05, 0.05)]
HARMFUL = [(10, 0.4, 0), (30, 0.2, 0.02), (100, 0.1, 0.03)]


def _pairs(draws: np.ndarray, lost: float, gained: float) -> Pairs:
    before, after = draws < 0.7, (lost <= draws) & (draws < 0.7 + gained)
    a, b = (side_of("", METADATA, scores_of(successes), "success") for successes in (before, after))
    return pair(a, b, "success")


def simulate(size: int, lost: float, gained: float, trials: int) -> tuple[float, float]:
    """The share of its promises that were kept, among those whose condition was true, and their median size."""
    rng, rule = np.random.default_rng(0), Rule()
    promised = "worse" if lost > gained else "pass"
    kept, sizes = [], []
    for _ in range(trials):
        draws = rng.random(size)
        pairs = _pairs(draws, lost, gained)
        advice = advise(pairs, rule, decide(pairs, rule))
        if advice.more_examples and (advice.worse_on is not None) == (promised == "worse"):
            larger = _pairs(np.concatenate([draws, rng.random(advice.more_examples)]), lost, gained)
            kept.append(decide(larger, rule).result == promised)
            sizes.append(advice.more_examples)
    return sum(kept) / len(kept), median(sizes)


def main() -> None:
    for size, lost, gained in (*HARMLESS, *HARMFUL):
        kept, more = simulate(size, lost, gained, TRIALS)
        truth = f"{size} examples, of which {lost:.0%} are lost and {gained:.0%} gained"
        print(f"{truth}: a median of {more:,.0f} more did as promised in {kept:.0%} of trials", flush=True)
