"""CSV files and SQLite databases as rows, so that two are equal whenever they hold the same data."""

import csv
import hashlib
import io
import math
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

from toolgauge.core.records import Json

SQLITE_HEADER = b"SQLite format 3\0"
SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")
_TABLES = "select name, sql from sqlite_master where type = 'table' and name not like 'sqlite\\_%' escape '\\'"
_DEFINITIONS = "select name, sql from sqlite_master where sql is not null and name != 'sqlite_sequence'"


def csv_table(text: str) -> Json:
    """Parse a CSV file whose first line names the columns. Raises ValueError if a row does not fit them.

    The delimiter is whichever of comma, semicolon and tab the first line has most of.
    """
    text = text.removeprefix("\ufeff")
    first_line, _, _ = text.partition("\n")
    delimiter = max(",;\t", key=first_line.count)
    try:
        columns, *rows = filter(None, csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True))
    except csv.Error as error:
        raise ValueError(error) from None
    if len(set(columns)) < len(columns):
        raise ValueError("two columns have one name")
    return {"columns": delimiter.join(columns), "rows": [dict(zip(columns, row, strict=True)) for row in rows]}


def _as_json(cell: Any) -> Any:
    """Convert a cell to what JSON can hold: a blob to its hash, and an infinite number to a text."""
    if isinstance(cell, bytes):
        return f"blob {hashlib.sha256(cell).hexdigest()[:16]}"
    if isinstance(cell, float) and not math.isfinite(cell):
        return str(cell)
    return cell


def _rows(database: sqlite3.Connection, table: str) -> list[Json]:
    quoted = table.replace('"', '""')
    cursor = database.execute(f'select * from "{quoted}"')
    columns = [column[0] for column in cursor.description]
    return [dict(zip(columns, map(_as_json, row), strict=True)) for row in cursor]


def _tables_to_compare(database: sqlite3.Connection) -> list[str]:
    """List the database's tables, without the internal ones of a full-text index.

    The bytes in those depend on the order of the writes.
    """
    definitions = dict(database.execute(_TABLES))
    internal: set[str] = set()
    for name, sql in definitions.items():
        if " using fts" in sql.lower():
            internal.update(f"{name}_{suffix}" for suffix in ("data", "idx", "docsize", "segdir"))
    return [name for name in definitions if name not in internal]


def sqlite_tables(content: bytes, write_ahead_log: bytes) -> tuple[Json, dict[str, list[Json]]]:
    """A database's definitions by name, and the rows of each table. Raises ValueError if it cannot be read.

    It is read from a copy, since even a reader may take a lock or move the log into the database.
    """
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "db").write_bytes(content)
        Path(folder, "db-wal").write_bytes(write_ahead_log)
        try:
            with closing(sqlite3.connect(Path(folder, "db"))) as database:
                database.text_factory = lambda text: text.decode(errors="backslashreplace")
                rows = {name: _rows(database, name) for name in _tables_to_compare(database)}
                (version,) = database.execute("pragma user_version").fetchone()
                definitions = dict(database.execute(_DEFINITIONS)) | {"pragma user_version": version}
                return definitions, rows
        except sqlite3.Error as error:
            raise ValueError(error) from None
