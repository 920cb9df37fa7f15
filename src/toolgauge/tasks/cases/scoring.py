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
    """What kept the turn from ending in words, if anything did."""
    reached_a_limit = turn.status in ("truncated", "turn_limit")
    if reached_a_limit and (mistake := judging.ending_mistake(turn)):
        return [mistake]
    if judging.ended_on_attempt(turn):
        return [judging.unreadable_call(_CREDIT_FOR_AN_UNREADABLE_CALL)]
    if not judging.has_replied(turn):
        return [judging.empty_reply()]
    return []


def step_of_words(*, has_called: bool) -> FailedAt:
    """The step at which wrong words fail. After a call, they should have followed from its result."""
    return "evidence" if has_called else "answer"


def phrases_missing(phrases: Iterable[Any], text: str) -> list[Any]:
    return [phrase for phrase in phrases if not says(phrase, text)]


def phrases_said(phrases: Iterable[Any], texts: Sequence[str]) -> list[Any]:
    return [phrase for phrase in phrases if any(says(phrase, text) for text in texts)]


def missing_words(phrases: Sequence[Any], step: FailedAt) -> Mistake:
    return Mistake(Kind.MISSING_WORDS, step, expected=excerpt(" or ".join(map(describe, phrases)), 120))


def unwanted_words(phrases: Sequence[Any], step: FailedAt) -> list[Mistake]:
    """One mistake for all of these phrases, which the model said and must not. None if there are no phrases."""
    if not phrases:
        return []
    return [Mistake(Kind.UNWANTED_WORDS, step, actual=excerpt(" and ".join(map(describe, phrases)), 120))]


def unasked_write(tool: str) -> Mistake:
    return Mistake(Kind.UNASKED_WRITE, "decision", tool)


def unknown_tools(turn: Turn) -> list[Mistake]:
    """An observation for each name that the model called, and that no tool has."""
    names = (call.name for call in turn.calls[: judging.MOST_CALLS] if call.name and call.name not in turn.offered)
    return [Mistake(Kind.UNKNOWN_TOOL, "call", excerpt(name, 60)) for name in names]


def with_labels(score: Score, key: BaseKey, *, answerable: Iterable[str], right: Iterable[str]) -> Score:
    """Label the score with its case's tags and tools, by which reports break success down.

    The `answerable` tools share the turn's verdict. They are those whose call was due and not made rightly, or else
    what stands for a reply in words. The `right` tools were called rightly, and count as successes even in a failed
    turn, since a tool answers for its own call alone.
    """

    def real_names(tools: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key.real_names.get(tool, tool) for tool in tools))

    answerable_tools = real_names(answerable)
    right_tools = tuple(tool for tool in real_names(right) if tool not in answerable_tools)
    if score.success:
        return replace(score, labels={"tool": (*answerable_tools, *right_tools), "tag": key.tags})
    right_labels = {"tool": right_tools} if right_tools else {}
    return replace(score, labels={"tool": answerable_tools, "tag": key.tags}, right_labels=right_labels)
