"""The one JSON Schema validator. It never reaches the network."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from toolgauge.io.console import excerpt

__all__ = ["Place", "ValidationError", "check_schema", "resolve", "violations", "walk"]

Schema = dict[str, Any]
Place = tuple[str | int, ...]


def walk(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Every value inside `value`, and itself, with its place."""
    yield place, value
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(child, (*place, step))


def resolve(root: Schema, reference: str) -> Any:
    return Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(reference).contents


@lru_cache(maxsize=1024)
def _validator(text: bytes) -> Validator:
    schema = msgspec.json.decode(text)
    # An empty registry, since the default one would fetch a remote $ref.
    return validator_for(schema, Draft202012Validator)(schema, registry=Registry())


def violations(schema: Schema, value: object) -> Iterator[ValidationError]:
    """Raises ValueError for a $ref that leads outside the schema."""
    try:
        yield from _validator(msgspec.json.encode(schema)).iter_errors(value)  # type: ignore[arg-type]
    except Unresolvable as error:
        raise _not_inside(error.ref) from None


def _not_inside(reference: str) -> ValueError:
    return ValueError(f"$ref {excerpt(reference)} is not in the schema, and none is fetched; inline it")


@lru_cache(maxsize=1024)
def _check(text: bytes) -> None:
    schema = msgspec.json.decode(text)
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"the tool's schema is invalid at {error.json_path}: {excerpt(error.message)}") from None
    for place, reference in walk(schema):
        if place[-1:] in (("$ref",), ("$dynamicRef",)) and isinstance(reference, str):
            try:
                resolve(schema, reference)
            except (Unresolvable, ValueError):
                raise _not_inside(reference) from None


def check_schema(schema: Schema) -> None:
    """Raise ValueError, with the reason, unless this is a schema that can be used."""
    _check(msgspec.json.encode(schema))
