"""A case's key, with all that the checker needs of its schemas."""

from typing import Any, Literal

from msgspec import Struct

from toolgauge.core.records import Json
from toolgauge.io import strictjson

OMITTED = ""  # among a parameter's accepted values, it means that the parameter may be left out
TypeName = Literal["string", "any", "integer", "float", "boolean", "array", "tuple", "dict"]


class Parameter(Struct, frozen=True, omit_defaults=True):
    accepted: list[Any]
    type: TypeName | None = None  # None if the key names it and the schema does not
    items: TypeName | None = None


class ExpectedCall(Struct, frozen=True):
    name: str
    parameters: dict[str, Parameter]
    required: tuple[str, ...]


class Key(Struct, frozen=True, omit_defaults=True):
    case: str
    calls: tuple[ExpectedCall, ...] = ()
    sample: tuple[Json, ...] = ()  # the names and arguments of a reply that passes, for the oracle


def _options(accepted: list[Any], nested: bool) -> str:
    words = [_value(each) if nested else strictjson.dumps(each) for each in accepted if each != OMITTED]
    return " or ".join([*words, *["nothing"] * (OMITTED in accepted)]) or "(no value is accepted)"


def _value(value: Any) -> str:
    """In a key, each member of an object has its own list of accepted values."""
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict) and all(isinstance(each, list) for each in value.values()):
        return "{" + ", ".join(f"{name}: {_options(each, False)}" for name, each in value.items()) + "}"
    return strictjson.dumps(value)


def in_words(call: ExpectedCall) -> str:
    def options(name: str, accepted: list[Any]) -> str:
        return _options([each for each in accepted if each != OMITTED] if name in call.required else accepted, True)

    arguments = (f"{name}: {options(name, each.accepted)}" for name, each in call.parameters.items())
    return f"{call.name}({', '.join(arguments)})"
