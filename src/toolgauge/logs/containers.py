"""The records of a log, whatever holds them: JSON, gzip, CSV, Parquet, or a folder of such files."""

import csv
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from toolgauge.errors import InputError
from toolgauge.io.json_records import records_in
from toolgauge.io.text import MAX_BYTES, decoded_chunks, lines_in, stamp

Skip = Callable[[str, str, str], None]  # takes a reason, a place and a detail
Placed = tuple[str, Any]

_TABLES = (".csv", ".tsv")
_TITLE_LINES = 20  # a header may stand under a title, and is known by one of its columns
_HEADER = re.compile(r"""(?:^|[,;\t]) *"?(?:messages|request|query|tools)"? *(?:[,;\t]|\s*$)""", re.IGNORECASE)
_IN_A_FOLDER = (".json", ".jsonl", ".ndjson", ".log", ".parquet", ".gz", *_TABLES)
_NOT_READ = {
    **dict.fromkeys((".yaml", ".yml"), "YAML, such as a cassette of HTTP exchanges"),
    **dict.fromkeys((".pb", ".binpb"), "protobuf, where OTLP's JSON is needed"),
    **dict.fromkeys((".db", ".sqlite", ".sqlite3"), "a database"),
    ".arrow": "Arrow's own format, where Parquet is needed",
}
# A crash can end a line inside a character, and that one byte would make the whole file look like another encoding.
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


def without_nulls(value: Any) -> Any:
    """Arrow gives each object the keys of all the others in its column, as nulls."""
    if isinstance(value, dict):
        return {name: without_nulls(each) for name, each in value.items() if each is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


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
    csv.field_size_limit(MAX_BYTES)
    lines = lines_in(chunks)
    first = [each.lstrip("\ufeff") for each in islice(lines, _TITLE_LINES)] or [""]
    top = next((at for at, line in enumerate(first) if "{" not in line and _HEADER.search(line)), 0)
    reader = csv.reader(chain(first[top:], lines), delimiter=max(",;\t", key=first[top].count), strict=True)
    header: list[str] = []
    while True:
        place = f"{path}, line {top + reader.line_num + 1}"
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            skip("the record is broken", place, f"a quote is misplaced ({error})")
            continue
        if not header:
            header = [name.strip().casefold() for name in row]
        elif any(row[len(header) :]) or (any(row) and len(row) < len(header)):
            skip("the record is broken", place, f"it has {len(row)} cells, and the header has {len(header)}")
        elif any(row):
            yield place, {name: cell for name, cell in zip(header, row, strict=False) if cell}


def records_of(path: Path, skip: Skip) -> Iterator[Placed]:
    """Each record of one file, with its place."""
    if is_parquet(path):
        return ((place, without_nulls(row)) for place, row in parquet_rows(path))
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
