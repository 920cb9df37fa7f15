"""Read one stored file, of any released version. Whatever is wrong with it is an InputError that names it."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.store.formats import ADDED_COLUMNS, FORMAT_VERSIONS, SCHEMAS, format_version
from toolgauge.store.metadata import RunMetadata

T = TypeVar("T")


@dataclass(frozen=True)
class StoredFile:
    path: Path
    label: str  # what messages call it, since a file from git lies in a temporary folder

    @classmethod
    def at(cls, path: Path) -> "StoredFile":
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
        if not isinstance(version, int):
            raise InputError(f"{self.label} was not written by toolgauge. Name a run folder.")
        if version > format_version(self.path):
            raise InputError(
                f"{self.label} has format version {version}, and this toolgauge reads up to "
                f"{format_version(self.path)}. Upgrade toolgauge."
            )

    def json(self, kind: type[T]) -> T:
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
        with self._reading():
            return msgspec.convert(self._parquet[1], RunMetadata)

    @property
    def schema(self) -> pa.Schema:
        return self._parquet[0].schema_arrow

    def _completed(self, table: pa.Table, columns: Sequence[str] | None) -> pa.Table:
        for name, value in ADDED_COLUMNS.get(self.path.name, {}).items():
            if name not in table.schema.names and (columns is None or name in columns):
                typed = pa.scalar(value, SCHEMAS[self.path.name].field(name).type)
                table = table.append_column(name, pa.repeat(typed, len(table)))
        if missing := [name for name in columns or () if name not in table.schema.names]:
            raise ValueError(f"it has no column {missing[0]}")
        return table

    def table(self, columns: Sequence[str] | None = None) -> pa.Table:
        with self._reading():
            return self._completed(self._parquet[0].read(columns, use_threads=False), columns)

    @cached_property
    def content_hash(self) -> str:
        with self._reading(), self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        file = self._parquet[0]
        with self._reading():
            for group in range(file.num_row_groups):
                yield self._completed(file.read_row_group(group, columns, use_threads=False), columns)

    def rows(self, convert: Callable[[Json], T], keep: Callable[[pa.Table], Any] | None = None) -> Iterator[T]:
        """Each row as a record. `keep` gives a batch's mask, so that the other rows are never converted."""
        with self._reading():
            for batch in self.batches():
                mask = keep(batch) if keep else None
                yield from map(convert, (batch if mask is None else batch.filter(mask)).to_pylist())
