"""Several runs, from the best to the worst."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from toolgauge.comparison.result import ComparedRun, ComparisonResult
from toolgauge.comparison.several import Entry, results_of
from toolgauge.core.metric import amount
from toolgauge.io.console import excerpt, listed
from toolgauge.report.comparison.tables import CHANGE, TERMS, interval_cell, label_of
from toolgauge.report.render.tables import Cell, Table, share_cell

SUCCESS = "success [95% CI]"
_NOT_MEASURED = Cell("not measured")
_STOPPED_EARLY = Cell("stopped early")
_TERMS = TERMS | {
    SUCCESS: "The share of all the run's turns in which no step failed, with its confidence interval.",
    "verdict": "WORSE is a statistically significant drop that could exceed the tolerance, or a broken rule. "
    "PASS rules out an overall drop as large as the tolerance. Anything else is UNDECIDED.",
    "reason": "The main reason for the verdict. A run can gain overall, and be worse in one task or family.",
    "median tokens": "The tokens that the model wrote in the median turn, among the turns that both runs passed.",
    "median seconds": "How long the median turn waited for the server. It depends on the machine and the concurrency.",
}

_Columns = dict[str, list[Cell]]  # by header


@dataclass(frozen=True)
class Ranked:
    """A run with its place among several."""

    rank: int  # runs that tie share one
    run: ComparedRun
    result: ComparisonResult | None  # None for a baseline


def size_text(size: float) -> str:
    """Give a number of bytes in GB, or in MB if it is less than one."""
    return f"{size / 1e9:,.2f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def _standing(run: ComparedRun, result: ComparisonResult | None) -> tuple[bool, float]:
    """Return what a run is ranked by: whether it has all of the baseline's turns, and then its success rate.

    A candidate's rate is the baseline's plus its change on the same turns, so that easier examples earn no place.
    """
    baseline = result.a if result else run
    success = baseline.success.mean if baseline.success else 0
    if result is None:
        return True, round(success, 6)
    return not result.is_partial, round(success + result.success_change, 6)


def ranked(runs: Sequence[ComparedRun], results: Mapping[str, ComparisonResult]) -> list[Ranked]:
    """Sort the runs from the best to the worst. `results` are by the name of the candidate."""
    ordered = sorted(runs, key=lambda run: _standing(run, results.get(run.name)), reverse=True)
    first_places: dict[tuple[bool, float], int] = {}
    ranking = []
    for place, run in enumerate(ordered, start=1):
        result = results.get(run.name)
        rank = first_places.setdefault(_standing(run, result), place)
        ranking.append(Ranked(rank, run, result))
    return ranking


def ranking_of(entries: Sequence[Entry]) -> list[Ranked]:
    """Sort the runs of a comparison from the best to the worst."""
    results = {result.b.name: result for result in results_of(entries)}
    return ranked([entry.run for entry in entries], results)


def _reason(result: ComparisonResult) -> str:
    """Give the ground of a verdict in a few words, since a run can gain overall and still be worse."""
    verdict = result.verdict
    if result.gate == "pass":
        return "better" if result.is_better else "within the limit"
    if result.gate == "worse" and not verdict.harms:
        return "broke a rule"
    if result.gate == "undecided" and verdict.blockers:
        return "not comparable"
    if not result.findings:
        return "too few examples"
    finding = result.findings[0]
    return f"{label_of(finding)} {interval_cell(finding).text}"


def _success_cell(run: ComparedRun) -> Cell:
    if run.stopped_early:
        return _STOPPED_EARLY
    if run.success is None:
        return Cell("no scores")
    return replace(share_cell(run.success), bar=None)


def _results_in(runs: Sequence[Ranked]) -> list[ComparisonResult]:
    return [place.result for place in runs if place.result]


def _main_columns(runs: Sequence[Ranked], links: Mapping[str, str]) -> _Columns:
    """Make the columns of each run's name, success rate, change and verdict."""
    columns = {
        "run": [Cell(place.run.name, link=links.get(place.run.name, "")) for place in runs],
        SUCCESS: [_success_cell(place.run) for place in runs],
    }
    results = _results_in(runs)
    if not results:
        return columns
    baselines = {result.a.name for result in results}
    changes = []
    verdicts = []
    for place in runs:
        if place.result:
            changes.append(interval_cell(place.result.overall))
            verdicts.append(Cell(place.result.gate.upper()))
        else:
            changes.append(Cell("-"))  # the cell beside it says why
            verdicts.append(Cell("baseline" if place.run.name in baselines else "not compared"))
    metric = results[0].overall.metric.name
    change_header = CHANGE if metric == "success" else f"{metric} {CHANGE}"
    return columns | {change_header: changes, "verdict": verdicts}


def _step_cell(run: ComparedRun) -> Cell:
    if run.stopped_early:
        return _STOPPED_EARLY
    return Cell(run.fails_most_at or "no failures")


def _cost_cells(run: ComparedRun) -> dict[str, Cell]:
    """Give those of a run's costs that were measured, by header."""
    costs = {}
    if run.completion_tokens is not None:
        costs["median tokens"] = Cell(f"{run.completion_tokens:,.0f}")
    if run.latency_s is not None:
        costs["median seconds"] = Cell(amount(run.latency_s, "seconds"))
    if run.weights_bytes:
        costs["weights"] = Cell(size_text(run.weights_bytes))
    return costs


def _detail_columns(runs: Sequence[Ranked]) -> _Columns:
    """Make the columns of the commonest failing step, and of each cost that any run has."""
    columns = {"fails most at": [_step_cell(place.run) for place in runs]}
    costs = [_cost_cells(place.run) for place in runs]
    for header in ("median tokens", "median seconds", "weights"):
        if any(header in run_costs for run_costs in costs):
            columns[header] = [run_costs.get(header, _NOT_MEASURED) for run_costs in costs]
    return columns


def _note(runs: Sequence[Ranked]) -> str:
    """Warn if the runs were not all measured on the same turns."""
    results = _results_in(runs)
    sentences = []
    if len(runs) - len(results) > 1:
        sentences.append("Not all of these runs had the same examples, so their order could be chance.")
    partial = [result.b.name for result in results if result.is_partial and not result.b.stopped_early]
    if partial:
        names = excerpt(listed(partial), 200)
        sentences.append(f"Some of the baseline's turns are missing from {names}, so only the change is comparable.")
    elif any(result.has_other_turns and not result.is_partial for result in results):
        sentences.append("The runs differ in their examples, so they are ranked by their change on the shared turns.")
    return " ".join(sentences)


def _table(title: str, columns: _Columns, note: str = "", labels: int = 1) -> Table:
    rows = list(zip(*columns.values(), strict=True))
    return Table(title, tuple(columns), rows, note, labels=labels, terms=_TERMS)


def brief_ranking_table(runs: Sequence[Ranked]) -> Table:
    """Make the ranking for a terminal: each run's success rate, change and verdict."""
    return _table("Runs, best first", _main_columns(runs, {}), _note(runs))


def steps_and_costs_table(runs: Sequence[Ranked]) -> Table:
    """Make a table of the columns that the terminal's ranking has no room for."""
    names = [Cell(place.run.name) for place in runs]
    return _table("Failures and cost", {"run": names} | _detail_columns(runs))


def ranking_table(runs: Sequence[Ranked], links: Mapping[str, str]) -> Table:
    """Make the ranking for a page, with every column. `links` are the addresses of the runs' own pages, by name."""
    columns = {"rank": [Cell(str(place.rank)) for place in runs]} | _main_columns(runs, links)
    if _results_in(runs):
        columns["reason"] = [Cell(_reason(place.result) if place.result else "-") for place in runs]
    return _table("Ranking", columns | _detail_columns(runs), _note(runs), labels=2)
