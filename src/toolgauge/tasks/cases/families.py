"""The families that are derived from a case as it was written."""

import random
import re
from collections.abc import Callable, Container, Iterator
from copy import deepcopy
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from toolgauge.core.catalog import Tools
from toolgauge.core.records import Json
from toolgauge.io.hashing import by_identity, generator
from toolgauge.io.schema import matches_pattern, walk
from toolgauge.router.typos import KINDS, misspell
from toolgauge.tasks.cases.case import Case, CaseStep, calls_in, parameters_of
from toolgauge.tasks.cases.match.patterns import REST
from toolgauge.tasks.cases.match.text import folded

RECORDED, REORDERED, CROWDED, RENAMED, TYPO, TOOL_REMOVED = FAMILIES = (
    "recorded",
    "reordered",
    "crowded",
    "renamed",
    "typo",
    "tool_removed",
)
_WORD = re.compile(r"(?<!\S)[A-Za-z]{4,}(?=[.,;:!?]?(?!\S))")  # not a part of an id, an address or a path


def reordered(rng: random.Random, case: Case) -> Case:
    tools = case.tools
    while tools == case.tools:
        tools = tuple(rng.sample(case.tools, len(case.tools)))
    return replace(case, tools=tools)


def crowder(distractors: Tools, count: int | None, seed: int) -> Callable[[Tools], Tools]:
    """A larger count keeps the tools of a smaller one, in the same order, so a sweep changes only how many."""
    shuffled = generator("crowded", seed).sample(distractors, len(distractors))

    @by_identity
    def crowded(tools: Tools) -> Tools:
        others = [tool for tool in shuffled if tool["function"]["name"] not in parameters_of(tools)]
        mixed, rng = list(tools), generator("crowded", seed, list(parameters_of(tools)))
        for tool in others[: None if count is None else max(count - len(tools), 0)]:
            mixed.insert(rng.randint(0, len(mixed)), tool)
        return tuple(mixed)

    return crowded


@by_identity
def _renamed_tools(tools: Tools) -> tuple[Tools, dict[str, str]]:
    numbers = generator("renamed", list(parameters_of(tools))).sample(range(1, len(tools) + 1), len(tools))
    names = {name: f"tool_{number}" for name, number in zip(parameters_of(tools), numbers, strict=True)}
    copied = [deepcopy(tool | {"function": _with_name(tool["function"], names)}) for tool in tools]
    parts = list(walk(copied))
    # A name that is also a parameter's, or one of its values, may mean that one in a description.
    kept = {place[-1] for place, _ in parts if place}
    kept |= {value for place, value in parts if isinstance(value, str) and place[-1] != "description"}
    for _, part in parts:
        if isinstance(part, dict) and isinstance(part.get("description"), str):
            part["description"] = _reworded(part["description"], names, kept)
    return tuple(copied), names


def _with_name(named: Json, names: dict[str, str]) -> Json:
    return named | {"name": names.get(named["name"], named["name"])}


@lru_cache(maxsize=64)
def _mentions(names: tuple[str, ...]) -> re.Pattern[str]:
    """A name that is also a word, such as `play`, counts only in backticks or before a parenthesis."""
    forms = [
        rf"(?<=`){name}|{name}(?=\()" if re.fullmatch(".?[a-z]*", name) else name for name in map(re.escape, names)
    ]
    return re.compile(rf"(?<![\w-])(?:{'|'.join(forms) or '(?!)'})(?![\w-])")


def _reworded(text: str, names: dict[str, str], kept: Container[Any]) -> str:
    return _mentions(tuple(names)).sub(lambda found: found[0] if found[0] in kept else names[found[0]], text)


def renamed(case: Case) -> tuple[Case, dict[str, str]]:
    """The case, and each tool's real name by its new one."""
    tools, names = _renamed_tools(case.tools)
    expected = " ".join(text for _, text in _expected_texts(case))

    def message(old: Json) -> Json:
        if old["role"] in ("user", "system"):
            return old | {"content": _reworded(old["content"], names, expected)}
        calls = [call | {"function": _with_name(call["function"], names)} for call in old.get("tool_calls", ())]
        return old | {"tool_calls": calls} if calls else old

    def calls(old: tuple[Json, ...]) -> tuple[Json, ...]:
        return tuple(_with_name(call, names) for call in old)

    def step(old: CaseStep) -> CaseStep:
        user, others = old.user and _reworded(old.user, names, expected), tuple(map(step, old.others))
        return replace(old, calls=calls(old.calls), sample=calls(old.sample), user=user, others=others)

    listed = case.rules.read_only and tuple(map(names.__getitem__, case.rules.read_only))
    return replace(
        case,
        system=case.system and _reworded(case.system, names, expected),
        tools=tools,
        marked=case.marked and frozenset(map(names.__getitem__, case.marked)),
        messages=tuple(map(message, case.messages)),
        steps=tuple(map(step, case.steps)),
        rules=replace(case.rules, allow=calls(case.rules.allow), never=calls(case.rules.never), read_only=listed),
    ), {new: old for old, new in names.items()}


def _expected_texts(case: Case) -> Iterator[tuple[bool, str]]:
    """Each string that the case expects, and whether it is a regular expression."""
    said = [list(each.says) for step in case.steps for each in step.alternatives]
    parts = walk([[call["arguments"] for call in calls_in(case.steps)], said])
    return ((at[-1] == "$pattern", value) for at, value in parts if isinstance(value, str) and at[-1] != REST)


def typo_places(case: Case) -> list[re.Match[str]]:
    """The words of the last request that no expected value has a part in."""
    expected = list(_expected_texts(case))

    def is_expected(word: str) -> bool:
        return any(
            word in folded(text)
            or (matches_pattern(text, word) if is_pattern else len(text) > 2 and folded(text) in word)
            for is_pattern, text in expected
        )

    request = case.messages[case.request_at]["content"]
    return [found for found in _WORD.finditer(request[:2000]) if not is_expected(folded(found[0]))]


def with_typo(rng: random.Random, case: Case) -> Case:
    place, at, misspelt = rng.choice(typo_places(case)), case.request_at, None
    while misspelt is None:
        misspelt = misspell(rng, place[0], rng.choice(KINDS))
    text = case.messages[at]["content"]
    request = {"role": "user", "content": text[: place.start()] + misspelt + text[place.end() :]}
    return replace(case, messages=(*case.messages[:at], request, *case.messages[at + 1 :]))


def needed_tools(case: Case) -> tuple[str, ...]:
    return tuple(dict.fromkeys(call["name"] for call in calls_in(case.steps[:1])))


def without_needed_tools(case: Case) -> Case:
    kept = tuple(tool for tool in case.tools if tool["function"]["name"] not in needed_tools(case))
    return replace(case, tools=kept, steps=())


def applies(family: str, case: Case) -> bool:
    if family == TYPO:
        return bool(typo_places(case))
    if family == TOOL_REMOVED:  # without a route's tools, others might still do the job
        return bool(needed_tools(case)) and not case.by_outcome
    return family != REORDERED or len(case.tools) > 1
