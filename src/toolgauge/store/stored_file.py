"""Read one stored file, of any released version, or write one in batches. A fault in it is an error that names it."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.io.files import replacing
from toolgauge.store.formats import FORMAT_VERSIONS, SCHEMAS, format_version
from toolgauge.store.metadata import RunMetadata
from toolgauge.store.older import ADDED_COLUMNS

T = TypeVar("T")
_BATCH_ROWS = 4096
_BATCH_BYTES = 32 << 20
_LONGEST_FOR_ARROW = 500_000  # its JSON reader refuses a row of a megabyte
_encoder = msgspec.json.Encoder()


@dataclass(frozen=True)
class StoredFile:
    """One of a run's Parquet or JSON files."""

    path: Path
    label: str  # what messages call it, since a file from git lies in a temporary folder

    @classmethod
    def at(cls, path: Path) -> "StoredFile":
        """Return the file at this path, which messages then call it by."""
        return cls(path, str(path))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise InputError(
                f"{self.label} does not exist. Make it with `dvc repro` or `toolgauge run`, or name another run."
            ) from None
        except InputError:
            raise
        except (pa.ArrowException, OSError, TypeError, ValueError) as error:
            problem = str(error).replace("`", "").replace(str(self.path), self.label)
            raise InputError(f"{self.label} is damaged ({problem}). Restore it, or run again to rebuild it.") from None

    def check_version(self, version: object) -> None:
        """Refuse a file that toolgauge did not write, or that a later release wrote in a newer format."""
        if not isinstance(version, int):
            raise InputError(f"{self.label} was not written by toolgauge. Name a run folder.")
        if version > format_version(self.path):
            raise InputError(
                f"{self.label} has format version {version}, and this toolgauge reads up to "
                f"{format_version(self.path)}. Upgrade toolgauge."
            )

    def json(self, kind: type[T]) -> T:
        """Read a JSON file as a record of this type."""
        with self._reading():
            values = msgspec.json.decode(self.path.read_bytes(), type=Json)
            if self.path.name in FORMAT_VERSIONS:
                self.check_version(values.get("format_version"))
            return msgspec.convert(values, kind)

    @cached_property
    def _parquet(self) -> tuple[pq.ParquetFile, Json]:
        with self._reading():
            file = pq.ParquetFile(self.path, page_checksum_verification=True, pre_buffer=False)
            described = msgspec.json.decode((file.schema_arrow.metadata or {}).get(b"toolgauge", b"{}"), type=Json)
            self.check_version(described.get("format_version"))
            found = {column.name: column.type for column in file.schema_arrow}
            for column in SCHEMAS[self.path.name]:
                if column.name not in found and column.name not in ADDED_COLUMNS.get(self.path.name, ()):
                    raise ValueError(f"it has no column {column.name}")
                if found.get(column.name, column.type) != column.type:
                    raise ValueError(f"its column {column.name} holds {found[column.name]}, not {column.type}")
        return file, described

    @cached_property
    def metadata(self) -> RunMetadata:
        """What a Parquet file says about its run."""
        with self._reading():
            return msgspec.convert(self._parquet[1], RunMetadata)

    @property
    def schema(self) -> pa.Schema:
        """The columns that a Parquet file really has."""
        return self._parquet[0].schema_arrow

    def _completed(self, table: pa.Table, columns: Sequence[str] | None) -> pa.Table:
        """Add the columns that an older file lacks, with their default values."""
        for name, value in ADDED_COLUMNS.get(self.path.name, {}).items():
            if name not in table.schema.names and (columns is None or name in columns):
                typed = pa.scalar(value, SCHEMAS[self.path.name].field(name).type)
                table = table.append_column(name, pa.repeat(typed, len(table)))
        if missing := [name for name in columns or () if name not in table.schema.names]:
            raise ValueError(f"it has no column {missing[0]}")
        return table

    def table(self, columns: Sequence[str] | None = None) -> pa.Table:
        """Read these columns, or all of them."""
        with self._reading():
            return self._completed(self._parquet[0].read(columns, use_threads=False), columns)

    @cached_property
    def content_hash(self) -> str:
        """A short hash of the file's bytes."""
        with self._reading(), self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Read these columns, a batch of rows at a time."""
        file = self._parquet[0]
        with self._reading():
            for group in range(file.num_row_groups):
                yield self._completed(file.read_row_group(group, columns, use_threads=False), columns)

    def rows(self, convert: Callable[[Json], T], keep: Callable[[pa.Table], Any] | None = None) -> Iterator[T]:
        """Yield each row as a record. `keep` gives a batch's mask, so that the other rows are never converted."""
        with self._reading():
            for batch in self.batches():
                mask = keep(batch) if keep else None
                yield from map(convert, (batch if mask is None else batch.filter(mask)).to_pylist())


@contextmanager
def table_writer(path: Path, columns: pa.Schema, metadata: RunMetadata | None) -> Iterator[pq.ParquetWriter]:
    """Yield a Parquet writer. The file replaces any at `path` only if the block ends well."""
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
        lines.append(ord("\n"))
        count += 1
        if count % _BATCH_ROWS == 0 or len(lines) > _BATCH_BYTES:
            flush()

    with table_writer(path, columns, metadata) as writer:
        yield add
        flush()


def write_rows(path: Path, columns: pa.Schema, metadata: RunMetadata | None, rows: Iterable[object]) -> None:
    """Write a Parquet file from dicts or records."""
    with row_writer(path, columns, metadata) as add:
        for row in rows:
            add(row)
