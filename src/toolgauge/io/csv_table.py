"""Read a table that a user brings as CSV, with any usual delimiter."""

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
    """Pick the first of the lines that name the most known columns or, if none does, the first with several cells."""
    candidates = []
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True):
                candidates.append(_Header(number, delimiter, [name.strip() for name in cells]))

    def rank(header: _Header) -> tuple[int, bool, int, int]:
        known_count = len({name.casefold() for name in header.names}.intersection(known_columns))
        may_be_header = known_count > 0 or len(header.names) > 1
        # Within one line, the delimiter that gives the most cells wins.
        return known_count, may_be_header, -header.line, len(header.names)

    return max(candidates, key=rank, default=_Header(1, ",", []))


class CsvTable:
    """A CSV file whose header and delimiter have been found, and whose rows can be read once.

    The header may stand under a title. It is recognised by `known_columns`, which must be in lower case.

    Attributes:
        header: The columns' names, as written.
        header_line: The number of the header's line, counting from 1.
        delimiter: The character between cells.
    """

    def __init__(self, chunks: Iterable[str], known_columns: Collection[str]) -> None:
        csv.field_size_limit(MAX_BYTES)
        lines = lines_in(chunks)
        first_lines = [line.lstrip("\ufeff") for line in islice(lines, _HEADER_WITHIN_LINES)]
        self.header_line, self.delimiter, self.header = _find_header(first_lines, known_columns)
        self._body = chain(first_lines[self.header_line :], lines)

    def rows(self, on_broken: Callable[[int, str], None]) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's line number and cells.

        A row that cannot be parsed is skipped, and `on_broken` is called with its line number and the problem.
        """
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
