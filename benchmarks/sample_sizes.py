"""Compute how many independent examples a harmless change needs in order to pass."""

from itertools import count

from scipy.stats import binom

from toolgauge.comparison.records import DEFAULT_TOLERANCE
from toolgauge.stats.paired import Moves

_WANTED_CHANCE = 0.9
_NEGLIGIBLE = 1e-4  # the chance in each tail of the number of flips, which is left out


def _passes(examples: int, flips: int, lost: int, tolerance: float) -> bool:
    """Whether the interval of the change rules out the tolerance, when `lost` of the flips go from right to wrong."""
    gained = flips - lost
    moves = Moves(
        pairs=examples,
        clusters=examples,
        rose=gained,
        fell=lost,
        up=gained,
        down=lost,
        squares=flips,
        whole_move=1,
        scale=1,
    )
    lower_end, _ = moves.interval()
    return lower_end > -tolerance


def _chance_of_a_pass(examples: int, flip_rate: float, tolerance: float) -> float:
    """Add up the chances of the outcomes that pass. A flip is as likely to be a loss as a gain."""
    fewest_flips = int(binom.ppf(_NEGLIGIBLE, examples, flip_rate))
    most_flips = int(binom.ppf(1 - _NEGLIGIBLE, examples, flip_rate))
    chance = 0.0
    for flips in range(fewest_flips, most_flips + 1):
        passing_losses = [lost for lost in range(flips + 1) if _passes(examples, flips, lost, tolerance)]
        chance += binom.pmf(flips, examples, flip_rate) * binom.pmf(passing_losses, flips, 0.5).sum()
    return chance


def examples_to_pass(flip_rate: float, tolerance: float) -> int:
    """Return a round number of examples with which nine harmless changes in ten pass."""
    step = 5 if flip_rate < 0.02 else 25
    # The normal approximation asks for over 10 times this ratio, so the search can start at 6 times.
    too_few = 6 * flip_rate / tolerance**2
    start = max(25, step * int(too_few / step))
    return next(size for size in count(start, step) if _chance_of_a_pass(size, flip_rate, tolerance) >= _WANTED_CHANCE)


def main() -> None:
    """Print the manual's table of sample sizes."""
    for tolerance in (DEFAULT_TOLERANCE, 0.05, 0.1):
        sizes = [f"{examples_to_pass(rate, tolerance):,} if {rate:.0%} flip" for rate in (0, 0.02, 0.04, 0.1)]
        print(f"A pass at a tolerance of {tolerance} takes {', '.join(sizes)}", flush=True)
