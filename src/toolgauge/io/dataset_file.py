"""Write chats as a Parquet file that Hugging Face's `datasets` reads back exactly.

From JSON Lines, `datasets` guesses the types from the first 10 MB, pads objects with nulls and rounds numbers.
Here each message is JSON text, and the file declares it as such.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pandas.io.json import ujson_loads  # type: ignore[attr-defined]

# Only a float is captured. Strings are matched so that the digits inside them are passed over.
_STRING_OR_FLOAT = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|(-?\d+[.e][-+.e\d]+)')
_BATCH_ROWS = 256
_MOST_DIGITS = 18  # of a number written without its decimal point, so that it fits 64 bits
_MOST_TRAILING_ZEROS = 14


def _spellings(number: str) -> Iterator[str]:
    """Yield ways to write one number: `0.3`, then `3e-1`, `30e-2` and so on, then `0.30`, `0.300` and so on."""
    yield number
    parts = Decimal(number).as_tuple()
    sign = "-" if parts.sign else ""
    digits = "".join(map(str, parts.digits))
    for zeros in range(_MOST_DIGITS - len(digits) + 1):
        yield f"{sign}{digits}{'0' * zeros}e{int(parts.exponent) - zeros}"
    if "e" not in number:
        for zeros in range(1, _MOST_TRAILING_ZEROS + 1):
            yield number + "0" * zeros


def _respelt(match: re.Match[str]) -> str:
    """Rewrite a float so that `datasets` reads it exactly, if there is a way. A string stays as it is.

    `datasets` parses with pandas, which reads 0.3 as 0.30000000000000004, but reads 30e-2 as 0.3.
    """
    number = match[1]
    if not number:
        return match[0]
    for spelling in _spellings(number):
        if ujson_loads(spelling) == float(number):
            return spelling
    return number


def _exact_text(message: object) -> str:
    """Return JSON text that `datasets` reads back as this very message, or raise ValueError."""
    text = _STRING_OR_FLOAT.sub(_respelt, json.dumps(message))
    if ujson_loads(text) != message:
        raise ValueError("datasets would change it")
    return text


def encode(row: dict[str, Any], columns: Sequence[str]) -> dict[str, Any] | None:
    """Return the row as it is stored, with each message of these columns as JSON text.

    Returns None if `datasets` could not read it back exactly, as with an integer beyond 64 bits.
    """
    try:
        messages = {name: list(map(_exact_text, row[name])) for name in columns}
    except ValueError:
        return None
    return messages | {"tools": json.dumps(row.get("tools", []))}


def _schema(columns: Sequence[str]) -> pa.Schema:
    """Return the file's schema, with the metadata from which `datasets` learns the columns' types."""
    fields = []
    features: dict[str, object] = {}
    for name in columns:
        fields.append((name, pa.list_(pa.json_())))
        features[name] = {"_type": "List", "feature": {"_type": "Json"}}
    fields.append(("tools", pa.string()))
    features["tools"] = {"_type": "Value", "dtype": "string"}
    return pa.schema(fields, metadata={"huggingface": json.dumps({"info": {"features": features}})})


def write(path: Path, encoded: Iterable[dict[str, Any]], columns: Sequence[str]) -> None:
    """Write rows from `encode`. Each of `columns` is a list of messages."""
    schema = _schema(columns)
    rows = iter(encoded)
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        while batch := list(islice(rows, _BATCH_ROWS)):
            writer.write_table(pa.Table.from_pylist(batch).cast(schema))
