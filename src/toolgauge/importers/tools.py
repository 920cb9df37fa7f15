"""A tool or a call in OpenAI's, Anthropic's or MCP's form. The caller adds the line to any ValueError."""

from typing import Any, NamedTuple

from toolgauge.io import strictjson
from toolgauge.io.schema import check_schema


class ImportedTool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]

    @property
    def schema(self) -> dict[str, Any]:
        """In OpenAI's form. `strict` is not kept, since it would hide the mistakes that are measured."""
        return {"type": "function", "function": self._asdict()}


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
