"""BFCL's cases and keys as records, and the tools and fields that its harness sends to an OpenAI-style server."""

import hashlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.tasks.bfcl.categories import EVERY_CATEGORY, WITH_KEYS
from toolgauge.tasks.bfcl.source import REQUIREMENT, Folder

T = TypeVar("T")
_FIX = f"Name an unchanged copy of {REQUIREMENT} in task.bfcl.source."
_JSON_TYPES = {"dict": "object", "tuple": "array", "float": "number"} | {
    name: name for name in ("object", "array", "number", "integer", "boolean")
}
_PYTHON_NOTE = " Note that the provided function is in Python 3 syntax."
_FLOAT_NOTE = " This is a float type value."
_NEARLY_GREEDY = 0.001


class Function(Struct, frozen=True):
    """A tool, as BFCL's files define it."""

    name: str
    description: str
    parameters: Json  # with Python's names for types


class Message(Struct, frozen=True):
    """One message of a case."""

    role: Literal["system", "user", "assistant"]
    content: str


class _Answer(Struct, frozen=True):
    id: str
    ground_truth: tuple[dict[str, dict[str, list[Any]]], ...]


class BfclCase(Struct, frozen=True):
    """A single-turn case, with its expected calls."""

    id: str
    question: tuple[Annotated[tuple[Message, ...], Meta(min_length=1)]]
    function: tuple[Function, ...]
    # For each call, the values that each parameter may take.
    ground_truth: tuple[dict[str, dict[str, list[Any]]], ...] = ()

    @property
    def cluster(self) -> str:
        """The group of cases with the same tools. A live id ends in three numbers, and the middle one names it."""
        match self.id.split("-"):
            case [start, middle, _]:
                return f"{start.rpartition('_')[0]}-{middle}"
        return self.id


def file_names(category: str) -> list[str]:
    """Return the names of a category's file of cases and, if it has one, its file of expected answers."""
    name = f"BFCL_v4_{category}.json"
    return [name, f"possible_answer/{name}"] if category in WITH_KEYS else [name]


def file_content(file: Folder) -> bytes:
    """Read one of BFCL's files, as it was before any editor changed its line endings."""
    if not file.is_file():
        raise InputError(f"{file} does not exist. {_FIX}")
    return file.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")


def records(file: Folder, kind: type[T]) -> Iterator[T]:
    """Yield each line of a JSON Lines file as a record of this type."""
    for number, line in enumerate(file_content(file).splitlines(), 1):
        try:
            if line.strip():
                yield msgspec.json.decode(line, type=kind)
        except ValueError as error:
            raise InputError(f"{file}, line {number}: {error}. {_FIX}") from None


def read_with_keys(folder: Folder, category: str, kind: type[Any], answers: type[Any]) -> list[Any]:
    """Read a category's cases with their expected answers. Both types have an `id` and a `ground_truth`."""
    files = [folder / name for name in file_names(category)]
    cases = list(records(files[0], kind))
    if not cases or len({case.id for case in cases}) < len(cases):
        raise InputError(f"{files[0]} has no case, or has one id twice. {_FIX}")
    if category in WITH_KEYS:
        keys = {answer.id: answer.ground_truth for answer in records(files[1], answers)}
        if lacking := next((case.id for case in cases if not keys.get(case.id)), None):
            raise InputError(f"{files[1]} has no key for {lacking}. {_FIX}")
        cases = [msgspec.structs.replace(case, ground_truth=keys[case.id]) for case in cases]
    return cases


def read_category(folder: Folder, category: str) -> list[BfclCase]:
    """Read the cases of a single-turn category."""
    return read_with_keys(folder, category, BfclCase, _Answer)


def is_altered(folder: Folder, category: str) -> bool:
    """True if a category's files differ from those of the pinned release."""
    content = b"".join(file_content(folder / name) for name in file_names(category))
    return not hashlib.sha256(content).hexdigest().startswith(EVERY_CATEGORY[category].fingerprint)


def tool_name(name: str) -> str:
    """Return a function's name as BFCL sends it, without dots."""
    return name.replace(".", "_")


def _retyped(schema: Json) -> Json:
    return schema | {"type": _JSON_TYPES.get(schema.get("type", "any"), "string")}


def _with_properties(schema: Json) -> Json:
    return schema | {"properties": {name: _property(member) for name, member in schema["properties"].items()}}


def _items(given: Json) -> Json:
    items = _retyped(given)
    if items["type"] == "array" and "items" in items:
        return items | {"items": _retyped(items["items"])}
    return _with_properties(items) if items["type"] == "object" and "properties" in items else items


def _property(given: Json) -> Json:
    schema = _retyped(given)
    if given.get("type") == "float":
        return schema | {"format": "float", "description": given.get("description", "") + _FLOAT_NOTE}
    if schema["type"] not in ("array", "object"):
        return schema
    if "properties" in schema:
        return _with_properties(schema)
    return schema | {"items": _items(schema["items"])} if "items" in schema else schema


def as_tool(function: Function) -> Json:
    """Convert a function to the tool that BFCL's harness sends to an OpenAI-style server."""
    described = {"name": tool_name(function.name), "description": function.description + _PYTHON_NOTE}
    parameters = _with_properties(function.parameters | {"type": "object"})
    return {"type": "function", "function": described | {"parameters": parameters}}


def as_bfcl_sends_it(request: Json) -> Json:
    """Give a request BFCL's own fields. A temperature or a top_p that the user changed still takes effect."""
    defaults = (("tool_choice", "auto"), ("top_p", 1))
    fields = {name: value for name, value in request.items() if (name, value) not in defaults}
    return fields | {"temperature": request["temperature"] or _NEARLY_GREEDY, "store": False}
