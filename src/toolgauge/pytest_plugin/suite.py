"""The cases of one file, and one run of those that were selected."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from toolgauge.api.gating import Baseline, NothingPairs
from toolgauge.api.running import config_of
from toolgauge.comparison.records import Rule
from toolgauge.comparison.result import ComparisonResult
from toolgauge.config.overrides import as_hydra_takes, keys_in
from toolgauge.core.calls import FORBIDDEN_CALL
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io.console import excerpt, printable
from toolgauge.io.files import expanded
from toolgauge.io.hashing import digest
from toolgauge.pipeline.chain import run_all
from toolgauge.pipeline.setup import RunSetup, checked_setup
from toolgauge.pytest_plugin.outcomes import CaseOutcome, PlayedCase, against_baseline, on_its_own
from toolgauge.report.render.transcripts import load_transcripts
from toolgauge.store.reader import own_run
from toolgauge.store.run_dir import OUTCOMES, RunDir
from toolgauge.tasks.cases.case import Case
from toolgauge.tasks.cases.source import CaseSource

_TASK = "cases"
_RULE = Rule(max_broken=0)


def _test_names(cases: Sequence[Case]) -> dict[str, str]:
    """Return each case's name as a test. One without an id goes by its request, which `-k` can then find."""
    names: dict[str, str] = {}
    taken = set[str]()
    for case in sorted(cases, key=lambda case: not case.has_id):
        name = case.name if case.has_id else excerpt(case.request, 60)
        name = re.sub("::+", ":", printable(name).replace("\n", "\\n"))  # which would split a test's id
        names[case.name] = f"{name} {digest(case.name)}" if name in taken else name
        taken.add(name)
    return names


class Suite:
    """One case file. Making one raises InputError, before any model starts, for what cannot run.

    Where pytest has several files, each has a `subfolder` of the output folder and of the baseline.
    """

    def __init__(
        self, path: Path, overrides: Sequence[str], baseline: str | None, subfolder: str, resources: Resources
    ) -> None:
        self.path = path.absolute()
        self._config = config_of(as_hydra_takes([f"task={_TASK}", "tool_mode=auto", "baselines=false", *overrides]))
        if list(self._config.task) != [_TASK]:
            raise InputError("--toolgauge runs the task cases alone. Leave out the other tasks.")
        self._settings = self._config.task[_TASK] | {"file": str(path)}
        if not keys_in(overrides) & {"num_examples", "task.cases.num_examples"}:
            self._settings["num_examples"] = None
        self._resources = resources
        bound = self._setup().tasks[_TASK]
        assert isinstance(bound.source, CaseSource)
        self.cases = bound.source.planned_cases(bound.families, bound.size)
        self.test_names = _test_names(self.cases)
        self.out = self._config.out
        self._subfolder = subfolder
        self._baseline = None
        if baseline is not None:
            self._baseline = Baseline(f"{baseline}/{subfolder}" if subfolder else baseline)
            if self.out and self._baseline.lies_in(RunDir.at(expanded(str(self.out)) / subfolder)):
                raise InputError(f"This run would replace its baseline, {baseline}. Choose another `out`.")
        self.comparison: ComparisonResult | None = None  # with the baseline, once it has run

    def _setup(self, **settings: object) -> RunSetup:
        return checked_setup(replace(self._config, task={_TASK: self._settings | settings}), self._resources)

    def _play(self, setup: RunSetup, *, is_selection: bool) -> Baseline | None:
        """Run the cases. Return the baseline if it has any of them, and otherwise None."""
        if self._baseline:
            try:
                self._baseline.run_candidate(setup, _RULE, self.folder, may_stop=False, is_selection=is_selection)
            except NothingPairs:
                if not is_selection:
                    raise
            else:
                return self._baseline
        # Where the weights cannot be seen, the replies that an earlier attempt left may be another model's.
        self.folder.finish(setup.config.rollout.cache)
        run_all(setup, self.folder)
        return None

    def _played_cases(self) -> dict[str, PlayedCase]:
        run = own_run(self.folder)
        case_of = {example.example_id: example.key["case"] for example in run.examples()}
        scores = run.file(OUTCOMES).table(["example_id", FORBIDDEN_CALL]).to_pylist()
        forbidden = {case_of[row["example_id"]] for row in scores if row[FORBIDDEN_CALL]}
        transcripts = defaultdict(list)
        for transcript in load_transcripts(run, case_of):
            transcripts[case_of[transcript.example_id]].append(transcript)
        return {name: PlayedCase(played, made_forbidden_call=name in forbidden) for name, played in transcripts.items()}

    def run(self, names: Collection[str], out: RunDir) -> dict[str, CaseOutcome]:
        """Run the cases with these names, and return each one's outcome."""
        self.folder = RunDir.at(out / self._subfolder)
        chosen = [case.name for case in self.cases if case.name in names]
        is_selection = len(chosen) < len(self.cases)
        setup = self._setup(ids=chosen) if is_selection else self._setup()
        baseline = self._play(setup, is_selection=is_selection)
        self.folder.finish(setup.config.rollout.cache)
        cases = self._played_cases()
        if baseline is None:
            return {name: on_its_own(case) for name, case in cases.items()}
        self.comparison = baseline.judge(self.folder, _RULE)
        return against_baseline(cases, self.comparison)
