"""Simulate how often the further examples that an undecided result asks for settle it as it says."""

from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks.small_suite import METADATA, scores_of
from toolgauge.comparison.advice import advise
from toolgauge.comparison.pairing import Pairs, pair
from toolgauge.comparison.records import Rule
from toolgauge.comparison.side import side_of
from toolgauge.comparison.verdict import decide

TRIALS = 300
BASELINE_SUCCESS = 0.7


class Setting(NamedTuple):
    """The size of a first comparison, and the true shares of examples that go from right to wrong and back."""

    examples: int
    lost: float
    gained: float


SETTINGS = [
    Setting(50, lost=0, gained=0),
    Setting(50, lost=0.01, gained=0.01),
    Setting(50, lost=0.05, gained=0.05),
    Setting(100, lost=0.02, gained=0.02),
    Setting(100, lost=0.05, gained=0.05),
    Setting(400, lost=0.05, gained=0.05),
    Setting(10, lost=0.4, gained=0),
    Setting(30, lost=0.2, gained=0.02),
    Setting(100, lost=0.1, gained=0.03),
]


def _pairs(draws: np.ndarray, setting: Setting) -> Pairs:
    """Pair two runs, given a uniform number for each example. The lowest are lost, and some high ones gained."""
    baseline_passes = draws < BASELINE_SUCCESS
    candidate_passes = (setting.lost <= draws) & (draws < BASELINE_SUCCESS + setting.gained)
    baseline = side_of("baseline", METADATA, scores_of(baseline_passes), "success")
    candidate = side_of("candidate", METADATA, scores_of(candidate_passes), "success")
    return pair(baseline, candidate, "success")


def simulate(setting: Setting, trials: int) -> tuple[float, float]:
    """Return the share of the advice that led to the right verdict, and the median number of examples advised.

    Advice has a condition, such as "if the change is harmless". A trial counts only if that condition is true.
    """
    rng = np.random.default_rng(0)
    rule = Rule()
    right_verdict = "worse" if setting.lost > setting.gained else "pass"
    was_settled = []
    advised_sizes = []
    for _ in range(trials):
        draws = rng.random(setting.examples)
        pairs = _pairs(draws, setting)
        advice = advise(pairs, rule, decide(pairs, rule))
        promised_verdict = "pass" if advice.worse_on is None else "worse"
        if not advice.more_examples or promised_verdict != right_verdict:
            continue
        all_draws = np.concatenate([draws, rng.random(advice.more_examples)])
        was_settled.append(decide(_pairs(all_draws, setting), rule).result == right_verdict)
        advised_sizes.append(advice.more_examples)
    return sum(was_settled) / len(was_settled), median(advised_sizes)


def main() -> None:
    """Print how often the advice held in each setting."""
    for setting in SETTINGS:
        share_settled, advised_size = simulate(setting, TRIALS)
        print(
            f"{setting.examples} examples, of which {setting.lost:.0%} are lost and {setting.gained:.0%} gained: "
            f"a median of {advised_size:,.0f} more did as promised in {share_settled:.0%} of trials",
            flush=True,
        )
