"""Find a catalog's phrases in a message."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum

from msgspec import Struct

from toolgauge.router import english
from toolgauge.router.catalog import Catalog

_LONGEST_CHUNK = 200  # which keeps any pattern's cost from growing with the message
_ENCLOSING = "\"'`()[]<>,;:!?\u2018\u2019\u201c\u201d"


class Strength(IntEnum):
    """How firmly a phrase points to its family, by the list of the catalog that it is in."""

    IGNORE = 0
    CUE = 1
    HINT = 2
    TERM = 3


# Kept from the garbage collector, whose passes over a long paste would grow faster than the paste.
class Token(Struct, frozen=True, gc=False):
    """One word of a message, or a stretch that fits a family's pattern."""

    word: str
    typed: str = ""  # what stood there, if `word` is a repair
    pattern_of: str = ""  # the family whose pattern it fits, if it is no word


class Match(Struct, frozen=True, gc=False):
    """A phrase of one family, found from the token `start` up to the token `end`."""

    family: str
    strength: Strength
    start: int
    end: int


class Lexicon:
    """A catalog's phrases, ready to be found in a message."""

    def __init__(self, catalog: Catalog) -> None:
        self.phrases: dict[tuple[str, ...], dict[str, Strength]] = defaultdict(dict)
        for family in catalog.families:
            weakest_first = (family.ignore, family.cues, family.hints, family.terms)
            for strength, phrases in zip(Strength, weakest_first, strict=True):
                for *head, last in map(english.words_of, phrases):
                    for form in (last, english.plural(last)):
                        self.phrases[(*head, form)][family.name] = strength
        self._longest: dict[str, int] = {}
        for phrase in self.phrases:
            self._longest[phrase[0]] = max(len(phrase), self._longest.get(phrase[0], 0))
        self._patterns = [(family.name, pattern) for family in catalog.families for pattern in family.patterns]

    def tokens(self, text: str) -> list[Token]:
        """Split a message into tokens."""
        tokens = []
        for chunk in text.split():
            bare = chunk.rstrip(_ENCLOSING + ".").lstrip(_ENCLOSING)
            fitting = (family for family, pattern in self._patterns if pattern.fullmatch(bare))
            if len(bare) <= _LONGEST_CHUNK and (family := next(fitting, "")):
                tokens.append(Token(bare, pattern_of=family))
            else:
                tokens += map(Token, english.words_of(chunk))
        return tokens

    def matches(self, tokens: Sequence[Token]) -> Iterator[Match]:
        """Yield the longest phrase at each place, from left to right."""
        words = [token.word for token in tokens]
        at = 0
        while at < len(words):
            if tokens[at].pattern_of:
                yield Match(tokens[at].pattern_of, Strength.HINT, at, at + 1)
                at += 1
                continue
            spans = (tuple(words[at : at + length]) for length in range(self._longest.get(words[at], 0), 0, -1))
            phrase = next((span for span in spans if span in self.phrases), ())
            for family, in_catalog in self.phrases.get(phrase, {}).items():
                strength = in_catalog
                if len(phrase) == 1 and words[at] in english.READ_VERBS:
                    strength = min(strength, _strength_as_noun(words, at))
                if strength:
                    yield Match(family, strength, at, at + len(phrase))
            at += len(phrase) or 1


def _strength_as_noun(words: Sequence[str], at: int) -> Strength:
    """A word such as "list" names a thing in "my list", hardly in "a list of", and not in "list my mail"."""
    before = words[max(0, at - 2) : at]
    after = words[at + 1] if at + 1 < len(words) else ""
    if not after or not english.POSSESSIVES.isdisjoint(before):
        return Strength.TERM
    if after == "of":
        return Strength.CUE
    if not english.DETERMINERS.isdisjoint(before):
        return Strength.TERM
    leads = not before or before[-1] in english.JOINS or before[-1] in english.POLITE - {"to"}
    return Strength.IGNORE if leads or after in english.DETERMINERS else Strength.TERM
