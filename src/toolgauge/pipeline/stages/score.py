"""Score each turn of each episode."""

import zlib
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from toolgauge.core.bound_task import BoundTask, grade
from toolgauge.core.calls import call_metrics
from toolgauge.core.causes import causes_of, tallies_of
from toolgauge.core.records import SCORED, Episode, Example, Json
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


def score_rows(bound: BoundTask, example: Example, episode: Episode, excerpts: ExcerptSampler | None) -> Iterator[Json]:
    """With no `excerpts`, the example's text is private, and stays out of the columns that go into reports/."""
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
            row["turn_checksum"] = zlib.crc32(msgspec.json.encode(turn))
            score = grade(bound, example, turn)
            added = call_metrics(example, turn) if bound.added_metrics else {}
            metrics = score.metrics | {name: added[name] for name in bound.added_metrics}
            if example.judged:
                row.update(success=score.success, reward=float(score.reward), failed_at=score.failed_at)
            counted = score.diagnosis
            if counted and not excerpts:
                counted = tuple(without_free_text(mistake, example) for mistake in counted)
                score = replace(score, mistakes=tallies_of(counted))
            if score.labels or score.mistakes or score.right_labels:
                row.update(turn_labels=strictjson.dumps(score.labels), turn_mistakes=strictjson.dumps(score.mistakes))
            if score.diagnosis and score.failed_at:
                row["turn_causes"] = strictjson.dumps(causes_of(counted, has_called=bool(turn.calls)))
                row["turn_diagnosis"] = msgspec.json.encode(score.diagnosis).decode()
            if score.right_labels:
                row["turn_right_labels"] = strictjson.dumps(score.right_labels)
            row["reason"] = score.reason
            if excerpts:
                row["turn_excerpt"] = excerpts.stored_text(example, turn, score.failed_at, score.reason)
            row.update({name: float(value) for name, value in metrics.items() if value is not None})
            row["prompt_tokens"] = sum(step.prompt_tokens for step in turn.steps) or None
            row["completion_tokens"] = sum(step.completion_tokens for step in turn.steps) or None
        yield row


def _rows(setup: RunSetup, run: StoredRun, subject: str) -> Iterator[Json]:
    excerpts = ExcerptSampler()
    for example, episode in run.transcripts():
        is_private = example.task in setup.private_tasks
        for row in score_rows(setup.tasks[example.task], example, episode, None if is_private else excerpts):
            row["subject"] = subject
            yield row


def describe(bound: BoundTask) -> TaskMetadata:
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
    )


def score(setup: RunSetup, folder: RunDir) -> None:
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
