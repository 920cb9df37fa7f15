"""Run a candidate, and judge it against a baseline. `toolgauge gate` and the pytest plugin call this."""

import os
from dataclasses import replace

from toolgauge.comparison.advice import fewest_examples_to_pass
from toolgauge.comparison.evidence import changes_of
from toolgauge.comparison.facts import NamedFact
from toolgauge.comparison.pairing import pair
from toolgauge.comparison.records import Rule
from toolgauge.comparison.result import ComparisonResult, compare
from toolgauge.comparison.side import Side, load_side
from toolgauge.errors import InputError
from toolgauge.io.console import notice
from toolgauge.io.files import expanded
from toolgauge.pipeline.candidate import Candidate
from toolgauge.pipeline.setup import RunSetup
from toolgauge.report.comparison.facts import statement
from toolgauge.store.reader import StoredRun, open_run, own_run
from toolgauge.store.run_dir import OUTCOMES, RunDir
from toolgauge.store.run_group import RunGroup


class NothingPairs(InputError):
    """The baseline has none of the candidate's examples."""


class Baseline:
    """A stored run that is fit to judge a candidate against."""

    def __init__(self, name: str) -> None:
        if (link := expanded(name)).is_symlink():  # such as runs/gate, which the candidate is about to take over
            name = os.path.relpath(link.resolve())
        self.run: StoredRun = open_run(name)
        self.side: Side = load_side(self.run, "success")
        if self.side.stale:
            stale = statement(self.side.stale, self.side.name)
            raise InputError(f"{stale.text} Or name a revision as the baseline.")
        if self.side.stopped_early:
            notice("The baseline stopped early, so no candidate can pass against it.")

    def lies_in(self, folder: RunDir) -> bool:
        """True if this is the run in that folder, so that writing there would replace it."""
        return (folder / OUTCOMES).resolve() == self.run.file(OUTCOMES).path.resolve()

    def _check_scorers(self, candidate: Candidate) -> None:
        before = self.side.metadata.tasks
        after = candidate.metadata.tasks
        if tasks := tuple(name for name in after if name in before and not before[name].has_scorer_of(after[name])):
            raise InputError(statement(NamedFact("other_scorer", self.side.name, names=tasks), self.side.name).text)

    def _shared_with(self, candidate: Candidate) -> Side:
        turns = self.side.turns
        return replace(self.side, turns=turns[turns["example_id"].isin(candidate.baseline_ids)].reset_index(drop=True))

    def _say_if_too_few(self, candidate: Candidate, rule: Rule) -> None:
        shared = self._shared_with(candidate)
        unchanged = pair(shared, shared, "success")
        if rule.max_broken is not None or not unchanged.has_values:
            return
        if needed := fewest_examples_to_pass(unchanged, changes_of(unchanged)[0], rule.tolerance):
            notice(
                f"Too few examples for a pass: with {len(candidate.baseline_ids):,}, the verdict will be WORSE or "
                f"UNDECIDED. A pass takes {needed:,} if no reply changes, and several times that if some do. "
                "If these cases are your whole test suite, add --max-broken 0."
            )

    def run_candidate(
        self, setup: RunSetup, rule: Rule, folder: RunDir, *, may_stop: bool = True, is_selection: bool = False
    ) -> None:
        """Run a candidate into the folder. For a selection of a suite's cases, the baseline is narrowed to those."""
        candidate = Candidate(setup, self.side, rule, may_stop=may_stop)
        if not candidate.baseline_ids:
            raise NothingPairs(
                "The candidate would share no example with the baseline. Leave the seed, tasks and tool modes as "
                "they are. If a file of examples has changed since, run the baseline again."
            )
        self._check_scorers(candidate)
        self._say_if_too_few(candidate, rule)
        if is_selection:
            self.side = replace(self._shared_with(candidate), is_selection=True)
        candidate.run(folder)

    def judge(self, folder: RunDir, rule: Rule) -> ComparisonResult:
        """Compare the finished candidate in this folder with the baseline."""
        run = own_run(folder)
        return compare(
            pair(self.side, load_side(run, "success"), "success"), rule, (RunGroup.of(self.run), RunGroup.of(run))
        )
