"""Read records from JSON, however people lay it out, without holding the whole file as text."""

import re
from collections.abc import Callable, Iterable, Iterator
from json import JSONDecodeError
from pathlib import Path
from typing import Any

from toolgauge.errors import InputError
from toolgauge.io import strictjson
from toolgauge.io.text import text_chunks

# Between records there may be white space, commas, byte order marks, and the padding that ends some files.
_RECORD_START = re.compile("[^\\s,\ufeff\x1a\0]")
_NEXT_RECORD = re.compile(r"\n(?=[{\[])")
# In such a file, each line is a record that is an array, so the first `[` does not enclose them all.
_ARRAY_PER_LINE = re.compile(r"[^\n]*[^\s,\[] *\n+\[")
_OPENS_AN_ARRAY = re.compile(r'\[\s*(?:[{\["\]]|\Z)')  # and not a log's line such as "[INFO] started"


class _Window:
    """The part of a file that is in memory, with a position in it and that position's line in the file."""

    def __init__(self, chunks: Iterable[str]) -> None:
        self._chunks = iter(chunks)
        self.text = ""
        self.position = 0
        self.line = 1

    def grow(self) -> bool:
        """Drop the text before the position, and read more. Return False at the end of the file.

        The unread text at least doubles, so that a long record is parsed only a few times.
        """
        unread = self.text[self.position :]
        parts = [unread]
        added = 0
        for chunk in self._chunks:
            if not chunk:
                break
            parts.append(chunk)
            added += len(chunk)
            if added > len(unread):
                break
        if not added:
            return False
        self.text = "".join(parts)
        self.position = 0
        return True

    def move_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def seek(self, pattern: re.Pattern[str]) -> bool:
        """Move to the next match of the pattern. Return False if the file has none."""
        while True:
            if match := pattern.search(self.text, self.position):
                self.move_to(match.start())
                return True
            if not self.grow():
                return False

    def take(self, character: str) -> bool:
        """Move past this character if it comes next, and return whether it did."""
        if self.text[self.position] != character:
            return False
        self.position += 1
        return True

    def read_value(self, *, in_a_log: bool) -> Any:
        """Parse the JSON value that comes next, and move past it. Raises ValueError if it is not valid."""
        if in_a_log and self.text[self.position] not in '{["':
            raise ValueError("this is not JSON")
        while True:
            try:
                value, end = strictjson.load_at(self.text, self.position, allow_nan=in_a_log)
            except JSONDecodeError as error:
                # An error on the window's last line may mean only that the value goes on beyond the window.
                is_on_last_line = self.text.find("\n", error.pos) < 0
                if is_on_last_line and self.grow():
                    continue
                raise ValueError(f"this is not valid JSON ({error.msg}, {self._place_of(error)})") from None
            self.move_to(end)
            return value

    def _place_of(self, error: JSONDecodeError) -> str:
        lines_further = self.text.count("\n", self.position, error.pos)
        if lines_further:
            return f"noticed at line {self.line + lines_further}"
        return f"column {error.colno}"


def _enter_array(window: _Window, *, in_a_log: bool) -> bool:
    """If the file is one array of records, move past its opening bracket and return True."""
    if not window.seek(_RECORD_START) or window.text[window.position] != "[":
        return False
    if in_a_log and not _OPENS_AN_ARRAY.match(window.text, window.position):
        return False
    if _ARRAY_PER_LINE.match(window.text, window.position):
        return False
    return window.take("[")


def records_in(
    chunks: Iterable[str], source: object, skip: Callable[[int, str], None] | None = None
) -> Iterator[tuple[int, Any]]:
    """Yield each record's line and value, from JSON Lines, from one array, or from objects spread over lines.

    A broken record raises InputError, which names `source`. With `skip`, the text is read as a log: NaN is a number,
    and a broken record outside an array is skipped, after `skip` has been called with its line and the problem.
    """
    window = _Window(chunks)
    in_a_log = skip is not None
    in_array = _enter_array(window, in_a_log=in_a_log)
    while window.seek(_RECORD_START):
        line = window.line
        if in_array and window.take("]"):
            in_array = False
            continue
        try:
            record = window.read_value(in_a_log=in_a_log)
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
    """Yield the line and value of each record in a file. Raises InputError at a broken one."""
    return records_in(text_chunks(path), path)
