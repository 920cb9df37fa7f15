"""The catalog: each family's words and tools."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from toolgauge.core.catalog import read_catalog, read_tool
from toolgauge.io.files import user_path
from toolgauge.io.yaml import YamlFile
from toolgauge.router.english import words_of
from toolgauge.router.labelled import NO_FAMILY, label_of

DEFAULT_CATALOG = Path(__file__).with_name("catalog.yaml")
_NO_PARAMETERS = {"type": "object", "properties": {}}
_OTHER_FORMS = {"type", "function", "input_schema", "inputSchema"}


@dataclass(frozen=True)
class ToolSpec:
    """A tool of a catalog.

    Attributes:
        name: What the model calls it by.
        description: What the model is told that it does.
        safe_read: Whether it changes nothing and needs no argument, so that a harness may run it unasked.
    """

    name: str
    description: str
    safe_read: bool
    _parameters: str = field(repr=False)  # as text, so that nobody can change a contract through it

    @property
    def parameters(self) -> dict[str, Any]:
        """The JSON Schema of its arguments."""
        return dict(json.loads(self._parameters))

    @property
    def schema(self) -> dict[str, Any]:
        """The tool as OpenAI's API takes it."""
        function = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": function}


@dataclass(frozen=True)
class Family:
    """Tools that are offered together, and the words that point to them."""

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
    """What a router chooses from. Make one with `load_catalog`.

    Attributes:
        families: Each has a `name`, its `tools`, and the words that point to it.
    """

    families: tuple[Family, ...]


class _ToolEntry(Struct, forbid_unknown_fields=True):
    """A tool as it is written by hand, where an unknown key is a slip."""

    name: Annotated[str, Meta(min_length=1)]
    description: str = ""
    parameters: dict[str, Any] = {}
    safe_read: bool = False


class _FamilyEntry(Struct, forbid_unknown_fields=True):
    terms: Annotated[tuple[str, ...], Meta(min_length=1)]
    tools: Annotated[tuple[dict[str, Any], ...], Meta(min_length=1)] | str  # or a catalog file beside this one
    hints: tuple[str, ...] = ()
    cues: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    web: bool = False


class _CatalogFile(Struct, forbid_unknown_fields=True):
    families: Annotated[dict[str, Any], Meta(min_length=1)]
    format_version: int = 1


def _tool(source: YamlFile, place: tuple[str | int, ...], entry: dict[str, Any], web: bool) -> ToolSpec:
    if entry.keys() & _OTHER_FORMS:
        try:
            tool = _ToolEntry(*read_tool(entry), entry.get("safe_read") is True)
        except ValueError as error:
            source.refuse(place, f"{error}.")
    else:
        tool = source.convert(place, entry, _ToolEntry, ".".join(map(str, place[:-1])))
    if tool.safe_read and (web or tool.parameters.get("required")):
        source.refuse(place, f"{tool.name} cannot be a safe read, which needs no argument and never uses the web.")
    parameters = json.dumps(tool.parameters or _NO_PARAMETERS, default=str)
    return ToolSpec(tool.name, tool.description, tool.safe_read, parameters)


def _family(source: YamlFile, name: str, values: object) -> Family:
    place = ("families", name)
    entry = source.convert(place, values, _FamilyEntry, ".".join(place))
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
    listed = read_catalog(source.path.parent / entry.tools) if isinstance(entry.tools, str) else entry.tools
    tools = tuple(_tool(source, (*place, "tools", at), tool, entry.web) for at, tool in enumerate(listed))
    return Family(name, tools, entry.web, entry.terms, entry.hints, entry.cues, entry.ignore, tuple(patterns))


def load_catalog(path: str | os.PathLike[str] | None = None) -> Catalog:
    """Read a catalog, or with no path the one that toolgauge ships. Raises ValueError, with the line."""
    source = YamlFile(DEFAULT_CATALOG if path is None else user_path(path))
    document = source.convert((), source.values, _CatalogFile, "catalog")
    if document.format_version > 1:
        source.refuse(("format_version",), "this toolgauge reads catalogs up to format version 1. Upgrade it.")
    families = tuple(_family(source, name, values) for name, values in document.families.items())
    labels = {NO_FAMILY}
    tools = set()
    for family in families:
        if label_of(family.name) in labels:
            source.refuse(("families", family.name), f"the name {family.name} is taken. Choose another.")
        labels.add(label_of(family.name))
        for at, tool in enumerate(family.tools):
            if tool.name in tools:
                source.refuse(("families", family.name, "tools", at), f"{tool.name} is listed twice. Keep one.")
            tools.add(tool.name)
    return Catalog(families)
