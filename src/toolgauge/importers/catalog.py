"""A catalog of tools: MCP's `tools/list`, OpenAI's `tools` or `functions`, the Responses form or Anthropic's."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any

from toolgauge.importers.tools import read_tool
from toolgauge.io import strictjson
from toolgauge.io.console import excerpt
from toolgauge.io.document import Document
from toolgauge.io.schema import Place

Tools = tuple[dict[str, Any], ...]  # in OpenAI's form
_WRAPPERS = ("result", "tools", "functions")


class CatalogError(ValueError):
    def __init__(self, problem: str, place: Place) -> None:
        super().__init__(problem)
        self.place = place


def _is_built_in(entry: Any) -> bool:
    """Such as a provider's own web search, which has no schema and which no other server could offer."""
    has_schema = isinstance(entry, dict) and entry.keys() & {"function", "parameters", "input_schema", "inputSchema"}
    return isinstance(entry, dict) and entry.get("type", "function") != "function" and not has_schema


def read_tools(value: Any) -> Tools:
    place: Place = ()
    while isinstance(value, dict) and (key := next((key for key in _WRAPPERS if key in value), None)):
        value, place = value[key], (*place, key)
    if isinstance(value, str):
        try:
            value = strictjson.loads(value or "[]")
        except ValueError as error:
            raise CatalogError(f"the tools are a string that is not valid JSON ({error})", place) from None
    if not isinstance(value, list):
        raise CatalogError('the tools must be a list, or an object that holds one under "tools"', place)
    tools: dict[str, dict[str, Any]] = {}
    for at, entry in enumerate(value):
        if _is_built_in(entry):
            continue
        try:
            tool = read_tool(entry)
        except ValueError as error:
            raise CatalogError(f"tool {at + 1}: {error}", (*place, at)) from None
        if tools.setdefault(tool.name, tool.schema) != tool.schema:
            raise CatalogError(f"two different tools are called {excerpt(tool.name)}; rename one", (*place, at))
    return tuple(tools.values())


def read_catalog(path: Path) -> Tools:
    document = Document(path)
    document.unwrap(*_WRAPPERS)
    try:
        tools = read_tools(document.values)
    except CatalogError as error:
        document.refuse(error.place, f"{error}.")
    if not tools:
        document.refuse((), "it holds no tool.")
    return tools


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
