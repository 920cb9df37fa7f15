"""Text as a reader takes it, whatever its case and its typography."""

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
_PLAIN = _FULL_WIDTH | {ord(other): plain for plain, others in _SAME_AS.items() for other in others}
_FIRST_WITHOUT_SPACES = "\u2e80"  # Chinese, Japanese and Korean, where a neighbour does not make a longer word


def plain_typography(text: str) -> str:
    """With plain spaces, quotes and dashes, and without invisible characters."""
    return text if text.isascii() else normalize("NFC", text.translate(_PLAIN))


def trimmed(text: str) -> str:
    """Without outer white space. That stays in a text with no letter or digit, such as a separator."""
    return text.strip() if any(map(str.isalnum, text)) else text


def folded(text: str) -> str:
    """The form in which texts are compared by default: trimmed, in plain typography and in one case."""
    lower = trimmed(plain_typography(text)).casefold()
    return plain_typography(lower)  # a change of case can decompose a letter


def is_part_of_a_word(character: str) -> bool:
    """Whether this character, or the empty text, would make a word beside it longer."""
    if not character or character >= _FIRST_WITHOUT_SPACES:
        return False
    return category(character)[0] in "LMN" or character == "_"
