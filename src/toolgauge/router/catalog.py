"""The catalog: each family's words and tools."""

import json
import os
import re
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, NoReturn

import yaml
from msgspec import Meta, Struct

from toolgauge.errors import InputError
from toolgauge.files import user_path
from toolgauge.router.english import words_of
from toolgauge.userfiles import read_text
from toolgauge.validation import ConversionError, convert

DEFAULT_CATALOG = Path(__file__).with_name("catalog.yaml")
NO_FAMILY = "none"
_MAX_NODES = 1_000_000
_NO_PARAMETERS = {"type": "object", "properties": {}}


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    safe_read: bool
    _parameters: str = field(repr=False)  # as text, so that nobody can change a contract through it

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(json.loads(self._parameters))

    @property
    def schema(self) -> dict[str, Any]:
        """The tool as OpenAI's API takes it."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class Family:
    name: str
    tools: tuple[ToolSpec, ...]
    web: bool
    terms: tuple[str, ...]
    hints: tuple[str, ...]
    cues: tuple[str, ...]
    ignore: tuple[str, ...]
    patterns: tuple[re.Pattern[str], ...]


@dataclass(frozen=True)
class Catalog:
    families: tuple[Family, ...]


class _ToolEntry(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1)]
    description: str = ""
    parameters: dict[str, Any] = {}
    safe_read: bool = False


class _FamilyEntry(Struct, forbid_unknown_fields=True):
    terms: Annotated[tuple[str, ...], Meta(min_length=1)]
    tools: Annotated[tuple[_ToolEntry, ...], Meta(min_length=1)]
    hints: tuple[str, ...] = ()
    cues: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    web: bool = False


class _Document(Struct, forbid_unknown_fields=True):
    families: Annotated[dict[str, Any], Meta(min_length=1)]
    format_version: int = 1


def label_of(text: str) -> str:
    """A family's name, however it was typed."""
    return "_".join(re.split(r"[\s_-]+", text.strip().casefold()))


class _Source:
    """The YAML, kept with its positions so that every complaint has a line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path)
        try:
            self.root = yaml.compose(text, yaml.SafeLoader)
            self._check_keys()
            self.values = yaml.safe_load(text)
        except (yaml.YAMLError, RecursionError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", None) or type(error).__name__
            raise InputError(
                f"{path}, line {mark.line + 1 if mark else 1}: this is not valid YAML ({problem})."
            ) from None

    def _check_keys(self) -> None:
        pending = [self.root]
        for _ in range(_MAX_NODES):
            if not pending:
                return
            node = pending.pop()
            if isinstance(node, yaml.SequenceNode):
                pending += node.value
            elif isinstance(node, yaml.MappingNode):
                seen = set()
                for key, value in node.value:
                    if str(key.value) in seen:  # YAML would keep the last and say nothing
                        raise InputError(f"{self.path}, line {key.start_mark.line + 1}: {key.value} is given twice.")
                    seen.add(str(key.value))
                    pending.append(value)
        raise InputError(f"{self.path} is over the limit of {_MAX_NODES:,} values, with its aliases written out.")

    def refuse(self, place: tuple[str | int, ...], problem: str) -> NoReturn:
        def descend(found: tuple[Any, int], step: str | int) -> tuple[Any, int]:
            node, line = found
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                return node.value[step], node.value[step].start_mark.line
            pairs = node.value if isinstance(node, yaml.MappingNode) else ()
            return next(((value, key.start_mark.line) for key, value in pairs if key.value == step), (None, line))

        raise InputError(f"{self.path}, line {reduce(descend, place, (self.root, 0))[1] + 1}: {problem}")

    def read(self, place: tuple[str, ...], values: object, kind: type[Any]) -> Any:
        try:
            return convert(values, kind, ".".join(place) or "catalog")
        except ConversionError as error:
            self.refuse((*place, *error.place), str(error))


def _tool(source: _Source, place: tuple[str | int, ...], entry: _ToolEntry, web: bool) -> ToolSpec:
    if entry.safe_read and (web or entry.parameters.get("required")):
        source.refuse(place, f"{entry.name} cannot be a safe read, which needs no argument and never uses the web.")
    return ToolSpec(
        entry.name, entry.description, entry.safe_read, json.dumps(entry.parameters or _NO_PARAMETERS, default=str)
    )


def _family(source: _Source, name: str, values: object) -> Family:
    place = ("families", name)
    entry: _FamilyEntry = source.read(place, values, _FamilyEntry)
    for kind in ("terms", "hints", "cues", "ignore"):
        for at, phrase in enumerate(getattr(entry, kind)):
            if not words_of(phrase):
                source.refuse((*place, kind, at), f"{phrase!r} holds no word. Put symbols under `patterns`.")
    patterns = []
    for at, pattern in enumerate(entry.patterns):
        try:
            patterns.append(re.compile(pattern))
        except re.error as error:
            source.refuse((*place, "patterns", at), f"this is not a regular expression ({error}).")
    tools = tuple(_tool(source, (*place, "tools", at), tool, entry.web) for at, tool in enumerate(entry.tools))
    return Family(name, tools, entry.web, entry.terms, entry.hints, entry.cues, entry.ignore, tuple(patterns))


def load_catalog(path: str | os.PathLike[str] | None = None) -> Catalog:
    """Read a catalog, or with no path the one that toolgauge ships. Raises ValueError, with the line."""
    source = _Source(DEFAULT_CATALOG if path is None else user_path(path))
    document: _Document = source.read((), source.values, _Document)
    if document.format_version > 1:
        source.refuse(("format_version",), "this toolgauge reads catalogs up to format version 1. Upgrade it.")
    families = tuple(_family(source, name, values) for name, values in document.families.items())
    labels, tools = {NO_FAMILY}, set()
    for family in families:
        if label_of(family.name) in labels:
            source.refuse(("families", family.name), f"the name {family.name} is taken. Choose another.")
        labels.add(label_of(family.name))
        for at, tool in enumerate(family.tools):
            if tool.name in tools:
                source.refuse(("families", family.name, "tools", at), f"{tool.name} is listed twice. Keep one.")
            tools.add(tool.name)
    return Catalog(families)
