"""Whether a text holds a phrase."""

import re
from decimal import Decimal
from typing import Any

from toolgauge.io.schema import matches_pattern
from toolgauge.tasks.answers import is_number
from toolgauge.tasks.cases.match.characters import folded, is_part_of_a_word, plain_typography
from toolgauge.tasks.cases.match.numbers import numbers_in
from toolgauge.tasks.cases.match.patterns import matcher_of

_EMPHASIS = re.compile(r"(?<!\w)_++|(?<!_)_++(?!\w)")  # the underscores of _Mei_, and not that of a_name


def _has_whole_word(word: str, text: str) -> bool:
    """Whether it stands there by itself, and not only inside a longer word."""
    word = _EMPHASIS.sub("*", word)
    text = _EMPHASIS.sub("*", text)
    for found in re.finditer(f"(?={re.escape(word)})", text):
        start = found.start()
        end = start + len(word)
        is_joined_before = is_part_of_a_word(word[:1]) and is_part_of_a_word(text[start - 1 : start])
        is_joined_after = is_part_of_a_word(word[-1:]) and is_part_of_a_word(text[end : end + 1])
        if not (is_joined_before or is_joined_after):
            return True
    return False


def _has_match(expression: str, text: str, *, exact: bool) -> bool:
    if exact:
        return matches_pattern(f"(?-i){expression}", text)
    # The expression may be written with either typography.
    return any(matches_pattern(expression, form) for form in {text, plain_typography(text)})


def says(phrase: Any, text: str, *, exact: bool = False) -> bool:
    """Whether the text holds the phrase, anywhere. A number must stand whole, so that 5 is not found in 15."""
    fold = str if exact else folded
    match matcher_of(phrase):
        case "$one_of":
            return any(says(option, text, exact=exact) for option in phrase["$one_of"])
        case "$exact":
            return says(phrase["$exact"], text, exact=True)
        case "$word":
            return _has_whole_word(fold(phrase["$word"]), fold(text))
        case "$pattern":
            return _has_match(phrase["$pattern"], text, exact=exact)
    if is_number(phrase):
        return Decimal(str(phrase)) in numbers_in(text)
    return isinstance(phrase, str) and fold(phrase) in fold(text)
