"""Run a candidate against a baseline, and stop once the rest cannot save it."""

from collections.abc import Iterator, Sequence

import pandas as pd

from toolgauge.comparison.pairing import COLUMNS, OF_CALLS, Side, side_of
from toolgauge.comparison.records import Rule
from toolgauge.comparison.stopping import Planned, ask_in_rounds
from toolgauge.core.records import Episode, Example
from toolgauge.errors import InputError
from toolgauge.pipeline.chain import STAGES, call_stage, drafting
from toolgauge.pipeline.setup import RunSetup
from toolgauge.pipeline.stages.rollout import rollout
from toolgauge.pipeline.stages.score import describe, score_rows
from toolgauge.store.excerpts import ExcerptSampler
from toolgauge.store.metadata import RunMetadata
from toolgauge.store.rows import write_examples
from toolgauge.store.run_dir import EXAMPLES, RunDir

_COLUMNS = [*COLUMNS, *OF_CALLS]


class _GateRounds:
    def __init__(self, setup: RunSetup, baseline: Side, rule: Rule) -> None:
        self._setup, self._baseline, self._rule = setup, baseline, rule
        self._planned: list[Planned] = []
        self._round: dict[str, Example] = {}
        self._rows: list[tuple[object, ...]] = []
        self._excerpts = ExcerptSampler()
        self.asked: list[Planned] = []
        known = set(zip(baseline.turns["example_id"], baseline.turns["tool_mode"], strict=True))
        for each in setup.examples():
            modes = [m for m in setup.tasks[each.task].modes(setup.config.tool_modes) if not each.is_control(m)]
            paired, turns = any((each.example_id, mode) in known for mode in modes), len(each.turns) * len(modes)
            self._planned.append(
                Planned(each.task, each.cluster_id, each.seed, each.index, turns, each.must_pass, paired)
            )
        if not any(each.paired for each in self._planned):
            raise InputError(
                f"Nothing would pair with {baseline.name}. Leave its seed, tasks and tool modes as they are. "
                "If a file of its examples has changed since, run the baseline again."
            )

    @property
    def turns_left(self) -> int:
        return sum(each.turns for each in self._planned) - sum(each.turns for each in self.asked)

    def example(self, planned: Planned) -> Example:
        return self._setup.tasks[planned.task].example(planned.seed, planned.number)

    def record(self, episode: Episode) -> None:
        rows = score_rows(self._setup.tasks[episode.task], self._round[episode.example_id], episode, self._excerpts)
        self._rows += [tuple(map(row.get, _COLUMNS)) for row in rows]

    def __iter__(self) -> Iterator[Sequence[Example]]:
        metadata = RunMetadata("", None, {name: describe(bound) for name, bound in self._setup.tasks.items()})

        def so_far() -> Side:
            return side_of("", metadata, pd.DataFrame(self._rows, columns=_COLUMNS), "success")

        for planned in ask_in_rounds(self._planned, self._baseline, self._rule, so_far):
            examples = list(map(self.example, planned))
            self._round = {example.example_id: example for example in examples}
            self.asked += planned
            yield examples


def run_candidate(setup: RunSetup, baseline: Side, rule: Rule, folder: RunDir) -> None:
    rounds = _GateRounds(setup, baseline, rule)
    with drafting(setup, folder) as draft:
        # Where the weights cannot be seen, the replies that were left in this folder may be another candidate's.
        folder.finish(setup.config.rollout.cache)
        call_stage("generate", setup, draft)
        rollout(setup, draft, rounds)
        # The later stages expect the examples that were played, in the order of their episodes.
        write_examples(draft / EXAMPLES, map(rounds.example, rounds.asked), setup.tasks_with_own_tools)
        for name in STAGES[STAGES.index("score") :]:
            call_stage(name, setup, draft)
