"""Read tools and calls in OpenAI's, Anthropic's or MCP's form, one at a time or as a catalog."""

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
_WRAPPERS = ("result", "tools", "functions")  # the fields under which an object may hold a list of tools
_SCHEMA_FIELDS = ("parameters", "input_schema", "inputSchema")
_ARGUMENT_FIELDS = ("arguments", "input")
_MCP_CONFIG = re.compile(r'"(?:mcpServers|servers)"\s*:\s*\{')
_MAKE_ONE = "Make one with: toolgauge tools"


class ImportedTool(NamedTuple):
    """A tool's definition, whichever form it was written in."""

    name: str
    description: str
    parameters: dict[str, Any]

    @property
    def schema(self) -> dict[str, Any]:
        """The tool in OpenAI's form.

        It has no `strict` field, which would hide the mistakes that are measured.
        """
        return {"type": "function", "function": self._asdict()}


class ToolCatalog(NamedTuple):
    """A user's tools.

    Attributes:
        tools: Their definitions, in OpenAI's form.
        marked: The names of those whose MCP `readOnlyHint` is true, or None if no tool has that hint at all.
    """

    tools: Tools
    marked: frozenset[str] | None


NO_TOOLS = ToolCatalog((), None)


class ImportedCall(NamedTuple):
    """A call, whichever form it was written in."""

    name: str
    arguments: dict[str, Any]


class CatalogError(ValueError):
    """A fault in a catalog. `place` is the path to it, from which the caller can find its line."""

    def __init__(self, problem: str, place: Place) -> None:
        super().__init__(problem)
        self.place = place


def read_object(value: Any, what: str) -> dict[str, Any]:
    """Return a JSON object, parsing it first if it was saved as a string.

    Raises ValueError for anything else, with a message that calls the value `what`.
    """
    if isinstance(value, str):
        try:
            value = strictjson.loads(value or "{}")
        except ValueError as error:
            raise ValueError(f"{what} is a string that is not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise ValueError(f"{what} must be a JSON object")
    return value


def _named_body(value: Any, what: str) -> dict[str, Any]:
    """Return the object that holds a tool's or a call's name. OpenAI's form nests it under `function`."""
    outer = read_object(value, what)
    body = read_object(outer.get("function") or outer, what)
    if not isinstance(body.get("name"), str) or not body["name"]:
        raise ValueError(f'{what} has no "name"')
    return body


def _first_object(body: dict[str, Any], fields: Sequence[str], what: str) -> dict[str, Any] | None:
    """Return the object under the first of these fields that is given, or None if none is."""
    for field in fields:
        if body.get(field) is not None:
            return read_object(body[field], f"{what}.{field}")
    return None


def _missing_fields(fields: Sequence[str], what: str) -> ValueError:
    return ValueError(f"{what} has none of {', '.join(fields)}; write {{}} if it is empty")


def read_tool(value: Any) -> ImportedTool:
    """Read one tool's definition. Raises ValueError if it has no name, or its schema cannot be used."""
    body = _named_body(value, "tool")
    parameters = _first_object(body, _SCHEMA_FIELDS, "tool")
    if parameters is None:
        # A schema under a misspelt field must not pass for a tool without arguments.
        if any(isinstance(member, dict) and "properties" in member for member in body.values()):
            raise _missing_fields(_SCHEMA_FIELDS, "tool")
        parameters = {"type": "object", "properties": {}}
    check_schema(parameters)
    return ImportedTool(body["name"], str(body.get("description") or ""), parameters)


def read_call(value: Any) -> ImportedCall:
    """Read one call. Raises ValueError unless it has a name and an object of arguments."""
    body = _named_body(value, "call")
    arguments = _first_object(body, _ARGUMENT_FIELDS, "call")
    if arguments is None:
        raise _missing_fields(_ARGUMENT_FIELDS, "call")
    return ImportedCall(body["name"], arguments)


def _is_built_in(entry: Any) -> bool:
    """Whether this is a provider's built-in tool, such as web search, which no other server could offer."""
    if not isinstance(entry, dict) or entry.get("type") in (None, "function"):
        return False
    return all(entry.get(field) is None for field in ("function", *_SCHEMA_FIELDS))


def is_only_for_the_app(entry: Any) -> bool:
    """Whether a host would hide this tool from the model. MCP Apps lets a server keep a tool for its own page."""
    match entry:
        case {"_meta": {"ui": {"visibility": list(visibility)}}}:
            return "model" not in visibility
    return False


def _entries(listed: list[Any]) -> Iterator[tuple[int, str | None, Any]]:
    """Yield each tool's position, namespace and definition. Only the Responses API groups tools in namespaces."""
    for position, entry in enumerate(listed):
        match entry:
            case {"type": "namespace", "tools": list(tools)}:
                for tool in tools:
                    yield position, str(entry.get("name")), tool
            case _:
                yield position, None, entry


def _read_only_hint(entry: Any) -> bool | None:
    """Return the tool's MCP `readOnlyHint`, or None if it has none."""
    outer = read_object(entry, "tool")
    for body in (outer, outer.get("function")):
        match body:
            case {"annotations": {"readOnlyHint": bool(hint)}}:
                return hint
    return None


def _name_clash(name: str, place: Place) -> CatalogError:
    return CatalogError(f"two different tools are called {excerpt(name)}; rename one", place)


def joined(parts: Sequence[ToolCatalog]) -> ToolCatalog:
    """Merge catalogs into one. Raises CatalogError if two different tools have the same name."""
    tools: dict[str, dict[str, Any]] = {}
    for position, part in enumerate(parts):
        for tool in part.tools:
            name = tool["function"]["name"]
            first_with_name = tools.setdefault(name, tool)
            if first_with_name != tool:
                raise _name_clash(name, (position,))
    marks = [part.marked for part in parts if part.marked is not None]
    read_only = frozenset[str]().union(*marks) if marks else None
    return ToolCatalog(tuple(tools.values()), read_only)


def _tool_list(value: Any) -> tuple[list[Any], Place]:
    """Return the list of tools inside any wrapping objects, and the path to it."""
    place: Place = ()
    while isinstance(value, dict):
        wrappers = [field for field in _WRAPPERS if field in value]
        if not wrappers:
            break
        if value.get("nextCursor"):
            problem = f"this is one page of a longer list of tools. {_MAKE_ONE} --mcp CONFIG -o tools.json"
            raise CatalogError(problem, (*place, "nextCursor"))
        value = value[wrappers[0]]
        place = (*place, wrappers[0])
    if isinstance(value, str):
        try:
            value = strictjson.loads(value or "[]")
        except ValueError as error:
            raise CatalogError(f"the tools are a string that is not valid JSON ({error})", place) from None
    if not isinstance(value, list):
        raise CatalogError('the tools must be a list, or an object that holds one under "tools"', place)
    return value, place


def catalog_of(value: Any) -> ToolCatalog:
    """Read a catalog from a list of tools, or from an object that wraps one. Raises CatalogError for a fault.

    A provider's built-in tools are left out, as are those that MCP hides from the model.
    """
    listed, place = _tool_list(value)
    tools: dict[str, dict[str, Any]] = {}
    hints: dict[str, bool] = {}
    namespaces: dict[str, str | None] = {}
    for position, namespace, entry in _entries(listed):
        if _is_built_in(entry) or is_only_for_the_app(entry):
            continue
        try:
            tool = read_tool(entry)
        except ValueError as error:
            raise CatalogError(f"tool {position + 1}: {error}", (*place, position)) from None
        if tool.name not in tools:
            tools[tool.name] = tool.schema
            namespaces[tool.name] = namespace
        elif tools[tool.name] != tool.schema or namespaces[tool.name] != namespace:
            raise _name_clash(tool.name, (*place, position))
        hint = _read_only_hint(entry)
        if hint is not None:
            hints[tool.name] = hint
    read_only = frozenset(name for name, is_read_only in hints.items() if is_read_only)
    return ToolCatalog(tuple(tools.values()), read_only if hints else None)


def read_tools(value: Any) -> Tools:
    """Return only the tools of `catalog_of(value)`."""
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
    """Read a catalog from a JSON or YAML file. Raises InputError, with the line, for a fault or if it is empty."""
    if path.suffix == ".py":
        raise InputError(f"{path} is code, not a catalog. {_MAKE_ONE} --python {path.stem}:NAME -o tools.json")
    try:
        return _catalog_in(Document(path))
    except InputError:
        # An MCP config may have comments, so it is searched as text and not parsed.
        if path.is_file() and _MCP_CONFIG.search(read_text(path)):
            raise InputError(
                f"{path} is an MCP config, not a catalog. {_MAKE_ONE} --mcp {path} -o tools.json"
            ) from None
        raise


def read_catalog(path: Path) -> Tools:
    """Return only the tools of `open_catalog(path)`."""
    return open_catalog(path).tools


def misnamed_argument(parameters: dict[str, Any], arguments: dict[str, Any]) -> tuple[str, str] | None:
    """Find an argument that is not in the schema and is surely a typo. Return its name and the fix, or None.

    Validation would not catch it, because most schemas allow any extra name.
    """
    declared = parameters.get("properties")
    if not declared or parameters.get("additionalProperties") or "patternProperties" in parameters:
        return None
    for name, value in arguments.items():
        if name in declared or name.startswith("$"):
            continue
        if value is None:  # YAML reads `{city: Paris, France}` as two arguments, and gives the second no value.
            return name, "If it is part of a value with a comma, put that value in quotes"
        unused = [parameter for parameter in declared if parameter not in arguments]
        if close := get_close_matches(name, unused, n=1, cutoff=0.75):
            return name, f"Correct it to {close[0]}"
    return None
