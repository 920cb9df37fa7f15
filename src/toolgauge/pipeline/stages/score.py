"""Score each turn of each episode."""

import zlib
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from toolgauge.core.bound_task import BoundTask, grade
from toolgauge.core.calls import call_metrics
from toolgauge.core.causes import causes_of, tallies_of
from toolgauge.core.records import SCORED, Episode, Example, Json, Score, Turn
from toolgauge.errors import InputError
from toolgauge.io import strictjson
from toolgauge.pipeline.fingerprint import scorer_hash, scorer_version
from toolgauge.pipeline.setup import RunSetup
from toolgauge.pipeline.sharing import without_free_text
from toolgauge.store.excerpts import ExcerptSampler
from toolgauge.store.formats import SCORE_SCHEMA, extend
from toolgauge.store.metadata import TaskMetadata
from toolgauge.store.reader import StoredRun, own_run
from toolgauge.store.rows import transcripts_hash
from toolgauge.store.run_dir import EPISODES, SCORES, RunDir
from toolgauge.store.stored_file import write_rows


def _mistake_columns(score: Score, example: Example, turn: Turn, *, is_private: bool) -> Json:
    """Return the columns with a turn's labels, mistakes and causes. A column that would be empty is left out."""
    mistakes = score.diagnosis
    tallies = score.mistakes
    if mistakes and is_private:
        mistakes = tuple(without_free_text(mistake, example) for mistake in mistakes)
        tallies = tallies_of(mistakes)
    columns = {}
    if score.labels or tallies or score.right_labels:
        columns["turn_labels"] = strictjson.dumps(score.labels)
        columns["turn_mistakes"] = strictjson.dumps(tallies)
    if score.right_labels:
        columns["turn_right_labels"] = strictjson.dumps(score.right_labels)
    if mistakes and score.failed_at:
        columns["turn_causes"] = strictjson.dumps(causes_of(mistakes, has_called=bool(turn.calls)))
        columns["turn_diagnosis"] = msgspec.json.encode(score.diagnosis).decode()
    return columns


def _score_columns(bound: BoundTask, example: Example, turn: Turn, excerpts: ExcerptSampler | None) -> Json:
    """Score a turn that the model answered, and return the columns that only such a turn has."""
    score = grade(bound, example, turn)
    columns = _mistake_columns(score, example, turn, is_private=excerpts is None)
    columns["turn_checksum"] = zlib.crc32(msgspec.json.encode(turn))
    columns["reason"] = score.reason
    if example.judged:
        columns.update(success=score.success, reward=float(score.reward), failed_at=score.failed_at)
    if excerpts:
        columns["turn_excerpt"] = excerpts.stored_text(example, turn, score.failed_at, score.reason)
    of_calls = call_metrics(example, turn) if bound.added_metrics else {}
    metrics = score.metrics | {name: of_calls[name] for name in bound.added_metrics}
    columns.update({name: float(value) for name, value in metrics.items() if value is not None})
    columns["prompt_tokens"] = sum(step.prompt_tokens for step in turn.steps) or None
    columns["completion_tokens"] = sum(step.completion_tokens for step in turn.steps) or None
    return columns


def score_rows(bound: BoundTask, example: Example, episode: Episode, excerpts: ExcerptSampler | None) -> Iterator[Json]:
    """Yield a row for each turn. With no `excerpts`, the text is private, and stays out of reports/."""
    for turn in episode.turns:
        row: Json = {
            "example_id": example.example_id,
            "cluster_id": example.cluster_id,
            "task": example.task,
            "family": example.family,
            "seed": example.seed,
            "tool_mode": episode.tool_mode,
            "repeat": episode.repeat,
            "turn": turn.index,
            "status": turn.status,
            "reason": turn.error,
            "control": example.is_control(episode.tool_mode),
            "prompt_hash": example.prompt_hash,
            "must_pass": example.must_pass,
            "variant_of": example.variant_of,
            "example_name": example.name,
        }
        if turn.status in SCORED:
            row |= _score_columns(bound, example, turn, excerpts)
        yield row


def _rows(setup: RunSetup, run: StoredRun, subject: str) -> Iterator[Json]:
    excerpts = ExcerptSampler()
    for example, episode in run.transcripts():
        is_private = example.task in setup.private_tasks
        for row in score_rows(setup.tasks[example.task], example, episode, None if is_private else excerpts):
            row["subject"] = subject
            yield row


def describe(bound: BoundTask) -> TaskMetadata:
    """Return what a run stores about a task, so that its scores can be reported without importing it."""
    task = bound.task
    return TaskMetadata(
        metrics=(*task.metrics, *bound.added_metrics),
        highlights=task.highlights,
        contrasts=task.contrasts,
        lower_is_better=task.lower_is_better,
        scorer=scorer_hash(bound),
        units=bound.units,
        harness_metrics=task.harness_metrics,
        scorer_version=scorer_version(bound),
        recorded_results=bound.tool_kind.is_per_example,
        leaderboard=bound.leaderboard,
        finite=task.finite,
        available=bound.natural_size if task.finite else None,
    )


def score(setup: RunSetup, folder: RunDir) -> None:
    """Write scores.parquet."""
    run = own_run(folder)
    episodes = run.file(EPISODES)
    described = {
        name: replace(describe(bound), shareable=name not in setup.private_tasks) for name, bound in setup.tasks.items()
    }
    metadata = replace(episodes.metadata, tasks=described, transcripts_hash=transcripts_hash(episodes))
    if taken := set(metadata.metric_names) & set(SCORE_SCHEMA.names):
        raise InputError(f"A task names a metric {min(taken)}, which is a column of every score. Rename it.")
    columns = extend(SCORE_SCHEMA, dict.fromkeys(metadata.metric_names, float))
    write_rows(folder / SCORES, columns, metadata, _rows(setup, run, metadata.subject))
