"""Validate JSON against a schema, and walk through either. No schema can reach the network or hang a check."""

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
Place = tuple[str | int, ...]  # the keys and list positions that lead to a value inside another


class Violation(NamedTuple):
    """One way in which a value breaks a schema.

    Attributes:
        place: Where the offending value is.
        keyword: The schema's keyword that it breaks, such as `type` or `required`.
        message: The validator's own sentence.
        options: For an `enum`, the values that are allowed.
        causes: For an `anyOf` or a `oneOf`, why each branch failed.
    """

    place: Place
    keyword: str
    message: str
    options: Sequence[Any] = ()
    causes: tuple["Violation", ...] = ()

    @property
    def path(self) -> str:
        """The place as text, such as `$.items[0].name`."""
        return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place)


def walk(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Yield the place and the value of `value` itself, and then of everything inside it, depth first."""
    yield place, value
    if isinstance(value, dict):
        for key, child in value.items():
            yield from walk(child, (*place, key))
    elif isinstance(value, list):
        for position, child in enumerate(value):
            yield from walk(child, (*place, position))


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return a copy of a JSON value, with `change` applied to each string and each key."""
    if isinstance(value, dict):
        return {change(key): with_texts(child, change) for key, child in value.items()}
    if isinstance(value, list):
        return [with_texts(child, change) for child in value]
    return change(value) if isinstance(value, str) else value


def branches(root: Schema, nodes: list[Any]) -> list[Schema]:
    """Return these schemas and all that they lead to through $ref, allOf, anyOf and oneOf, each once.

    `root` is the whole schema, in which a $ref is looked up.
    """
    visited: dict[int, Schema] = {}
    stack = list(reversed(nodes))
    while stack:
        node = stack.pop()
        if not isinstance(node, dict) or id(node) in visited:
            continue
        visited[id(node)] = node
        for keyword in ("oneOf", "anyOf", "allOf"):  # The stack gives them back in the opposite order.
            if keyword in node:
                stack.extend(reversed(list(node[keyword])))
        if "$ref" in node:
            stack.append(_resolved(root, node["$ref"]))
    return list(visited.values())


def _resolved(root: Schema, reference: str) -> Any:
    """Return the schema that a $ref names, or None if only the validator can follow it, as with the metaschema."""
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(root))
    try:
        return resolver.lookup(reference).contents
    except Unresolvable:
        return None


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError(uri)


def _violation(error: jsonschema_rs.ValidationError) -> Violation:
    causes: list[Violation] = []
    for branch_errors in getattr(error.kind, "context", ()):
        causes.extend(map(_violation, branch_errors))
    options = getattr(error.kind, "options", ())
    return Violation(tuple(error.instance_path), error.kind.name, error.message, options, tuple(causes))


@lru_cache(maxsize=4096)
def _validator(text: bytes) -> jsonschema_rs.Validator:
    """Compile a schema, which is given as JSON so that it can be cached. Raises ValueError if it is unusable."""
    schema = msgspec.json.decode(text)
    if "//json-schema.org/" not in str(schema.get("$schema")):
        schema.pop("$schema", None)  # The definition of any other dialect would have to be fetched.
    try:
        return jsonschema_rs.validator_for(schema, retriever=_refuse_to_fetch, validate_formats=False)
    except jsonschema_rs.ValidationError as error:
        violation = _violation(error)
        if violation.keyword == "$ref":
            cause = excerpt(violation.message.partition(" is not present")[0])
            raise ValueError(f"a $ref is not in the schema ({cause}), and none is fetched; inline it") from None
        raise ValueError(f"the tool's schema is invalid at {violation.path}: {excerpt(violation.message)}") from None


def check_schema(schema: Schema) -> None:
    """Raise ValueError, with the reason, unless this is a schema that can be used."""
    _validator(msgspec.json.encode(schema))


def violations(schema: Schema, value: Any) -> Iterator[Violation]:
    """Return each way in which the value breaks the schema. Raises ValueError if the schema cannot be used."""
    validator = _validator(msgspec.json.encode(schema))
    return map(_violation, validator.iter_errors(value))


def matches_pattern(pattern: str, text: str) -> bool:
    """Whether a regular expression matches anywhere in `text`, ignoring case. A bad one raises ValueError."""
    return _validator(msgspec.json.encode({"pattern": f"(?i){pattern}"})).is_valid(text)
