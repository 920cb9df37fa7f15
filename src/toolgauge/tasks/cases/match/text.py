"""Whether a text contains a phrase: a reply under `says` and `says_not`, or an argument under a matcher."""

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
    """Whether the text that follows the word, `rest`, makes it a part of a longer word or number."""
    last_character = word[-1:]
    if last_character.isdigit() and _MORE_DIGITS.match(rest):
        return True
    if not is_part_of_a_word(last_character):
        return False
    return is_part_of_a_word(rest[:1]) or bool(_NOT.match(rest))


def _is_joined_before(word: str, preceding: str) -> bool:
    """Whether the text before the word makes it a part of a longer word or number.

    This is `_is_joined_after` read backwards, except that an apostrophe before a word does not join it.
    """
    return _is_joined_after(word[::-1], preceding[::-1].replace("'", " "))


def has_whole_word(word: str, text: str) -> bool:
    """Whether the word appears in the text by itself, and not only inside a longer word or number."""
    start = text.find(word)
    while start >= 0:
        end = start + len(word)
        preceding = text[max(start - 2, 0) : start]
        following = text[end : end + 3]
        if not _is_joined_before(word, preceding) and not _is_joined_after(word, following):
            return True
        start = text.find(word, start + 1)
    return False


def _has_match(expression: str, forms: set[str], *, exact: bool) -> bool:
    """Whether the regular expression matches in any of these forms of a text. Case counts only if `exact`."""
    if exact:
        return any(matches_pattern(f"(?-i){expression}", form) for form in forms)
    # The expression may be written with either typography.
    return any(matches_pattern(expression, form) for form in forms | set(map(plain_typography, forms)))


def holds(phrase: Any, text: str, *, exact: bool = False) -> bool:
    """Whether an argument's text contains the phrase, even inside a word.

    A number is found only whole: 5 is not in 15. Unless `exact` is set, case and typography do not count.
    """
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
    """Replace each run of white space with one space, or with nothing within a script that has no spaces."""
    if text.isascii():
        return " ".join(text.split())
    line: list[str] = []
    last_character = ""
    for piece in text.split():
        needs_no_space = is_written_without_spaces(last_character) and is_written_without_spaces(piece[0])
        if line and not needs_no_space:
            line.append(" ")
        line.append(piece)
        last_character = piece[-1]
    return "".join(line)


@lru_cache(maxsize=16)  # a reply is prepared once for all of a case's phrases
def _one_line_forms(reply: str) -> tuple[str, str]:
    """Return the reply on one line, first with Markdown's marks and then without them."""
    return _on_one_line(reply), _on_one_line(without_marks(reply))


def _says_text(phrase: str, reply: str, *, exact: bool, as_whole_words: bool) -> bool:
    """Whether the reply contains this plain text, either with Markdown's marks or without them.

    Both forms are searched, since a phrase that has marks of its own appears only in the one that keeps them.
    """
    if exact:
        forms = {reply, without_marks(reply)}
    else:
        phrase = folded(_on_one_line(phrase))
        forms = {folded(form) for form in _one_line_forms(reply)}
    if not as_whole_words:
        return any(phrase in form for form in forms)
    if not exact:
        phrase = with_plain_amounts(phrase)
        forms = {with_plain_amounts(form) for form in forms}
    return any(has_whole_word(phrase, form) for form in forms)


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
            _, plain_reply = _one_line_forms(reply)
            return _has_match(phrase["$pattern"], {reply, plain_reply}, exact=exact)
    if is_number(phrase):
        return Decimal(str(phrase)) in numbers_in(without_marks(reply))
    return isinstance(phrase, str) and _says_text(phrase, reply, exact=exact, as_whole_words=as_whole_words)
