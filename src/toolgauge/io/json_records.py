"""Read records from JSON, however people lay it out, without holding the whole file as text."""

import re
from collections.abc import Callable, Iterable, Iterator
from json import JSONDecodeError
from pathlib import Path
from typing import Any

from toolgauge.errors import InputError
from toolgauge.io import strictjson
from toolgauge.io.text import text_chunks

_RECORD_START = re.compile("[^\\s,\ufeff\x1a\0]")
_NEXT_RECORD = re.compile(r"\n(?=[{\[])")
_ARRAY_PER_LINE = re.compile(r"[^\n]*[^\s,\[] *\n+\[")
_OPENS_AN_ARRAY = re.compile(r'\[\s*(?:[{\["\]]|\Z)')  # and not a log's line such as "[INFO] started"


class _Window:
    """The part of a file that is being read, and the line that `at` is on."""

    def __init__(self, chunks: Iterable[str]) -> None:
        self._chunks = iter(chunks)
        self.text, self.at, self.line = "", 0, 1

    def grow(self) -> bool:
        """It at least doubles, so that a long record is parsed only a few times."""
        parts = [self.text[self.at :]]
        added = 0
        while added <= len(parts[0]) and (chunk := next(self._chunks, "")):
            parts.append(chunk)
            added += len(chunk)
        if added:
            self.text, self.at = "".join(parts), 0
        return bool(added)

    def move_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.at, position)
        self.at = position

    def seek(self, pattern: re.Pattern[str]) -> bool:
        while not (found := pattern.search(self.text, self.at)):
            if not self.grow():
                return False
        self.move_to(found.start())
        return True

    def value(self, *, in_a_log: bool) -> Any:
        if in_a_log and self.text[self.at] not in '{["':
            raise ValueError("this is not JSON")
        while True:
            try:
                value, end = strictjson.load_at(self.text, self.at, allow_nan=in_a_log)
            except JSONDecodeError as error:
                later = self.text.count("\n", self.at, error.pos)
                if self.text.find("\n", error.pos) >= 0 or not self.grow():
                    where = f"noticed at line {self.line + later}" if later else f"column {error.colno}"
                    raise ValueError(f"this is not valid JSON ({error.msg}, {where})") from None
            else:
                self.move_to(end)
                return value


def records_in(
    chunks: Iterable[str], source: object, skip: Callable[[int, str], None] | None = None
) -> Iterator[tuple[int, Any]]:
    """Each record and its line, from JSON Lines, from one array, or from objects spread over lines.

    With `skip`, it is a log: NaN is a number, and a broken record outside an array is reported and passed over.
    """
    window = _Window(chunks)
    in_array = window.seek(_RECORD_START) and window.text[window.at] == "["
    in_array = in_array and (skip is None or bool(_OPENS_AN_ARRAY.match(window.text, window.at)))
    if in_array := in_array and not _ARRAY_PER_LINE.match(window.text, window.at):
        window.at += 1
    while window.seek(_RECORD_START):
        line = window.line
        if in_array and window.text[window.at] == "]":
            window.at, in_array = window.at + 1, False
            continue
        try:
            record = window.value(in_a_log=skip is not None)
        except ValueError as error:
            if skip is None or in_array:
                raise InputError(f"{source}, line {line}: {error}. Fix or remove this record.") from None
            skip(line, str(error))
            if not window.seek(_NEXT_RECORD):
                return
        else:
            yield line, record
    if in_array:
        raise InputError(f"{source}, line {window.line}: this is not valid JSON, as its array never ends. Fix it.")


def json_records(path: Path) -> Iterator[tuple[int, Any]]:
    return records_in(text_chunks(path), path)
