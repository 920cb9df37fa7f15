"""The rule of --max-broken: which turns broke for good, which are unsteady, and whether the unsteady ones show a loss.

A real server's replies vary even at temperature 0, so one wrong reply proves little.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toolgauge.comparison.pairing import Pairs
from toolgauge.core.calls import UNASKED_WRITE
from toolgauge.core.records import ToolMode
from toolgauge.stats.intervals import cluster_sums
from toolgauge.stats.paired import NOISE, sign_test

SAMPLES_TO_CONFIRM = 5  # of a turn that went wrong: the run's own repeats, and rechecks for the rest
# The sign test's levels.
WORSE_AT = 0.025
UNDECIDED_AT = 0.10

Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class Flips:
    """How the turns changed, as --max-broken counts them. Each mask has an entry for every paired turn."""

    broke: Mask  # it was right, or wrote nothing unasked, and now goes wrong every time that it is asked
    unconfirmed: Mask  # it went wrong, and the server failed when it was asked again
    unsteady: Mask  # it did worse, but not every time
    lost: int  # this and the next count clusters, over the turns that did not break
    gained: int

    @property
    def p(self) -> float:
        """How often chance alone would lose at least this many of the clusters that moved."""
        return sign_test(self.lost, self.gained)

    @property
    def show_a_loss(self) -> bool:
        """True if more clusters were lost than chance is likely to explain."""
        return self.p <= UNDECIDED_AT


def _went_wrong(pairs: Pairs) -> tuple[Mask, Mask]:
    """Mark the turns that now fail in every repeat, and those that now write unasked in every repeat."""
    success_before, success_after = pairs.both("success")
    writes_before, writes_after = pairs.both(UNASKED_WRITE)
    return (success_before > 0.5) & (success_after <= 0), (writes_before <= 0.5) & (writes_after >= 1)


def _gains(pairs: Pairs) -> NDArray[np.float64]:
    """Return each turn's change in success. Where there is none, fewer unasked writes are a gain, and more a loss."""
    success_before, success_after = pairs.both("success")
    writes_before, writes_after = pairs.both(UNASKED_WRITE)
    in_success = np.nan_to_num(success_after - success_before)
    in_writes = np.nan_to_num(writes_before - writes_after)
    return np.where(np.abs(in_success) > NOISE, in_success, in_writes)


def flips_of(pairs: Pairs) -> Flips:
    """Sort the turns that did worse into broken, unconfirmed and unsteady ones, by the candidate's rechecks."""
    fails, writes = _went_wrong(pairs)
    broke = fails | writes
    unconfirmed = np.zeros_like(broke)
    suspects = np.flatnonzero(broke)
    for at, key in zip(suspects, pairs.turn_keys(suspects), strict=True):
        if recheck := pairs.b.rechecks.get(key):
            always_fails = fails[at] and recheck.successes == 0
            always_writes = writes[at] and recheck.unasked_writes == recheck.scored
            is_always_wrong = always_fails or always_writes
            broke[at] = is_always_wrong and not recheck.errors
            unconfirmed[at] = is_always_wrong and recheck.errors > 0
    gains = np.where(broke | unconfirmed, 0.0, _gains(pairs))
    moves, _ = cluster_sums(gains, pairs.clusters)
    return Flips(
        broke=broke,
        unconfirmed=unconfirmed,
        unsteady=gains < -NOISE,
        lost=int((moves < -NOISE).sum()),
        gained=int((moves > NOISE).sum()),
    )


def episodes_to_recheck(pairs: Pairs) -> list[tuple[str, ToolMode]]:
    """Return the example and tool mode of each turn that seems broken, and has not been asked again."""
    # A reply that came after a 5xx error may be a second chance, so it is no proof that the turn still works.
    pairs = pairs.with_second_chances_lost()
    suspects = pairs.turn_keys(np.flatnonzero(np.logical_or(*_went_wrong(pairs))))
    return list(dict.fromkeys(key[:2] for key in suspects if key not in pairs.b.rechecks))
