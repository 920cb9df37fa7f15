"""What the router knows of English. Nothing here belongs to a family."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

_WORD = re.compile(r"[^\W_]+(?:'[^\W_]+)?")


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


POLITE = _set(
    "please pls kindly hey hi hello ok okay so now just also can could would will you i i'd want need like to let's "
    "assistant alexa siri"
)
POSSESSIVES = _set("my our")
DETERMINERS = POSSESSIVES | _set("the a an all any every each this that these those some me out everything")
READ_VERBS = _set("list show display view see check refresh reload get give fetch read open pull bring tell")
ACTIONS = READ_VERBS | _set(
    "add create make start begin put set save write send delete remove erase clear cancel drop move rename change edit "
    "update find search look run stop pause copy print take book download serve forward reply share mark use apply "
    "load provide count sort repeat do try schedule keep let help need want"
)
QUESTION_WORDS = _set("what when where which who how is are was were am do does did have has will can could should any")
_ASKING = _set("what when where which who how please")
_TALKING = _set("tell write make give do help list")
_STATING = _set("is are was were has had am")
PLACES = _set("to in on from off into onto under within inside")
TOPICS = _set("about regarding concerning saying titled named called entitled containing mentioning")
JOINS = _set("and then also plus")
_REFERRING = _set("it that this one ones there more else other others rest next")
_REFERRING_BACK = _set("those them these again same refresh reload")
_PLAIN_FILLER = (
    POLITE
    | DETERMINERS
    | _REFERRING_BACK
    | _set(
        "what which is are do have there in on up of for saved current latest newest recent upcoming available stored "
        "once more time it one thanks"
    )
)
_LIVE = POSSESSIVES | _set(
    "today tonight tomorrow yesterday now current currently latest newest upcoming outside unread"
)

# A typo in one of these would hide that a question is conceptual, so they are repaired like a catalog's words.
KEYWORDS = _set(
    "what does work works define definition describe explain meaning means difference between invented history "
    "purpose benefits translate teach joke jokes funny story poem tell would could really thanks"
)

_OPENING = rf"(?:(?:{'|'.join(sorted(POLITE))}|tell me|do you know|briefly) ){{0,6}}(?:\S+ )?"
_CONCEPTUAL = re.compile(
    rf"{_OPENING}(?:define|explain|describe|teach|translate|spell|sing|why (?:do|does|is|are)"
    r"|what (?:is|are|exactly is) an?|what an?|what makes|how (?:to|do i|do you|should i|should one|can i get better)"
    r"|who (?:invented|created|wrote)|when (?:was|were)(?: \S+){1,4} invented"
    r"|is it (?:better|rude|polite|safe|ok|okay|bad))\b"
    rf"|{_OPENING}what (?:is|are)(?: \S+){{1,2}}(?: for| used for)?$(?<! like)"
)
_ABOUT_WORDS = re.compile(
    r"\b(?:how (?:does|do)(?: \S+){1,5} work|what (?:does|do)(?: \S+){1,5} (?:mean|stand for)|how (?:\S+ ){1,4}works"
    r"|(?:meaning|definition|history|origin|purpose|benefits|advantages|pros and cons|plural|etymology) of"
    r"|difference between|synonyms? (?:for|of)|tips (?:for|on)|best practices|rhymes? with|the word"
    r"|(?:tell|write|make up)(?: me)? an?(?: \S+)? story|how (?:are|is)(?: \S+){1,3} made"
    r"|(?:would|do) you (?:describe|define|pronounce|spell))\b"
)
# Asked of the model itself, whatever the verb: word play, a definition or a sum.
_OWN_WORK = re.compile(
    r"\b(?:jokes?|poem|haiku|limerick|riddle|pun|definition|means$|meaning|minus|divided by|multiplied by"
    r"|square root|the sum of)\b"
)
_REMARK = re.compile(
    r"(?:thanks|thank you|i (?:really |just |used to )?(?:love|hate|like|enjoy|enjoyed|miss|feel|think|had|was|am so)"
    r"|(?:that|it|today|my day) (?:was|is)|what a)\b"
)
_BARE_QUESTION = re.compile(r"what (?:is|are) (?:the|on|in|there|new|next|scheduled|happening)\b")


def words_of(text: str) -> list[str]:
    """Split a text into lower-case words, without any final 's."""
    folded = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return [word.removesuffix("'s") for word in _WORD.findall(folded)]


def plural(word: str) -> str:
    """Return a noun's regular plural."""
    if word.endswith("y") and word[-2:-1] not in "aeiou":
        return word[:-1] + "ies"
    return word + ("es" if word.endswith(("s", "x", "ch", "sh")) else "s")


def needs_no_tool(words: Sequence[str]) -> bool:
    """Whether this asks about an idea, or only remarks, rather than asking for the user's or the world's data."""
    opening = " ".join(words[:40])  # a question shows its kind early, and a paste must not cost time here
    if _REMARK.match(opening) and not _asks(words[1:]):
        return True
    if len(words) <= 16 and POSSESSIVES.isdisjoint(words) and _OWN_WORK.search(opening):
        return True
    if not _LIVE.isdisjoint(words) or len(words) > 40:
        return False
    first = next((word for word in words if word not in POLITE), "")
    if first in ACTIONS - _TALKING:
        return False  # "find the history of ..." is an order all the same
    return bool(_ABOUT_WORDS.search(opening) or (_CONCEPTUAL.match(opening) and not _BARE_QUESTION.search(opening)))


def _asks(words: Sequence[str]) -> bool:
    # After "the" or "that", a word such as "list" is a noun.
    return any(word in _ASKING or (word in ACTIONS and before not in DETERMINERS) for before, word in pairwise(words))


def is_request(words: Sequence[str]) -> bool:
    """Whether the user asks to do or fetch something. A fragment counts; a statement, only about their own things."""
    asks = not (ACTIONS | _ASKING).isdisjoint(words) or not QUESTION_WORDS.isdisjoint(words[:2])
    return asks or _STATING.isdisjoint(words) or not POSSESSIVES.isdisjoint(words)


def refers_back(words: Sequence[str]) -> bool:
    """True if a word such as "those" or "again" points to the last turn."""
    return not _REFERRING_BACK.isdisjoint(words)


def is_follow_up(words: Sequence[str]) -> bool:
    """True if the message makes sense only after the last one, as "what about tomorrow" does."""
    if refers_back(words) or list(words[:2]) in (["what", "about"], ["how", "about"]) or "else" in words:
        return True
    return not _REFERRING.isdisjoint(words) and not (ACTIONS - _TALKING).isdisjoint(words)


def is_plain_read(words: Sequence[str]) -> bool:
    """Whether these words, a request less the family's name, ask only to list or refresh."""
    asks = not READ_VERBS.isdisjoint(words) or "what" in words or "which" in words
    return asks and all(word in READ_VERBS or word in _PLAIN_FILLER for word in words)
