"""BFCL's files of cases and keys, as records."""

import hashlib
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.tasks.bfcl.categories import CATEGORIES, WITH_KEYS
from toolgauge.tasks.bfcl.source import REQUIREMENT, Folder

T = TypeVar("T")
_FIX = f"Name an unchanged copy of {REQUIREMENT} in task.bfcl.source."


class Function(Struct, frozen=True):
    name: str
    description: str
    parameters: Json  # with Python's names for types


class Message(Struct, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str


class _Answer(Struct, frozen=True):
    id: str
    ground_truth: tuple[dict[str, dict[str, list[Any]]], ...]


class Case(Struct, frozen=True):
    id: str
    question: tuple[Annotated[tuple[Message, ...], Meta(min_length=1)]]
    function: tuple[Function, ...]
    ground_truth: tuple[
        dict[str, dict[str, list[Any]]], ...
    ] = ()  # for each call, the values that each parameter takes

    @property
    def cluster(self) -> str:
        """A live id ends in three numbers, and the cases that share the middle one have the same tools."""
        match self.id.split("-"):
            case [start, middle, _]:
                return f"{start.rpartition('_')[0]}-{middle}"
        return self.id


def file_names(category: str) -> list[str]:
    name = f"BFCL_v4_{category}.json"
    return [name, f"possible_answer/{name}"] if category in WITH_KEYS else [name]


def _content(file: Folder) -> bytes:
    if not file.is_file():
        raise InputError(f"{file} does not exist. {_FIX}")
    return file.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")


def _records(file: Folder, kind: type[T]) -> Iterator[T]:
    for number, line in enumerate(_content(file).splitlines(), 1):
        try:
            if line.strip():
                yield msgspec.json.decode(line, type=kind)
        except ValueError as error:
            raise InputError(f"{file}, line {number}: {error}. {_FIX}") from None


def read_category(folder: Folder, category: str) -> list[Case]:
    files = [folder / name for name in file_names(category)]
    cases = list(_records(files[0], Case))
    if not cases or len({case.id for case in cases}) < len(cases):
        raise InputError(f"{files[0]} has no case, or has one id twice. {_FIX}")
    if category in WITH_KEYS:
        keys = {answer.id: answer.ground_truth for answer in _records(files[1], _Answer)}
        if lacking := next((case.id for case in cases if not keys.get(case.id)), None):
            raise InputError(f"{files[1]} has no key for {lacking}. {_FIX}")
        cases = [msgspec.structs.replace(case, ground_truth=keys[case.id]) for case in cases]
    return cases


def is_altered(folder: Folder, category: str) -> bool:
    content = b"".join(_content(folder / name) for name in file_names(category))
    return not hashlib.sha256(content).hexdigest().startswith(CATEGORIES[category].fingerprint)
