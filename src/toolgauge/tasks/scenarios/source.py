"""Choose each example's domain, tools and difficulty, and open the toolbox that answers its calls."""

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
from toolgauge.tasks.scenarios.families import FAMILIES, ScenarioMaker
from toolgauge.tasks.scenarios.key import ScenarioKey, Solution, key_of
from toolgauge.tasks.scenarios.progress import SPARE_CALLS, TurnProgress
from toolgauge.tasks.scenarios.score import score
from toolgauge.tasks.scenarios.world import ScenarioWorld, WorldBuilder

_DEEPEST = 8
Depth = Annotated[int, Meta(ge=1, le=_DEEPEST)]
ToolCount = Annotated[int, Meta(ge=10, le=100)]
HistoryTurns = Annotated[int, Meta(ge=1, le=100)]


class ScenarioSettings(Settings, frozen=True, kw_only=True):
    """The settings of the `scenarios` task."""

    max_tool_turns: Positive = _DEEPEST + SPARE_CALLS + 2  # a turn that has failed for good ends before this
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
    """Return a setting's one value, or the one of its values whose turn it is."""
    return values if isinstance(values, int) else values[number % len(values)]


class OfferedTools(NamedTuple):
    """The tools of an example, in OpenAI's form."""

    tools: tuple[Json, ...]
    reading_tools: tuple[int, ...]  # the positions of those that only read


@cache
def _offered_tools(split: Split, domain: Domain, count: int) -> OfferedTools:
    """Return `count` tools in a random order: the domain's own, and some of other domains.

    Every seed has the same, so that an engine computes each catalog once.
    """
    other_tools: list[Json] = []
    reading_names = set()
    for candidate in split.domains.values():
        reading_names |= {candidate.owner.tool, candidate.item.tool}
        if candidate is not domain:
            other_tools += candidate.tools

    rng = generator("scenarios", domain.name, count)
    tools = [*domain.tools, *rng.sample(other_tools, count - len(domain.tools))]
    rng.shuffle(tools)
    reading_tools = [position for position, tool in enumerate(tools) if tool["function"]["name"] in reading_names]
    return OfferedTools(tuple(tools), tuple(reading_tools))


@cache
def _domains_in_order(split: Split, seed: int) -> list[Domain]:
    return generator("scenarios", seed).sample(list(split.domains.values()), len(split.domains))


def _in_words(solution: Solution) -> str:
    if not solution.steps:
        return "a reply in words, and no write"
    calls = ", ".join(f"{call.tool}({dumps(call.arguments)})" for call in solution.steps)
    if solution.says:
        return f"{calls}, and an answer with {solution.says}"
    if solution.invents_no_code:
        return f"{calls}, and then no other write and no invented code"
    return calls


class ScenarioTools(Toolbox):
    """Answers calls until the turn has failed for good, and then ends it, which spares the model's time."""

    def __init__(self, example: Example, domain: Domain) -> None:
        key = key_of(example)
        self._progress = [TurnProgress(example, key, turn) for turn in range(len(example.turns))]
        self._world = ScenarioWorld(domain, example.world)

    def call(self, asked: Calls) -> Sequence[Any] | None:
        """Return a result for each valid call and None for each other, or just None to end a turn that has failed."""
        progress = self._progress[asked.turn]
        progress.add_reply(asked.calls)
        if progress.mistakes:
            return None
        return [self._world.run(call.name, call.arguments or {}) if call.ran else None for call in asked.calls]


class ScenarioSource(Source):
    """The examples of one run, which are drawn from the split that the settings name."""

    settings: ScenarioSettings

    @property
    def split(self) -> Split:
        """The domains and wordings that the examples are made from."""
        return load_split(self.settings.split)

    def files(self) -> list[Path]:
        """Return the split's data files."""
        return files_of(self.settings.split)

    def draw(self, draw: Draw) -> Problem:
        """Draw one example.

        Examples come in rounds, with one of each family. A round has one domain and one catalog, so that its prompts
        share their start. A lap has one round for each domain.
        """
        split = self.split
        domains = _domains_in_order(split, draw.seed)
        round_number = draw.index // len(draw.families)
        lap, position = divmod(round_number, len(domains))
        domain = domains[position]
        # Each lap shifts a setting's values along the domains. `tool_count` moves at another pace than the other two,
        # which never apply to the same example.
        variant = position + lap
        tool_count = _in_turn(self.settings.tool_count, position // 2 + lap + lap // 2)
        depth = _in_turn(self.settings.depth, variant)
        history_turns = _in_turn(self.settings.history_turns, variant)

        records = WorldBuilder(domain, draw.rng)
        maker = ScenarioMaker(domain, split.wordings, draw.rng, records, variant, depth, history_turns)
        scenario = FAMILIES[draw.family](maker)
        offered = _offered_tools(split, domain, tool_count)
        labels = {"domain": domain.name, "tool_count": str(tool_count)}
        if draw.family == "chain":
            labels["depth"] = str(depth)
        if draw.family == "revise":
            labels["history_turns"] = str(history_turns)
        key = ScenarioKey(scenario.solutions, offered.reading_tools, labels)
        return Problem(
            family=draw.family,
            system=domain.system,
            turns=scenario.turns,
            history=scenario.history,
            resumes=scenario.resumes,
            tools=offered.tools,
            world=records.world(),
            key=msgspec.json.decode(msgspec.json.encode(key)),
            tool_policy="recommended" if scenario.solutions[0].steps else "unnecessary",
            expected=tuple(_in_words(solution) for solution in scenario.solutions),
        )

    def offer(self, example: Example, turns: Sequence[Turn]) -> Offer:
        """Offer all of the example's tools. A turn that follows a failed one is not asked."""
        names = tuple(tool["function"]["name"] for tool in example.tools)
        if turns and not score(example, turns[-1]).success:
            return NotReached(names)
        return Offer(names)

    def open_toolbox(self, example: Example) -> Toolbox:
        """Return the tools of one episode, with the example's records as they are at the start."""
        return ScenarioTools(example, self.split.domains[example.world["domain"]])
