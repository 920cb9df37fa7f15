"""The three routers, and the contract that they return."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from toolgauge.errors import InputError, suggest
from toolgauge.router import english, precedence
from toolgauge.router.catalog import Catalog, Family, ToolSpec, load_catalog
from toolgauge.router.lexicon import Lexicon, Match, Strength, Token
from toolgauge.router.spelling import Speller

Kind = Literal["exact", "fuzzy", "final"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Contract:
    """What one turn may use.

    Attributes:
        families: The names of the families that were opened.
        offered: Every tool of those families.
        required: A safe read that the harness should run once, if the model does not.
        reason: Why, in words.
        evidence: The terms and hints that decided, as they were typed.
        recent: The families that a follow-up would inherit.
    """

    families: tuple[str, ...]
    offered: tuple[ToolSpec, ...]
    required: tuple[str, ...]
    reason: str
    evidence: tuple[str, ...] = ()
    recent: tuple[str, ...] = ()


class Router:
    """Chooses which whole families of tools to offer for a message. It keeps no state between calls.

    `catalog` is the one that toolgauge ships unless you give your own. `kind` is `exact`, which repairs no
    spelling; `fuzzy`, which does so when no family is named; or `final`, which also handles follow-ups.
    """

    def __init__(self, catalog: Catalog | None = None, kind: Kind = "final") -> None:
        if kind not in KINDS:
            raise InputError(f"There is no router {kind!r}. {suggest(kind, KINDS)}")
        self._families = {family.name: family for family in (catalog or load_catalog()).families}
        self._kind = kind
        self._lexicon = Lexicon(Catalog(tuple(self._families.values())))
        self._speller = None if kind == "exact" else Speller(self._lexicon)

    def route(self, text: str, *, previous: Contract | None = None, web: bool = True) -> Contract:
        """Decide a turn. `previous` is the last turn's contract, and `web` the Web toggle."""
        recent = tuple(name for name in (previous.recent if previous else ()) if name in self._families)
        tokens = self._lexicon.tokens(text)
        typed = [token.word for token in tokens]
        final = self._kind == "final"
        matches = list(self._lexicon.matches(tokens))
        # Precedence must see a misspelt name too: "emial Jo about the meeting" is not for the calendar.
        # A stray hint must not stop the fallback either: "archive my docuents" is not for the shell.
        unnamed = all(match.strength < Strength.TERM for match in matches)
        if self._speller and (final or unnamed) and english.is_request(typed):
            tokens = self._speller.repair(tokens)
            matches = list(self._lexicon.matches(tokens))
        words = [token.word for token in tokens]
        if english.needs_no_tool(words):
            return Contract((), (), (), "a conceptual question or a remark needs no tool", recent=recent)
        deciding = precedence.choose(words, matches) if final else precedence.strongest(matches)

        if final and recent and _continues(typed, deciding):
            wanted = recent
            reason = f"a follow-up inherits {', '.join(recent)}"
            deciding = []
        else:
            first = {match.family: match for match in reversed(deciding)}
            wanted = tuple(name for name in self._families if name in first)
            reason = "; ".join(_explain(tokens, first[name]) for name in wanted) or "no family is named"

        opened = [self._families[name] for name in wanted if web or not self._families[name].web]
        if len(opened) < len(wanted):
            reason += "; the Web toggle is off, so web tools are withheld"
        plain = final and len(wanted) == len(opened) == 1
        return Contract(
            families=tuple(family.name for family in opened),
            offered=tuple(tool for family in opened for tool in family.tools),
            required=_safe_read(opened[0], tokens, matches) if plain else (),
            reason=reason,
            evidence=tuple(
                dict.fromkeys(_as_typed(tokens, match) for match in deciding if match.strength > Strength.CUE)
            ),
            recent=wanted or recent,
        )


def _continues(words: Sequence[str], deciding: Sequence[Match]) -> bool:
    """True if the message follows up on the last turn, and nothing in it points firmly elsewhere."""
    if not deciding:
        return english.is_follow_up(words)
    strength = deciding[0].strength
    if strength == Strength.CUE:
        return english.is_follow_up(words)
    return strength == Strength.HINT and english.refers_back(words)


def _as_typed(tokens: Sequence[Token], match: Match) -> str:
    return " ".join(token.typed or token.word for token in tokens[match.start : match.end])


def _explain(tokens: Sequence[Token], match: Match) -> str:
    typed = _as_typed(tokens, match)
    meant = " ".join(token.word for token in tokens[match.start : match.end])
    reading = f'"{typed}"' if typed == meant else f'"{typed}", read as "{meant}",'
    verb = "names" if match.strength == Strength.TERM else "points to"
    return f"{reading} {verb} {match.family}"


def _safe_read(family: Family, tokens: Sequence[Token], matches: Sequence[Match]) -> tuple[str, ...]:
    """Return the one tool that a harness may run unasked, if the message asks only to list what it reads."""
    named: set[int] = set()  # the positions of the words that name the family
    for match in matches:
        if match.family == family.name and match.strength == Strength.TERM:
            named.update(range(match.start, match.end))
    # From the words as they were typed: a repair may choose the family, and nothing finer.
    typed = [token.typed or token.word for token in tokens]
    if not english.is_plain_read([word for at, word in enumerate(typed) if at not in named]):
        return ()
    safe = [tool.name for tool in family.tools if tool.safe_read]
    if len(safe) > 1:
        nouns = {typed[at] for at in named}
        safe = [name for name in safe if nouns & set(english.words_of(name)[1:])]
    return tuple(safe) if len(safe) == 1 else ()
