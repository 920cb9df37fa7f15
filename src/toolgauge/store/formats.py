"""The columns and the format version of each stored file."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

# Raise a file's version when an older toolgauge would misread it, and migrate the older form on reading.
FORMAT_VERSIONS = {
    "examples.parquet": 2,  # 1 had no `parts`, and reads as it is
    "episodes.parquet": 1,
    "rechecks.parquet": 1,
    "scores.parquet": 1,
    "outcomes.parquet": 1,
    "metrics.parquet": 1,
    "timings.parquet": 1,
    "run.json": 1,
    "sweep.json": 1,
    "sweep.parquet": 1,
}
# Every top-level key of these is a result, so outcomes.parquet holds their versions for them.
PLAIN_FORMAT_VERSIONS = {
    "metrics.json": 1,
    "tool_effects.json": 1,
    "baselines.json": 1,
    "breakdowns.json": 1,
    "routing_audit.json": 1,
    "success.csv": 1,
}


def format_version(path: str | Path) -> int:
    """Return the version in which this release writes the file of that name."""
    return (FORMAT_VERSIONS | PLAIN_FORMAT_VERSIONS)[Path(path).name]


def schema(**columns: type) -> pa.Schema:
    """Make a Parquet schema from Python types."""
    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    return pa.schema([(name, types[kind]) for name, kind in columns.items()])


def extend(base: pa.Schema, columns: Mapping[str, type]) -> pa.Schema:
    """Return the schema with more columns at its end."""
    return pa.schema([*base, *schema(**columns)])


def as_outcomes(scores: pa.Schema) -> pa.Schema:
    """Return the columns of scores.parquet that outcomes.parquet keeps. It is meant for git, so long texts stay out."""
    return pa.schema([column for column in scores if column.name not in ("reason", "turn_diagnosis")])


# Values whose shape differs from task to task are stored as JSON text.
EXAMPLE_SCHEMA = schema(
    example_id=str, cluster_id=str, prompt_hash=str, task=str, family=str, seed=int, index=int,
    system=str, turns=str, tools=str, world=str, key=str, needs_tools=bool, history=str, tool_policy=str,
    expected=str, must_pass=bool, resumes=bool, judged=bool, variant_of=str, parts=str, passable=bool, name=str,
)  # fmt: skip
EPISODE_SCHEMA = schema(
    example_id=str, task=str, tool_mode=str, repeat=int, status=str, turns=str,
    prompt_tokens=int, completion_tokens=int, subject=str, openings=str,
)  # fmt: skip
SCORE_SCHEMA = schema(
    example_id=str, cluster_id=str, task=str, family=str, seed=int, tool_mode=str, repeat=int, turn=int,
    status=str, success=bool, reward=float, failed_at=str, reason=str, control=bool, prompt_hash=str,
    subject=str, must_pass=bool, prompt_tokens=int, completion_tokens=int, turn_excerpt=str,
    variant_of=str, turn_labels=str, turn_mistakes=str, turn_right_labels=str, example_name=str,
    turn_causes=str, turn_diagnosis=str, turn_checksum=int,
)  # fmt: skip
TIMING_SCHEMA = schema(
    example_id=str, task=str, tool_mode=str, repeat=int, turn=int,
    latency_s=float, concurrency=int, first_token_s=float, after_5xx=bool,
)  # fmt: skip
SUMMARY_SCHEMA = schema(
    task=str, family=str, tool_mode=str, seed=int, metric=str, mean=float, low=float, high=float,
    n=int, clusters=int, errors=int, control=bool, subject=str,
)  # fmt: skip

SCHEMAS = {
    "examples.parquet": EXAMPLE_SCHEMA,
    "episodes.parquet": EPISODE_SCHEMA,
    "rechecks.parquet": EPISODE_SCHEMA,
    "scores.parquet": SCORE_SCHEMA,
    "outcomes.parquet": as_outcomes(SCORE_SCHEMA),
    "metrics.parquet": SUMMARY_SCHEMA,
    "timings.parquet": TIMING_SCHEMA,
}
