"""Trace where the wrong values of a failed turn came from. This explains a score, and never changes one.

A value that appears nowhere in the conversation was either copied from a tool's definition, or invented.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from toolgauge.core.catalog import Tools
from toolgauge.core.mistakes import Kind, Mistake
from toolgauge.core.records import Call, Example, Turn
from toolgauge.io.console import excerpt
from toolgauge.io.hashing import by_identity
from toolgauge.io.schema import Place, walk
from toolgauge.tasks.cases.case import alternatives_in
from toolgauge.tasks.cases.key import Key, StepsKey
from toolgauge.tasks.cases.match.characters import folded
from toolgauge.tasks.cases.match.text import holds
from toolgauge.tasks.cases.match.values import is_offered_by_schema
from toolgauge.tasks.cases.permissions import Permissions
from toolgauge.tasks.judging import MOST_CALLS, as_shown

_WORD = re.compile(r"[^\W_]+")
_NUMBER = re.compile(r"-?\d{1,15}(?:\.\d{1,15})?")
_SHORTEST_COPY = 3  # characters, since a shorter value stands in some description by chance
_PLACES_OF_EXAMPLES = {"description", "example", "examples"}


class GivenValue(NamedTuple):
    """What a call has at one place among its arguments."""

    call: Call
    place: Place
    value: Any


def all_arguments(call: Call) -> GivenValue:
    """Return the call's whole arguments object as one `GivenValue`."""
    return GivenValue(call, (), call.arguments)


def _leaves(value: Any, place: Place = ()) -> list[tuple[Place, Any]]:
    """The texts and numbers inside a value, with their places."""
    return [
        (leaf_place, leaf) for leaf_place, leaf in walk(value, place) if type(leaf) in (str, int, float) and leaf != ""
    ]


def _as_text(value: Any) -> str:
    return "\n".join(str(leaf) for _, leaf in _leaves(value))


def _words(text: str) -> str:
    """Return the words of a text in lower case, with one space between them and no punctuation."""
    return " ".join(_WORD.findall(folded(text)))


def _appears_in(value: str | float, text: str) -> bool:
    """Whether the value appears in the text, however it is spelt.

    `living_room` appears in "the Living Room", and `11.5` in "$11.50".
    """
    if not isinstance(value, str):
        return holds(value, text)
    if _NUMBER.fullmatch(value) and holds(float(value), text):
        return True
    return not _words(value) or holds({"$word": _words(value)}, _words(text))


@by_identity
def _words_of_definitions(tools: Tools) -> dict[str, str]:
    """For each tool, the words of its descriptions and examples, with a space on either side of each."""
    words_by_tool = {}
    for tool in tools:
        texts = [str(leaf) for place, leaf in _leaves(tool["function"]) if _PLACES_OF_EXAMPLES.intersection(place)]
        words_by_tool[tool["function"]["name"]] = f" {_words(' '.join(texts))} "
    return words_by_tool


def _tool_that_shows(value: str | float, tools: Tools, called: str) -> str | None:
    """Return a tool whose definition contains the value, or None. The called tool is tried first."""
    words = _words(str(value))
    if len(words) < _SHORTEST_COPY:
        return None
    definitions = _words_of_definitions(tools)
    for tool in (called, *definitions):
        if f" {words} " in definitions[tool]:
            return tool
    return None


def _conversation_before(example: Example, key: Key, turn: Turn) -> list[Any]:
    """The messages up to this turn's, and the calls and results that the case gives its earlier turns."""
    conversation: list[Any] = [example.system, *example.history, *example.turns[: turn.index + 1]]
    if isinstance(key, StepsKey) and turn.index > 0:
        for alternative in alternatives_in(*key.turns[: turn.index]):
            conversation += [*map(msgspec.to_builtins, alternative.calls), *alternative.results]
        conversation += map(msgspec.to_builtins, key.rules.allow)
    return conversation


def _results_before(turn: Turn, call: Call, value: Any) -> list[Any]:
    """Return the results of this turn that came before the first reply to use the value.

    Later results are left out, since a tool's error often repeats the value.
    """
    results: list[Any] = []
    for reply in turn.steps:
        arguments = [other.arguments for other in reply.calls]
        used_values = [leaf for _, leaf in _leaves(arguments)]
        if call in reply.calls or value in used_values:
            break
        results += [other.result for other in reply.calls]
    return results


def _unexplained_values(example: Example, key: Key, turn: Turn, suspects: Iterable[GivenValue]) -> Iterator[GivenValue]:
    """Yield the texts and numbers inside the suspects that neither the conversation nor their schema gave the model."""
    permissions = Permissions(example, key)
    conversation = _as_text(_conversation_before(example, key, turn))
    for suspect in suspects:
        call = suspect.call
        if call.name not in permissions.offered:
            continue
        for place, value in _leaves(suspect.value, suspect.place)[:MOST_CALLS]:
            if is_offered_by_schema(value, permissions.schema(call.name).at(place)):
                continue
            results = _as_text(_results_before(turn, call, value))
            if not _appears_in(value, f"{conversation}\n{results}"):
                yield GivenValue(call, place, value)


def origins_of(example: Example, key: Key, turn: Turn, suspects: Sequence[GivenValue]) -> list[Mistake]:
    """Return an observation for each suspect value that was copied from a tool's definition, or invented."""
    has_live_tools = not isinstance(key, StepsKey) or key.is_live
    if not suspects or (has_live_tools and turn.index > 0):  # what live tools said in earlier turns is not known here
        return []
    observations = []
    for call, place, value in _unexplained_values(example, key, turn, suspects):
        shown = excerpt(as_shown(value), 60)
        if source := _tool_that_shows(value, example.tools, call.name):
            observations.append(
                Mistake(Kind.COPIED_VALUE, "arguments", call.name, argument=place, actual=shown, detail=source)
            )
        elif len(str(value).split()) == 1:  # a model may rightly compose a text of several words
            observations.append(Mistake(Kind.INVENTED_VALUE, "arguments", call.name, argument=place, actual=shown))
    return observations
