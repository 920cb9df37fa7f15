"""List and compare nested settings by their dotted names."""

from typing import Any

from toolgauge.core.records import Json


def flatten(values: Json, prefix: str = "") -> Json:
    """Turn nested settings into one level, with names such as `model.name`."""
    flat: Json = {}
    for name, value in values.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def differences(first: Json, second: Json) -> dict[str, tuple[Any, Any]]:
    """Return both values of each setting that differs, by its flattened name."""
    a = flatten(first)
    b = flatten(second)
    return {key: (a.get(key), b.get(key)) for key in sorted(a | b) if a.get(key) != b.get(key)}
