"""The one reader of the tables that users bring as CSV, with any usual delimiter."""

import csv
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from toolgauge.io.text import MAX_BYTES, lines_in

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 50


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def _find_header(lines: list[str], known_columns: Collection[str]) -> _Header:
    """The first of the lines that name the most known columns. If none names any, the first with several cells."""
    candidates = [
        _Header(number, delimiter, [name.strip() for name in cells])
        for number, line in enumerate(lines, 1)
        for delimiter in _DELIMITERS
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    ]

    def likelihood(header: _Header) -> tuple[int, bool, int, int]:
        known = len({name.casefold() for name in header.names}.intersection(known_columns))
        return known, known > 0 or len(header.names) > 1, -header.line, len(header.names)

    return max(candidates, key=likelihood, default=_Header(1, ",", []))


class CsvTable:
    """Its header may stand under a title, and is recognised by `known_columns`, which are in lower case."""

    def __init__(self, chunks: Iterable[str], known_columns: Collection[str]) -> None:
        csv.field_size_limit(MAX_BYTES)
        lines = lines_in(chunks)
        first_lines = [line.lstrip("\ufeff") for line in islice(lines, _HEADER_WITHIN_LINES)]
        self.header_line, self.delimiter, self.header = _find_header(first_lines, known_columns)
        self._body = chain(first_lines[self.header_line :], lines)

    def rows(self, on_broken: Callable[[int, str], None]) -> Iterator[tuple[int, list[str]]]:
        """Each row's line and cells. `on_broken` gets the line and the problem of a row that cannot be parsed."""
        reader = csv.reader(self._body, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        while True:
            line = self.header_line + reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                on_broken(line, f"a quote is misplaced ({error})")
            else:
                yield line, cells
