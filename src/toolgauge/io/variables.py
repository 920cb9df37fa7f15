"""`env:NAME` in a setting stands for a secret, which is read only when it is sent and so is never stored."""

import os
import re
from collections.abc import Callable
from typing import Any

from toolgauge.errors import InputError

REFERENCE = re.compile(r"(?<![\w${])env:([A-Z_][A-Z0-9_]*)\b")
# Only secrets are allowed: the journal never sees the value, so it must be one that cannot change a reply.
_NAMED_LIKE_A_SECRET = re.compile("KEY|TOKEN|SECRET|PASS|AUTH|CREDENTIAL|COOKIE|SIGNATURE|JWT|PAT$")


def is_named_like_a_secret(variable: str) -> bool:
    """Whether a variable's name has a word such as KEY or TOKEN, which `env:NAME` requires."""
    return bool(_NAMED_LIKE_A_SECRET.search(variable))


def _value(reference: re.Match[str]) -> str:
    name = reference[1]
    if not is_named_like_a_secret(name):
        raise InputError(f"env:{name}: this is only for secrets. Use a variable with KEY, TOKEN or SECRET in its name.")
    if not os.environ.get(name):
        raise InputError(f"A setting has env:{name}, and that variable is not set. Export it.")
    return os.environ[name]


def _with_texts(settings: Any, change: Callable[[str], str]) -> Any:
    """Return a copy with `change` applied to each string value. Keys stay as they are, and tuples stay tuples."""
    if isinstance(settings, dict):
        return {key: _with_texts(value, change) for key, value in settings.items()}
    if isinstance(settings, list | tuple):
        return type(settings)(_with_texts(value, change) for value in settings)
    return change(settings) if isinstance(settings, str) else settings


def with_variables(settings: Any) -> Any:
    """Return a copy of the settings with each `env:NAME` replaced by that variable's value.

    Raises InputError if a variable is not set, or is not named like a secret.
    """
    return _with_texts(settings, lambda text: REFERENCE.sub(_value, text))


def values_referred_to(settings: object) -> list[str]:
    """Return the value of each variable that the settings name as `env:NAME`, if it is set."""
    return [os.environ[name] for name in REFERENCE.findall(str(settings)) if name in os.environ]


def reference_to(secret: str) -> str | None:
    """Return `env:NAME` for a variable that holds this secret, or None if no variable that is allowed does."""
    for name, value in os.environ.items():
        reference = f"env:{name}"
        if value == secret and REFERENCE.fullmatch(reference) and is_named_like_a_secret(name):
            return reference
    return None
