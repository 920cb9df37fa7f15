"""Choose the transcripts that a large run's page embeds, so that every link on the page finds one."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from urllib.parse import parse_qsl

import pandas as pd

from toolgauge.core.calls import RIGHT_DECISION, UNASKED_WRITE, VALID_CALLS
from toolgauge.core.records import Json
from toolgauge.metrics.score_table import ScoreTable
from toolgauge.report.render.tables import Table
from toolgauge.report.render.transcripts import (
    LABEL_COLUMNS,
    PAGE_CHARACTERS,
    Transcript,
    blamed_labels_of,
    labels_of,
    load_transcripts,
    tags_of,
    verdict_of,
)
from toolgauge.report.run.failures import Failures
from toolgauge.store.reader import StoredRun
from toolgauge.store.run_dir import OUTCOMES

SAMPLE_SIZE = 600  # episodes. A page has more if its links need them
_TURNS_PER_LINK = 3
_SCORE_COLUMNS = ("task", "tool_mode", "family", "status", "success", "control", "failed_at", "reward", *LABEL_COLUMNS)
_EPISODE = ["example", "tool_mode", "repeat"]

Filters = frozenset[tuple[str, str]]  # each a filter's name and its value
EpisodeKey = tuple[str, str, int]  # the example's id, the tool mode and the repeat


def _links_in(tables: Iterable[Table]) -> set[Filters]:
    links = set()
    for table in tables:
        for row in table.rows:
            links |= {frozenset(parse_qsl(cell.link.removeprefix("#"))) for cell in row if cell.link}
    return links


def _filters_that_find(run: StoredRun, score: Json, labels: dict[str, list[str]]) -> Filters:
    """Return every filter that lists this turn, given that it has these labels."""
    filters = [("task", score["task"]), ("mode", score["tool_mode"]), ("family", score["family"])]
    for outcome in (verdict_of(score), *tags_of(score, run.metadata.tasks[score["task"]])):
        filters.append(("outcome", outcome))
    for name, values in labels.items():
        filters += [(name, value) for value in values]
    return frozenset(filters)


def _failures_first(run: StoredRun, scores: dict[int, Json]) -> Iterator[tuple[int, Filters]]:
    """Yield each turn's row with its filters. Failures come first, under the labels that are to blame for them."""
    for row, score in scores.items():
        if not score["success"]:
            yield row, _filters_that_find(run, score, blamed_labels_of(score))
    for row, score in scores.items():
        yield row, _filters_that_find(run, score, labels_of(score))


def _rows_for_links(run: StoredRun, links: set[Filters], turns: pd.DataFrame, kind_columns: list[str]) -> list[int]:
    """Return the rows of a few turns for each link."""
    outcomes = run.file(OUTCOMES)
    table = ScoreTable(outcomes)
    labelled = turns.assign(**{name: table.labels(name).cat.codes for name in LABEL_COLUMNS})
    candidates = labelled.groupby([*kind_columns, *LABEL_COLUMNS], observed=True).head(_TURNS_PER_LINK).index
    metrics = [name for name in kind_columns if name in run.metadata.metric_names]
    scores = outcomes.table([*_SCORE_COLUMNS, *metrics]).take(candidates.to_numpy()).to_pylist()

    chosen = []
    found = Counter[Filters]()
    wanting = set(links)
    for row, filters in _failures_first(run, dict(zip(candidates, scores, strict=True))):
        served = [link for link in wanting if link <= filters]
        if served:
            chosen.append(row)
            found.update(served)
            wanting -= {link for link in served if found[link] == _TURNS_PER_LINK}
    return chosen


def _turns_by_kind(run: StoredRun) -> tuple[pd.DataFrame, list[str]]:
    """Return a row for each turn, and the names of the columns that tell one kind of outcome from another."""
    scores = ScoreTable(run.file(OUTCOMES))
    outcomes = {name: scores.labels(name).cat.codes.to_numpy() for name in ("failed_at", "status")}
    tag_metrics = [RIGHT_DECISION, VALID_CALLS, UNASKED_WRITE]
    for task in run.metadata.tasks.values():
        tag_metrics += task.flags
    for name in tag_metrics:
        if name in run.metadata.metric_names:
            # Any share of valid calls below 1 gives the same tag as 0 does.
            outcomes[name] = pd.factorize(scores.values(name) // 1)[0]
    turns = scores.keys.assign(**outcomes, repeat=scores.values("repeat"))
    return turns, ["scored", "task", "tool_mode", "family", *outcomes]


def _episodes_of(run: StoredRun, turns: pd.DataFrame) -> set[EpisodeKey]:
    ids = run.file(OUTCOMES).table(["example_id"])["example_id"].take(turns.index.to_numpy()).to_pylist()
    return set(zip(ids, turns["tool_mode"], turns["repeat"], strict=True))


def sample_transcripts(
    run: StoredRun, tables: Iterable[Table], failures: Failures, named_ids: Collection[str]
) -> tuple[list[Transcript], int]:
    """Return the transcripts for a run's page, and the number of episodes in the whole run.

    They are the examples in `failures` and `named_ids`, a few for each link in `tables`, and then one of each kind
    of outcome in rotation, so that rare outcomes show.
    """
    turns, kind_columns = _turns_by_kind(run)
    episode_count = int((turns["turn"] == 0).sum())
    linked_rows = []
    if episode_count > SAMPLE_SIZE:
        linked_rows = _rows_for_links(run, _links_in(tables), turns, kind_columns)
    place_in_kind = turns.groupby(kind_columns, observed=True).cumcount()
    rows_in_rotation = place_in_kind.sort_values(kind="stable").index

    size = max(SAMPLE_SIZE, len(turns.loc[linked_rows].drop_duplicates(_EPISODE)))
    in_order = pd.concat([turns.loc[linked_rows], turns.loc[rows_in_rotation]])
    chosen = _episodes_of(run, in_order.drop_duplicates(_EPISODE).head(size))
    for group in failures.causes:
        chosen |= {(turn.example_id, group.tool_mode, turn.repeat) for turn in group.examples}

    transcripts = []
    ids = {example_id for example_id, _, _ in chosen}.union(named_ids)
    for transcript in load_transcripts(run, ids, PAGE_CHARACTERS):
        episode = (transcript.example_id, transcript.tool_mode, transcript.repeat)
        if episode in chosen or transcript.example_id in named_ids:
            transcripts.append(transcript)
    return transcripts, episode_count
