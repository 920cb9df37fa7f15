"""Run a candidate against a baseline, in the rounds that `comparison/stopping.py` chooses."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from toolgauge.comparison.counting import SAMPLES_TO_CONFIRM
from toolgauge.comparison.edited_cases import new_ids
from toolgauge.comparison.records import Rule
from toolgauge.comparison.side import COLUMNS, OF_CALLS, Side, TurnKey, side_of
from toolgauge.comparison.stopping import Planned, ask_in_rounds
from toolgauge.core.calls import FORBIDDEN_CALL, UNASKED_WRITE
from toolgauge.core.metric import counted
from toolgauge.core.records import SCORED, Episode, Example, Json, ToolMode
from toolgauge.io.console import notice
from toolgauge.pipeline.chain import STAGES, call_stage, drafting
from toolgauge.pipeline.setup import RunSetup
from toolgauge.pipeline.stages.rollout import rollout
from toolgauge.pipeline.stages.score import describe, score_rows
from toolgauge.rollout.grid import Grid, PlannedEpisode
from toolgauge.rollout.journal import Timing
from toolgauge.rollout.scheduler import RoundOfEpisodes
from toolgauge.store.metadata import Recheck, RunMetadata
from toolgauge.store.rows import write_examples
from toolgauge.store.run_dir import EXAMPLES, RunDir

_COLUMNS = [*COLUMNS, *OF_CALLS, "retried"]
_IDENTIFYING = ["example_id", "task", "family", "seed", "name", "prompt_hash"]


def recheck_of(key: TurnKey, rows: Sequence[Json]) -> Recheck:
    """Sum up the scores that one turn got when it was asked again."""
    scored = [row for row in rows if row["status"] in SCORED]
    return Recheck(
        *key,
        scored=len(scored),
        errors=len(rows) - len(scored),
        successes=sum(bool(row.get("success")) and not row["retried"] for row in scored),
        unasked_writes=sum(bool(row.get(UNASKED_WRITE)) for row in scored),
        forbidden_calls=sum(bool(row.get(FORBIDDEN_CALL)) for row in scored),
    )


class Candidate:
    """A run that is scored as it is played. Making one asks the model nothing."""

    def __init__(self, setup: RunSetup, baseline: Side, rule: Rule, *, may_stop: bool) -> None:
        self._setup = setup
        self._baseline = baseline
        self._rule = rule
        self._may_stop = may_stop
        self.metadata = RunMetadata("", None, {name: describe(bound) for name, bound in setup.tasks.items()})
        self._planned: list[Planned] = []
        self.baseline_ids: set[str] = set()  # of the baseline's examples that this run has too
        self._plan()
        self._asked: list[Planned] = []
        self._round: dict[str, Example] = {}
        self._rows: list[tuple[object, ...]] = []
        self._recheck_rows: dict[TurnKey, list[Json]] = defaultdict(list)

    def _plan(self) -> None:
        """List the examples to ask, and note which of them the baseline has."""
        identities = []
        planned_with_modes = []
        for example in self._setup.examples():
            modes = self._setup.tasks[example.task].modes(self._setup.config.tool_modes)
            counted_modes = [mode for mode in modes if not example.is_control(mode)]
            turns = len(example.turns) * len(counted_modes)
            planned = Planned(example.task, example.cluster_id, example.seed, example.index, turns, example.must_pass)
            planned_with_modes.append((example.example_id, planned, counted_modes))
            name = example.name or ""
            identities.append(
                (example.example_id, example.task, example.family, example.seed, name, example.prompt_hash)
            )

        before = self._baseline.turns
        after = pd.DataFrame(identities, columns=_IDENTIFYING)
        old_ids = {new: old for old, new in new_ids(before, after).items()}
        in_baseline = set(zip(before["example_id"], before["tool_mode"], strict=True))
        for example_id, planned, counted_modes in planned_with_modes:
            old_id = old_ids.get(example_id, example_id)
            is_paired = any((old_id, mode) in in_baseline for mode in counted_modes)
            self._planned.append(planned._replace(paired=is_paired))
            if is_paired:
                self.baseline_ids.add(old_id)

    @property
    def turns_left(self) -> int:
        """How many turns have not been asked yet."""
        return sum(planned.turns for planned in self._planned) - sum(planned.turns for planned in self._asked)

    @property
    def rechecks(self) -> tuple[Recheck, ...]:
        """What came of each turn that was asked again."""
        return tuple(recheck_of(key, rows) for key, rows in self._recheck_rows.items())

    def _example(self, planned: Planned) -> Example:
        return self._setup.tasks[planned.task].example(planned.seed, planned.number)

    def record(self, episode: Episode, timings: Sequence[tuple[int, Timing]]) -> None:
        """Score an episode that has just been played."""
        retried_turns = {turn for turn, timing in timings if timing.after_5xx}
        bound = self._setup.tasks[episode.task]
        example = self._round[episode.example_id]
        for row in score_rows(bound, example, episode, None):
            row["retried"] = row["turn"] in retried_turns
            if episode.repeat < self._setup.config.repeats:
                self._rows.append(tuple(map(row.get, _COLUMNS)))
            else:
                self._recheck_rows[episode.example_id, episode.tool_mode, row["turn"]].append(row)

    def _so_far(self) -> Side:
        return side_of("", self.metadata, pd.DataFrame(self._rows, columns=_COLUMNS), "success", self.rechecks)

    def _to_ask_again(self, episodes: Sequence[tuple[str, ToolMode]]) -> list[PlannedEpisode]:
        repeats = range(self._setup.config.repeats, SAMPLES_TO_CONFIRM)
        if repeats:
            times = counted(len(repeats), "more time")
            notice(f"{counted(len(episodes), 'example')} may have broken. Trying each {times}, as replies can vary.")
        return [(self._round[example_id], mode, repeat) for example_id, mode in episodes for repeat in repeats]

    def rounds(self, grid: Grid) -> Iterator[RoundOfEpisodes]:
        """Yield the episodes to play, a round at a time. Each round depends on the scores so far."""
        for step in ask_in_rounds(self._planned, self._baseline, self._rule, self._so_far, may_stop=self._may_stop):
            later = (grid.episodes_of(map(self._example, examples)) for examples in step.later)
            if step.rechecks:
                yield RoundOfEpisodes(self._to_ask_again(step.rechecks), later)
            else:
                self._round = {example.example_id: example for example in map(self._example, step.examples)}
                self._asked += step.examples
                yield RoundOfEpisodes(grid.episodes_of(self._round.values()), later)

    def run(self, folder: RunDir) -> None:
        """Run every stage, and leave the finished run in the folder."""
        setup = self._setup
        with drafting(setup, folder) as draft:
            # Where the weights cannot be seen, the replies that were left in this folder may be another candidate's.
            folder.finish(setup.config.rollout.cache)
            call_stage("generate", setup, draft)
            rollout(setup, draft, self)
            # The later stages expect the examples that were played, in the order of their episodes.
            write_examples(draft / EXAMPLES, map(self._example, self._asked), setup.tasks_with_own_tools)
            for name in STAGES[STAGES.index("score") :]:
                call_stage(name, setup, draft)
