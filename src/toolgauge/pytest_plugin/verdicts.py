"""One run of the selected cases, and what it means for each of them as a test."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from toolgauge.api.running import config_of
from toolgauge.config.overrides import as_hydra_takes
from toolgauge.core.mistakes import FAILURE_STEPS
from toolgauge.core.resources import Resources
from toolgauge.errors import InputError
from toolgauge.io.console import excerpt, printable
from toolgauge.io.files import expanded
from toolgauge.io.hashing import digest
from toolgauge.pipeline.chain import run_all
from toolgauge.pipeline.setup import RunSetup, checked_setup
from toolgauge.report.render.transcripts import Transcript, load_transcripts
from toolgauge.report.run.text import transcript_text
from toolgauge.store.reader import open_run, own_run
from toolgauge.store.run_dir import OUTCOMES, RunDir
from toolgauge.tasks.cases.case import Case
from toolgauge.tasks.cases.source import CaseSource

_TASK = "cases"


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["passed", "failed", "xfailed", "skipped", "error"]
    reason: str = ""
    transcript: str = ""


def _test_names(cases: Sequence[Case]) -> dict[str, str]:
    """By case. One without an id goes by its request, which `-k` can then find."""
    names: dict[str, str] = {}
    taken = set[str]()
    for case in sorted(cases, key=lambda each: not each.has_id):
        name = case.name if case.has_id else excerpt(case.request, 60)
        name = re.sub("::+", ":", printable(name).replace("\n", "\\n"))  # which would split a test's id
        names[case.name] = f"{name} {digest(case.name)}" if name in taken else name
        taken.add(name)
    return names


class Suite:
    """Raises InputError, before any model starts, for what cannot run."""

    def __init__(self, path: Path, overrides: Sequence[str], baseline: str | None, resources: Resources) -> None:
        self._config = config_of(as_hydra_takes([f"task={_TASK}", "tool_mode=auto", "baselines=false", *overrides]))
        if list(self._config.task) != [_TASK]:
            raise InputError("--toolgauge runs the task cases alone. Leave out the other tasks.")
        self._settings = self._config.task[_TASK] | {"file": str(path)}
        if not any(each.lstrip("+").startswith("task.cases.num_examples=") for each in overrides):
            self._settings["num_examples"] = None
        self._resources = resources
        bound = self._setup().tasks[_TASK]
        assert isinstance(bound.source, CaseSource)
        self.cases = bound.source.planned_cases(bound.families, bound.size)
        self.test_names = _test_names(self.cases)
        self.folder = RunDir.at(expanded(str(self._config.out or "runs/pytest")).absolute())
        self._failed_before = self._failures_in(baseline) if baseline is not None else set()

    def _setup(self, **settings: object) -> RunSetup:
        return checked_setup(replace(self._config, task={_TASK: self._settings | settings}), self._resources)

    def _failures_in(self, baseline: str) -> set[tuple[str, str, int]]:
        outcomes = open_run(baseline).file(OUTCOMES)
        if outcomes.path.resolve() == (self.folder / OUTCOMES).resolve():
            raise InputError(f"This run would replace its baseline, {baseline}. Add --toolgauge-set out=FOLDER.")
        rows = outcomes.table(["example_id", "tool_mode", "turn", "success"]).to_pylist()
        return {(row["example_id"], row["tool_mode"], row["turn"]) for row in rows if row["success"] is False}

    def _verdict(self, transcripts: Sequence[Transcript]) -> Verdict:
        turns = [(each, at, turn) for each in transcripts for at, turn in enumerate(each.turns)]
        if error := next((turn for *_, turn in turns if turn.verdict == "error"), None):
            return Verdict("error", f"No fault of the model ({error.status}): {error.reason}")
        failed = [(each, at, turn) for each, at, turn in turns if turn.verdict in FAILURE_STEPS]
        new = [one for one in failed if (one[0].example_id, one[0].tool_mode, one[1]) not in self._failed_before]
        for each, _, turn in new or failed:
            reason = f"failed at {turn.verdict}: {turn.reason}"
            return Verdict("failed" if new else "xfailed", reason, transcript_text(each))
        if any(turn.verdict == "success" for *_, turn in turns):
            return Verdict("passed")
        return Verdict("skipped", f"it has no `expect`, and {turns[0][2].reason}")

    def run(self, names: Collection[str]) -> dict[str, Verdict]:
        chosen = [each.name for each in self.cases if each.name in names]
        setup = self._setup() if len(chosen) == len(self.cases) else self._setup(ids=chosen)
        # Where the weights cannot be seen, the replies that an earlier attempt left may be another model's.
        self.folder.finish(setup.config.rollout.cache)
        run_all(setup, self.folder)
        run = own_run(self.folder)
        case_of = {example.example_id: example.key["case"] for example in run.examples()}
        by_case = defaultdict(list)
        for each in load_transcripts(run, case_of):
            by_case[case_of[each.example_id]].append(each)
        self.folder.finish(setup.config.rollout.cache)
        return {name: self._verdict(transcripts) for name, transcripts in by_case.items()}
