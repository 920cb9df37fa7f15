"""Turn plain values into a typed record, with errors in the user's own key names."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from toolgauge.errors import InputError, suggest

T = TypeVar("T")
# YAML 1.2 reads these as text. People write them for a switch, and YAML 1.1 read them so.
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_PLAIN_WORDS = {
    "`array`": "a list",
    "`object`": "a mapping",
    "`str`": "text",
    "Invalid enum value": "unknown value",
}


class ConversionError(InputError):
    def __init__(self, message: str, place: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.place = place


def _inner_types(found: Any) -> list[Any]:
    """Those of a union, or that of a list's items."""
    return [*getattr(found, "types", ()), *filter(None, [getattr(found, "item_type", None)])]


def _fields(found: Any) -> Any:
    return getattr(found, "fields", ()) or [field for kind in _inner_types(found) for field in _fields(kind)]


def _field_type(kind: type, path: list[str]) -> Any:
    found: Any = msgspec.inspect.type_info(kind)
    for name in path:
        found = next((field.type for field in _fields(found) if field.name == name), None)
    return found


def _choices(found: Any) -> list[str]:
    inner = _inner_types(found)
    values = [*map(str, getattr(found, "values", ())), *(value for kind in inner for value in _choices(kind))]
    return list(dict.fromkeys(values))


def _replaced(values: Any, place: list[str | int], new: Callable[[Any], Any]) -> Any:
    if not place:
        return new(values)
    copy = dict(values) if isinstance(values, dict) else list(values)
    copy[place[0]] = _replaced(values[place[0]], place[1:], new)  # type: ignore[index]
    return copy


def convert(values: object, kind: type[T], prefix: str = "") -> T:
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
    place = [name or int(index) for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", where)]
    if re.fullmatch(r"Expected `bool[^`]*`, got `str`", problem) and "[...]" not in where:
        switched = _replaced(values, place, lambda word: _SWITCHES.get(word.lower(), word))
        if switched != values:
            return convert(switched, kind, prefix)
    path = [step for step in place if isinstance(step, str)]
    names = [prefix, *path] if prefix else path
    found = _field_type(kind, path)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        known = [field.name for field in _fields(found)]
        message = f"Unknown setting {'.'.join([*names, unknown[1]])}. {suggest(unknown[1], known)}"
        raise ConversionError(message, (*place, unknown[1]))
    for jargon, plain in _PLAIN_WORDS.items():
        problem = problem.replace(jargon, plain)
    choices = f" Choose from: {', '.join(_choices(found))}." if _choices(found) else ""
    problem = problem[0].lower() + problem[1:].replace("`", "").rstrip(".")
    raise ConversionError(f"{'.'.join(names) or 'Settings'}: {problem}.{choices}", tuple(place))
