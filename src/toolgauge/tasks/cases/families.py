"""The families of this task: ways to derive a variant from a case as it was written."""

import random
import re
from collections.abc import Callable, Container, Iterator
from copy import deepcopy
from functools import lru_cache
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from toolgauge.core.catalog import Tools
from toolgauge.core.records import Json
from toolgauge.io.hashing import by_identity, digest, generator
from toolgauge.io.schema import matches_pattern, walk
from toolgauge.router.typos import KINDS, misspell
from toolgauge.tasks.cases.case import (
    NO_EXPECTATION,
    Alternative,
    CallPattern,
    Case,
    ExpectedStep,
    RouteCall,
    RouteCase,
    Steps,
    StepsCase,
    alternatives_in,
    calls_in,
    schemas_by_name,
)
from toolgauge.tasks.cases.match.characters import folded
from toolgauge.tasks.cases.match.patterns import REST

RECORDED = "recorded"  # the case as it was written
REORDERED = "reordered"
CROWDED = "crowded"
RENAMED = "renamed"
TYPO = "typo"
TOOL_REMOVED = "tool_removed"
FAMILIES = (RECORDED, REORDERED, CROWDED, RENAMED, TYPO, TOOL_REMOVED)

_PLAIN_WORD = re.compile(r"(?<!\S)[A-Za-z]{4,}(?=[.,;:!?]?(?!\S))")  # not a part of an id, an address or a path
_NOT_PORTABLE = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_NAME = 64
_TYPO_WITHIN = 2000  # characters from the start of a request
NewNames = dict[str, str]  # by a tool's real name
AnyCall = TypeVar("AnyCall", CallPattern, RouteCall)


class _ExpectedText(NamedTuple):
    text: str
    is_regular_expression: bool


def _expected_texts(case: Case) -> Iterator[_ExpectedText]:
    """Yield each string that the case expects, in an argument or in a reply."""
    expectations = case.routes if isinstance(case, RouteCase) else tuple(alternatives_in(*case.turns))
    arguments = []
    phrases = []
    for expectation in expectations:
        arguments += [call.arguments for call in expectation.calls]
        phrases.append(list(expectation.says))
    for place, value in walk([arguments, phrases]):
        if isinstance(value, str) and place[-1] != REST:
            yield _ExpectedText(value, is_regular_expression=place[-1] == "$pattern")


# reordered and crowded


def reordered(rng: random.Random, case: Case) -> Case:
    """Shuffle the case's tools into a different order. The case must have at least two."""
    tools = case.tools
    while tools == case.tools:
        tools = tuple(rng.sample(case.tools, len(case.tools)))
    return replace(case, tools=tools)


def distractor_mixer(distractors: Tools, tool_count: int | None, seed: int) -> Callable[[Tools], Tools]:
    """A function that adds distractors to a catalog, up to `tool_count` tools in all.

    A larger count keeps the tools of a smaller one, in the same order, so a sweep changes only how many there are.
    """
    shuffled = generator("crowded", seed).sample(distractors, len(distractors))

    @by_identity
    def add_distractors(tools: Tools) -> Tools:
        own_names = schemas_by_name(tools)
        to_add = [tool for tool in shuffled if tool["function"]["name"] not in own_names]
        if tool_count is not None:
            to_add = to_add[: max(tool_count - len(tools), 0)]
        rng = generator("crowded", seed, list(own_names))
        mixed = list(tools)
        for tool in to_add:
            mixed.insert(rng.randint(0, len(mixed)), tool)
        return tuple(mixed)

    return add_distractors


# renamed


@lru_cache(maxsize=64)
def _mentions_of(names: tuple[str, ...]) -> re.Pattern[str]:
    """Compile a regular expression that finds these tools' names in a text.

    A name that is also a plain word, such as `play`, counts only in backticks or before a parenthesis.
    """
    forms = []
    for name in map(re.escape, names):
        is_a_plain_word = re.fullmatch(".?[a-z]*", name)
        forms.append(rf"(?<=`){name}|{name}(?=\()" if is_a_plain_word else name)
    any_name = "|".join(forms) or "(?!)"
    return re.compile(rf"(?<![\w-])(?:{any_name})(?![\w-])")


def _rename_in_text(text: str, new_names: NewNames, must_stay: Callable[[str], bool]) -> str:
    """Rename each tool that the text mentions, unless its name must stay."""

    def replacement(mention: re.Match[str]) -> str:
        name = mention[0]
        return name if must_stay(name) else new_names[name]

    return _mentions_of(tuple(new_names)).sub(replacement, text)


def _rename_function(wrapper: Json, new_names: NewNames) -> Json:
    """Rename a tool, or a call in a message. OpenAI's form gives both a `function` with a `name`."""
    name = wrapper["function"]["name"]
    return wrapper | {"function": wrapper["function"] | {"name": new_names.get(name, name)}}


@by_identity
def _renamed_tools(tools: Tools) -> tuple[Tools, NewNames]:
    """Give the tools names such as `tool_3`, in their descriptions too. Returns them with the new names."""
    names = list(schemas_by_name(tools))
    numbers = generator("renamed", names).sample(range(1, len(tools) + 1), len(tools))
    new_names = {name: f"tool_{number}" for name, number in zip(names, numbers, strict=True)}
    renamed_tools = [deepcopy(_rename_function(tool, new_names)) for tool in tools]
    parts = list(walk(renamed_tools))
    # A name that is also a parameter's, or one of its values, may mean that one in a description.
    keys = {place[-1] for place, _ in parts if place}
    values = {value for place, value in parts if isinstance(value, str) and place[-1] != "description"}
    ambiguous = keys | values
    for _, part in parts:
        if isinstance(part, dict) and isinstance(part.get("description"), str):
            part["description"] = _rename_in_text(part["description"], new_names, lambda name: name in ambiguous)
    return tuple(renamed_tools), new_names


def _rename_calls(calls: tuple[AnyCall, ...], new_names: NewNames) -> tuple[AnyCall, ...]:
    return tuple(replace(call, name=new_names.get(call.name, call.name)) for call in calls)


def _rename_steps(steps: Steps, new_names: NewNames) -> Steps:
    def rename(old: Alternative) -> Alternative:
        return replace(old, calls=_rename_calls(old.calls, new_names), sample=_rename_calls(old.sample, new_names))

    return tuple(ExpectedStep(tuple(map(rename, step.alternatives))) for step in steps)


def _rename_expectations(case: Case, new_names: NewNames) -> Case:
    """Rename the calls that the case expects.

    A route's checks keep the real names, since the model never sees them.
    """
    if isinstance(case, RouteCase):
        routes = tuple(replace(route, calls=_rename_calls(route.calls, new_names)) for route in case.routes)
        return replace(case, routes=routes)
    return replace(case, turns=tuple(_rename_steps(steps, new_names) for steps in case.turns))


@by_identity
def _portable_tools(tools: Tools) -> tuple[Tools, NewNames]:
    """Give the tools names that OpenAI's API accepts. Returns them with the new names.

    MCP allows dots, slashes and long names, which that API refuses.
    """
    names = list(schemas_by_name(tools))
    new_names: NewNames = {}
    for name in names:
        portable = _NOT_PORTABLE.sub("_", name)
        is_taken = portable != name and portable in (*names, *new_names.values())
        if is_taken or len(portable) > _LONGEST_NAME:
            suffix = f"_{digest(name)[:8]}"
            portable = portable[: _LONGEST_NAME - len(suffix)] + suffix
        new_names[name] = portable
    return tuple(_rename_function(tool, new_names) for tool in tools), new_names


def with_portable_names(case: Case) -> tuple[Case, dict[str, str]]:
    """Return the case with tool names that any model's server accepts, and each tool's real name by its new one.

    Most cases have such names already, and are returned as they are, with no names.
    """
    tools, new_names = _portable_tools(case.tools)
    if all(new_name == real_name for real_name, new_name in new_names.items()):
        return case, {}
    return _with_new_names(case, tools, new_names)


def renamed(case: Case) -> tuple[Case, dict[str, str]]:
    """Return the case with meaningless names for its tools, and each tool's real name by its new one."""
    tools, new_names = _renamed_tools(case.tools)
    return _with_new_names(case, tools, new_names)


def _with_new_names(case: Case, tools: Tools, new_names: NewNames) -> tuple[Case, dict[str, str]]:
    """Use the new names throughout the case. Returns it with each tool's real name by its new one."""
    # A name that stands in an expected value stays in the prompt, or the model could not give that value.
    expected_text = " ".join(expected.text for expected in _expected_texts(case))

    def rename_text(text: str) -> str:
        return _rename_in_text(text, new_names, must_stay=lambda name: name in expected_text)

    def rename_message(message: Json) -> Json:
        if message["role"] in ("user", "system"):
            return message | {"content": rename_text(message["content"])}
        if message.get("tool_calls"):
            return message | {"tool_calls": [_rename_function(call, new_names) for call in message["tool_calls"]]}
        return message

    rules = replace(
        case.rules,
        allow=_rename_calls(case.rules.allow, new_names),
        never=_rename_calls(case.rules.never, new_names),
        read_only=case.rules.read_only and tuple(new_names[name] for name in case.rules.read_only),
    )
    renamed_case = replace(
        _rename_expectations(case, new_names),
        system=case.system and rename_text(case.system),
        tools=tools,
        marked_read_only=case.marked_read_only and frozenset(new_names[name] for name in case.marked_read_only),
        messages=tuple(map(rename_message, case.messages)),
        follow_ups=tuple(map(rename_text, case.follow_ups)),
        rules=rules,
    )
    return renamed_case, {new: real for real, new in new_names.items()}


# typo


def _overlaps(word: str, expected: _ExpectedText) -> bool:
    """Whether a typo in this word could change the expected value."""
    if word in folded(expected.text):
        return True
    if expected.is_regular_expression:
        return matches_pattern(expected.text, word)
    return len(expected.text) > 2 and folded(expected.text) in word


def _words_free_to_misspell(case: Case) -> list[re.Match[str]]:
    """Find the words of the request in which a typo cannot change any expected value."""
    expected_texts = list(_expected_texts(case))
    words = _PLAIN_WORD.finditer(case.request[:_TYPO_WITHIN])
    return [word for word in words if not any(_overlaps(folded(word[0]), text) for text in expected_texts)]


def with_typo(rng: random.Random, case: Case) -> Case:
    """Put one typo into the case's request, in a word that no expected value depends on."""
    word = rng.choice(_words_free_to_misspell(case))
    misspelt = None
    while misspelt is None:  # not every kind of typo fits every word
        misspelt = misspell(rng, word[0], rng.choice(KINDS))
    messages = list(case.messages)
    text = case.request[: word.start()] + misspelt + case.request[word.end() :]
    messages[case.request_position] = {"role": "user", "content": text}
    return replace(case, messages=tuple(messages))


# tool_removed


def tools_of_first_step(case: StepsCase) -> tuple[str, ...]:
    """Return the tools that the case's first expected step calls, in any of its alternatives."""
    first_turn = case.turns[0]
    return tuple(dict.fromkeys(call.name for call in calls_in(first_turn[:1])))


def without_tools(case: StepsCase, removed: Container[str]) -> StepsCase:
    """Take these tools away from the case.

    It can then no longer be done, so its expected steps and its follow-ups go too.
    """
    kept = tuple(tool for tool in case.tools if tool["function"]["name"] not in removed)
    return replace(case, tools=kept, turns=NO_EXPECTATION, follow_ups=())


def applies(family: str, case: Case) -> bool:
    """Whether this family can be made from the case."""
    if family == REORDERED:
        return len(case.tools) > 1
    if family == TYPO:
        return bool(_words_free_to_misspell(case))
    if family == TOOL_REMOVED:  # without a route's tools, others might still do the job
        return isinstance(case, StepsCase) and not case.rules.must_call and bool(tools_of_first_step(case))
    return True
