"""Write CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence


def _as_text(cell: object) -> object:
    """A spreadsheet would run a text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell


def csv_text(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """None becomes an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_as_text, row) for row in rows)
    return text.getvalue()
