"""Each job of a sweep against the first one that has the same examples."""

from collections.abc import Iterable

from toolgauge.metrics.compare import compare
from toolgauge.metrics.comparison import Comparison
from toolgauge.metrics.gate import Rule
from toolgauge.metrics.pairs import pair
from toolgauge.metrics.side import Side


def compare_jobs(jobs: Iterable[Side]) -> dict[str, Comparison]:
    """By job. One that pairs with no earlier baseline, such as another seed's, becomes a baseline itself."""
    baselines: list[Side] = []
    results = {}
    for job in jobs:
        candidates = (pair(baseline, job, "success") for baseline in baselines)
        if pairs := next((each for each in candidates if not each.turns.empty), None):
            results[job.name] = compare(pairs, Rule())
        else:
            baselines.append(job)
    return results
