"""A seeded sample of the cases, each as a problem."""

from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import zip_longest
from pathlib import Path
from typing import Literal

import msgspec

from toolgauge.core.leaderboard import Leaderboard
from toolgauge.core.records import Example, Json, Turn
from toolgauge.core.resources import Resources
from toolgauge.core.task import Draw, Offer, Positive, Problem, Settings
from toolgauge.core.toolbox import Calls, Source, Toolbox
from toolgauge.errors import InputError
from toolgauge.io.hashing import digest, generator
from toolgauge.tasks.bfcl import source
from toolgauge.tasks.bfcl.agents import passing_arguments
from toolgauge.tasks.bfcl.case import BfclCase, as_tool, file_names, is_altered, read_category, tool_name
from toolgauge.tasks.bfcl.categories import EVERY_CATEGORY, IRRELEVANCE, LEADERBOARD, MULTI_TURN, RELEVANCE
from toolgauge.tasks.bfcl.checker import ExpectedCall, ModelCall, SingleTurnKey, in_words, official_verdict
from toolgauge.tasks.bfcl.multi_turn import generate as multi_turn
from toolgauge.tasks.bfcl.multi_turn import playing
from toolgauge.tasks.bfcl.multi_turn.key import MOST_REPLIES, is_multi_turn
from toolgauge.tasks.cases.match.samples import placeholder
from toolgauge.tasks.cases.match.schema import ValueSchema


class BfclSettings(Settings, frozen=True, kw_only=True):
    """The settings of the `bfcl` task."""

    num_examples: Positive | None = None
    """The number of cases for each seed, drawn from the selected categories in turn (with `history=key`, each
    turn of a multi-turn case counts as one). Null takes every case."""
    max_tool_turns: Positive = MOST_REPLIES
    """The most replies with tool calls in one turn of a multi-turn case. The default is BFCL's own limit."""
    source: str | None = None
    """The path of the `bfcl-eval` wheel, or of a folder that holds it or its files, whose code the multi-turn
    cases run. Null fetches the wheel with pip and caches it."""
    history: Literal["own", "key"] = "own"
    """What comes before each turn of a multi-turn case. `own` is the model's own earlier calls, and `key` is the
    expected calls, which scores each turn separately and suits a small model."""


Drawn = tuple[str, BfclCase | multi_turn.Case, int | None]  # the category, the case, and perhaps one turn of it


def _expected_calls(case: BfclCase) -> Iterator[ExpectedCall]:
    schemas = {function.name: function.parameters for function in case.function}
    for call in case.ground_truth:
        ((name, accepted),) = call.items()
        declared = schemas[name]["properties"]
        parameters = {}
        for parameter, values in accepted.items():
            schema = declared.get(parameter, {})
            item_type = schema.get("items", {}).get("type")
            parameters[parameter] = {"accepted": values, "type": schema.get("type"), "items": item_type}
        fields = {"name": tool_name(name), "parameters": parameters, "required": schemas[name].get("required", ())}
        yield msgspec.convert(fields, ExpectedCall)


def _key(category: str, case: BfclCase, tools: tuple[Json, ...]) -> SingleTurnKey:
    if category == RELEVANCE:
        first = tools[0]["function"]
        any_call = {"name": first["name"], "arguments": placeholder(ValueSchema.of_tool(first["parameters"]))}
        return SingleTurnKey(case.id, sample=(any_call,))
    calls = tuple(_expected_calls(case))
    sample = tuple({"name": call.name, "arguments": passing_arguments(call)} for call in calls)
    return SingleTurnKey(case.id, calls, sample)


def _problem(category: str, case: BfclCase) -> Problem:
    tools = tuple(map(as_tool, case.function))
    key = _key(category, case, tools)
    messages = list(case.question[0])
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
        passable=not key.calls or official_verdict(key.calls, [ModelCall(**call) for call in key.sample]),
    )


class _NoResults(Toolbox):
    """A single-turn case ends at its calls."""

    def call(self, asked: Calls) -> None:
        return None


class BfclSource(Source):
    """The cases of one run. Each category is read when it is first needed."""

    settings: BfclSettings

    def __init__(self, settings: BfclSettings, resources: Resources) -> None:
        super().__init__(settings, resources)
        self._location = source.locate(settings.source)
        self._cases_of = lru_cache(self._read)
        self.in_order = lru_cache(self._in_order)

    @cached_property
    def _multi_turn(self) -> multi_turn.Problems:
        return multi_turn.Problems(self._location, self.resources)

    def _read(self, category: str) -> Sequence[BfclCase | multi_turn.Case]:
        read = multi_turn.read_cases if category in MULTI_TURN else read_category
        return read(source.data_folder(self._location), category)

    def _shuffled(self, seed: int, category: str) -> list[tuple[str, BfclCase | multi_turn.Case]]:
        cases = self._cases_of(category)
        return [(category, case) for case in generator("bfcl", seed, category).sample(cases, len(cases))]

    def _in_order(self, seed: int, categories: tuple[str, ...]) -> list[Drawn]:
        """Order the cases with the categories in rotation, so that any stretch from the start samples them all."""
        drawn: list[Drawn] = []
        for one_of_each in zip_longest(*(self._shuffled(seed, category) for category in categories)):
            for category, case in filter(None, one_of_each):
                if self.settings.history == "key" and category in MULTI_TURN:
                    drawn += [(category, case, turn) for turn in range(len(case.question))]
                else:
                    drawn.append((category, case, None))
        return drawn

    def size(self, categories: tuple[str, ...]) -> int:
        """Return the number of examples that these categories hold."""
        if self.settings.history == "key" and MULTI_TURN.keys().isdisjoint(categories):
            raise InputError(
                "task.bfcl.history=key is for the multi-turn cases. Add task.bfcl.task_families=multi_turn."
            )
        return len(self.in_order(0, categories))

    def files(self) -> list[Path]:
        """Return the files to watch. A wheel is pinned by its hash, so only a folder's can change."""
        folder = self._location
        data = [path for name in EVERY_CATEGORY for file in file_names(name) if (path := folder / file).is_file()]
        return [*data, *multi_turn.code_files(folder.resolve().parent.parent)] if data else []

    def leaderboard(self, families: tuple[str, ...]) -> Leaderboard | None:
        """Describe BFCL's table, with the categories whose files were altered."""
        if self.settings.history == "key" and set(families) <= set(MULTI_TURN):
            return None  # BFCL judges only whole cases
        folder = source.data_folder(self._location)
        altered = tuple(category for category in families if is_altered(folder, category))
        return msgspec.structs.replace(LEADERBOARD, altered=altered)

    def draw(self, place: Draw) -> Problem:
        """Make the problem at this place in the seed's order."""
        category, case, turn = self.in_order(place.seed, place.families)[place.index]
        try:
            if isinstance(case, BfclCase):
                return _problem(category, case)
            return self._multi_turn.problem(category, case, turn)
        except InputError:
            raise
        except (LookupError, ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f"task.bfcl.source: the case {case.id} is not in BFCL's form ({error!r}). Name an unchanged copy."
            ) from None

    def offer(self, example: Example, earlier: Sequence[Turn]) -> Offer:
        """Return the tools for the next turn."""
        if is_multi_turn(example):
            return playing.offer(example, earlier, self.settings.max_tool_turns)
        return Offer(tuple(dict.fromkeys(tool["function"]["name"] for tool in example.tools)))

    def open_toolbox(self, example: Example) -> Toolbox:
        """Return what answers the example's calls: BFCL's backends, or nothing for a single turn."""
        if is_multi_turn(example):
            return playing.BackendResults(self._multi_turn.host, example, self.settings.max_tool_turns)
        return _NoResults()
