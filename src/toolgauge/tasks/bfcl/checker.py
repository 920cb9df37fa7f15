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
    """The values that one parameter may have, with its type in the schema."""

    accepted: list[Any]
    type: TypeName | None = None  # None if the key names it and the schema does not
    items: TypeName | None = None


class ExpectedCall(Struct, frozen=True):
    """A call that a case expects."""

    name: str
    parameters: dict[str, Parameter]
    required: tuple[str, ...]


class SingleTurnKey(Struct, frozen=True, omit_defaults=True):
    """The expected answer of a single-turn case."""

    case: str
    calls: tuple[ExpectedCall, ...] = ()
    sample: tuple[Json, ...] = ()  # the names and arguments of a reply that passes, for the oracle


def _options(accepted: list[Any], nested: bool) -> str:
    show = _value if nested else strictjson.dumps
    words = [show(value) for value in accepted if value != OMITTED]
    if OMITTED in accepted:
        words.append("nothing")
    return " or ".join(words) or "(no value is accepted)"


def _value(value: Any) -> str:
    """Show an accepted value. In BFCL's files, each member of an object has its own list of accepted values."""
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict) and all(isinstance(accepted, list) for accepted in value.values()):
        return "{" + ", ".join(f"{name}: {_options(accepted, nested=False)}" for name, accepted in value.items()) + "}"
    return strictjson.dumps(value)


def accepted_in_words(call: ExpectedCall, name: str) -> str:
    """Describe the values that one parameter may have."""
    if name not in call.parameters:
        return "a value" if name in call.required else "nothing"
    accepted = call.parameters[name].accepted
    if name in call.required:
        accepted = [value for value in accepted if value != OMITTED]
    return _options(accepted, nested=True)


def in_words(call: ExpectedCall) -> str:
    """Describe an expected call."""
    arguments = (f"{name}: {accepted_in_words(call, name)}" for name in call.parameters)
    return f"{call.name}({', '.join(arguments)})"


class BrokenRule(NamedTuple):
    """One of BFCL's rules that an argument breaks."""

    parameter: str
    rule: Rule


class ModelCall(NamedTuple):
    """A call that the model made, as BFCL reads it."""

    name: str
    arguments: Json


def _folded(value: Any) -> Any:
    return value.translate(_IGNORED_IN_TEXT).lower() if isinstance(value, str) else value


def _type_in_key(accepted: list[Any]) -> type | None:
    return next((type(value) for value in accepted if value != OMITTED), None)


def _items_fit(parameter: Parameter, value: list[Any]) -> bool:
    found = set(map(type, value))
    return any(
        type(option) is not list or found <= {_TYPES.get(parameter.items), _type_in_key(option)}
        for option in parameter.accepted
    )


def _dict_fits(value: Any, option: Any) -> bool:
    if not (isinstance(value, dict) and isinstance(option, dict)):
        return False
    given = all(_folded(member) in map(_folded, option.get(name, ())) for name, member in value.items())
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
    """Return the rule that this value breaks, or None if BFCL accepts it."""
    if parameter.type == "float" and type(value) is int and abs(value) < _LARGEST_FLOAT:
        value = float(value)
    in_schema = _TYPES[parameter.type]
    in_key = _type_in_key(parameter.accepted)
    if type(value) not in (in_schema, in_key):
        return "wrong type"
    if type(value) is list and in_schema is list and not _items_fit(parameter, value):
        return "wrong type"
    # BFCL takes a key of another type than the schema's for the name of a variable, which must be given exactly.
    if in_key not in (None, in_schema):
        return None if value in parameter.accepted else "wrong value"
    return None if any(_fits(parameter, value, option) for option in parameter.accepted) else "wrong value"


def violations(expected: ExpectedCall, arguments: Json) -> Iterator[BrokenRule]:
    """Yield every rule that these arguments break."""
    needed = (name for name, parameter in expected.parameters.items() if OMITTED not in parameter.accepted)
    for name in dict.fromkeys((*expected.required, *needed)):
        if name not in arguments:
            yield BrokenRule(name, "missing")
    for name, value in arguments.items():
        parameter = expected.parameters.get(name)
        if parameter is None or parameter.type is None:
            yield BrokenRule(name, "unexpected")
        elif rule := broken_rule(parameter, value):
            yield BrokenRule(name, rule)


def passes(expected: ExpectedCall, call: ModelCall) -> bool:
    """True if BFCL accepts this call as the expected one."""
    return call.name == expected.name and next(violations(expected, call.arguments), None) is None


def official_verdict(expected: Sequence[ExpectedCall], calls: Sequence[ModelCall]) -> bool:
    """True if BFCL passes these calls. Each expected call keeps the first one that fits, so order can decide."""
    if len(calls) != len(expected):
        return False
    unused = list(calls)
    for wanted in expected:
        taken = next((at for at, call in enumerate(unused) if passes(wanted, call)), None)
        if taken is None:
            return False
        del unused[taken]
    return True
