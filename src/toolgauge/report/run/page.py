"""A run's page, with a sample of its transcripts."""

from pathlib import Path

import msgspec

from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.report.causes import FILTER
from toolgauge.report.render.page import write_page
from toolgauge.report.render.transcripts import label_filter
from toolgauge.report.run.details import TOOL, run_tables
from toolgauge.report.run.failures import failures_of, failures_table
from toolgauge.report.run.leaderboard import in_brief
from toolgauge.report.run.notes import examples_in_notes
from toolgauge.report.run.overview import Overview, load_overview
from toolgauge.report.run.sample import sample_transcripts
from toolgauge.report.run.summary import is_of_own_tools, summarise_run
from toolgauge.report.run.summary_tables import family_table, overall_line, summary_table, whole_percent
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import SWEEP_REPORT


def _label_filters(view: Overview) -> list[tuple[str, str]]:
    """Return the name and the caption of the page's filter for each kind of label and of mistake."""
    labels: set[str] = set()
    mistakes: list[str] = []
    for modes in view.breakdowns.values():
        for breakdown in modes.values():
            labels.update(breakdown.success_by)
            mistakes += breakdown.mistakes
    kinds = dict.fromkeys([FILTER, *sorted(labels, reverse=True), *mistakes])
    return [(label_filter(kind), kind.capitalize()) for kind in kinds]


def write_run_page(path: Path, run: StoredRun, job: str | None) -> None:
    """Write a run's page. If the run is part of a sweep, `job` is its name there, and the page links to the sweep."""
    view = load_overview(run)
    summary = summarise_run(run, view)
    failures = failures_of(run)
    by_task = summary_table(summary, is_wide=True)
    by_family = family_table(summary)
    by_cause = failures_table(failures)
    details = run_tables(view)
    by_tool = [table for table in details if table.header[0] == TOOL]
    in_summary = [table for table in (by_family, by_task, *by_tool) if table]
    every_table = [*in_summary, by_cause, *details]
    named_ids = examples_in_notes(view)
    transcripts, episodes = sample_transcripts(run, every_table, failures, named_ids)
    write_page(
        path,
        "run",
        every_table,
        title=f"{job} · {view.title}" if job else view.title,
        sweep=f"../../{SWEEP_REPORT}" if job else None,
        summary=summary,
        overall=overall_line(summary),
        family_table=by_family,
        summary_table=by_task,
        causes=by_cause,
        leads_with_causes=is_of_own_tools(view),
        notes=[*summary.notes, *(in_brief(standing, by_category=False) for standing in summary.leaderboards)],
        named_ids=named_ids,
        by_tool=by_tool,
        tables=[table for table in details if table not in by_tool],
        label_filters=_label_filters(view),
        prompts=view.record.prompt.rendered if view.record and view.record.prompt else {},
        steps=[step for step in FAILURE_STEPS if any(step in task.failed_at for task in summary.tasks)],
        whole_percent=whole_percent,
        episodes=episodes,
        data={"steps": FAILURE_STEPS, "episodes": episodes, "transcripts": msgspec.to_builtins(transcripts)},
    )
