"""The records of a log, whatever holds them: JSON, gzip, CSV, Parquet, or a folder of such files."""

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

Skip = Callable[[str, str, str], None]  # takes a reason, a place and a detail
Placed = tuple[str, Any]

_TABLES = (".csv", ".tsv")
_KNOWN_COLUMNS = ("messages", "request", "query", "tools")
_IN_A_FOLDER = (".json", ".jsonl", ".ndjson", ".log", ".parquet", ".gz", *_TABLES)
_NOT_READ = {
    **dict.fromkeys((".yaml", ".yml"), "YAML, such as a cassette of HTTP exchanges"),
    **dict.fromkeys((".pb", ".binpb"), "protobuf, where OTLP's JSON is needed"),
    **dict.fromkeys((".db", ".sqlite", ".sqlite3"), "a database"),
    ".arrow": "Arrow's own format, where Parquet is needed",
}
# A crash can end a line inside a character, and that one byte would make all of a UTF-8 log look like a code page.
_HALF_A_CHARACTER = re.compile(rb'(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})(?=\r?\n|\Z|\{")')


def _too_large(path: Path) -> InputError:
    return InputError(f"{path} unpacks to over the limit of {MAX_BYTES >> 20} MiB. Split it, or take a sample.")


def _unzipped(path: Path, skip: Skip) -> bytes:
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
    stamp(path)
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def parquet_rows(path: Path) -> Iterator[Placed]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(path)
        if sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups)) > MAX_BYTES:
            raise _too_large(path)
        rows = (row for batch in file.iter_batches(batch_size=256) for row in batch.to_pylist())
        yield from ((f"{path}, row {number}", row) for number, row in enumerate(rows, 1))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file ({error}).") from None


def _csv_rows(chunks: Iterator[str], path: Path, skip: Skip) -> Iterator[Placed]:
    def broken(line: int, problem: str) -> None:
        skip("the record is broken", f"{path}, line {line}", problem)

    table = CsvTable(chunks, _KNOWN_COLUMNS)
    names = [name.casefold() for name in table.header]
    for line, cells in table.rows(broken):
        if not any(cells):
            continue
        if len(cells) < len(names) or any(cells[len(names) :]):
            broken(line, f"it has {len(cells)} cells, and the header has {len(names)}")
        else:
            yield f"{path}, line {line}", {name: cell for name, cell in zip(names, cells, strict=False) if cell}


def records_of(path: Path, skip: Skip) -> Iterator[Placed]:
    """Each record of one file, with its place."""
    if is_parquet(path):
        return parquet_rows(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _NOT_READ:
        raise InputError(
            f"{path} seems to be {_NOT_READ[suffix]}, which is not read. `toolgauge record` makes a log of any app."
        )
    data = path.read_bytes()
    data = _unzipped(path, skip) if data.startswith(b"\x1f\x8b") else data
    if suffix in _TABLES:
        return _csv_rows(decoded_chunks(data, path), path, skip)
    if not data.isascii() and b"\0" not in data[:4]:  # a zero there means UTF-16
        data = _HALF_A_CHARACTER.sub(b"", data)

    def broken(line: int, problem: str) -> None:
        skip("the record is broken", f"{path}, line {line}", problem)

    return ((f"{path}, line {line}", record) for line, record in records_in(decoded_chunks(data, path), path, broken))


def files_in(folder: Path, skip: Skip) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not any(part.startswith(".") for part in path.relative_to(folder).parts):
            if any(suffix.lower() in _IN_A_FOLDER for suffix in path.suffixes):  # log.jsonl.1 has been rotated
                yield path
            else:
                skip("the file's name is not that of a log", str(path), "")
