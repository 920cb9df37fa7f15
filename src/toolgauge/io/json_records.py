"""Read records from JSON, however people lay it out."""

import re
from collections.abc import Iterator
from json import JSONDecodeError, JSONDecoder
from typing import Any

from toolgauge.errors import InputError
from toolgauge.io import strictjson

_BETWEEN = re.compile("[\\s,\ufeff\x1a]*")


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
            raise InputError(f"{source}, line {line}: this is not valid JSON ({error.msg}, {where}). Fix it.") from None
        except (ValueError, RecursionError) as error:
            cause = (
                error if isinstance(error, ValueError) else f"it is nested more than {strictjson.MAX_DEPTH} levels deep"
            )
            raise InputError(f"{source}, line {line}: {cause}. Fix or remove this record.") from None
        yield line, record
