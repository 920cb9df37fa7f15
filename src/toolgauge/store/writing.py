"""Write Parquet files in batches, so that memory stays flat."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from toolgauge.io.files import replacing
from toolgauge.store.formats import format_version
from toolgauge.store.metadata import RunMetadata

_BATCH_ROWS = 4096
_LONGEST_FOR_ARROW = 500_000  # its JSON reader refuses a row of a megabyte
_encoder = msgspec.json.Encoder()


@contextmanager
def table_writer(path: Path, columns: pa.Schema, metadata: RunMetadata | None) -> Iterator[pq.ParquetWriter]:
    described = msgspec.to_builtins(metadata or {}) | {"format_version": format_version(path)}
    stamp = {"toolgauge": json.dumps(described, sort_keys=True)}
    with (
        replacing(path) as partial,
        pq.ParquetWriter(partial, columns.with_metadata(stamp), compression="zstd", write_page_checksum=True) as writer,
    ):
        yield writer


@contextmanager
def row_writer(path: Path, columns: pa.Schema, metadata: RunMetadata | None) -> Iterator[Callable[[object], None]]:
    """Yield a function that adds one row, which is a dict or a record."""
    lines = bytearray()
    count = 0

    def flush() -> None:
        # Arrow's JSON reader is quicker than building arrays from Python, and does not import pandas.
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
        parsing = pyarrow.json.ParseOptions(explicit_schema=columns, unexpected_field_behavior="error")
        if lines:
            writer.write_table(pyarrow.json.read_json(pa.BufferReader(bytes(lines)), options, parsing))
        lines.clear()

    def add(row: object) -> None:
        nonlocal count
        line = _encoder.encode(row)
        if len(line) > _LONGEST_FOR_ARROW:
            flush()
            writer.write_table(pa.Table.from_pylist([msgspec.json.decode(line)], columns))
            return
        lines.extend(line)
        lines.append(10)
        count += 1
        if count % _BATCH_ROWS == 0 or len(lines) > 32 << 20:
            flush()

    with table_writer(path, columns, metadata) as writer:
        yield add
        flush()


def write_rows(path: Path, columns: pa.Schema, metadata: RunMetadata | None, rows: Iterable[object]) -> None:
    with row_writer(path, columns, metadata) as add:
        for row in rows:
            add(row)
