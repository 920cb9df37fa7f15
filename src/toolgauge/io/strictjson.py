"""JSON as the standard has it: no repeated keys, no NaN, and no input that breaks the parser."""

import json
import math
from typing import Any

MAX_DEPTH = 64
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    built = dict(pairs)
    if len(built) < len(pairs):
        raise ValueError("a key is repeated")
    return built


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError("a number is not finite")
    return number


_decoder = json.JSONDecoder(object_pairs_hook=_object, parse_float=_finite, parse_constant=_finite)
_with_nan = json.JSONDecoder(object_pairs_hook=_object)
dumps = json.JSONEncoder(ensure_ascii=False).encode


def too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return True


def _check(value: Any, text: str) -> None:
    if text.count("[") + text.count("{") > MAX_DEPTH and too_deep(value):
        raise ValueError(_TOO_DEEP)
    if "\\u" in text or not text.isascii():
        try:
            dumps(value).encode()
        except UnicodeEncodeError:
            raise ValueError("it holds half of a surrogate pair") from None


def loads(text: str, *, allow_nan: bool = False) -> Any:
    """Parse `text`, or raise ValueError with the reason."""
    try:
        value = (_with_nan if allow_nan else _decoder).decode(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    _check(value, text)
    return value


def load_at(text: str, start: int, *, allow_nan: bool = False) -> tuple[Any, int]:
    """Like `loads`, for the one value that starts at `start`. Returns it, and where it ends."""
    try:
        value, end = (_with_nan if allow_nan else _decoder).raw_decode(text, start)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    _check(value, text[start:end])
    return value, end


def load_object(text: str) -> dict[str, Any] | None:
    try:
        value = loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
