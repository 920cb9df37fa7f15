"""A seeded sample of the cases, each as a problem."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Literal

import msgspec

from toolgauge.core.leaderboard import Leaderboard
from toolgauge.core.records import Json
from toolgauge.core.task import Draw, Positive, Problem, Settings
from toolgauge.errors import InputError
from toolgauge.io.hashing import by_identity, digest, generator
from toolgauge.tasks.bfcl import source
from toolgauge.tasks.bfcl.agents import passing_arguments
from toolgauge.tasks.bfcl.case import BfclCase, as_tool, file_names, is_altered, read_category, tool_name
from toolgauge.tasks.bfcl.categories import EVERY_CATEGORY, IRRELEVANCE, LEADERBOARD, MULTI_TURN, RELEVANCE
from toolgauge.tasks.bfcl.checker import ExpectedCall, Key, MadeCall, in_words, official_verdict
from toolgauge.tasks.bfcl.multi_turn import generate as multi_turn
from toolgauge.tasks.bfcl.multi_turn.key import MOST_REPLIES
from toolgauge.tasks.cases.match.samples import placeholder
from toolgauge.tasks.cases.match.values import SchemaAt


class BfclSettings(Settings, frozen=True, kw_only=True):
    num_examples: Positive | None = None
    max_tool_turns: Positive = MOST_REPLIES
    source: str | None = None
    history: Literal["own", "key"] = "own"


Drawn = tuple[str, BfclCase | multi_turn.Case, int | None]  # the category, the case, and perhaps one turn of it


class _Cases:
    def __init__(self, settings: BfclSettings) -> None:
        self.location, self._by_turn = source.locate(settings.source), settings.history == "key"
        self.of = lru_cache(self._read)
        self.in_order = lru_cache(self._in_order)

    @cached_property
    def problems(self) -> multi_turn.Problems:
        return multi_turn.Problems(self.location)

    def _read(self, category: str) -> Sequence[BfclCase | multi_turn.Case]:
        read = multi_turn.read_cases if category in MULTI_TURN else read_category
        return read(source.data_folder(self.location), category)

    def _in_order(self, seed: int, categories: tuple[str, ...]) -> list[Drawn]:
        """The categories take turns until each runs out, so every stretch from the start is a sample of them all."""
        shuffled = (
            [(name, case) for case in generator("bfcl", seed, name).sample(self.of(name), len(self.of(name)))]
            for name in categories
        )
        cases = (each for one_of_each in zip_longest(*shuffled) for each in one_of_each if each)
        return [
            (name, case, turn)
            for name, case in cases
            for turn in (range(len(case.question)) if self._by_turn and name in MULTI_TURN else [None])
        ]


_cases = by_identity(_Cases)


def size(settings: BfclSettings, categories: tuple[str, ...]) -> int:
    if settings.history == "key" and MULTI_TURN.keys().isdisjoint(categories):
        raise InputError("task.bfcl.history=key is for the multi-turn cases. Add task.bfcl.task_families=multi_turn.")
    return len(_cases(settings).in_order(0, categories))


def files(settings: BfclSettings) -> list[Path]:
    """A wheel is pinned by its hash, so only a folder can change."""
    folder = _cases(settings).location
    data = [path for name in EVERY_CATEGORY for file in file_names(name) if (path := folder / file).is_file()]
    return [*data, *multi_turn.code_files(folder.resolve().parent.parent)] if data else []


def backends_code(settings: BfclSettings) -> Path:
    return _cases(settings).problems.code


def leaderboard(settings: BfclSettings, categories: tuple[str, ...]) -> Leaderboard | None:
    if settings.history == "key" and set(categories) <= set(MULTI_TURN):
        return None  # BFCL judges only whole cases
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
    category, case, turn = _cases(settings).in_order(place.seed, place.families)[place.index]
    try:
        if isinstance(case, BfclCase):
            return _problem(category, case)
        return _cases(settings).problems.problem(category, case, turn)
    except InputError:
        raise
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"task.bfcl.source: the case {case.id} is not in BFCL's form ({error!r}). Name an unchanged copy."
        ) from None
