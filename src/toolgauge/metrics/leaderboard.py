"""A published benchmark's own figures: its verdict by category, and the averages that a run is enough for."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from toolgauge.core.leaderboard import Average, Leaderboard
from toolgauge.core.records import ALL_FAMILIES, Json
from toolgauge.stats.figure import Figure, rounded
from toolgauge.store.metadata import RunMetadata, SummaryRow


class Standing(Struct, frozen=True, kw_only=True):
    """A run's figures on a published benchmark, for one task in one tool mode.

    Attributes:
        name: The benchmark's name.
        task: The task that runs it.
        tool_mode: How the tools were offered.
        categories: The benchmark's own verdict in each category.
        averages: The benchmark's averages that the run has the categories for.
        not_given: What each of the other averages would need.
        sampled: The categories of which only some cases were scored.
        withheld: The categories that a model passes by never calling, if the run has no other.
        altered: The categories whose data is not that of the published figures.
        judged_differently: The number of turns on which the benchmark's verdict and `success` differ.
        turns: The number of turns that both count.
        unpassable: The number of further turns, which the benchmark's verdict counts and `success` does not.
    """

    name: str
    task: str
    tool_mode: str
    categories: dict[str, Figure]
    averages: dict[str, Figure]
    not_given: dict[str, str]
    sampled: tuple[str, ...]
    withheld: tuple[str, ...]
    altered: tuple[str, ...]
    judged_differently: int
    turns: int
    unpassable: int


def _weighted_mean(weights: Mapping[str, float], categories: Mapping[str, Figure]) -> Figure:
    """Return the weighted mean of some categories, with its confidence interval.

    The categories are independent, so their distances to each end add in squares (Zou and Donner, 2008).
    """
    total_weight = sum(weights.values())
    terms = [(weight / total_weight, categories[name]) for name, weight in weights.items()]
    mean = min(1.0, sum(share * figure.mean for share, figure in terms))
    below = math.hypot(*(share * (figure.mean - figure.low) for share, figure in terms))
    above = math.hypot(*(share * (figure.high - figure.mean) for share, figure in terms))
    turns = sum(figure.n for _, figure in terms)
    return Figure(mean, max(0.0, mean - below), min(1.0, mean + above), turns)


def _missing_for(average: Average, categories: Mapping[str, Figure], withheld: tuple[str, ...]) -> str:
    """Return in words what the run lacks for an average. It is empty if the run lacks nothing."""
    if any(name in withheld for name in average.weights):
        return "a category in which calling is right"
    return average.lacking or ", ".join(name for name in average.weights if name not in categories)


def _repeats(rows: list[SummaryRow]) -> int:
    """Return how often each example was asked, which is the largest k of any pass@k."""
    sizes = [int(row.metric.removeprefix("pass@")) for row in rows if row.metric.startswith("pass@")]
    return max(sizes, default=1)


def _disagreement(board: Leaderboard, rows: list[SummaryRow]) -> Figure | None:
    """Return the share of all turns on which the benchmark's verdict and `success` differ."""
    overall = {row.metric: row for row in rows if row.family == ALL_FAMILIES and row.seed is None}
    return overall[board.disagreement].figure


def _standing(board: Leaderboard, rows: list[SummaryRow]) -> Standing:
    """Return the benchmark's figures, from the summary of one task in one tool mode."""
    repeats = _repeats(rows)
    scored: dict[str, Figure] = {}
    complete = set()  # the categories of which one seed scored every case
    for row in rows:
        if row.metric != board.metric or row.family == ALL_FAMILIES:
            continue
        if row.seed is None and row.figure:
            scored[row.family] = row.figure
        if row.seed is not None and row.n >= repeats * board.sizes[row.family]:
            complete.add(row.family)

    has_only_restraint = set(scored) <= set(board.restraint)
    withheld = tuple(scored) if has_only_restraint else ()
    categories = {name: scored[name] for name in board.categories if name in scored and name not in withheld}

    averages = {}
    not_given = {}
    for average in board.averages:
        missing = _missing_for(average, categories, withheld)
        if missing:
            not_given[average.name] = missing
        else:
            averages[average.name] = _weighted_mean(average.weights, categories)

    disagreement = _disagreement(board, rows)
    turns = disagreement.n if disagreement else 0
    return Standing(
        name=board.name,
        task=rows[0].task,
        tool_mode=rows[0].tool_mode,
        categories=categories,
        averages=averages,
        not_given=not_given,
        sampled=tuple(name for name in categories if name not in complete),
        withheld=withheld,
        altered=board.altered,
        judged_differently=round(disagreement.mean * disagreement.n) if disagreement else 0,
        turns=turns,
        unpassable=sum(figure.n for figure in scored.values()) - turns,
    )


def standings(summary: Iterable[SummaryRow], metadata: RunMetadata) -> list[Standing]:
    """Return the figures of each task that is a published benchmark, in each of its tool modes."""
    rows_by_task_and_mode: dict[tuple[str, str], list[SummaryRow]] = defaultdict(list)
    for row in summary:
        rows_by_task_and_mode[row.task, row.tool_mode].append(row)
    results = []
    for (task, _), rows in rows_by_task_and_mode.items():
        board = metadata.tasks[task].leaderboard
        if board:
            results.append(_standing(board, rows))
    return results


def with_standings(headline: Json, summary: Iterable[SummaryRow], metadata: RunMetadata) -> Json:
    """Add each benchmark's categories and averages to the figures of metrics.json, in place, and return those."""
    for standing in standings(summary, metadata):
        figures = headline[standing.task][standing.tool_mode]
        figures["categories"] = {name: rounded(figure.mean) for name, figure in standing.categories.items()}
        figures["averages"] = {name: rounded(figure.mean) for name, figure in standing.averages.items()}
        if standing.withheld:
            figures.pop(metadata.tasks[standing.task].own_verdict, None)
    return headline
