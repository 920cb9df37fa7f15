"""Run a candidate against a baseline, and stop as soon as the gate's result is certain."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd

from toolgauge.core.calls import VALID_CALLS
from toolgauge.core.records import Episode, Example
from toolgauge.errors import InputError
from toolgauge.metrics.gate import Rule, decide
from toolgauge.metrics.pairs import pair
from toolgauge.metrics.side import COLUMNS, Side, side_of
from toolgauge.pipeline.chain import STAGES, call_stage, drafting
from toolgauge.pipeline.rounds import Planned, plan_rounds
from toolgauge.pipeline.setup import RunSetup
from toolgauge.pipeline.stages.rollout import rollout
from toolgauge.pipeline.stages.score import describe, score_rows
from toolgauge.store.examples import write_examples
from toolgauge.store.excerpts import ExcerptSampler
from toolgauge.store.metadata import RunMetadata
from toolgauge.store.run_dir import EXAMPLES, RunDir


class _GateRounds:
    def __init__(self, setup: RunSetup, baseline: Side, rule: Rule) -> None:
        self._setup, self._baseline, self._rule = setup, baseline, rule
        self._planned: list[Planned] = []
        self._round: dict[str, Example] = {}
        self._rows: list[tuple[object, ...]] = []
        self._excerpts = ExcerptSampler()
        self.asked: list[Planned] = []
        self.turns_left = 0
        known = set(zip(baseline.turns["example_id"], baseline.turns["tool_mode"], strict=True))
        unmet = set(known)
        for each in setup.examples():
            episodes = {(each.example_id, mode) for mode in self._modes(each)}
            paired = not known.isdisjoint(episodes)
            unmet -= episodes
            self._planned.append(
                Planned(each.task, each.family, each.cluster_id, each.seed, each.index, each.must_pass, paired)
            )
            self.turns_left += len(each.turns) * len(episodes)
        # Edited examples are asked last, and no pass is certain before they have been.
        was_edited = unmet and not all(each.paired for each in self._planned)
        self._certain = ("worse",) if was_edited else ("worse", "pass")
        if not any(each.paired for each in self._planned):
            raise InputError(
                f"Nothing would pair with {baseline.name}. Leave its seed, tasks and tool modes as they are. "
                "If a file of its examples has changed since, run the baseline again."
            )

    def _modes(self, example: Example) -> list[str]:
        modes = self._setup.tasks[example.task].modes(self._setup.config.tool_modes)
        return [mode for mode in modes if not example.is_control(mode)]

    def example(self, planned: Planned) -> Example:
        return self._setup.tasks[planned.task].example(planned.seed, planned.number)

    def record(self, episode: Episode) -> None:
        rows = score_rows(self._setup.tasks[episode.task], self._round[episode.example_id], episode, self._excerpts)
        self._rows += [tuple(map(row.get, [*COLUMNS, VALID_CALLS])) for row in rows]

    def __iter__(self) -> Iterator[Sequence[Example]]:
        metadata = RunMetadata("", None, {name: describe(bound) for name, bound in self._setup.tasks.items()})
        for planned in plan_rounds(self._planned):
            examples = list(map(self.example, planned))
            self._round = {example.example_id: example for example in examples}
            yield examples
            self.asked += planned
            self.turns_left -= sum(len(example.turns) * len(self._modes(example)) for example in examples)
            so_far = side_of("", metadata, pd.DataFrame(self._rows, columns=[*COLUMNS, VALID_CALLS]), "success")
            pairs = pair(self._baseline, replace(so_far, stopped_early=True, turns_left=self.turns_left), "success")
            if not pairs.turns.empty and decide(pairs, self._rule, advise=False).result in self._certain:
                return


def run_until_certain(setup: RunSetup, baseline: Side, rule: Rule, folder: RunDir) -> None:
    rounds = _GateRounds(setup, baseline, rule)
    with drafting(setup, folder) as draft:
        call_stage("generate", setup, draft)
        rollout(setup, draft, rounds)
        # The later stages expect the examples that were played, in the order of their episodes.
        write_examples(draft / EXAMPLES, map(rounds.example, rounds.asked), setup.tasks_with_own_tools)
        for name in STAGES[STAGES.index("score") :]:
            call_stage(name, setup, draft)
