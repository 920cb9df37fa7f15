"""Parse JSON strictly: no repeated keys, no NaN, and no input that would crash the parser or a later writer."""

import json
import math
from typing import Any

MAX_DEPTH = 64
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"


def _object_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is repeated")
    return members


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError("a number is not finite")
    return number


_decoder = json.JSONDecoder(object_pairs_hook=_object_without_repeats, parse_float=_finite, parse_constant=_finite)
_decoder_with_nan = json.JSONDecoder(object_pairs_hook=_object_without_repeats)
dumps = json.JSONEncoder(ensure_ascii=False).encode


def too_deep(value: object) -> bool:
    """Whether lists and objects are nested more than `MAX_DEPTH` levels deep. It uses no recursion."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = []
        for container in containers:
            level.extend(container.values() if isinstance(container, dict) else container)
    return True


def _check(value: Any, text: str) -> None:
    """Refuse a parsed value that is too deep, or cannot be written as UTF-8. Its text rules most values out."""
    may_be_too_deep = text.count("[") + text.count("{") > MAX_DEPTH
    if may_be_too_deep and too_deep(value):
        raise ValueError(_TOO_DEEP)
    may_hold_surrogate = "\\u" in text or not text.isascii()
    if may_hold_surrogate:
        try:
            dumps(value).encode()
        except UnicodeEncodeError:
            raise ValueError("it holds half of a surrogate pair") from None


def loads(text: str, *, allow_nan: bool = False) -> Any:
    """Parse `text`, or raise ValueError with the reason."""
    decoder = _decoder_with_nan if allow_nan else _decoder
    try:
        value = decoder.decode(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    _check(value, text)
    return value


def load_at(text: str, start: int, *, allow_nan: bool = False) -> tuple[Any, int]:
    """Parse the one value that starts at `start`, as `loads` would. Return it and the position of its end."""
    decoder = _decoder_with_nan if allow_nan else _decoder
    try:
        value, end = decoder.raw_decode(text, start)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    _check(value, text[start:end])
    return value, end


def load_object(text: str) -> dict[str, Any] | None:
    """Parse `text` as a JSON object. Return None if it is not valid JSON, or is some other value."""
    try:
        value = loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
