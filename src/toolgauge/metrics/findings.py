"""What the tests found, with the place and the step that explain it, in figures and in words."""

from collections.abc import Sequence

import numpy as np

from toolgauge.core.amounts import amount
from toolgauge.core.records import FAILURE_STEPS
from toolgauge.metrics.changes import POOLED, Place
from toolgauge.metrics.comparison import Finding
from toolgauge.metrics.harm import Test
from toolgauge.metrics.pairs import BROKEN_CALLS, Pairs
from toolgauge.stats.intervals import Floats, cluster_sums

_MOST_OF_THE_LOSS = 0.75


def mean_at(pairs: Pairs, values: Floats, place: Place) -> float:
    """Over the turns of a place. Over all tasks, each cluster counts once."""
    at = pairs.layout.positions(place)
    totals, sizes = cluster_sums(values[at], pairs.layout.clusters[at])
    return float((totals / sizes).mean() if place == POOLED else totals.sum() / sizes.sum())


def commonest_step(pairs: Pairs, place: Place) -> str | None:
    """Where the turns that broke now fail most often."""
    at = pairs.layout.positions(place)
    broke = at[pairs.column("success_a")[at] > pairs.column("success_b")[at]]
    counts = [pairs.column(f"{step}_b")[broke].sum() for step in FAILURE_STEPS]
    return FAILURE_STEPS[int(np.argmax(counts))] if len(broke) else None


def _about(pairs: Pairs, test: Test) -> Pairs:
    return (pairs.of_calls if test.of_calls else None) or pairs


def finding_of(pairs: Pairs, test: Test) -> Finding:
    pairs = _about(pairs, test)
    before, after = (mean_at(pairs, pairs.column(f"value_{side}"), test.place) for side in "ab")
    return Finding(
        **test.place._asdict(),
        metric=pairs.metric_name,
        a=before,
        b=after,
        step="call" if test.of_calls else commonest_step(pairs, test.place),
        clusters=pairs.layout.count_clusters(test.place),
        p_corrected=test.corrected,
    )


def findings_of(pairs: Pairs, harms: Sequence[Test]) -> list[Finding]:
    """The largest loss first. A row and its families are not both named, and nor are all tasks beside one."""

    def loss(test: Test) -> float:
        return -test.gain * len(_about(pairs, test).layout.positions(test.place))

    chosen: list[Test] = []
    for of_calls in (False, True):
        tests = sorted((test for test in harms if test.of_calls == of_calls), key=loss, reverse=True)
        kept = []
        for row in dict.fromkeys(test.place.row for test in tests if test.place != POOLED):
            whole = [test for test in tests if test.place == row]
            families = [test for test in tests if test.place.family and test.place.row == row]
            one_explains = families and (not whole or loss(families[0]) >= _MOST_OF_THE_LOSS * loss(whole[0]))
            kept += families if one_explains else whole
        chosen += kept or tests
    return [finding_of(pairs, test) for test in chosen]


def in_words(pairs: Pairs, finding: Finding) -> str:
    """Such as "success in lookup_required fell from 100.0% to 0.0%, and turns now fail at the decision step"."""
    of_calls = finding.metric == BROKEN_CALLS
    unit = "share" if of_calls else pairs.metric(Place(finding.task)).unit
    subject = finding.metric + (f" in {finding.family}" if finding.family else "")
    move = f"{'fell' if finding.b < finding.a else 'rose'} from {amount(finding.a, unit)} to {amount(finding.b, unit)}"
    step = f", and turns now fail at the {finding.step} step" if finding.step and not of_calls else ""
    return f"{subject} {move}{step}"
