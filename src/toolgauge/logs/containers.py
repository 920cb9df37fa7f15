"""Read the records of a log from whatever holds them: JSON, gzip, CSV, Parquet, or a folder of such files."""

import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from toolgauge.errors import InputError
from toolgauge.io.csv_table import CsvTable
from toolgauge.io.json_records import records_in
from toolgauge.io.text import MAX_BYTES, decoded_chunks, stamp

# Reports something that is left out of the import. It takes a reason, a place and a detail.
Skip = Callable[[str, str, str], None]
# A place, such as "log.jsonl, line 3", and the record that stands there.
PlacedRecord = tuple[str, Any]

_TABLE_SUFFIXES = (".csv", ".tsv")
_LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".log", ".parquet", ".gz", *_TABLE_SUFFIXES)
_KNOWN_COLUMNS = ("messages", "request", "query", "tools")
_UNSUPPORTED_FORMATS = {
    **dict.fromkeys((".yaml", ".yml"), "YAML, such as a cassette of HTTP exchanges"),
    **dict.fromkeys((".pb", ".binpb"), "protobuf, where OTLP's JSON is needed"),
    **dict.fromkeys((".db", ".sqlite", ".sqlite3"), "a database"),
    ".arrow": "Arrow's own format, where Parquet is needed",
}
_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1"
# A crash can end a line inside a character, and that one byte would make all of a UTF-8 log look like a code page.
_HALF_A_CHARACTER = re.compile(rb'(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})(?=\r?\n|\Z|\{")')


def ignore_skip(_reason: str, _place: str, _detail: str) -> None:
    """Report nothing. It is the `Skip` of a pass over a log that another pass reports on."""


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} unpacks to over the limit of {MAX_BYTES >> 20} MiB. Split it, or take a sample.")


def _decompress(path: Path, skip: Skip) -> bytes:
    """Return the content of a gzip file. A file that is cut short is reported, and read as far as it goes."""
    data = bytearray()
    with gzip.open(path) as file:
        try:
            while piece := file.read1():
                data += piece
                if len(data) > MAX_BYTES:
                    raise _too_large(path)
        except EOFError:
            skip("the file is cut short", str(path), "")
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path} is a damaged gzip file ({error}). Compress the log again.") from None
    return bytes(data)


def is_parquet(path: Path) -> bool:
    """Return whether a file starts as Parquet does, whatever its name. Raises InputError if it cannot be read."""
    stamp(path)  # This refuses a file that is missing or too large.
    with path.open("rb") as file:
        return file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC


def parquet_rows(path: Path) -> Iterator[PlacedRecord]:
    """Yield each row of a Parquet file with its place. Raises InputError if the file is damaged or too large."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        unpacked_bytes = sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups))
        if unpacked_bytes > MAX_BYTES:
            raise _too_large(path)
        row_number = 0
        for batch in file.iter_batches(batch_size=256):
            for row in batch.to_pylist():
                row_number += 1
                yield f"{path}, row {row_number}", row
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}).") from None


def _broken_line_reporter(path: Path, skip: Skip) -> Callable[[int, str], None]:
    """Return a function that reports a line of this file as broken, given its number and the problem."""

    def report_broken(line: int, problem: str) -> None:
        skip("the record is broken", f"{path}, line {line}", problem)

    return report_broken


def _csv_rows(chunks: Iterator[str], path: Path, skip: Skip) -> Iterator[PlacedRecord]:
    """Yield each row of a table as a dict of the cells that are not empty."""
    report_broken = _broken_line_reporter(path, skip)
    table = CsvTable(chunks, _KNOWN_COLUMNS)
    columns = [name.casefold() for name in table.header]
    for line, cells in table.rows(report_broken):
        if not any(cells):
            continue
        extra_cells = cells[len(columns) :]
        if len(cells) < len(columns) or any(extra_cells):
            report_broken(line, f"it has {len(cells)} cells, and the header has {len(columns)}")
            continue
        row = {column: cell for column, cell in zip(columns, cells, strict=False) if cell}
        yield f"{path}, line {line}", row


def _json_records(data: bytes, path: Path, skip: Skip) -> Iterator[PlacedRecord]:
    """Return the records of a JSON or JSON Lines file. A broken line is reported and left out."""
    is_utf16 = b"\0" in data[:4]
    if not data.isascii() and not is_utf16:
        data = _HALF_A_CHARACTER.sub(b"", data)
    records = records_in(decoded_chunks(data, path), path, _broken_line_reporter(path, skip))
    return ((f"{path}, line {line}", record) for line, record in records)


def records_of(path: Path, skip: Skip) -> Iterator[PlacedRecord]:
    """Return each record of one file, with its place. Raises InputError for a format that is not supported."""
    if is_parquet(path):
        return parquet_rows(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _UNSUPPORTED_FORMATS:
        raise InputError(
            f"{path} seems to be {_UNSUPPORTED_FORMATS[suffix]}, which is not read. "
            "`toolgauge record` makes a log of any app."
        )
    data = path.read_bytes()
    if data.startswith(_GZIP_MAGIC):
        data = _decompress(path, skip)
    if suffix in _TABLE_SUFFIXES:
        return _csv_rows(decoded_chunks(data, path), path, skip)
    return _json_records(data, path, skip)


def files_in(folder: Path, skip: Skip) -> Iterator[Path]:
    """Yield the log files under a folder, sorted by path. Hidden files are ignored, and other files are reported."""
    for path in sorted(folder.rglob("*")):
        if not path.is_file():
            continue
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if is_hidden:
            continue
        # Any of the suffixes will do, since a rotated log has a name such as log.jsonl.1.
        if any(suffix.lower() in _LOG_SUFFIXES for suffix in path.suffixes):
            yield path
        else:
            skip("the file's name is not that of a log", str(path), "")
