"""A run's page, with a sample of its transcripts."""

from pathlib import Path

import msgspec

from toolgauge.core.calls import RIGHT_DECISION, VALID_CALLS
from toolgauge.core.records import FAILURE_STEPS
from toolgauge.metrics.score_table import ScoreTable
from toolgauge.report.render.page import write_page
from toolgauge.report.render.tables import has_too_few
from toolgauge.report.render.transcripts import PAGE_CHARACTERS, Transcript, load_transcripts
from toolgauge.report.run.details import run_tables
from toolgauge.report.run.leaderboard import in_brief
from toolgauge.report.run.overview import load_overview
from toolgauge.report.run.summary import summarise_run, summary_table, whole_percent
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES, SWEEP_REPORT

MAX_EPISODES = 600


def sample_transcripts(run: StoredRun) -> tuple[list[Transcript], int]:
    """The sample, and the number of episodes in the run. Each kind of outcome takes a turn, so that rare ones show."""
    outcomes = run.file(OUTCOMES)
    scores, metadata = ScoreTable(outcomes), run.metadata
    disputed = [task.leaderboard.disagreement for task in metadata.tasks.values() if task.leaderboard]
    kinds = {name: scores.labels(name).cat.codes for name in ("failed_at", "status")}
    flags = {
        name: scores.values(name) < 1
        for name in (RIGHT_DECISION, VALID_CALLS, *disputed)
        if name in metadata.metric_names
    }
    turns = scores.keys.assign(**kinds, **flags, repeat=scores.values("repeat"))
    rank = turns.groupby(["scored", "task", "tool_mode", "family", *kinds, *flags], observed=True).cumcount()
    in_turn = turns.loc[rank[rank < 4 * MAX_EPISODES].sort_values(kind="stable").index]
    picked = in_turn.drop_duplicates(["example", "tool_mode", "repeat"]).head(MAX_EPISODES)
    ids = outcomes.table(["example_id"])["example_id"].take(picked.index.to_numpy()).to_pylist()
    chosen = set(zip(ids, picked["tool_mode"], picked["repeat"], strict=True))
    transcripts = load_transcripts(run, set(ids), PAGE_CHARACTERS)
    sample = [each for each in transcripts if (each.example_id, each.tool_mode, each.repeat) in chosen]
    return sample, int((turns["turn"] == 0).sum())


def write_run_page(path: Path, run: StoredRun, job: str | None) -> None:
    """`job` is the run's name in a sweep, whose page then lies two folders up."""
    view = load_overview(run)
    summary, (transcripts, episodes) = summarise_run(run, view), sample_transcripts(run)
    first, others = summary_table(summary, with_baseline=True), run_tables(view)
    write_page(
        path,
        "run",
        title=f"{job} · {view.title}" if job else view.title,
        sweep=job and f"../../{SWEEP_REPORT}",
        summary=summary,
        summary_table=first,
        notes=[*summary.notes, *(in_brief(each, by_category=False) for each in summary.leaderboards)],
        tables=others,
        prompts=view.record.prompt.rendered if view.record and view.record.prompt else {},
        too_few=has_too_few([first, *others]),
        steps=[step for step in FAILURE_STEPS if any(step in each.failed_at for each in summary.tasks)],
        whole_percent=whole_percent,
        episodes=episodes,
        data={"steps": FAILURE_STEPS, "episodes": episodes, "transcripts": msgspec.to_builtins(transcripts)},
    )
