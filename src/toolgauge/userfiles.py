"""Read the text files that users bring, however their editor saved them."""

import codecs
import re
from collections.abc import Iterator
from json import JSONDecodeError, JSONDecoder
from pathlib import Path
from typing import Any

from toolgauge import strictjson
from toolgauge.errors import InputError

MAX_BYTES = 256 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BETWEEN = re.compile("[\\s,\ufeff\x1a]*")


def stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does. Refuses one that is missing or too large."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path, which is relative to the current folder.")
    stat = path.stat()
    if stat.st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MiB. Split it, or take a sample.")
    return stat.st_ino, stat.st_size, stat.st_ctime_ns


def _encoding(data: bytes) -> str:
    for mark, name in _MARKS:
        if data.startswith(mark):
            return name
    if (data[:1] == b"\0") != (data[1:2] == b"\0"):
        return "utf-16-be" if data[:1] == b"\0" else "utf-16-le"
    # Text in Windows-1252 hardly ever holds a valid UTF-8 sequence by chance.
    return "cp1252" if data.decode(errors="ignore").isascii() else "utf-8-sig"


def read_text(path: Path) -> str:
    stamp(path)
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook or an archive, not text. Unpack it, or export it as UTF-8 text.")
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: these bytes do not fit the file's encoding. Save it as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\x1a\0")


def json_records(text: str, source: object) -> Iterator[tuple[int, Any]]:
    """Each record and its line, from JSON Lines, from one array, or from objects spread over lines."""
    body = text.strip()
    at, end = len(text) - len(text.lstrip()), len(text.rstrip())
    if body.startswith("[") and body.endswith("]") and not re.search(r"\]\n+\[", body):
        at, end = at + 1, end - 1
    find_end = JSONDecoder().raw_decode
    line, counted = 1, 0
    while (gap := _BETWEEN.match(text, at)) and (at := gap.end()) < end:
        line += text.count("\n", counted, at)
        counted = at
        try:
            _, at = find_end(text, at)
            record = strictjson.loads(text[counted:at])
        except JSONDecodeError as error:
            where = f"column {error.colno}" if error.lineno == line else f"noticed at line {error.lineno}"
            raise InputError(
                f"{source}, line {line}: this is not valid JSON ({error.msg}, {where}). Mend it."
            ) from None
        except (ValueError, RecursionError) as error:
            cause = (
                error if isinstance(error, ValueError) else f"it is nested more than {strictjson.MAX_DEPTH} levels deep"
            )
            raise InputError(f"{source}, line {line}: {cause}. Mend or remove this record.") from None
        yield line, record
