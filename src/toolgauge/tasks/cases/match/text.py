"""Text as a reader takes it: whatever its case and its typography, and with numbers by their value."""

import re
from collections.abc import Iterator
from decimal import Decimal
from unicodedata import category, normalize

# NFKC would do much of this, but it also turns 10² into 102.
_SAME_AS = {
    " ": "\u00a0\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000",
    "'": "\u2018\u2019\u201a\u201b\u02bc",
    '"': "\u201c\u201d\u201e\u201f",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2212",
    "...": "\u2026",
    "": "\u00ad\u200b\u200e\u200f\u2060\ufeff",
}
_FULL_WIDTH = {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}
_PLAIN = _FULL_WIDTH | {ord(each): plain for plain, others in _SAME_AS.items() for each in others}
_FIRST_WITHOUT_SPACES = "\u2e80"  # Chinese, Japanese and Korean, where a neighbour does not make a longer word

_EMPHASIS = re.compile(r"(?<!\w)_++|(?<!_)_++(?!\w)")  # as in _Mei_, and not in a_name
_SPACED_THOUSANDS = re.compile(r"(?<![\d.,:/A-Za-z])(?<![A-Za-z]-)[1-9]\d{0,2}(?:[ ']\d{3})+(?!\d|-[^\W\d])")
_DIGITS = re.compile(r"(?:(?<![\w.])\.)?\d+(?:[.,]\d+)*")
_WITH_A_POINT = re.compile(r"\d*\.?\d+")
_COMMA_THOUSANDS = re.compile(r"(?!0)(?:\d{1,3}(?:,\d{3})+|\d\d?(?:,\d\d)+,\d{3})(?:\.\d+)?")  # the second is India's
_DECIMAL_COMMA = re.compile(r"(?!0)\d{1,3}(?:\.\d{3})+(?:,\d+)?|\d+,\d+")
_CURRENCY = "[$\u00a2-\u00a5\u20a0-\u20c0]"
_DASH = re.compile(rf"-(?:[A-Z]{{0,3}}{_CURRENCY} ?|[A-Z]{{3}} ?)?\Z")
_ENDS_A_VALUE = re.compile(rf"(?:[%)\u00b0]|\d ?{_CURRENCY})\Z")


def plain(text: str) -> str:
    return text if text.isascii() else normalize("NFC", text.translate(_PLAIN))


def trimmed(text: str) -> str:
    """In a text with no letter or digit, such as a separator, the white space is the value."""
    return text.strip() if any(map(str.isalnum, text)) else text


def folded(text: str) -> str:
    return plain(trimmed(plain(text)).casefold())


def _continues_a_word(character: str) -> bool:
    return "" < character < _FIRST_WITHOUT_SPACES and (category(character)[0] in "LMN" or character == "_")


def has_word(word: str, text: str) -> bool:
    """Whether it stands there whole, and not only inside a longer word."""
    word, text = (_EMPHASIS.sub("*", each) for each in (word, text))
    starts = (found.start() for found in re.finditer(f"(?={re.escape(word)})", text))
    return any(
        not (_continues_a_word(word[:1]) and _continues_a_word(text[at - 1 : at]))
        and not (_continues_a_word(word[-1:]) and _continues_a_word(text[at + len(word) : at + len(word) + 1]))
        for at in starts
    )


def _values(digits: str, *, is_listed: bool) -> list[str]:
    """Where English and another language would read it differently, as with 1,200 and 1.200, English counts."""
    if _WITH_A_POINT.fullmatch(digits):
        return [digits]
    if _COMMA_THOUSANDS.fullmatch(digits):
        return [digits.replace(",", "")]
    if _DECIMAL_COMMA.fullmatch(digits) and not is_listed:
        return [digits.replace(".", "").replace(",", ".")]
    return list(filter(_WITH_A_POINT.fullmatch, digits.split(",")))  # a list; a version is no number


def _is_negative(before: str) -> bool:
    """A dash after a word or a value joins the two, as in T-101 and 5%-10%."""
    if not (dash := _DASH.search(before)):
        return False
    ahead = before[: dash.start()].rstrip("_")
    return not (_continues_a_word(ahead[-1:]) or _ENDS_A_VALUE.search(ahead))


def numbers(text: str) -> Iterator[Decimal]:
    text = plain(text.replace("\N{EM DASH}", ";"))  # which is never a sign
    text = _SPACED_THOUSANDS.sub(lambda found: re.sub("[ ']", "", found[0]), text)
    for found in _DIGITS.finditer(text):
        before = text[max(found.start() - 12, 0) : found.start()]
        for at, value in enumerate(_values(found[0], is_listed=before.endswith("["))):
            yield Decimal(f"-{value}" if not at and _is_negative(before) else value)
