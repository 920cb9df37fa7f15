"""Mark the arguments in which a reply differs from what was expected."""

import re
from collections.abc import Collection
from typing import NamedTuple

Marked = list[str]  # plain and marked stretches in turn, starting with a plain one

_STRING = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = re.compile(rf"(?P<name>{_STRING}|(?<![\w$-])[\w$-]++)\s*[:=]\s*|{_STRING}|[\[\](){{}},\n→]")


class _Argument(NamedTuple):
    name: str
    start: int
    end: int
    options: frozenset[str]  # an expectation may accept several values
    is_leaf: bool


def _arguments(text: str) -> list[_Argument]:
    """Each `name: value`, at any depth, in JSON or in the words of an expectation. Broken JSON will do."""
    found: list[_Argument] = []
    unclosed: list[re.Match[str] | None] = [None]  # for each level of brackets, the name whose value is being read

    def close(end: int) -> None:
        if name := unclosed[-1]:
            value = text[name.end() : end].rstrip()
            options = frozenset("".join(each.split()) for each in (value, *value.split(" or ")))
            is_leaf = not found or found[-1].start < name.start()
            found.append(_Argument(name["name"].strip('"'), name.start(), name.end() + len(value), options, is_leaf))
            unclosed[-1] = None

    for token in _TOKEN.finditer(text):
        if token["name"]:
            unclosed[-1] = unclosed[-1] or (token if len(unclosed) > 1 else None)
        elif token[0] in "[({":
            unclosed.append(None)
        elif token[0] in "])},→":
            close(token.start())
            if token[0] in "])}" and len(unclosed) > 1:
                unclosed.pop()
    close(len(text))
    return found


def _unlike(own: list[_Argument], other: list[_Argument]) -> list[_Argument]:
    theirs = {(each.name, option) for each in other for option in each.options}
    return [each for each in own if theirs.isdisjoint((each.name, option) for option in each.options)]


def _split(text: str, arguments: list[_Argument]) -> Marked:
    stretches, at = [], 0
    for each in sorted(arguments, key=lambda each: each.start):
        if each.start >= at:
            stretches += [text[at : each.start], text[each.start : each.end]]
            at = each.end
    return [*stretches, text[at:]]


def mark_differences(expected: str, actual: str, names: Collection[str] | None) -> tuple[Marked, Marked]:
    """`names` are the arguments that the scorer found wrong. Without them, every plain value is compared."""
    wanted, given = (
        [each for each in _arguments(text) if (each.is_leaf if names is None else each.name in names)]
        for text in (expected, actual)
    )
    if names is None:
        wanted, given = (wanted, given) if wanted and given else ([], [])
    differing = _unlike(wanted, given), _unlike(given, wanted)
    if names and not any(differing):  # as when two calls have each other's values
        differing = wanted, given
    return _split(expected, differing[0]), _split(actual, differing[1])
