"""Describe a user's functions as tools, from their type hints and docstrings.

`python_host` loads this file by its path, so it must import nothing of toolgauge.
"""

import functools
import inspect
import pkgutil
import typing
from collections.abc import Callable
from typing import Any, cast

import docstring_parser
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

Function = Callable[..., Any]


class _WithoutTitles(GenerateJsonSchema):
    """Generates schemas without titles, which only repeat a name and cost the model tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _with_resolved_hints(function: Function) -> Function:
    """Wrap a function or method in a plain function whose type hints are already resolved.

    pydantic cannot look up a method's postponed hints by itself.
    """
    signature = inspect.signature(function)
    parameter_names = list(signature.parameters)
    if parameter_names and parameter_names[0] in ("self", "cls"):
        raise TypeError(
            f"{function.__qualname__} is a method without its object. List it as OBJECT.{function.__name__}"
        )
    try:
        hints = typing.get_type_hints(function, include_extras=True)
    except NameError as error:
        raise TypeError(f"the type hints of {function.__name__} give no JSON Schema: {error}") from None
    hints.pop("return", None)

    @functools.wraps(function)
    def plain(*positional: Any, **named: Any) -> Any:
        return function(*positional, **named)

    del plain.__wrapped__
    plain.__annotations__ = hints
    cast(Any, plain).__signature__ = signature
    return plain


def functions_at(target: str) -> dict[str, Function]:
    """Import the function or the list of functions at MODULE:NAME, and return them by name."""
    imported = pkgutil.resolve_name(target)
    listed = imported if isinstance(imported, list | tuple) else [imported]
    functions: dict[str, Function] = {}
    for function in listed:
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            raise TypeError(f"{target} must be a list of plain functions, and holds a {type(function).__name__}")
        name = function.__name__
        name_is_taken = name in functions and functions[name] != function
        if name_is_taken or not name.isidentifier():
            raise ValueError(f"each function in {target} needs a name of its own, and {name} is not one")
        functions[name] = function
    return {name: _with_resolved_hints(function) for name, function in functions.items()}


def _descriptions_of_parameters(function: Function, docstring: docstring_parser.Docstring) -> dict[str, str]:
    """Find each parameter's description, in the docstring or in a hint such as Annotated[str, "The port."]."""
    descriptions = {parameter.arg_name: parameter.description for parameter in docstring.params}
    for name, hint in function.__annotations__.items():
        notes = [note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)]
        if notes:
            descriptions[name] = notes[0]
    return {name: text for name, text in descriptions.items() if text}


def described(function: Function) -> dict[str, Any]:
    """Describe the function as a tool in MCP's form. Raises TypeError if its hints give no schema."""
    try:
        schema = TypeAdapter(cast(Any, function)).json_schema(schema_generator=_WithoutTitles)
    except Exception as error:
        raise TypeError(f"the type hints of {function.__name__} give no JSON Schema: {error}") from None
    if schema.get("type") != "object":
        raise TypeError(f"{function.__name__} must take all of its arguments by name")
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    for name, description in _descriptions_of_parameters(function, docstring).items():
        if name in schema["properties"]:
            schema["properties"][name].setdefault("description", description)
    tool = {"name": function.__name__, "description": (docstring.description or "").strip(), "inputSchema": schema}
    read_only = getattr(function, "read_only", None)
    if read_only is not None:
        tool["annotations"] = {"readOnlyHint": bool(read_only)}
    return tool
