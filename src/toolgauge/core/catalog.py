"""Tools and calls in OpenAI's, Anthropic's or MCP's form, one by one or as a catalog."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from toolgauge.errors import InputError
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.document import Document
from toolgauge.io.schema import Place, check_schema
from toolgauge.io.text import read_text

Tools = tuple[dict[str, Any], ...]  # in OpenAI's form
MAX_CALLS_AT_ONCE = 100  # in one step of a case
_WRAPPERS = ("result", "tools", "functions")
_MCP_CONFIG = re.compile(r'"(?:mcpServers|servers)"\s*:\s*\{')
_MAKE_ONE = "Make one with: toolgauge tools"


class ImportedTool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]

    @property
    def schema(self) -> dict[str, Any]:
        """In OpenAI's form. `strict` is not kept, since it would hide the mistakes that are measured."""
        return {"type": "function", "function": self._asdict()}


class ToolCatalog(NamedTuple):
    tools: Tools
    marked: frozenset[str] | None  # those with MCP's readOnlyHint, or None if no tool has that hint either way


NO_TOOLS = ToolCatalog((), None)


class ImportedCall(NamedTuple):
    name: str
    arguments: dict[str, Any]


def read_object(value: Any, what: str) -> dict[str, Any]:
    """An object, which may have been saved as a string."""
    if isinstance(value, str):
        try:
            value = strictjson.loads(value or "{}")
        except ValueError as error:
            raise ValueError(f"{what} is a string that is not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a JSON object")
    return value


def _named(
    value: Any, what: str, payloads: tuple[str, ...], default: Any = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The object that has the name, and its schema or arguments."""
    outer = read_object(value, what)
    body = read_object(outer.get("function") or outer, what)
    if not isinstance(body.get("name"), str) or not body["name"]:
        raise ValueError(f'{what} has no "name"')
    field = next((field for field in payloads if body.get(field) is not None), None)
    # A misspelt key must not pass for a tool without arguments.
    if field is None and (
        default is None or any(isinstance(each, dict) and "properties" in each for each in body.values())
    ):
        raise ValueError(f"{what} has none of {', '.join(payloads)}; write {{}} if it is empty")
    return body, default if field is None else read_object(body[field], f"{what}.{field}")


def read_tool(value: Any) -> ImportedTool:
    no_arguments = {"type": "object", "properties": {}}
    body, parameters = _named(value, "tool", ("parameters", "input_schema", "inputSchema"), no_arguments)
    check_schema(parameters)
    return ImportedTool(body["name"], str(body.get("description") or ""), parameters)


def read_call(value: Any) -> ImportedCall:
    body, arguments = _named(value, "call", ("arguments", "input"))
    return ImportedCall(body["name"], arguments)


class CatalogError(ValueError):
    def __init__(self, problem: str, place: Place) -> None:
        super().__init__(problem)
        self.place = place


def _is_built_in(entry: Any) -> bool:
    """Such as a provider's own web search, which has no schema and which no other server could offer."""
    if not isinstance(entry, dict) or entry.get("type") in (None, "function"):
        return False
    return all(entry.get(key) is None for key in ("function", "parameters", "input_schema", "inputSchema"))


def is_only_for_the_app(entry: Any) -> bool:
    """MCP Apps lets a server keep a tool for its own page. A host does not offer that tool to the model."""
    match entry:
        case {"_meta": {"ui": {"visibility": list(visibility)}}}:
            return "model" not in visibility
    return False


def _entries(listed: list[Any]) -> Iterator[tuple[int, str | None, Any]]:
    """Each tool with its position and its namespace, in which the Responses API can group tools."""
    for position, entry in enumerate(listed):
        match entry:
            case {"type": "namespace", "tools": list(tools)}:
                yield from ((position, str(entry.get("name")), tool) for tool in tools)
            case _:
                yield position, None, entry


def _read_only_hint(entry: Any) -> bool | None:
    outer = read_object(entry, "tool")
    for body in (outer, outer.get("function")):
        match body:
            case {"annotations": {"readOnlyHint": bool(hint)}}:
                return hint
    return None


def joined(parts: Sequence[ToolCatalog]) -> ToolCatalog:
    tools: dict[str, dict[str, Any]] = {}
    for at, part in enumerate(parts):
        for tool in part.tools:
            if tools.setdefault(name := tool["function"]["name"], tool) != tool:
                raise CatalogError(f"two different tools are called {excerpt(name)}; rename one", (at,))
    marks = [part.marked for part in parts if part.marked is not None]
    return ToolCatalog(tuple(tools.values()), frozenset[str]().union(*marks) if marks else None)


def catalog_of(value: Any) -> ToolCatalog:
    place: Place = ()
    while isinstance(value, dict) and (key := next((key for key in _WRAPPERS if key in value), None)):
        if value.get("nextCursor"):
            problem = f"this is one page of a longer list of tools. {_MAKE_ONE} --mcp CONFIG -o tools.json"
            raise CatalogError(problem, (*place, "nextCursor"))
        value, place = value[key], (*place, key)
    if isinstance(value, str):
        try:
            value = strictjson.loads(value or "[]")
        except ValueError as error:
            raise CatalogError(f"the tools are a string that is not valid JSON ({error})", place) from None
    if not isinstance(value, list):
        raise CatalogError('the tools must be a list, or an object that holds one under "tools"', place)
    tools: dict[str, dict[str, Any]] = {}
    hints: dict[str, bool] = {}
    namespaces: dict[str, str | None] = {}
    for at, namespace, entry in _entries(value):
        if _is_built_in(entry) or is_only_for_the_app(entry):
            continue
        try:
            tool = read_tool(entry)
        except ValueError as error:
            raise CatalogError(f"tool {at + 1}: {error}", (*place, at)) from None
        is_in_two_namespaces = namespaces.setdefault(tool.name, namespace) != namespace
        if is_in_two_namespaces or tools.setdefault(tool.name, tool.schema) != tool.schema:
            raise CatalogError(f"two different tools are called {excerpt(tool.name)}; rename one", (*place, at))
        if (hint := _read_only_hint(entry)) is not None:
            hints[tool.name] = hint
    return ToolCatalog(tuple(tools.values()), frozenset(filter(hints.get, hints)) if hints else None)


def read_tools(value: Any) -> Tools:
    return catalog_of(value).tools


def _catalog_in(document: Document) -> ToolCatalog:
    document.unwrap(*_WRAPPERS)
    try:
        catalog = catalog_of(document.values)
    except CatalogError as error:
        document.refuse(error.place, f"{error}.")
    if not catalog.tools:
        document.refuse((), "it holds no tool.")
    return catalog


def open_catalog(path: Path) -> ToolCatalog:
    if path.suffix == ".py":
        raise InputError(f"{path} is code, not a catalog. {_MAKE_ONE} --python {path.stem}:NAME -o tools.json")
    try:
        return _catalog_in(Document(path))
    except InputError:
        if path.is_file() and _MCP_CONFIG.search(read_text(path)):  # as text, since it may have comments
            raise InputError(
                f"{path} is an MCP config, not a catalog. {_MAKE_ONE} --mcp {path} -o tools.json"
            ) from None
        raise


def read_catalog(path: Path) -> Tools:
    return open_catalog(path).tools


def misnamed_argument(parameters: dict[str, Any], arguments: dict[str, Any]) -> tuple[str, str] | None:
    """One that the schema does not name and that is surely a slip, with advice. Most schemas allow any extra name."""
    declared = parameters.get("properties")
    if not declared or parameters.get("additionalProperties") or "patternProperties" in parameters:
        return None
    for name in (each for each in arguments if each not in declared and not each.startswith("$")):
        if arguments[name] is None:
            return name, "If it is part of a value with a comma, put that value in quotes"
        if close := get_close_matches(name, [each for each in declared if each not in arguments], 1, 0.75):
            return name, f"Correct it to {close[0]}"
    return None
