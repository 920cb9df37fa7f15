"""The Parquet and JSON files of a run: their schemas and their format version."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from toolgauge.errors import InputError
from toolgauge.files import replacing
from toolgauge.records import Episode, Example, Json, Turn

# Raise a file's version when an older toolgauge would misread it, and migrate the older form on reading.
FORMAT_VERSIONS = {
    "examples.parquet": 1,
    "episodes.parquet": 1,
    "scores.parquet": 1,
    "outcomes.parquet": 1,
    "metrics.parquet": 1,
    "run.json": 1,
    "sweep.json": 1,
    "sweep.parquet": 1,
}
# Every top-level key of these is a result, so outcomes.parquet holds their versions for them.
PLAIN_FORMAT_VERSIONS = {
    "metrics.json": 1,
    "tool_effects.json": 1,
    "baselines.json": 1,
    "routing_audit.json": 1,
    "success.csv": 1,
}
_BATCH_ROWS = 4096
_encoder = msgspec.json.Encoder()
_decode_turns = msgspec.json.Decoder(tuple[Turn, ...]).decode


def schema(**columns: type) -> pa.Schema:
    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    return pa.schema([(name, types[kind]) for name, kind in columns.items()])


def extend(base: pa.Schema, columns: Mapping[str, type]) -> pa.Schema:
    return pa.schema([*base, *schema(**columns)])


# Values whose shape differs from task to task are stored as JSON text.
EXAMPLE_SCHEMA = schema(
    example_id=str, cluster_id=str, prompt_hash=str, task=str, family=str, seed=int, index=int,
    system=str, turns=str, tools=str, world=str, key=str, needs_tools=bool,
)  # fmt: skip
EPISODE_SCHEMA = schema(
    example_id=str, task=str, tool_mode=str, repeat=int, status=str, turns=str,
    prompt_tokens=int, completion_tokens=int, subject=str,
)  # fmt: skip
SCORE_SCHEMA = schema(
    example_id=str, cluster_id=str, task=str, family=str, seed=int, tool_mode=str, repeat=int, turn=int,
    status=str, success=bool, reward=float, failed_at=str, reason=str, control=bool, prompt_hash=str,
    subject=str,
)  # fmt: skip


def format_version(path: str | Path) -> int:
    return (FORMAT_VERSIONS | PLAIN_FORMAT_VERSIONS)[Path(path).name]


def _check_version(version: object, source: Path) -> None:
    if not isinstance(version, int):
        raise InputError(f"{source} was not written by toolgauge. Point at a run folder.")
    if version > format_version(source):
        raise InputError(
            f"{source} has format version {version}, and this toolgauge reads up to {format_version(source)}. "
            "Upgrade toolgauge."
        )


@contextmanager
def table_writer(path: Path, columns: pa.Schema, about: Json) -> Iterator[pq.ParquetWriter]:
    stamp = {"toolgauge": json.dumps({**about, "format_version": format_version(path)}, sort_keys=True)}
    with (
        replacing(path) as partial,
        pq.ParquetWriter(partial, columns.with_metadata(stamp), compression="zstd", write_page_checksum=True) as writer,
    ):
        yield writer


@contextmanager
def row_writer(path: Path, columns: pa.Schema, about: Json) -> Iterator[Callable[[Json], None]]:
    """Yield a function that adds one row. Rows are written in batches, so memory stays flat."""
    lines = bytearray()
    count = 0

    def flush() -> None:
        # Arrow's JSON reader is quicker than building arrays from Python, and does not import pandas.
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
        parsing = pyarrow.json.ParseOptions(explicit_schema=columns, unexpected_field_behavior="error")
        writer.write_table(pyarrow.json.read_json(pa.BufferReader(bytes(lines)), options, parsing))
        lines.clear()

    def add(row: Json) -> None:
        nonlocal count
        _encoder.encode_into(row, lines, -1)
        lines.append(10)
        count += 1
        if count % _BATCH_ROWS == 0 or len(lines) > 32 << 20:
            flush()

    with table_writer(path, columns, about) as writer:
        yield add
        if lines:
            flush()


def write_rows(path: Path, columns: pa.Schema, about: Json, rows: Iterable[Json]) -> None:
    with row_writer(path, columns, about) as add:
        for row in rows:
            add(row)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise InputError(
            f"{path} does not exist. Make it with `dvc repro` or `toolgauge run`, or name another run folder."
        ) from None
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Run again to rebuild it.") from None


def _about(file: pq.ParquetFile) -> Json:
    about: Json = json.loads((file.schema_arrow.metadata or {}).get(b"toolgauge", "{}"))
    return about


def _open(path: Path, **options: Any) -> pq.ParquetFile:
    with _reading(path):
        file = pq.ParquetFile(path, page_checksum_verification=True, pre_buffer=False, **options)
        _check_version(_about(file).get("format_version"), path)
    return file


def read_about(path: Path) -> Json:
    return _about(_open(path))


def read_schema(path: Path) -> pa.Schema:
    return _open(path).schema_arrow


def read_table(path: Path, columns: Sequence[str] | None = None, **options: Any) -> pa.Table:
    with _reading(path):
        return _open(path, **options).read(columns, use_threads=False)


def read_batches(path: Path, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    file = _open(path)
    with _reading(path):
        for group in range(file.num_row_groups):
            yield file.read_row_group(group, columns, use_threads=False)


def read_rows(path: Path, columns: Sequence[str] | None = None) -> Iterator[Json]:
    for batch in read_batches(path, columns):
        yield from batch.to_pylist()


def read_json(path: Path) -> Json:
    with _reading(path):
        return msgspec.json.decode(path.read_bytes(), type=Json)


def read_plain(path: Path, about: Json) -> Json:
    """A JSON file whose version stands in `about`, the metadata of its run's outcomes.parquet."""
    _check_version(about.get("format_versions", {}).get(path.name, 1), path)
    return read_json(path)


def read_record(path: Path) -> Json:
    """A JSON file that carries a format version."""
    record = read_json(path)
    _check_version(record.get("format_version"), path)
    return record


def _text(value: object) -> str:
    return _encoder.encode(value).decode()


def example_row(example: Example) -> Json:
    row = msgspec.structs.asdict(example)
    return row | {name: _text(row[name]) for name in ("turns", "tools", "world", "key")}


@lru_cache(maxsize=16)
def _tools(text: str) -> tuple[Json, ...]:
    return tuple(msgspec.json.decode(text))


def example_from(row: Json) -> Example:
    decode = msgspec.json.decode
    row.update(
        turns=tuple(decode(row["turns"])),
        tools=_tools(row["tools"]),
        world=decode(row["world"]),
        key=decode(row["key"]),
    )
    return Example(**row)


def read_examples(path: Path) -> Iterator[Example]:
    return map(example_from, read_rows(path))


def episode_row(episode: Episode, subject: str) -> Json:
    steps = [step for turn in episode.turns for step in turn.steps]
    return msgspec.structs.asdict(episode) | {
        "status": episode.status,
        "turns": _text(episode.turns),
        "prompt_tokens": sum(step.prompt_tokens for step in steps),
        "completion_tokens": sum(step.completion_tokens for step in steps),
        "subject": subject,
    }


def episode_from(row: Json) -> Episode:
    return Episode(row["example_id"], row["task"], row["tool_mode"], row["repeat"], _decode_turns(row["turns"]))


def read_transcripts(examples: Path, episodes: Path) -> Iterator[tuple[Example, Episode]]:
    """Each episode with its example. Both files are in the same order, so neither is held in memory."""
    upcoming = read_examples(examples)
    example = None
    for episode in map(episode_from, read_rows(episodes)):
        while example is None or example.example_id != episode.example_id:
            example = next(upcoming, None)
            if example is None:
                raise InputError(f"{episodes} was made from other examples. Run the rollout stage again.")
        yield example, episode
