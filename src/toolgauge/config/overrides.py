"""Take overrides as people type them, where Hydra's grammar is stricter than it needs to be."""

import re
from collections.abc import Sequence

from toolgauge.errors import InputError

GROUPS = ("task", "model", "engine", "experiment")
# A project made before these keys existed has no line for them, and Hydra would ask for a `+`.
_LATER_KEYS = re.compile(r"(sampling\.(omit|extra_body(\..+)?)|rollout\.stream)$")
_QUOTED_OR_WORD = re.compile(r"""('(?:\\.|[^'])*'|"(?:\\.|[^"])*")|[^,\[\]{}'"]+""")


def _quoted_where_needed(value: str) -> str:
    """Hydra takes a letter outside ASCII only in quotes."""
    if value.isascii() or value.startswith(("{", "${")):
        return value
    return _QUOTED_OR_WORD.sub(lambda part: part[0] if part[1] or part[0].isascii() else f"'{part[0].strip()}'", value)


def as_hydra_takes(words: Sequence[str]) -> list[str]:
    overrides = []
    for word in words:
        written, is_set, value = word.partition("=")
        key = written.lstrip("+")
        if key in GROUPS and value == "null":
            if key != "experiment":
                raise InputError(f"{word}: a run needs its {key}. Name one, or leave this out for the default.")
        elif is_set:
            if _LATER_KEYS.match(key):
                written = f"++{key}"
            elif written == "+experiment":  # the habit from projects whose config lists no default for it
                written = key
            overrides.append(f"{written}={_quoted_where_needed(value)}")
        else:
            overrides.append(word)
    return overrides
