"""What the task needs to know of a JSON Schema. Nothing here reaches the network."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from toolgauge.records import Json

Place = tuple[str | int, ...]
_DATA_KEYWORDS = ("const", "default", "enum")


@lru_cache(maxsize=1024)
def _validator(text: bytes) -> Validator:
    schema = msgspec.json.decode(text)
    # An empty registry, since the default one would fetch a remote $ref.
    return validator_for(schema, Draft202012Validator)(schema, registry=Registry())


def violations(schema: Json, arguments: Json) -> Iterator[ValidationError]:
    return _validator(msgspec.json.encode(schema)).iter_errors(arguments)


def resolve(root: Json, reference: str) -> Any:
    return Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(reference).contents


def without_prose(node: Any) -> Any:
    """The schema less its wording, so that an example keeps its id when a description is edited."""
    if not isinstance(node, dict):
        return [without_prose(item) for item in node] if isinstance(node, list) else node
    return {
        name: value if name in _DATA_KEYWORDS else without_prose(value)
        for name, value in node.items()
        if not (name in ("description", "title") and isinstance(value, str))
    }


def walk(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Every value inside `value`, and itself, with its place."""
    yield place, value
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(child, (*place, step))


def leaves(value: Any) -> dict[Place, tuple[bool, Any]]:
    """The scalars and empty containers, in a form where `true` does not equal 1."""
    return {
        place: (isinstance(item, bool), item)
        for place, item in walk(value)
        if not (item and isinstance(item, dict | list))
    }


def _branches(root: Json, nodes: list[Any]) -> list[Json]:
    """These schemas, and all that they stand for through $ref, allOf, anyOf and oneOf."""
    found: dict[int, Json] = {}
    while nodes:
        node = nodes.pop()
        if isinstance(node, dict) and id(node) not in found:
            found[id(node)] = node
            nodes += [branch for keyword in ("allOf", "anyOf", "oneOf") for branch in node.get(keyword, ())]
            nodes += [resolve(root, node["$ref"])] if "$ref" in node else []
    return list(found.values())


def without_defaults(root: Json, value: Any, schemas: list[Json] | None = None) -> Any:
    """`value` less the members that only repeat their default."""
    schemas = _branches(root, [root]) if schemas is None else schemas
    if isinstance(value, list) and schemas:
        items = _branches(root, [schema.get("items") for schema in schemas])
        return [without_defaults(root, item, items) for item in value]
    if not isinstance(value, dict) or not schemas:
        return value
    kept = {}
    for name, member in value.items():
        own = _branches(root, [schema.get("properties", {}).get(name) for schema in schemas])
        if not any("default" in schema and leaves(schema["default"]) == leaves(member) for schema in own):
            kept[name] = without_defaults(root, member, own)
    return kept
