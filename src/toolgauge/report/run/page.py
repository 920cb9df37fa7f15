"""A run's page, with a sample of its transcripts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import parse_qsl

import msgspec
import pandas as pd

from toolgauge.core.calls import RIGHT_DECISION, UNASKED_WRITE, VALID_CALLS
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.core.records import Json
from toolgauge.metrics.score_table import ScoreTable
from toolgauge.report.causes import FILTER
from toolgauge.report.render.page import write_page
from toolgauge.report.render.tables import Table, has_too_few
from toolgauge.report.render.transcripts import (
    LABEL_COLUMNS,
    PAGE_CHARACTERS,
    Transcript,
    label_filter,
    labels_of,
    load_transcripts,
    tags_of,
    verdict_of,
)
from toolgauge.report.run.details import TOOL, run_tables
from toolgauge.report.run.failures import failures_of, failures_table
from toolgauge.report.run.leaderboard import in_brief
from toolgauge.report.run.overview import Overview, load_overview
from toolgauge.report.run.summary import is_of_own_tools, summarise_run
from toolgauge.report.run.summary_tables import family_table, overall_line, summary_table, whole_percent
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES, SWEEP_REPORT

MAX_EPISODES = 600
_FOR_A_LINK = 3
Link = frozenset[tuple[str, str]]  # its filters


def _links(tables: Iterable[Table]) -> set[Link]:
    addresses = {cell.link for table in tables for row in table.rows for cell in row if cell.link}
    return {frozenset(parse_qsl(each.removeprefix("#"))) for each in addresses}


def _links_to(score: Json, run: StoredRun) -> Iterator[Link]:
    """Each link that a table could have to this turn."""
    outcomes = (verdict_of(score), *tags_of(score, run.metadata.tasks[score["task"]]))
    labels = ((name, value) for name, values in labels_of(score).items() for value in values)
    cell, family = {("task", score["task"]), ("mode", score["tool_mode"])}, ("family", score["family"])
    for own in ({family}, *({each} for each in labels), *({("outcome", each)} for each in outcomes)):
        yield from (frozenset(cell | own), frozenset(cell | own | {family}))


def _behind(links: set[Link], run: StoredRun, turns: pd.DataFrame, kinds: list[str]) -> list[int]:
    """The rows of a few turns behind each link, failures first."""
    outcomes = run.file(OUTCOMES)
    turns = turns.assign(**{name: ScoreTable(outcomes).labels(name).cat.codes for name in LABEL_COLUMNS})
    rows = turns.groupby([*kinds, *LABEL_COLUMNS], observed=True).head(_FOR_A_LINK).index.to_numpy()
    columns = ["task", "tool_mode", "family", "status", "success", "control", "failed_at", "reward", *LABEL_COLUMNS]
    columns += [name for name in kinds if name in run.metadata.metric_names]
    scores, found, chosen = outcomes.table(columns).take(rows).to_pylist(), Counter[Link](), []
    for row, score in sorted(zip(rows, scores, strict=True), key=lambda pair: bool(pair[1]["success"])):
        if short := {each for each in _links_to(score, run) if each in links and found[each] < _FOR_A_LINK}:
            found.update(short)
            chosen.append(row)
    return chosen


def sample_transcripts(run: StoredRun, tables: Iterable[Table]) -> tuple[list[Transcript], int]:
    """The sample, and the number of episodes in the run. Each kind of outcome takes a turn, so that rare ones show."""
    outcomes = run.file(OUTCOMES)
    scores, metadata = ScoreTable(outcomes), run.metadata
    marks = (RIGHT_DECISION, VALID_CALLS, UNASKED_WRITE, *(name for t in metadata.tasks.values() for name in t.flags))
    own = {name: scores.labels(name).cat.codes.to_numpy() for name in ("failed_at", "status")}
    # A null differs from both, and a share of valid calls below 1 is as good as 0.
    own |= {name: pd.factorize(scores.values(name) // 1)[0] for name in marks if name in metadata.metric_names}
    turns = scores.keys.assign(**own, repeat=scores.values("repeat"))
    kinds, episode = ["scored", "task", "tool_mode", "family", *own], ["example", "tool_mode", "repeat"]
    episodes, rank = int((turns["turn"] == 0).sum()), turns.groupby(kinds, observed=True).cumcount()
    first = _behind(_links(tables), run, turns, kinds) if episodes > MAX_EPISODES else []
    in_turn = turns.loc[[*first, *rank[rank < 4 * MAX_EPISODES].sort_values(kind="stable").index]]
    picked = in_turn.drop_duplicates(episode).head(max(MAX_EPISODES, len(first)))
    ids = outcomes.table(["example_id"])["example_id"].take(picked.index.to_numpy()).to_pylist()
    chosen = set(zip(ids, picked["tool_mode"], picked["repeat"], strict=True))
    transcripts = load_transcripts(run, set(ids), PAGE_CHARACTERS)
    return [each for each in transcripts if (each.example_id, each.tool_mode, each.repeat) in chosen], episodes


def _label_filters(view: Overview) -> list[tuple[str, str]]:
    breakdowns = [each for modes in view.breakdowns.values() for each in modes.values()]
    kinds = [*sorted({kind for each in breakdowns for kind in each.success_by}, reverse=True)]
    kinds += [kind for each in breakdowns for kind in each.mistakes]
    return [(label_filter(kind), kind.capitalize()) for kind in dict.fromkeys([FILTER, *kinds])]


def write_run_page(path: Path, run: StoredRun, job: str | None) -> None:
    """`job` is the run's name in a sweep, whose page then lies two folders up."""
    view = load_overview(run)
    summary, others = summarise_run(run, view), run_tables(view)
    first = summary_table(summary, is_wide=True)
    families = family_table(summary)
    causes = failures_table(failures_of(run))
    transcripts, episodes = sample_transcripts(run, filter(None, [families, first, causes, *others]))
    write_page(
        path,
        "run",
        terms=(term for table in others for term in table.terms.items()),
        title=f"{job} · {view.title}" if job else view.title,
        sweep=job and f"../../{SWEEP_REPORT}",
        summary=summary,
        overall=overall_line(summary),
        family_table=families,
        summary_table=first,
        causes=causes,
        leads_with_causes=is_of_own_tools(view),
        notes=[*summary.notes, *(in_brief(each, by_category=False) for each in summary.leaderboards)],
        by_tool=[table for table in others if table.header[0] == TOOL],
        tables=[table for table in others if table.header[0] != TOOL],
        label_filters=_label_filters(view),
        prompts=view.record.prompt.rendered if view.record and view.record.prompt else {},
        too_few=has_too_few([first, *others]),
        steps=[step for step in FAILURE_STEPS if any(step in each.failed_at for each in summary.tasks)],
        whole_percent=whole_percent,
        episodes=episodes,
        data={"steps": FAILURE_STEPS, "episodes": episodes, "transcripts": msgspec.to_builtins(transcripts)},
    )
