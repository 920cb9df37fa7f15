"""Compose a sentence from parts, and read it back, which is how an oracle solves from the prompt alone.

In a template, {name} is a slot for a value, and [one|other] is a choice of words.
"""

import random
import re

_SLOT = re.compile(r"\{([\w.]+)\}")
_CHOICE = re.compile(r"\[([^\[\]]*)\]")
_AS_PATTERN = {"[": "(?:", "|": "|", "]": ")"}


def slots_of(template: str) -> list[str]:
    """Return the names of the template's slots, in order."""
    return _SLOT.findall(template)


def compose(rng: random.Random, template: str, values: dict[str, str]) -> str:
    """Return a sentence from the template: make each choice, from the innermost out, and then fill the slots."""
    while "[" in template:
        template = _CHOICE.sub(lambda choice: rng.choice(choice[1].split("|")), template)
    return _SLOT.sub(lambda slot: values[slot[1]], template)


def _words_pattern(words: str) -> str:
    """Return a regular expression for a part of a template that has choices, but no slot."""
    return "".join(_AS_PATTERN.get(character) or re.escape(character) for character in words)


def pattern_of(template: str, group: str) -> str:
    """Return a regular expression for every sentence that `template` can give.

    `group` is the expression for each slot. A `{}` in it is replaced by the slot's name.
    """
    pieces = []
    for position, part in enumerate(_SLOT.split(template)):
        is_slot_name = position % 2 == 1
        pieces.append(group.format(part) if is_slot_name else _words_pattern(part))
    return "".join(pieces)
