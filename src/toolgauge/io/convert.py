"""Turn plain values into a typed record, with errors that use the user's own names for the settings."""

import re
from typing import Any, TypeVar

import msgspec

from toolgauge.errors import InputError, suggest

T = TypeVar("T")
# YAML 1.2 reads these words as text. People write them for true and false, which is what YAML 1.1 made of them.
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_PLAIN_WORDS = {
    "`array`": "a list",
    "`object`": "a mapping",
    "`str`": "text",
    "Invalid enum value": "unknown value",
}
# The parts of msgspec's messages.
_PATH_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
_TEXT_FOR_A_BOOL = re.compile(r"Expected `bool[^`]*`, got `str`")
_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)


class ConversionError(InputError):
    """A value does not fit its record. `place` is the path to it, from which the caller can find its line."""

    def __init__(self, message: str, place: tuple[str | int, ...] = ()) -> None:
        super().__init__(message)
        self.place = place


def convert(values: object, kind: type[T], prefix: str = "") -> T:
    """Return the values as an instance of `kind`, or raise ConversionError with advice for the user.

    Messages name a setting by its path after `prefix`, as in `task.repair.corruptions`. The words yes, no, on and
    off are accepted for a boolean.
    """
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$")
    place = [name or int(index) for name, index in _PATH_STEP.findall(where)]
    is_place_known = "[...]" not in where  # That is all that msgspec says of a key in a dict.
    if is_place_known and _TEXT_FOR_A_BOOL.fullmatch(problem):
        switched = _with_switch_read(values, place)
        if switched != values:
            return convert(switched, kind, prefix)
    raise _explained(problem, place, kind, prefix)


def _with_switch_read(values: Any, place: list[str | int]) -> Any:
    """Return a copy in which the word at `place` is a boolean, if it is one of `_SWITCHES`."""
    if not place:
        return _SWITCHES.get(values.lower(), values)
    step, *rest = place
    copy: Any = dict(values) if isinstance(values, dict) else list(values)
    copy[step] = _with_switch_read(values[step], rest)
    return copy


def _explained(problem: str, place: list[str | int], kind: type, prefix: str) -> ConversionError:
    """Reword msgspec's complaint for a user, with the names or values that would have been accepted."""
    path = [step for step in place if isinstance(step, str)]
    names = [prefix, *path] if prefix else path
    type_info = _field_type(kind, path)
    if unknown_field := _UNKNOWN_FIELD.fullmatch(problem):
        name = unknown_field[1]
        known = [field.name for field in _fields(type_info)]
        return ConversionError(f"Unknown setting {'.'.join([*names, name])}. {suggest(name, known)}", (*place, name))
    for jargon, plain in _PLAIN_WORDS.items():
        problem = problem.replace(jargon, plain)
    problem = problem[0].lower() + problem[1:].replace("`", "").rstrip(".")
    message = f"{'.'.join(names) or 'Settings'}: {problem}."
    if choices := _choices(type_info):
        message += f" Choose from: {', '.join(choices)}."
    return ConversionError(message, tuple(place))


def _inner_types(type_info: Any) -> list[Any]:
    """Return the members of a union, or the type of a list's items."""
    inner = list(getattr(type_info, "types", ()))
    if item_type := getattr(type_info, "item_type", None):
        inner.append(item_type)
    return inner


def _fields(type_info: Any) -> list[Any]:
    """Return the fields of a record, or of the records inside a union or a list."""
    fields = list(getattr(type_info, "fields", ()))
    for inner in _inner_types(type_info):
        fields += _fields(inner)
    return fields


def _field_type(kind: type, path: list[str]) -> Any:
    """Return msgspec's description of the type at the end of this path of fields, or None if there is none."""
    type_info: Any = msgspec.inspect.type_info(kind)
    for name in path:
        matching = [field for field in _fields(type_info) if field.name == name]
        if not matching:
            return None
        type_info = matching[0].type
    return type_info


def _choices(type_info: Any) -> list[str]:
    """Return the values of a Literal, or of the Literals inside a union or a list, each once."""
    choices = [str(value) for value in getattr(type_info, "values", ())]
    for inner in _inner_types(type_info):
        choices += _choices(inner)
    return list(dict.fromkeys(choices))
