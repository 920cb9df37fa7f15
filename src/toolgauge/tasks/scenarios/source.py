"""Which domain, catalog and dials each example gets, and the toolbox that answers its calls."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta

from toolgauge.core.records import Example, Json, Turn
from toolgauge.core.task import Draw, NotReached, Offer, Positive, Problem, Settings
from toolgauge.core.toolbox import Calls, Source, Toolbox
from toolgauge.io.hashing import generator
from toolgauge.io.strictjson import dumps
from toolgauge.tasks.scenarios.domain import Domain, Split, SplitName, files_of, load_split
from toolgauge.tasks.scenarios.families import FAMILIES, Maker
from toolgauge.tasks.scenarios.key import Key, Route, key_of
from toolgauge.tasks.scenarios.progress import SPARE_CALLS, Progress
from toolgauge.tasks.scenarios.score import score
from toolgauge.tasks.scenarios.world import World, WorldBuilder

_DEEPEST = 8
Depth = Annotated[int, Meta(ge=1, le=_DEEPEST)]
ToolCount = Annotated[int, Meta(ge=10, le=100)]
HistoryTurns = Annotated[int, Meta(ge=1, le=100)]


class ScenarioSettings(Settings, frozen=True, kw_only=True):
    """The settings of the `scenarios` task."""

    max_tool_turns: Positive = _DEEPEST + SPARE_CALLS + 2  # a turn ends at its first lasting mistake, before this
    """The most replies with tool calls in one turn. The default leaves room for the deepest `chain` example."""
    split: SplitName = "test"
    """The set of domains and wordings to draw from: `test` or `train`. They have different ones, so you can
    fine-tune on `train` and measure on `test`."""
    depth: Depth | Annotated[tuple[Depth, ...], Meta(min_length=1)] = (1, 2, 4)
    """The number of lookups that come before the change in the `chain` family, from 1 to 8. With a list, the
    examples use its values in turn."""
    tool_count: ToolCount | Annotated[tuple[ToolCount, ...], Meta(min_length=1)] = (10, 20)
    """The number of tools on offer, from 10 to 100, of which those beyond the domain's own come from other
    domains. With a list, the examples use its values in turn."""
    history_turns: HistoryTurns | Annotated[tuple[HistoryTurns, ...], Meta(min_length=1)] = (1, 4, 12)
    """How many turns ago the job was first given in the `revise` family, from 1 to 100. With a list, the
    examples use its values in turn."""


def _in_turn(values: int | Sequence[int], number: int) -> int:
    return values if isinstance(values, int) else values[number % len(values)]


class Catalog(NamedTuple):
    tools: tuple[Json, ...]
    names: tuple[str, ...]
    reading_tools: tuple[int, ...]


@cache
def _catalog(split: Split, domain: Domain, count: int) -> Catalog:
    """The domain's tools among others. Every seed has the same, so that an engine computes each catalog once."""
    rng = generator("scenarios", domain.name, count)
    others = [tool for other in split.domains.values() if other is not domain for tool in other.tools]
    tools = [*domain.tools, *rng.sample(others, count - len(domain.tools))]
    rng.shuffle(tools)
    names = tuple(tool["function"]["name"] for tool in tools)
    reading = {tool for other in split.domains.values() for tool in (other.owner.tool, other.item.tool)}
    return Catalog(tuple(tools), names, tuple(position for position, name in enumerate(names) if name in reading))


@cache
def _domains_in_order(split: Split, seed: int) -> list[Domain]:
    return generator("scenarios", seed).sample(list(split.domains.values()), len(split.domains))


def _in_words(route: Route) -> str:
    if not route.steps:
        return "a reply in words, and no write"
    calls = ", ".join(f"{step.tool}({dumps(step.arguments)})" for step in route.steps)
    if route.says:
        return f"{calls}, and an answer with {route.says}"
    return f"{calls}, and then no other write and no invented code" if route.invents_no_code else calls


class ScenarioTools(Toolbox):
    """Answers calls until the turn has failed for good, and then ends it, which spares the model's time."""

    def __init__(self, example: Example, domain: Domain) -> None:
        key = key_of(example)
        self._progress = [Progress(example, key, turn) for turn in range(len(example.turns))]
        self._world = World(domain, example.world)

    def call(self, asked: Calls) -> Sequence[Any] | None:
        progress = self._progress[asked.turn]
        progress.take(asked.calls)
        if progress.mistakes:
            return None
        return [self._world.run(call.name, call.arguments or {}) if call.ran else None for call in asked.calls]


class ScenarioSource(Source):
    settings: ScenarioSettings

    @property
    def split(self) -> Split:
        return load_split(self.settings.split)

    def files(self) -> list[Path]:
        return files_of(self.settings.split)

    def draw(self, draw: Draw) -> Problem:
        """A round has one example of each family, and one domain and catalog, so that they share a prompt's start."""
        settings, split = self.settings, self.split
        domains = _domains_in_order(split, draw.seed)
        round_number = draw.index // len(draw.families)
        lap, position = divmod(round_number, len(domains))
        domain = domains[position]
        # Each lap shifts a dial's values along the domains, and no two dials move in step.
        variant = position + lap
        tool_count = _in_turn(settings.tool_count, position // 2 + lap + lap // 2)
        depth, history_turns = _in_turn(settings.depth, variant), _in_turn(settings.history_turns, variant)
        records = WorldBuilder(domain, draw.rng)
        maker = Maker(domain, split.wordings, draw.rng, records, variant, depth, history_turns)
        scenario = FAMILIES[draw.family](maker)
        catalog = _catalog(split, domain, tool_count)
        labels = {"domain": domain.name, "tool_count": str(tool_count)}
        if draw.family == "chain":
            labels["depth"] = str(depth)
        if draw.family == "revise":
            labels["history_turns"] = str(history_turns)
        key = Key(scenario.routes, catalog.reading_tools, labels)
        return Problem(
            family=draw.family,
            system=domain.system,
            turns=scenario.turns,
            history=scenario.history,
            resumes=scenario.resumes,
            tools=catalog.tools,
            world=records.world(),
            key=msgspec.json.decode(msgspec.json.encode(key)),
            tool_policy="recommended" if scenario.routes[0].steps else "unnecessary",
            expected=tuple(map(_in_words, scenario.routes)),
        )

    def offer(self, example: Example, turns: Sequence[Turn]) -> Offer:
        names = tuple(tool["function"]["name"] for tool in example.tools)
        return NotReached(names) if turns and not score(example, turns[-1]).success else Offer(names)

    def open_toolbox(self, example: Example) -> Toolbox:
        return ScenarioTools(example, self.split.domains[example.world["domain"]])
