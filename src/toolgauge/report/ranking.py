"""Several runs, from the best to the worst."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from toolgauge.core.amounts import amount
from toolgauge.metrics.comparison import ComparedRun, Comparison
from toolgauge.report.tables import Cell, Table, cells, share_cell, useful_change_cell

_HEADER = ("rank", "run", "success", "paired change", "gate", "fails most at", "tokens", "seconds", "weights")


@dataclass(frozen=True)
class Ranked:
    rank: int  # runs that tie share one
    run: ComparedRun
    result: Comparison | None  # None for a baseline


def size_text(size: float) -> str:
    return f"{size / 1e9:,.2f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def ranked(runs: Sequence[ComparedRun], results: Mapping[str, Comparison]) -> list[Ranked]:
    """`results` are by the name of the later run."""

    def standing(run: ComparedRun) -> float:
        result = results.get(run.name)
        if run.stopped_early and result and result.metric == "success" and result.a.success:
            return round(result.a.success.mean + result.pooled.b - result.pooled.a, 6)  # it met only some examples
        return round(run.success.mean, 6) if run.success else -2.0

    ordered = sorted(runs, key=standing, reverse=True)
    places = {standing(run): place for place, run in reversed(list(enumerate(ordered, 1)))}
    return [Ranked(places[standing(run)], run, results.get(run.name)) for run in ordered]


def _row(each: Ranked, links: Mapping[str, str], baselines: set[str]) -> tuple[Cell, ...]:
    run, result = each.run, each.result
    change, gate = Cell("-"), Cell("baseline" if run.name in baselines else "-")
    if result:
        pooled = result.pooled
        change = useful_change_cell(pooled.b - pooled.a, pooled.low, pooled.high, result.comparisons[0].unit)
        gate = Cell(result.gate, "early" if run.stopped_early else "")
    return cells(
        each.rank,
        Cell(run.name, link=links.get(run.name, "")),
        replace(share_cell(run.success), bar=None),
        change,
        gate,
        run.fails_most_at or "-",
        "-" if run.completion_tokens is None else f"{run.completion_tokens:,.0f}",
        "-" if run.latency_s is None else amount(run.latency_s, "seconds"),
        size_text(run.weights_bytes) if run.weights_bytes else "-",
    )


def ranking_table(runs: Sequence[Ranked], links: Mapping[str, str], columns: int = len(_HEADER)) -> Table:
    baselines = {each.result.a.name for each in runs if each.result}
    note = "Success is over all tasks, with each cluster counted once. Brackets are 95% intervals."
    if sum(each.result is None for each in runs) > 1:
        note += " Not all of these runs had the same examples, so their order may be chance."
    if any(each.run.stopped_early for each in runs):
        note += " Early means that the gate stopped it, so its own figures are of fewer examples."
    rows = [_row(each, links, baselines)[:columns] for each in runs]
    return Table("Ranking", _HEADER[:columns], rows, note, labels=2)
