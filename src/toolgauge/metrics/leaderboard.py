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
    """One task in one tool mode."""

    name: str  # the benchmark's
    task: str
    tool_mode: str
    categories: dict[str, Figure]
    averages: dict[str, Figure]
    not_given: dict[str, str]  # what each of the other averages would need
    sampled: tuple[str, ...]  # the categories of which only some cases were scored
    withheld: tuple[str, ...]  # the categories of restraint, when no calling category stands beside them
    altered: tuple[str, ...]  # the categories whose data is not that of the published figures
    judged_differently: int  # turns on which its verdict and `success` differ
    turns: int
    unpassable: int  # further turns, which its verdict counts and `success` does not


def _weighted(weights: Mapping[str, float], categories: Mapping[str, Figure]) -> Figure:
    """The categories are independent, so their distances to each end add in squares (Zou and Donner, 2008)."""
    parts = [(weight / sum(weights.values()), categories[name]) for name, weight in weights.items()]
    mean = min(1.0, sum(share * each.mean for share, each in parts))
    below = math.hypot(*(share * (each.mean - each.low) for share, each in parts))
    above = math.hypot(*(share * (each.high - each.mean) for share, each in parts))
    return Figure(mean, max(0.0, mean - below), min(1.0, mean + above), sum(each.n for _, each in parts))


def _needs(average: Average, categories: Mapping[str, Figure], withheld: tuple[str, ...]) -> str:
    if not set(withheld).isdisjoint(average.weights):
        return "a category in which calling is right"
    return average.lacking or ", ".join(name for name in average.weights if name not in categories)


def _standing(board: Leaderboard, rows: list[SummaryRow]) -> Standing:
    repeats = max((int(row.metric[5:]) for row in rows if row.metric.startswith("pass@")), default=1)
    verdicts = [row for row in rows if row.metric == board.metric and row.family != ALL_FAMILIES]
    found = {row.family: figure for row in verdicts if row.seed is None and (figure := row.figure)}
    withheld = tuple(found) if set(found) <= set(board.restraint) else ()
    categories = {name: found[name] for name in board.categories if name in found and name not in withheld}
    whole = {row.family for row in verdicts if row.seed is not None and row.n >= repeats * board.sizes[row.family]}
    needs = {average.name: _needs(average, categories, withheld) for average in board.averages}
    differing = next(
        row.figure for row in rows if (row.metric, row.family, row.seed) == (board.disagreement, ALL_FAMILIES, None)
    )
    turns = differing.n if differing else 0
    return Standing(
        name=board.name,
        task=rows[0].task,
        tool_mode=rows[0].tool_mode,
        categories=categories,
        averages={each.name: _weighted(each.weights, categories) for each in board.averages if not needs[each.name]},
        not_given={name: need for name, need in needs.items() if need},
        sampled=tuple(name for name in categories if name not in whole),
        withheld=withheld,
        altered=board.altered,
        judged_differently=round(differing.mean * differing.n) if differing else 0,
        turns=turns,
        unpassable=sum(figure.n for figure in found.values()) - turns,
    )


def standings(summary: Iterable[SummaryRow], metadata: RunMetadata) -> list[Standing]:
    by_cell: dict[tuple[str, str], list[SummaryRow]] = defaultdict(list)
    for row in summary:
        by_cell[row.task, row.tool_mode].append(row)
    return [
        _standing(board, rows) for (task, _), rows in by_cell.items() if (board := metadata.tasks[task].leaderboard)
    ]


def with_standings(headline: Json, summary: Iterable[SummaryRow], metadata: RunMetadata) -> Json:
    """metrics.json, with each benchmark's categories and averages."""
    for each in standings(summary, metadata):
        cell = headline[each.task][each.tool_mode]
        for name, found in (("categories", each.categories), ("averages", each.averages)):
            cell[name] = {key: rounded(figure.mean) for key, figure in found.items()}
        if each.withheld:
            cell.pop(metadata.tasks[each.task].own_verdict, None)
    return headline
