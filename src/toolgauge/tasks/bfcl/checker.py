"""BFCL's rules for a call, quirks included. A test holds them to the official checker, case for case."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from toolgauge.core.records import Json
from toolgauge.io import strictjson

OMITTED = ""  # among a parameter's accepted values, it means that the parameter may be left out
TypeName = Literal["string", "any", "integer", "float", "boolean", "array", "tuple", "dict"]
_TYPES: dict[str | None, type] = {
    **dict.fromkeys(("string", "any"), str),
    **dict.fromkeys(("array", "tuple"), list),
    "integer": int,
    "float": float,
    "boolean": bool,
    "dict": dict,
}
_IGNORED_IN_TEXT = str.maketrans("'", '"', " ,./-_*^")
_LARGEST_FLOAT = 1e308

Rule = Literal["missing", "unexpected", "wrong type", "wrong value"]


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


def accepted_in_words(call: ExpectedCall, name: str) -> str:
    """The values that one parameter may have."""
    if name not in call.parameters:
        return "a value" if name in call.required else "nothing"
    accepted = call.parameters[name].accepted
    if name in call.required:
        accepted = [value for value in accepted if value != OMITTED]
    return _options(accepted, nested=True)


def in_words(call: ExpectedCall) -> str:
    arguments = (f"{name}: {accepted_in_words(call, name)}" for name in call.parameters)
    return f"{call.name}({', '.join(arguments)})"


class Violation(NamedTuple):
    parameter: str
    rule: Rule


class MadeCall(NamedTuple):
    name: str
    arguments: Json


def _folded(value: Any) -> Any:
    return value.translate(_IGNORED_IN_TEXT).lower() if isinstance(value, str) else value


def _type_in_key(accepted: list[Any]) -> type | None:
    return next((type(each) for each in accepted if each != OMITTED), None)


def _items_fit(parameter: Parameter, value: list[Any]) -> bool:
    found = set(map(type, value))
    return any(
        type(option) is not list or found <= {_TYPES.get(parameter.items), _type_in_key(option)}
        for option in parameter.accepted
    )


def _dict_fits(value: Any, option: Any) -> bool:
    if not (isinstance(value, dict) and isinstance(option, dict)):
        return False
    given = all(_folded(each) in map(_folded, option.get(name, ())) for name, each in value.items())
    return given and all(name in value or OMITTED in accepted for name, accepted in option.items())


def _fits(parameter: Parameter, value: Any, option: Any) -> bool:
    if isinstance(value, dict):
        return _dict_fits(value, option)
    if not isinstance(value, list):
        return bool(_folded(value) == _folded(option))
    if not isinstance(option, list | str) or len(value) != len(option):  # so OMITTED stands for the empty list
        return False
    if parameter.items == "dict":
        return all(map(_dict_fits, value, option))
    return list(map(_folded, value)) == list(map(_folded, option))


def broken_rule(parameter: Parameter, value: Any) -> Rule | None:
    if parameter.type == "float" and type(value) is int and abs(value) < _LARGEST_FLOAT:
        value = float(value)
    in_schema, in_key = _TYPES[parameter.type], _type_in_key(parameter.accepted)
    if type(value) not in (in_schema, in_key) or (
        type(value) is in_schema is list and not _items_fit(parameter, value)
    ):
        return "wrong type"
    # BFCL takes a key of another type than the schema's for the name of a variable, which must be given exactly.
    if in_key not in (None, in_schema):
        return None if value in parameter.accepted else "wrong value"
    return None if any(_fits(parameter, value, option) for option in parameter.accepted) else "wrong value"


def violations(expected: ExpectedCall, arguments: Json) -> Iterator[Violation]:
    needed = (name for name, each in expected.parameters.items() if OMITTED not in each.accepted)
    for name in dict.fromkeys((*expected.required, *needed)):
        if name not in arguments:
            yield Violation(name, "missing")
    for name, value in arguments.items():
        parameter = expected.parameters.get(name)
        if rule := broken_rule(parameter, value) if parameter and parameter.type else "unexpected":
            yield Violation(name, rule)


def passes(expected: ExpectedCall, call: MadeCall) -> bool:
    return call.name == expected.name and next(violations(expected, call.arguments), None) is None


def official_verdict(expected: Sequence[ExpectedCall], calls: Sequence[MadeCall]) -> bool:
    """Each expected call takes the first one that passes and never gives it back, so order can decide."""
    if len(calls) != len(expected):
        return False
    unused = list(calls)
    for wanted in expected:
        taken = next((at for at, call in enumerate(unused) if passes(wanted, call)), None)
        if taken is None:
            return False
        del unused[taken]
    return True
