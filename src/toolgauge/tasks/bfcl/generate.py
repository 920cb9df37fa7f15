"""A seeded sample of the cases, each as a problem."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path

import msgspec

from toolgauge.core.leaderboard import Leaderboard
from toolgauge.core.records import Json
from toolgauge.core.task import Draw, Positive, Problem, Settings
from toolgauge.errors import InputError
from toolgauge.io.hashing import by_identity, digest, generator
from toolgauge.tasks.bfcl import source
from toolgauge.tasks.bfcl.agents import passing_arguments
from toolgauge.tasks.bfcl.case import BfclCase, as_tool, file_names, is_altered, read_category, tool_name
from toolgauge.tasks.bfcl.categories import CATEGORIES, IRRELEVANCE, LEADERBOARD, RELEVANCE
from toolgauge.tasks.bfcl.checker import ExpectedCall, Key, MadeCall, in_words, official_verdict
from toolgauge.tasks.cases.matching import SchemaAt
from toolgauge.tasks.cases.samples import placeholder


class BfclSettings(Settings, frozen=True, kw_only=True):
    num_examples: Positive | None = None
    source: str | None = None


class _Cases:
    def __init__(self, settings: BfclSettings) -> None:
        self.location = source.locate(settings.source)
        self.of = lru_cache(self._read)
        self.in_order = lru_cache(self._in_order)

    def _read(self, category: str) -> list[BfclCase]:
        return read_category(source.data_folder(self.location), category)

    def _in_order(self, seed: int, categories: tuple[str, ...]) -> list[tuple[str, BfclCase]]:
        """The categories take turns until each runs out, so every stretch from the start is a sample of them all."""
        shuffled = (
            [(name, case) for case in generator("bfcl", seed, name).sample(self.of(name), len(self.of(name)))]
            for name in categories
        )
        return [each for one_of_each in zip_longest(*shuffled) for each in one_of_each if each]


_cases = by_identity(_Cases)


def size(settings: BfclSettings, categories: tuple[str, ...]) -> int:
    return sum(len(_cases(settings).of(name)) for name in categories)


def files(settings: BfclSettings) -> list[Path]:
    """A wheel is pinned by its hash, so only a folder can change."""
    folder = _cases(settings).location
    return [path for name in CATEGORIES for file in file_names(name) if (path := folder / file).is_file()]


def leaderboard(settings: BfclSettings, categories: tuple[str, ...]) -> Leaderboard:
    folder = source.data_folder(_cases(settings).location)
    return msgspec.structs.replace(LEADERBOARD, altered=tuple(name for name in categories if is_altered(folder, name)))


def _expected_calls(case: BfclCase) -> Iterator[ExpectedCall]:
    schemas = {function.name: function.parameters for function in case.function}
    for call in case.ground_truth:
        ((name, accepted),) = call.items()
        declared = schemas[name]["properties"]
        parameters = {
            each: {"accepted": values, "type": schema.get("type"), "items": schema.get("items", {}).get("type")}
            for each, values in accepted.items()
            for schema in [declared.get(each, {})]
        }
        fields = {"name": tool_name(name), "parameters": parameters, "required": schemas[name].get("required", ())}
        yield msgspec.convert(fields, ExpectedCall)


def _key(category: str, case: BfclCase, tools: tuple[Json, ...]) -> Key:
    if category == RELEVANCE:
        first = tools[0]["function"]
        return Key(case.id, (), ({"name": first["name"], "arguments": placeholder(SchemaAt.top(first["parameters"]))},))
    calls = tuple(_expected_calls(case))
    return Key(case.id, calls, tuple({"name": call.name, "arguments": passing_arguments(call)} for call in calls))


def _problem(category: str, case: BfclCase) -> Problem:
    tools = tuple(map(as_tool, case.function))
    key, messages = _key(category, case, tools), list(case.question[0])
    system = messages.pop(0).content if messages[0].role == "system" else None
    without_key = "a reply in words, with no call" if category in IRRELEVANCE else "a call to any tool"
    return Problem(
        family=category,
        system=system,
        history=tuple(map(msgspec.structs.asdict, messages[:-1])),
        turns=(messages[-1].content,),
        tools=tools,
        key=msgspec.json.decode(msgspec.json.encode(key)),
        identity=digest(case.id, case.ground_truth),
        cluster=case.cluster,
        tool_policy="unnecessary" if category in IRRELEVANCE else "recommended",
        expected=(" and ".join(map(in_words, key.calls)) or without_key,),
        passable=not key.calls or official_verdict(key.calls, [MadeCall(**call) for call in key.sample]),
    )


def draw(settings: BfclSettings, place: Draw) -> Problem:
    category, case = _cases(settings).in_order(place.seed, place.families)[place.index]
    try:
        return _problem(category, case)
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"task.bfcl.source: the case {case.id} is not in BFCL's form ({error!r}). Name an unchanged copy."
        ) from None
