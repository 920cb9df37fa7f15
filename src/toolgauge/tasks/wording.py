"""Read a generated sentence back, which is how an oracle solves from the prompt alone."""

import re

_SLOT = re.compile(r"\{([\w.]+)\}")


def slots_of(template: str) -> list[str]:
    return _SLOT.findall(template)


def fill(template: str, values: dict[str, str]) -> str:
    return _SLOT.sub(lambda slot: values[slot[1]], template)


def pattern_of(template: str, group: str) -> str:
    """A regular expression for `template`, with `group`, formatted with the slot's name, for each slot."""
    return "".join(group.format(part) if at % 2 else re.escape(part) for at, part in enumerate(_SLOT.split(template)))
