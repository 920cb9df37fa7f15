"""Where the wrong values of a failed turn came from. This explains a score, and never changes one."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from toolgauge.core.calls import COPIED_EXAMPLES, GUESSED_VALUES, INVENTED_VALUES
from toolgauge.core.records import Call, Example, Json, Turn
from toolgauge.io.schema import Place, walk
from toolgauge.tasks.cases.case import WRITES, CaseStep, by_turn, calls_in
from toolgauge.tasks.cases.match.patterns import describe
from toolgauge.tasks.cases.match.text import folded
from toolgauge.tasks.cases.match.values import SchemaAt, is_given, says
from toolgauge.tasks.cases.permissions import Permissions
from toolgauge.tasks.judging import MOST_CALLS

Value = tuple[Call, Place, Any]  # a call, a place among its arguments, and what it has there
_EXAMPLES = re.compile(
    r"\b(?:e\.?g\b\.?|for (?:example|instance)|examples?:|such as|like)(.{1,200}?)(?:\.\s|\n|$)", re.I
)
_WORD = re.compile(r"[^\W_]+")
_PROSE_WORDS, _PROSE_CHARACTERS = 5, 200  # a model composes such a value, so it need not stand anywhere
_TELLING = 5  # letters of a description's word, which leaves out most that any sentence has


def argument_path(place: Place) -> str:
    return "".join(f".{name}" for name in place if isinstance(name, str))[:60]


def _plain_values(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    return ((at, each) for at, each in walk(value, place) if type(each) in (str, int, float) and each != "")


def _is_prose(value: Any) -> bool:
    return len(text := str(value)) > _PROSE_CHARACTERS or len(text.split()) >= _PROSE_WORDS


def _text_of(value: Any) -> str:
    return "\n".join(str(each) for _, each in _plain_values(value))


def _stands_in(value: Any, text: str) -> bool:
    """However it is spelt: living_room stands in "the Living Room", and "30" in "30%"."""
    if not isinstance(value, str):
        return says(value, text)
    words, others = (" ".join(_WORD.findall(folded(each))) for each in (value, text))
    return not words or says({"$word": words}, others)


def _function(example: Example, name: str) -> Json | None:
    return next((tool["function"] for tool in example.tools if tool["function"]["name"] == name), None)


def _examples_in(function: Json) -> str:
    found: list[str] = []
    for place, value in walk(function):
        if place[-1:] in (("examples",), ("example",)):
            found.append(_text_of(value))
        elif place[-1:] == ("description",) and isinstance(value, str):
            found += _EXAMPLES.findall(value)
    return "\n".join(found)


def _said_before(permissions: Permissions, turn: Turn, call: Call, value: Any) -> str:
    """Up to the first reply that used the value, since a tool's error often repeats it."""
    example, earlier = permissions.example, by_turn(permissions.key.steps)[: turn.index]
    said: list[Any] = [example.system, *example.history, *example.turns[: turn.index + 1]]
    said += [[*way.calls, *way.results] for steps in earlier for step in steps for way in step.alternatives]
    said += permissions.key.rules.allow if earlier else ()
    for step in turn.steps:
        used = (each for other in step.calls for _, each in _plain_values(other.arguments))
        if call in step.calls or value in used:
            break
        said += [each.result for each in step.calls]
    return _text_of(said)


def _schema_at(schema: SchemaAt, place: Place) -> SchemaAt:
    for step in place:
        schema = schema.item(step) if isinstance(step, int) else schema.member(step)
    return schema


def _of_wrong_values(permissions: Permissions, turn: Turn, wrong: Iterable[Value]) -> Iterator[tuple[str, str, str]]:
    for call, start, whole in wrong:
        for place, value in list(_plain_values(whole, start))[:MOST_CALLS]:
            function = _function(permissions.example, call.name)
            is_offered = is_given(None, value, _schema_at(permissions.schema(call.name), place), "")
            if not function or is_offered or _is_prose(value):
                continue
            if not _stands_in(value, _said_before(permissions, turn, call, value)):
                kind = COPIED_EXAMPLES if _stands_in(value, _examples_in(function)) else INVENTED_VALUES
                yield kind, call.name, argument_path(place)


def _is_what_was_asked_for(permissions: Permissions, turn: Turn, step: CaseStep, function: Json) -> bool:
    """Whether the case wants a question, or else it or its request speaks of what the tool does."""
    if any("?" in describe(each) for each in step.says):
        return True
    if "?" in turn.user and permissions.effect(function["name"]) == WRITES:
        return False
    # The first word of each is mostly a verb, which many tools share.
    name = _WORD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", function["name"]))
    described = _WORD.findall(str(function.get("description") or "").partition(". ")[0])[1:]
    words = [*(name[1:] or name), *(each for each in described if len(each) >= _TELLING)]
    return any(_stands_in(word, _text_of([turn.user, *step.says])) for word in words)


def _guesses(permissions: Permissions, turn: Turn, step: CaseStep) -> Iterator[tuple[str, str, str]]:
    for call in turn.calls[:MOST_CALLS]:
        function = _function(permissions.example, call.name)
        if function and not permissions.allows(call) and _is_what_was_asked_for(permissions, turn, step, function):
            needed = [name for names in permissions.schema(call.name).values_of("required") for name in names]
            for place, value in list(_plain_values(call.arguments or {}))[:MOST_CALLS]:
                is_a_detail = place[0] in needed and not _is_prose(value)
                if is_a_detail and not _stands_in(value, _said_before(permissions, turn, call, value)):
                    yield GUESSED_VALUES, call.name, argument_path(place)


def origins(permissions: Permissions, turn: Turn, wrong: Sequence[Value]) -> dict[str, tuple[str, ...]]:
    """The arguments, by the kind of mistake."""
    key = permissions.key
    if key.is_live and turn.index:  # what the tools said in the earlier turns is not known here
        return {}
    steps = by_turn(key.steps)[turn.index]
    is_about_words = bool(steps) and not any(calls_in(steps)) and not steps[0].any_call
    found = _guesses(permissions, turn, steps[0]) if is_about_words else _of_wrong_values(permissions, turn, wrong)
    by_kind: dict[str, dict[str, None]] = {}
    for kind, tool, path in found:
        by_kind.setdefault(kind, {})[key.real_names.get(tool, tool) + path] = None
    return {kind: tuple(arguments) for kind, arguments in by_kind.items()}
