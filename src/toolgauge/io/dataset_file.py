"""Chats as a Parquet file that Hugging Face's `datasets` reads back exactly.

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

_STRING_OR_FLOAT = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|(-?\d+[.e][-+.e\d]+)')
_BATCH = 256


def _spellings(number: str) -> Iterator[str]:
    yield number
    sign, digits, exponent = Decimal(number).as_tuple()
    for zeros in range(19 - len(digits)):
        yield f"{'-' * sign}{''.join(map(str, digits))}{'0' * zeros}e{int(exponent) - zeros}"
    if "e" not in number:
        yield from (number + "0" * zeros for zeros in range(1, 15))


def _respelt(found: re.Match[str]) -> str:
    """`datasets` parses with pandas, which reads 0.3 as 0.30000000000000004, but reads 30e-2 rightly."""
    if not (number := found[1]):
        return found[0]
    return next((each for each in _spellings(number) if ujson_loads(each) == float(number)), number)


def _exact_text(message: object) -> str:
    text = _STRING_OR_FLOAT.sub(_respelt, json.dumps(message))
    if ujson_loads(text) != message:
        raise ValueError("datasets would change it")
    return text


def encode(row: dict[str, Any], columns: Sequence[str]) -> dict[str, Any] | None:
    """The row as it is stored, or None if `datasets` cannot read it exactly, as with an integer beyond 64 bits."""
    try:
        messages = {name: list(map(_exact_text, row[name])) for name in columns}
    except ValueError:
        return None
    return messages | {"tools": json.dumps(row.get("tools", []))}


def write(path: Path, encoded: Iterable[dict[str, Any]], columns: Sequence[str]) -> None:
    """Write rows from `encode`. Each of `columns` is a list of messages."""
    features: dict[str, object] = {name: {"_type": "List", "feature": {"_type": "Json"}} for name in columns}
    features["tools"] = {"_type": "Value", "dtype": "string"}
    fields = [*((name, pa.list_(pa.json_())) for name in columns), ("tools", pa.string())]
    schema = pa.schema(fields, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    rows = iter(encoded)
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        while batch := list(islice(rows, _BATCH)):
            writer.write_table(pa.Table.from_pylist(batch).cast(schema))
