"""Comparing two calls under a JSON Schema, where a default may be written out or left out."""

from typing import Any

from toolgauge.core.records import Json
from toolgauge.io.schema import Place, branches, walk

_DATA_KEYWORDS = ("const", "default", "enum")


def without_prose(node: Any) -> Any:
    """The schema less its wording, so that an example keeps its id when a description is edited."""
    if not isinstance(node, dict):
        return [without_prose(item) for item in node] if isinstance(node, list) else node
    return {
        name: value if name in _DATA_KEYWORDS else without_prose(value)
        for name, value in node.items()
        if not (name in ("description", "title") and isinstance(value, str))
    }


def leaves(value: Any) -> dict[Place, tuple[bool, Any]]:
    """The scalars and empty containers, in a form where `true` does not equal 1."""
    return {
        place: (isinstance(item, bool), item)
        for place, item in walk(value)
        if not (item and isinstance(item, dict | list))
    }


def without_defaults(root: Json, value: Any, schemas: list[Json] | None = None) -> Any:
    """`value` less the members that only repeat their default."""
    schemas = branches(root, [root]) if schemas is None else schemas
    if isinstance(value, list) and schemas:
        items = branches(root, [schema.get("items") for schema in schemas])
        return [without_defaults(root, item, items) for item in value]
    if not isinstance(value, dict) or not schemas:
        return value
    kept = {}
    for name, member in value.items():
        own = branches(root, [schema.get("properties", {}).get(name) for schema in schemas])
        if not any("default" in schema and leaves(schema["default"]) == leaves(member) for schema in own):
            kept[name] = without_defaults(root, member, own)
    return kept
