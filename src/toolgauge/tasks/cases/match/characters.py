"""Normalise the case and the typography of a text, and tell words from other texts."""

import re
from functools import lru_cache
from itertools import chain, pairwise
from unicodedata import category, normalize

# Each plain form, with the characters that stand for it. NFKC would do much of this, but
# it also turns 10² into 102.
_SAME_AS = {
    " ": "\u00a0\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
    "'": "\u2018\u2019\u201a\u201b\u02bc",
    '"': "\u201c\u201d\u201e\u201f",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2212",
    "...": "\u2026",
    "": "\u00ad\u200b\u200e\u200f\u2060\ufeff",
}
_FULL_WIDTH = {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}
# Thai, Lao, Tibetan, Burmese, Khmer, Chinese, Japanese and Korean, where a neighbour does not make a longer word.
_WITHOUT_SPACES = re.compile("[\u0e00-\u109f\u1780-\u17ff\u2e80-\U0010ffff]")
_AROUND_A_WORD = "\"'(),.:!?\u00a1\u00bf\u3002"
_WITHIN_A_WORD = re.compile("['\u3001-]")
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*%?")


def _translation_table() -> dict[int, str]:
    """Map the code of each typographic character to its plain form, as `str.translate` needs."""
    table = dict(_FULL_WIDTH)
    for plain, characters in _SAME_AS.items():
        for character in characters:
            table[ord(character)] = plain
    return table


_PLAIN = _translation_table()


def plain_typography(text: str) -> str:
    """Return the text with plain spaces, quotes and dashes, and without invisible characters."""
    if text.isascii():
        return text
    return normalize("NFC", text.translate(_PLAIN))


def trimmed(text: str) -> str:
    """Strip outer white space, except from a text with no letter or digit, such as a separator."""
    return text.strip() if any(map(str.isalnum, text)) else text


def in_one_case(text: str) -> str:
    """Return the text in plain typography and in lower case."""
    return plain_typography(plain_typography(text).casefold())  # a change of case can decompose a letter


def folded(text: str) -> str:
    """Return the text in plain typography and in lower case, and without outer white space."""
    return in_one_case(trimmed(plain_typography(text)))


def is_written_without_spaces(character: str) -> bool:
    """Whether the character is of a script that puts no spaces between words, such as Thai."""
    return bool(_WITHOUT_SPACES.match(character))


def is_part_of_a_word(character: str) -> bool:
    """Whether this character, or the empty text, would make a word beside it longer."""
    if not character or is_written_without_spaces(character):
        return False
    return category(character)[0] in "LMN" or character == "_"


def _is_a_plain_word(word: str) -> bool:
    """Whether the word is all letters, with no capital after a small letter as in `getId`."""
    is_of_letters = bool(word) and all(category(character)[0] in "LM" for character in word)
    return is_of_letters and not any(first.islower() and second.isupper() for first, second in pairwise(word))


@lru_cache(maxsize=4096)
def is_plain_words(text: str) -> bool:
    """Whether the text is a line of words such as a person says, in which case and typography mean nothing.

    `Living room` and `12 Oak Ave.` are. A path, an id such as `p7` or `USD`, code and several lines are not.
    """
    pieces = [piece.strip(_AROUND_A_WORD) for piece in plain_typography(text).split(" ") if piece != "-"]
    words = [piece for piece in pieces if not _NUMBER.fullmatch(piece)]
    is_an_acronym = len(pieces) == 1 and len(pieces[0]) > 1 and pieces[0].isupper()
    if is_an_acronym or not words:
        return False
    parts = chain.from_iterable(_WITHIN_A_WORD.split(word) for word in words)
    return all(_is_a_plain_word(part) for part in parts)
