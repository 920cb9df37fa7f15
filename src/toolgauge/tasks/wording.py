"""Compose a sentence from parts, and read it back, which is how an oracle solves from the prompt alone.

In a template, {name} is a slot for a value, and [one|other] is a choice of words.
"""

import random
import re

_SLOT = re.compile(r"\{([\w.]+)\}")
_CHOICE = re.compile(r"\[([^\[\]]*)\]")
_AS_PATTERN = {"[": "(?:", "|": "|", "]": ")"}


def slots_of(template: str) -> list[str]:
    return _SLOT.findall(template)


def compose(rng: random.Random, template: str, values: dict[str, str]) -> str:
    """Make each choice, from the innermost out, and then fill the slots."""
    while "[" in template:
        template = _CHOICE.sub(lambda choice: rng.choice(choice[1].split("|")), template)
    return _SLOT.sub(lambda slot: values[slot[1]], template)


def _words_pattern(words: str) -> str:
    return "".join(_AS_PATTERN.get(character) or re.escape(character) for character in words)


def pattern_of(template: str, group: str) -> str:
    """A regular expression for `template`, with `group`, formatted with the slot's name, for each slot."""
    parts = enumerate(_SLOT.split(template))
    return "".join(group.format(part) if at % 2 else _words_pattern(part) for at, part in parts)
