"""Each job of a sweep against the first one that has the same examples."""

from collections.abc import Iterable

from toolgauge.metrics.compare import compare
from toolgauge.metrics.comparison import ComparedRun, Comparison
from toolgauge.metrics.gate import Rule
from toolgauge.metrics.pairs import pair
from toolgauge.metrics.side import Side
from toolgauge.metrics.whole_run import whole_run


def compare_jobs(jobs: Iterable[Side]) -> tuple[list[ComparedRun], dict[str, Comparison]]:
    """Every job, and the comparisons by job.

    One that pairs with no earlier baseline, such as another seed's, becomes a baseline itself.
    """
    baselines: list[Side] = []
    runs, results = [], {}
    for job in jobs:
        candidates = (pair(baseline, job, "success") for baseline in baselines)
        if pairs := next((each for each in candidates if not each.turns.empty), None):
            results[job.name] = compare(pairs, Rule())
            runs.append(results[job.name].b)
        else:
            baselines.append(job)
            runs.append(whole_run(job))
    return runs, results
