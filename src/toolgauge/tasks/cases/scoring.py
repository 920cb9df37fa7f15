"""What the scorers of both kinds of case share: the mistakes in a turn's ending and in its words, and its labels."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from toolgauge.core.mistakes import FailedAt, Kind, Mistake
from toolgauge.core.records import Score, Turn
from toolgauge.io.console import excerpt
from toolgauge.tasks import judging
from toolgauge.tasks.cases.key import BaseKey
from toolgauge.tasks.cases.match.patterns import describe
from toolgauge.tasks.cases.match.text import says

_CREDIT_FOR_AN_UNREADABLE_CALL = 0.05


def ending_mistakes(turn: Turn) -> list[Mistake]:
    """Return the mistake that kept the turn from ending in words, or an empty list if it did end so."""
    reached_a_limit = turn.status in ("truncated", "turn_limit")
    if reached_a_limit:
        mistake = judging.ending_mistake(turn)
        if mistake:
            return [mistake]
    if judging.ended_on_attempt(turn):
        return [judging.unreadable_call(_CREDIT_FOR_AN_UNREADABLE_CALL)]
    if not judging.has_replied(turn):
        return [judging.empty_reply()]
    return []


def step_of_words(*, has_called: bool) -> FailedAt:
    """Return the step (`failed_at`) for a wrong answer in words.

    After a call it is `evidence`, since the answer should have followed from the result.
    """
    return "evidence" if has_called else "answer"


def phrases_missing(phrases: Iterable[Any], text: str) -> list[Any]:
    """Return the phrases that the text does not say."""
    return [phrase for phrase in phrases if not says(phrase, text)]


def phrases_said(phrases: Iterable[Any], texts: Sequence[str]) -> list[Any]:
    """Return the phrases that at least one of the texts says."""
    return [phrase for phrase in phrases if any(says(phrase, text) for text in texts)]


def missing_words(phrases: Sequence[Any], step: FailedAt) -> Mistake:
    """Return one mistake for all of these phrases, which the model had to say and did not."""
    return Mistake(Kind.MISSING_WORDS, step, expected=excerpt(" or ".join(map(describe, phrases)), 120))


def unwanted_words(phrases: Sequence[Any], step: FailedAt) -> list[Mistake]:
    """Return one mistake for all of these forbidden phrases, or an empty list if there are none."""
    if not phrases:
        return []
    return [Mistake(Kind.UNWANTED_WORDS, step, actual=excerpt(" and ".join(map(describe, phrases)), 120))]


def unasked_write(tool: str) -> Mistake:
    """Return the mistake of trying a tool that writes, when the case did not ask for that."""
    return Mistake(Kind.UNASKED_WRITE, "decision", tool)


def unknown_tools(turn: Turn) -> list[Mistake]:
    """Return an observation for each call to a name that no offered tool has."""
    names = (call.name for call in turn.calls[: judging.MOST_CALLS] if call.name and call.name not in turn.offered)
    return [Mistake(Kind.UNKNOWN_TOOL, "call", excerpt(name, 60)) for name in names]


def with_labels(score: Score, key: BaseKey, *, missed_tools: Iterable[str], right_tools: Iterable[str]) -> Score:
    """Label the score with its case's tags and tools, by which reports break the success rate down.

    `missed_tools` share the turn's verdict. They are the tools whose expected call was not made correctly, or
    `NO_CALL` where a reply in words was due. `right_tools` were called correctly, and count as successes even in a
    failed turn, since a tool is judged by its own call alone.
    """

    def real_names(tools: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key.real_names.get(tool, tool) for tool in tools))

    missed = real_names(missed_tools)
    right = tuple(tool for tool in real_names(right_tools) if tool not in missed)
    if score.success:
        return replace(score, labels={"tool": (*missed, *right), "tag": key.tags})
    right_labels = {"tool": right} if right else {}
    return replace(score, labels={"tool": missed, "tag": key.tags}, right_labels=right_labels)
