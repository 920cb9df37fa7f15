"""A user's functions as tools, from their type hints and docstrings. `python_host` imports this, and no toolgauge."""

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
    """A title only repeats the name, at the model's expense."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _with_resolved_hints(function: Function) -> Function:
    """A plain function that calls this one. pydantic cannot look up a method's postponed hints, so we do."""
    signature = inspect.signature(function)
    if {"self", "cls"} & {*list(signature.parameters)[:1]}:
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
    """The functions at MODULE:NAME, by their names."""
    found = pkgutil.resolve_name(target)
    functions: dict[str, Function] = {}
    for function in found if isinstance(found, list | tuple) else [found]:
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            raise TypeError(f"{target} must be a list of plain functions, and holds a {type(function).__name__}")
        name = function.__name__
        if functions.setdefault(name, function) != function or not name.isidentifier():
            raise ValueError(f"each function in {target} needs a name of its own, and {name} is not one")
    return {name: _with_resolved_hints(function) for name, function in functions.items()}


def _descriptions_of_parameters(function: Function, docstring: docstring_parser.Docstring) -> dict[str, str]:
    """From the docstring, or from a hint such as Annotated[str, "The port's name."]."""
    descriptions = {parameter.arg_name: parameter.description for parameter in docstring.params}
    for name, hint in function.__annotations__.items():
        notes = [note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)]
        if notes:
            descriptions[name] = notes[0]
    return {name: text for name, text in descriptions.items() if text}


def described(function: Function) -> dict[str, Any]:
    """The function as a tool in MCP's form."""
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
