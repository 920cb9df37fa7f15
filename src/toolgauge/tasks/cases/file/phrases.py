"""Read `says` and `says_not`."""

from collections.abc import Sequence
from typing import Any

from toolgauge.io.console import excerpt
from toolgauge.io.schema import Place
from toolgauge.tasks.answers import is_number
from toolgauge.tasks.cases.file.calls import check_pattern
from toolgauge.tasks.cases.file.syntax import Refuse, WrittenStep
from toolgauge.tasks.cases.match.patterns import as_list, describe, matcher_of
from toolgauge.tasks.cases.match.text import says

Phrases = tuple[Any, ...]


def _is_phrase(pattern: Any) -> bool:
    """Whether the pattern is one that a reply can be searched for."""
    match matcher_of(pattern):
        case "$one_of":
            return all(map(_is_phrase, pattern["$one_of"]))
        case "$exact":
            return _is_phrase(pattern["$exact"])
        case "$contains":
            return bool(pattern["$contains"]) and all(map(_is_phrase, as_list(pattern["$contains"])))
        case "$pattern" | "$word":
            return True
    return is_number(pattern) or (isinstance(pattern, str) and bool(pattern.strip()))


def read_phrases(written: Any, place: Place, refuse: Refuse) -> Phrases:
    """Read the phrase, or the list of phrases, that stands at this place. Null means none."""
    if written is None:
        return ()
    check_pattern(written, place, refuse)
    phrases = tuple(as_list(written))
    if not all(map(_is_phrase, phrases)):
        refuse(place, f"`{place[-1]}` lists texts, numbers, $contains, $exact, $one_of or $pattern.")
    return phrases


def check_no_contradiction(wanted: Sequence[Any], unwanted: Sequence[Any], place: Place, refuse: Refuse) -> None:
    """Refuse a wanted phrase that holds an unwanted one. Only phrases that stand for one text can be compared."""
    plain_unwanted = [phrase for phrase in unwanted if not matcher_of(phrase)]
    for phrase in wanted:
        matcher = matcher_of(phrase)
        text = phrase[matcher] if matcher in ("$word", "$exact") else phrase
        if not matcher_of(text) and any(says(ruled_out, str(text)) for ruled_out in plain_unwanted):
            refuse(place, f"`says` asks for {excerpt(describe(text))}, which `says_not` rules out. Change one.")


def read_words_of_step(step: WrittenStep, place: Place, refuse: Refuse) -> tuple[Phrases, Phrases]:
    """Read `says` and `says_not` from one entry of `steps`, and check that they do not contradict."""
    wanted = read_phrases(step.says, (*place, "says"), refuse)
    unwanted = read_phrases(step.says_not, (*place, "says_not"), refuse)
    check_no_contradiction(wanted, unwanted, (*place, "says"), refuse)
    return wanted, unwanted
