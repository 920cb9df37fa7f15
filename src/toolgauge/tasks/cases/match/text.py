"""Whether a text holds a phrase: a reply under `says` and `says_not`, or an argument under a matcher."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import Any

from toolgauge.io.schema import matches_pattern
from toolgauge.tasks.answers import is_number
from toolgauge.tasks.cases.match.characters import (
    folded,
    is_part_of_a_word,
    is_written_without_spaces,
    plain_typography,
)
from toolgauge.tasks.cases.match.markdown import without_marks
from toolgauge.tasks.cases.match.numbers import numbers_in, with_plain_amounts
from toolgauge.tasks.cases.match.patterns import as_list, matcher_of

_MORE_DIGITS = re.compile(r"[.,:]\d")
_NOT = re.compile(r"['\u2019]t\b")  # which turns "can" into its opposite


def _is_joined_after(word: str, rest: str) -> bool:
    """Whether the start of `rest` makes the word into another one."""
    if word[-1:].isdigit() and _MORE_DIGITS.match(rest):
        return True
    return is_part_of_a_word(word[-1:]) and (is_part_of_a_word(rest[:1]) or bool(_NOT.match(rest)))


def has_whole_word(word: str, text: str) -> bool:
    """Whether it stands there by itself, and not only inside a longer word or number."""
    start = text.find(word)
    while start >= 0:
        end = start + len(word)
        is_joined_before = _is_joined_after(word[::-1], text[max(start - 2, 0) : start][::-1].replace("'", " "))
        if not (is_joined_before or _is_joined_after(word, text[end : end + 3])):
            return True
        start = text.find(word, start + 1)
    return False


def _has_match(expression: str, forms: set[str], *, exact: bool) -> bool:
    if exact:
        return any(matches_pattern(f"(?-i){expression}", form) for form in forms)
    # The expression may be written with either typography.
    return any(matches_pattern(expression, form) for form in forms | set(map(plain_typography, forms)))


def holds(phrase: Any, text: str, *, exact: bool = False) -> bool:
    """Whether an argument's text holds the phrase, also inside a word. A number must stand whole: 5 is not in 15."""
    fold = str if exact else folded
    match matcher_of(phrase):
        case "$one_of":
            return any(holds(option, text, exact=exact) for option in phrase["$one_of"])
        case "$exact":
            return holds(phrase["$exact"], text, exact=True)
        case "$word":
            return has_whole_word(fold(phrase["$word"]), fold(text))
        case "$pattern":
            return _has_match(phrase["$pattern"], {text}, exact=exact)
    if is_number(phrase):
        return Decimal(str(phrase)) in numbers_in(text)
    return isinstance(phrase, str) and fold(phrase) in fold(text)


def _on_one_line(text: str) -> str:
    """Each run of white space becomes one space, or nothing within a script that has no spaces."""
    if text.isascii():
        return " ".join(text.split())
    pieces: list[str] = []
    for piece in text.split():
        goes_on = pieces and is_written_without_spaces(pieces[-1][-1]) and is_written_without_spaces(piece[0])
        pieces.append(piece if goes_on else f" {piece}")
    return "".join(pieces).lstrip()


@lru_cache(maxsize=16)  # a reply is read once for all of a case's phrases
def _readings(reply: str) -> tuple[str, str]:
    """The reply on one line, with its marks and without them."""
    return _on_one_line(reply), _on_one_line(without_marks(reply))


def _says_text(phrase: str, reply: str, *, exact: bool, as_whole_words: bool) -> bool:
    if exact:
        wanted, readings = phrase, {reply, without_marks(reply)}
    else:
        wanted, readings = folded(_on_one_line(phrase)), set(map(folded, _readings(reply)))
    if as_whole_words and not exact:
        wanted, readings = with_plain_amounts(wanted), set(map(with_plain_amounts, readings))
    # A phrase with marks of its own can stand only in the reading that has kept them.
    return any(has_whole_word(wanted, text) if as_whole_words else wanted in text for text in readings)


def says(phrase: Any, reply: str, *, exact: bool = False, as_whole_words: bool = True) -> bool:
    """Whether a reply says the phrase. Markdown's marks and line breaks do not count."""
    match matcher_of(phrase):
        case "$one_of":
            return any(says(option, reply, exact=exact, as_whole_words=as_whole_words) for option in phrase["$one_of"])
        case "$exact":
            return says(phrase["$exact"], reply, exact=True, as_whole_words=as_whole_words)
        case "$contains":
            return all(says(part, reply, exact=exact, as_whole_words=False) for part in as_list(phrase["$contains"]))
        case "$word":
            return _says_text(phrase["$word"], reply, exact=exact, as_whole_words=True)
        case "$pattern":
            return _has_match(phrase["$pattern"], {reply, _readings(reply)[1]}, exact=exact)
    if is_number(phrase):
        return Decimal(str(phrase)) in numbers_in(without_marks(reply))
    return isinstance(phrase, str) and _says_text(phrase, reply, exact=exact, as_whole_words=as_whole_words)
