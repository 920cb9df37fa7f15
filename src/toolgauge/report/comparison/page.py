"""The page of a comparison, which is also that of a sweep."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

from toolgauge.comparison.result import ComparedRun, Comparison
from toolgauge.report.comparison import words
from toolgauge.report.comparison.plots import change_plot, scatters, turns_address
from toolgauge.report.comparison.ranking import ranked, ranking_table
from toolgauge.report.comparison.tables import INTERVALS, detail_tables
from toolgauge.report.comparison.turns import MAX_TURNS, packed_turns
from toolgauge.report.render.page import write_page
from toolgauge.report.render.tables import Table, has_too_few
from toolgauge.store.reader import StoredRun, find_folder
from toolgauge.store.run_dir import REPORT


def _link(home: Path, run: StoredRun) -> str:
    """Relative, so that it holds when the folders move together. A git revision has no page to link to."""
    own = (find_folder(run.name) / REPORT).resolve()  # runs/latest will lead elsewhere later
    return f"./{quote(os.fsencode(os.path.relpath(own, home.resolve())))}" if own.exists() else ""


def write_comparison_page(
    path: Path,
    home: Path,
    title: str,
    runs: Sequence[ComparedRun],
    results: Sequence[Comparison],
    open_named: Callable[[str], StoredRun],
    tables: Sequence[Table] = (),
) -> None:
    """`home` is the folder in which the page will lie.

    `open_named` takes the name that a run has in `runs` and `results`.
    """
    links = {run.name: _link(home, open_named(run.name)) for run in runs}
    in_order = ranked(runs, {result.b.name: result for result in results})
    ranking = ranking_table(in_order, links)
    parts = [
        {
            "result": result,
            "cause": cause.text,
            "link": cause.now and turns_address(result, cause.part, cause.now),
            "sentences": [*words.reasons(result), *words.summary(result)],
            "notes": words.warnings(result),
            "plot": change_plot(result, cause),
            "tables": detail_tables(result),
        }
        for result, cause in zip(results, map(words.cause, results), strict=True)
    ]
    write_page(
        path,
        "comparison",
        title=title,
        subjects=list(dict.fromkeys(run.subject for run in runs)),
        ranking=ranking,
        ranked=in_order,
        scatters=list(scatters(in_order)),
        parts=parts,
        tables=tables,
        too_few=has_too_few([ranking, *tables]),
        intervals=INTERVALS,
        listed=sum(len(result.moved) for result in results),
        flipped=sum(result.overall.turns_worse + result.overall.turns_better for result in results),
        most_listed=MAX_TURNS,
        data=packed_turns(results, open_named),
    )
