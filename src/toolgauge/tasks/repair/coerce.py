"""A baseline that bends a call to its schema and never reads the request."""

import re
from typing import Any

from toolgauge.core.records import Json
from toolgauge.io import strictjson


def _letters(text: object) -> str:
    return re.sub(r"[\W_]|option$", "", str(text).casefold())


def coerce(value: Any, schema: Json) -> Any:
    kind = schema.get("type")
    if isinstance(value, dict) and "properties" in schema:
        loose = {name.rpartition(".")[2]: member for name, member in value.items() if name not in schema["properties"]}
        fitted = {}
        for name, own in schema["properties"].items():
            if name in value and isinstance(own, dict):
                fitted[name] = coerce(value[name], own)
            elif isinstance(own, dict) and "properties" in own and (nested := coerce(loose, own)):
                fitted[name] = nested
        return fitted
    if isinstance(value, list) and isinstance(schema.get("items"), dict):
        return [coerce(item, schema["items"]) for item in value]
    if "enum" in schema:
        return next((option for option in schema["enum"] if _letters(option) == _letters(value)), value)
    if isinstance(value, str) and kind in ("integer", "number", "boolean"):
        try:
            return strictjson.loads(value.lower())
        except ValueError:
            return value
    return value
