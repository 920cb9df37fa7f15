"""When a message names several families, which of them it is addressed to."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from toolgauge.router import english
from toolgauge.router.lexicon import Match, Strength

_REACH = 3  # how many words may stand between a preposition and its noun, as in "to my weekly shopping list"


def strongest(matches: Sequence[Match]) -> list[Match]:
    """Return the matches of the highest strength."""
    top = max((match.strength for match in matches), default=0)
    return [match for match in matches if match.strength == top]


def _before(words: Sequence[str], match: Match, count: int) -> Sequence[str]:
    return words[max(0, match.start - count) : match.start]


def _votes(words: Sequence[str], matches: Sequence[Match]) -> Counter[str]:
    """Add up each family's evidence. A phrase counts once, however often it is said."""
    votes = Counter[str]()
    for family, strength, _ in dict.fromkeys((match.family, match.strength, words[match.start]) for match in matches):
        votes[family] += strength
    return votes


def _winner(words: Sequence[str], matches: Sequence[Match]) -> Match:
    topic = next((at for at, word in enumerate(words) if word in english.TOPICS), len(words))
    # What follows "about" is the subject of the request, not its target.
    addressed = [match for match in matches if match.start < topic and match.strength >= Strength.HINT]
    if not any(match.strength == Strength.TERM or _is_verb(words, match) for match in addressed):
        addressed = list(matches)
    candidates = strongest(addressed)
    votes = _votes(words, addressed)
    starts = {match.start for match in candidates}

    def rank(match: Match) -> tuple[object, ...]:
        near = _before(words, match, _REACH + 1)
        owned = not english.POSSESSIVES.isdisjoint(near[-_REACH:])
        placed = any(
            word in english.PLACES and after in english.DETERMINERS for word, after in pairwise([*near, "the"])
        )
        is_head = match.end not in starts  # "meeting notes" are notes
        return is_head, placed and owned, _is_verb(words, match), placed, votes[match.family], -match.start

    return max(candidates, key=rank)


def _is_verb(words: Sequence[str], match: Match) -> bool:
    return match.start <= 6 and all(word in english.POLITE for word in words[: match.start])


def choose(words: Sequence[str], matches: Sequence[Match]) -> list[Match]:
    """Return the deciding match, and one for each further request that is joined on: "... and show my notes"."""
    if all(match.strength < Strength.TERM for match in matches):
        # Hints and cues are weighed, and where they balance, opening nothing beats a guess.
        leaders = _votes(words, matches).most_common(2)
        if not leaders or (leaders[1:] and leaders[0][1] == leaders[1][1]):
            return []
        return strongest([match for match in matches if match.family == leaders[0][0]])[:1]
    joined = [
        match
        for match in matches
        if match.strength == Strength.TERM
        and not english.JOINS.isdisjoint(near := _before(words, match, _REACH + 2))
        and (near[-1] in english.JOINS or not english.POSSESSIVES.isdisjoint(near))
    ]
    first = [match for match in matches if joined and match.start < joined[0].start]
    if not any(match.strength == Strength.TERM for match in first) or not english.POSSESSIVES & set(words[:50]):
        return [_winner(words, matches)]
    return [_winner(words, first), *joined]
