"""The tools and fields that BFCL's harness sends to an OpenAI-style server."""

from toolgauge.core.records import Json
from toolgauge.tasks.bfcl.case import Function

_JSON_TYPES = {"dict": "object", "tuple": "array", "float": "number"} | {
    name: name for name in ("object", "array", "number", "integer", "boolean")
}
_PYTHON_NOTE = " Note that the provided function is in Python 3 syntax."
_FLOAT_NOTE = " This is a float type value."
_NEARLY_GREEDY = 0.001


def tool_name(name: str) -> str:
    return name.replace(".", "_")


def _retyped(schema: Json) -> Json:
    return schema | {"type": _JSON_TYPES.get(schema.get("type", "any"), "string")}


def _with_properties(schema: Json) -> Json:
    return schema | {"properties": {name: _property(each) for name, each in schema["properties"].items()}}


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
    described = {"name": tool_name(function.name), "description": function.description + _PYTHON_NOTE}
    parameters = _with_properties(function.parameters | {"type": "object"})
    return {"type": "function", "function": described | {"parameters": parameters}}


def as_bfcl_sends_it(request: Json) -> Json:
    """A temperature or a top_p that the user has changed still takes effect."""
    defaults = (("tool_choice", "auto"), ("top_p", 1))
    fields = {name: value for name, value in request.items() if (name, value) not in defaults}
    return fields | {"temperature": request["temperature"] or _NEARLY_GREEDY, "store": False}
