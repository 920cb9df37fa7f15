"""The one JSON Schema validator. It never reaches the network, and no pattern can hang it."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

import jsonschema_rs
import msgspec
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from toolgauge.io.console import excerpt

Schema = dict[str, Any]
Place = tuple[str | int, ...]


class Violation(NamedTuple):
    place: Place
    keyword: str
    message: str
    options: Sequence[Any] = ()  # of an enum
    causes: tuple["Violation", ...] = ()  # why each branch of an anyOf or a oneOf failed

    @property
    def path(self) -> str:
        return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place)


def walk(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Every value inside `value`, and itself, with its place."""
    yield place, value
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(child, (*place, step))


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a JSON value, with each string and each key changed."""
    if isinstance(value, dict):
        return {change(key): with_texts(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [with_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def branches(root: Schema, nodes: list[Any]) -> list[Schema]:
    """These schemas, and all that they stand for through $ref, allOf, anyOf and oneOf."""
    found: dict[int, Schema] = {}
    pending = nodes[::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, dict) and id(node) not in found:
            found[id(node)] = node
            pending += [each for keyword in ("allOf", "anyOf", "oneOf") for each in node.get(keyword, ())][::-1]
            pending += _resolved(root, node["$ref"]) if "$ref" in node else []
    return list(found.values())


def _resolved(root: Schema, reference: str) -> list[Any]:
    try:
        return [Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(reference).contents]
    except Unresolvable:
        return []  # one that only the validator can follow, such as a reference to the metaschema


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError(uri)


def _violation(error: jsonschema_rs.ValidationError) -> Violation:
    causes = tuple(_violation(each) for branch in getattr(error.kind, "context", ()) for each in branch)
    return Violation(
        tuple(error.instance_path), error.kind.name, error.message, getattr(error.kind, "options", ()), causes
    )


@lru_cache(maxsize=4096)
def _validator(text: bytes) -> jsonschema_rs.Validator:
    schema = msgspec.json.decode(text)
    if "//json-schema.org/" not in str(schema.get("$schema")):
        schema.pop("$schema", None)  # another dialect's definition could only be fetched
    try:
        return jsonschema_rs.validator_for(schema, retriever=_refuse_to_fetch, validate_formats=False)
    except jsonschema_rs.ValidationError as error:
        found = _violation(error)
        if found.keyword == "$ref":
            cause = excerpt(found.message.partition(" is not present")[0])
            raise ValueError(f"a $ref is not in the schema ({cause}), and none is fetched; inline it") from None
        raise ValueError(f"the tool's schema is invalid at {found.path}: {excerpt(found.message)}") from None


def check_schema(schema: Schema) -> None:
    """Raise ValueError, with the reason, unless this is a schema that can be used."""
    _validator(msgspec.json.encode(schema))


def violations(schema: Schema, value: Any) -> Iterator[Violation]:
    """Raises ValueError for a schema that cannot be used."""
    return map(_violation, _validator(msgspec.json.encode(schema)).iter_errors(value))


def matches_pattern(pattern: str, text: str) -> bool:
    """Whether a regular expression matches anywhere in `text`, in any case. Raises ValueError if it is not one."""
    return _validator(msgspec.json.encode({"pattern": f"(?i){pattern}"})).is_valid(text)
