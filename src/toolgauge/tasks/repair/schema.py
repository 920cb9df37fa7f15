"""Compare two calls under a JSON Schema, where a default may be written out or left out."""

from typing import Any, NamedTuple

from toolgauge.core.records import Json
from toolgauge.io.schema import Place, branches, violations, walk

_DATA_KEYWORDS = ("const", "default", "enum")  # their values are data, and not schemas


class Leaf(NamedTuple):
    """A scalar or an empty container, in a form where `true` does not equal 1."""

    is_boolean: bool
    value: Any


def without_prose(node: Any) -> Any:
    """Return the schema without its descriptions and titles, so that an example keeps its id when one is edited."""
    if isinstance(node, list):
        return [without_prose(item) for item in node]
    if not isinstance(node, dict):
        return node
    kept = {}
    for name, value in node.items():
        is_prose = name in ("description", "title") and isinstance(value, str)
        if name in _DATA_KEYWORDS:
            kept[name] = value
        elif not is_prose:
            kept[name] = without_prose(value)
    return kept


def leaves(value: Any) -> dict[Place, Leaf]:
    """Return the scalars and the empty containers in a JSON value, by their places."""
    by_place = {}
    for place, item in walk(value):
        has_members = isinstance(item, dict | list) and len(item) > 0
        if not has_members:
            by_place[place] = Leaf(isinstance(item, bool), item)
    return by_place


def _is_default(value: Any, schemas: list[Json]) -> bool:
    return any("default" in schema and leaves(schema["default"]) == leaves(value) for schema in schemas)


def without_defaults(root: Json, value: Any, schemas: list[Json] | None = None) -> Any:
    """Return `value` without the members that only repeat their default in the schema `root`.

    `schemas` are the parts of `root` that describe `value`, if it lies inside the arguments.
    """
    if schemas is None:
        schemas = branches(root, [root])
    if not schemas:
        return value
    if isinstance(value, list):
        item_schemas = branches(root, [schema.get("items") for schema in schemas])
        return [without_defaults(root, item, item_schemas) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {}
    for name, member in value.items():
        member_schemas = branches(root, [schema.get("properties", {}).get(name) for schema in schemas])
        if not _is_default(member, member_schemas):
            kept[name] = without_defaults(root, member, member_schemas)
    return kept


def is_valid(schema: Json, arguments: Json) -> bool:
    """Whether the arguments fit the schema."""
    return next(violations(schema, arguments), None) is None
