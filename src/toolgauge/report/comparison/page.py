"""The page of a comparison, which is also that of a sweep."""

import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from toolgauge.comparison.result import ComparisonResult
from toolgauge.comparison.series import series_of
from toolgauge.comparison.several import Entry, results_of
from toolgauge.core.records import Json
from toolgauge.report.comparison import figures, words
from toolgauge.report.comparison.by_part import parts_table
from toolgauge.report.comparison.plots import change_plot
from toolgauge.report.comparison.ranking import ranked, ranking_table
from toolgauge.report.comparison.series_words import choice_sentence, series_sentences
from toolgauge.report.comparison.tables import INTERVALS, detail_tables
from toolgauge.report.comparison.turns import MAX_TURNS, packed_turns, turns_address
from toolgauge.report.render.page import write_page
from toolgauge.report.render.tables import Table
from toolgauge.store.reader import StoredRun, find_folder
from toolgauge.store.run_dir import REPORT


def link_to(run: StoredRun, home: Path) -> str:
    """Return the address of a run's page, relative to the folder `home`. It is empty for a git revision."""
    page = (find_folder(run.name) / REPORT).resolve()  # runs/latest will lead elsewhere later
    if not page.exists():
        return ""
    return f"./{quote(os.fsencode(os.path.relpath(page, home.resolve())))}"


def _section_of(result: ComparisonResult) -> Json:
    cause = words.cause(result)
    plot = change_plot(result, cause)
    return {
        "result": result,
        "cause": cause.text,
        "link": cause.now and turns_address(result, cause.part, cause.now),
        "sentences": [*words.reasons(result), *words.summary(result)],
        "notes": words.warnings(result),
        "plot": plot,
        "figure": figures.change_figure(f"{result.b.name} against {result.a.name}", plot),
        "tables": detail_tables(result),
    }


def write_comparison_page(
    path: Path, home: Path, title: str, entries: Sequence[Entry], job_tables: Sequence[Table] = ()
) -> None:
    """Write the page to `path`. `home` is the folder in which it will lie. Only a sweep has `job_tables`."""
    results = results_of(entries)
    links = {entry.name: link_to(entry.group.runs[0], home) for entry in entries if len(entry.group.runs) == 1}
    in_order = ranked([entry.run for entry in entries], {result.b.name: result for result in results})
    ranking = ranking_table(in_order, links)
    series = series_of(entries)
    # The plot of one comparison has every task already.
    by_task = parts_table(entries, with_families=False) if entries and (job_tables or len(results) > 1) else None
    write_page(
        path,
        "comparison",
        [table for table in (ranking, by_task, *job_tables) if table],
        title=title,
        subjects=list(dict.fromkeys(entry.run.subject for entry in entries)),
        choice=series and choice_sentence(series),
        series_sentences=series_sentences(series) if series else [],
        curves=figures.curves(series) if series else {},
        ranking=ranking,
        ranked=in_order,
        by_task=by_task,
        by_family=by_task and parts_table(entries, with_families=True),
        success_figure=by_task and figures.success_figure(entries),
        cost_figures=list(figures.cost_figures(in_order)),
        is_paired=figures.needs_paired_changes(in_order),
        parts=list(map(_section_of, results)),
        tables=job_tables,
        intervals=INTERVALS,
        listed=sum(len(result.moved) for result in results),
        flipped=sum(result.overall.turns_worse + result.overall.turns_better for result in results),
        most_listed=MAX_TURNS,
        data=packed_turns(results, {entry.name: entry.group for entry in entries}),
    )
