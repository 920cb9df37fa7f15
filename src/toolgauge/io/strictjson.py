"""JSON as the standard has it: no repeated keys, no NaN, and no input that breaks the parser."""

import json
import math
from typing import Any

MAX_DEPTH = 64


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


_decode = json.JSONDecoder(object_pairs_hook=_object, parse_float=_finite, parse_constant=_finite).decode
dumps = json.JSONEncoder(ensure_ascii=False).encode


def too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return True


def loads(text: str) -> Any:
    """Parse `text`, or raise ValueError with the reason."""
    try:
        value = _decode(text)
        if text.count("[") + text.count("{") > MAX_DEPTH and too_deep(value):
            raise RecursionError
        if "\\u" in text or not text.isascii():
            dumps(value).encode()
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep") from None
    except UnicodeEncodeError:
        raise ValueError("it holds half of a surrogate pair") from None
    return value


def load_object(text: str) -> dict[str, Any] | None:
    try:
        value = loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
