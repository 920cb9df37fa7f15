"""Repair near misses of a catalog's words, and leave every real word alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

from rapidfuzz import process
from rapidfuzz.distance import OSA
from spellchecker import SpellChecker

from toolgauge.router import english
from toolgauge.router.lexicon import Lexicon, Strength, Token
from toolgauge.router.typos import NEIGHBOURS

# The word list also holds rarities such as "calender" and "wether", which are nearly always typos.
_REAL_FROM_COUNT = 400
_EVERYDAY_FROM_COUNT = 1_000_000
_COMMON_FROM_COUNT = 200_000
_ENDS = 200
_SHORTEST = 4
_LONGEST = 60
_TWO_EDITS_FROM = 8
_ANY_LETTER_FROM = 6


@cache
def _counts() -> Mapping[str, int]:
    return dict(SpellChecker().word_frequency.dictionary)


def _is_slip(typed: str, word: str) -> bool:
    """In a short word, a far-off letter more likely makes another word, or a name: "Lisa" is not "list"."""
    changed = [pair for pair in zip(typed, word, strict=False) if pair[0] != pair[1]]
    if len(word) >= _ANY_LETTER_FROM or len(typed) != len(word) or len(changed) != 1:
        return True
    return changed[0][0] in NEIGHBOURS.get(changed[0][1], "") or set(changed[0]) <= set("aeiouy")


class Speller:
    """Repairs typos in the words of one catalog."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._counts = _counts()
        self._known = {word for phrase in lexicon.phrases for word in phrase}
        # For each word, its strength in each family. One that only helps to make a phrase has none alone.
        self._owners: dict[str, dict[str, Strength]] = defaultdict(dict)
        for phrase, families in lexicon.phrases.items():
            for word in phrase:
                if len(word) >= _SHORTEST and max(families.values()) >= Strength.HINT:  # a cue is doubtful as it is
                    self._owners[word] |= families if len(phrase) == 1 else {}
        self._rank = {word: 2 * max(owners.values(), default=0) for word, owners in self._owners.items()}
        for word in english.KEYWORDS - self._owners.keys():
            self._owners[word] = {}
            self._rank[word] = Strength.HINT + Strength.TERM  # between the two
        self._vocabulary = sorted(self._owners)
        self._common = [word for word, count in self._counts.items() if count >= _COMMON_FROM_COUNT]
        self._nearest = lru_cache(maxsize=65_536)(self._find_nearest)

    def _is_real(self, word: str) -> bool:
        return word in self._known or self._counts.get(word, 0) >= _REAL_FROM_COUNT

    def _is_everyday(self, word: str) -> bool:
        return len(word) > 1 and self._counts.get(word, 0) >= _EVERYDAY_FROM_COUNT

    def _find_nearest(self, typed: str) -> str | None:
        if len(typed) > _LONGEST:
            return None
        limit = 2 if len(typed) >= _TWO_EDITS_FROM and typed not in self._counts else 1
        found = process.extract(typed, self._vocabulary, scorer=OSA.distance, score_cutoff=limit, limit=None)
        ranked = [(distance, -self._rank[word], word) for word, distance, _ in found if _is_slip(typed, word)]
        best = sorted(word for *rank, word in ranked if rank == list(min(ranked)[:2]))
        if not best or len({family for word in best for family in self._owners[word]}) > 1:
            return None
        # Jargon gives way to a common word that is as near: "toda" is "today" sooner than "todo".
        is_jargon = self._counts.get(best[0], 0) < _REAL_FROM_COUNT
        if is_jargon and process.extractOne(typed, self._common, scorer=OSA.distance, score_cutoff=1):
            return None
        return best[0]

    def _is_split(self, left: str, right: str, after: str = "") -> bool:
        if left + right in self._owners:
            # "to do" is two words, where "in box" is one.
            return not (self._is_everyday(left) and self._is_everyday(right))
        # Any other word is rejoined too, or one half might pass for a near miss.
        if not self._is_real(left + right) or right + after in self._owners:
            return False
        broken = [part for part in (left, right) if not self._is_real(part)]
        if broken and self._counts.get(left + right, 0) >= _COMMON_FROM_COUNT:
            return True
        return bool(broken) and all(self._rank.get(self._nearest(part) or "", 0) < 2 * Strength.TERM for part in broken)

    def repair(self, tokens: Sequence[Token]) -> list[Token]:
        """Return the tokens with each near miss corrected, and each split word rejoined."""
        if len(tokens) > 2 * _ENDS:  # a request stands before or after a paste, whose odd words are no typos
            return [*self.repair(tokens[:_ENDS]), *tokens[_ENDS:-_ENDS], *self.repair(tokens[-_ENDS:])]
        repaired: list[Token] = []
        at = 0
        while at < len(tokens):
            token = tokens[at]
            following = [later.word for later in tokens[at + 1 : at + 3]]
            at += 1
            if following and self._is_split(token.word, *following):
                repaired.append(Token(token.word + following[0], f"{token.word} {following[0]}"))
                at += 1
            elif token.word.isalpha() and not self._is_real(token.word) and (word := self._nearest(token.word)):
                repaired.append(Token(word, token.word))
            else:
                repaired.append(token)
        return repaired
