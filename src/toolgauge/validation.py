"""Turn plain values into a typed record, with errors in the user's own key names."""

import re
from typing import Any, TypeVar

import msgspec

from toolgauge.errors import InputError, suggest

T = TypeVar("T")
_PLAIN_WORDS = {
    "`array`": "a list",
    "`object`": "a mapping",
    "`str`": "text",
    "Invalid enum value": "unknown value",
}


def _field_type(kind: type, path: list[str]) -> Any:
    found: Any = msgspec.inspect.type_info(kind)
    for name in path:
        found = next((field.type for field in getattr(found, "fields", ()) if field.name == name), None)
    return found


def _choices(found: Any) -> list[str]:
    inner = [*getattr(found, "types", ()), *filter(None, [getattr(found, "item_type", None)])]
    values = [*map(str, getattr(found, "values", ())), *(value for kind in inner for value in _choices(kind))]
    return list(dict.fromkeys(values))


def convert(values: object, kind: type[T], prefix: str = "") -> T:
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
    path = re.findall(r"\.(\w+)", place)
    names = [prefix, *path] if prefix else path
    found = _field_type(kind, path)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        known = [field.name for field in getattr(found, "fields", ())]
        raise InputError(f"Unknown setting {'.'.join([*names, unknown[1]])}. {suggest(unknown[1], known)}")
    for jargon, plain in _PLAIN_WORDS.items():
        problem = problem.replace(jargon, plain)
    choices = f" Choose from: {', '.join(_choices(found))}." if _choices(found) else ""
    problem = problem[0].lower() + problem[1:].replace("`", "").rstrip(".")
    raise InputError(f"{'.'.join(names) or 'Settings'}: {problem}.{choices}")
