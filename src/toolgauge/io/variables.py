"""`env:NAME` in a setting stands for a secret, which is read only when it is sent and so is never stored."""

import os
import re
from collections.abc import Callable
from typing import Any

from toolgauge.errors import InputError

REFERENCE = re.compile(r"(?<![\w${])env:([A-Z_][A-Z0-9_]*)\b")
# The journal does not know the value, so it must be one that cannot change a reply.
_NAMED_LIKE_A_SECRET = re.compile("KEY|TOKEN|SECRET|PASS|AUTH|CREDENTIAL|COOKIE|SIGNATURE|JWT|PAT$")


def is_named_like_a_secret(variable: str) -> bool:
    return bool(_NAMED_LIKE_A_SECRET.search(variable))


def _value(reference: re.Match[str]) -> str:
    name = reference[1]
    if not is_named_like_a_secret(name):
        raise InputError(f"env:{name}: this is only for secrets. Use a variable with KEY, TOKEN or SECRET in its name.")
    if not os.environ.get(name):
        raise InputError(f"A setting has env:{name}, and that variable is not set. Export it.")
    return os.environ[name]


def _with_texts(settings: Any, change: Callable[[str], str]) -> Any:
    if isinstance(settings, dict):
        return {key: _with_texts(value, change) for key, value in settings.items()}
    if isinstance(settings, list | tuple):
        return type(settings)(_with_texts(value, change) for value in settings)
    return change(settings) if isinstance(settings, str) else settings


def with_variables(settings: Any) -> Any:
    """With its variable's value in place of each reference."""
    return _with_texts(settings, lambda text: REFERENCE.sub(_value, text))


def values_referred_to(settings: object) -> list[str]:
    return [os.environ[name] for name in REFERENCE.findall(str(settings)) if name in os.environ]


def reference_to(secret: str) -> str | None:
    """`env:NAME`, if a variable that can be referred to holds this secret."""
    references = (f"env:{name}" for name, value in os.environ.items() if value == secret)
    return next((text for text in references if REFERENCE.fullmatch(text) and is_named_like_a_secret(text)), None)
