"""Several runs, from the best to the worst."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from toolgauge.comparison.result import ComparedRun, ComparisonResult
from toolgauge.core.metric import amount
from toolgauge.report.comparison.tables import interval_cell, label_of
from toolgauge.report.render.tables import Cell, Table, cells, share_cell

_HEADER = ("rank", "run", "success", "paired change", "gate", "why", "fails most at", "tokens", "seconds", "weights")
COLUMNS_ON_A_SCREEN = 7


@dataclass(frozen=True)
class Ranked:
    rank: int  # runs that tie share one
    run: ComparedRun
    result: ComparisonResult | None  # None for a baseline


def size_text(size: float) -> str:
    return f"{size / 1e9:,.2f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def ranked(runs: Sequence[ComparedRun], results: Mapping[str, ComparisonResult]) -> list[Ranked]:
    """`results` are by the name of the later run."""

    def standing(run: ComparedRun) -> tuple[bool, float]:
        """By the paired change, so that easier examples earn no place, and with the runs that lack some last."""
        result = results.get(run.name)
        start = (result.a if result else run).success
        success = (start.mean if start else 0) + (result.success_change if result else 0)
        return not (result and result.is_partial), round(success, 6)

    ordered = sorted(runs, key=standing, reverse=True)
    places = {standing(run): place for place, run in reversed(list(enumerate(ordered, 1)))}
    return [Ranked(places[standing(run)], run, results.get(run.name)) for run in ordered]


def _why(result: ComparisonResult) -> str:
    """The ground of a result in a few words, since a run can gain overall and still be worse."""
    verdict = result.verdict
    if result.gate == "pass":
        return "better" if result.is_better else "no loss"
    if result.gate == "worse" and not verdict.harms:
        return "broke a rule"
    if result.gate == "undecided" and verdict.blockers:
        return "not comparable"
    if not result.findings:
        return "too few examples"
    finding = result.findings[0]
    return f"{label_of(finding)} {interval_cell(finding).text}"


def _row(each: Ranked, links: Mapping[str, str], baselines: set[str]) -> tuple[Cell, ...]:
    run, result = each.run, each.result
    change, gate = Cell("-"), Cell("baseline" if run.name in baselines else "-")
    if result:
        change = interval_cell(result.overall)
        gate = Cell(result.gate, "early" if run.stopped_early else "partial" if result.is_partial else "")
    return cells(
        each.rank,
        Cell(run.name, link=links.get(run.name, "")),
        replace(share_cell(run.success), bar=None),
        change,
        gate,
        _why(result) if result else "-",
        run.fails_most_at or "-",
        "-" if run.completion_tokens is None else f"{run.completion_tokens:,.0f}",
        "-" if run.latency_s is None else amount(run.latency_s, "seconds"),
        size_text(run.weights_bytes) if run.weights_bytes else "-",
    )


def ranking_table(runs: Sequence[Ranked], links: Mapping[str, str], columns: int = len(_HEADER)) -> Table:
    baselines = {each.result.a.name for each in runs if each.result}
    note = "Success is over all turns. Brackets are 95% intervals."
    results = [each.result for each in runs if each.result]
    if len(runs) - len(results) > 1:
        note += " Not all of these runs had the same examples, so their order may be chance."
    if any(each.b.stopped_early for each in results):
        note += " Early means that the gate stopped it, so it has only a paired change."
    if any(each.is_partial and not each.b.stopped_early for each in results):
        note += " Partial means that it lacks turns of the baseline, so its success is not comparable."
    elif any(each.has_other_turns and not each.is_partial for each in results):
        note += " The runs differ in their examples, so they are ranked by the paired change."
    rows = [_row(each, links, baselines)[:columns] for each in runs]
    return Table("Ranking", _HEADER[:columns], rows, note, labels=2)
