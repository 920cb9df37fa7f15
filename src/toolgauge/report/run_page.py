"""A run's page."""

from pathlib import Path

import msgspec

from toolgauge.core.records import FAILURE_STEPS
from toolgauge.report.details import run_tables
from toolgauge.report.leaderboard import in_brief
from toolgauge.report.overview import load_overview, title_of
from toolgauge.report.page import write_page
from toolgauge.report.sample import sample_transcripts
from toolgauge.report.summary import summarise_run, summary_table, whole_percent
from toolgauge.report.tables import has_too_few
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import SWEEP_REPORT


def write_run_page(path: Path, run: StoredRun, job: str | None) -> None:
    """`job` is the run's name in a sweep, whose page then lies two folders up."""
    view = load_overview(run)
    summary, (transcripts, episodes) = summarise_run(run, view), sample_transcripts(run)
    first, others = summary_table(summary, with_baseline=True), run_tables(view)
    write_page(
        path,
        "run",
        title=f"{job} · {title_of(run)}" if job else title_of(run),
        sweep=job and f"../../{SWEEP_REPORT}",
        summary=summary,
        summary_table=first,
        notes=[*summary.notes, *(in_brief(each, by_category=False) for each in summary.leaderboards)],
        tables=others,
        too_few=has_too_few([first, *others]),
        steps=[step for step in FAILURE_STEPS if any(step in each.failed_at for each in summary.tasks)],
        whole_percent=whole_percent,
        episodes=episodes,
        data={"steps": FAILURE_STEPS, "episodes": episodes, "transcripts": msgspec.to_builtins(transcripts)},
    )
