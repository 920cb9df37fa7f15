"""The cases of a file as pytest's items."""

import shlex
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from toolgauge.core.resources import Resources
from toolgauge.errors import InputError, ToolgaugeError, explain
from toolgauge.io.console import printable
from toolgauge.io.files import expanded
from toolgauge.pytest_plugin.outcomes import CaseOutcome
from toolgauge.pytest_plugin.suite import Suite
from toolgauge.report.comparison.words import cause, reasons, run_lines
from toolgauge.store.history import run_folder
from toolgauge.store.run_dir import RunDir


class CaseItem(pytest.Item):
    """One case as a test. It only reports an `outcome`, since all the cases are run together beforehand."""

    def __init__(self, *, suite: Suite, case: str, **others: Any) -> None:
        super().__init__(**others)
        self.suite = suite
        self.case = case
        self.outcome = CaseOutcome("error", "The case was not run.")

    def setup(self) -> None:
        """Report an error or a skip. pytest takes what fails here for an error, and not for a failure."""
        reason = printable(self.outcome.reason)
        if self.outcome.kind == "error":
            pytest.fail(reason, pytrace=False)
        if self.outcome.kind == "skipped":
            pytest.skip(reason)

    def runtest(self) -> None:
        """Report a failure or an expected failure."""
        reason = printable(self.outcome.reason)
        if self.outcome.kind == "xfailed":
            pytest.xfail(reason)
        if self.outcome.kind == "failed":
            pytest.fail(f"{reason}\n\n{self.outcome.transcript}", pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        """Return the file, the line and the name that pytest shows."""
        return self.path, 0, self.name


class CasesFile(pytest.File):
    """A case file, as pytest collects it."""

    def __init__(self, *, suite: Suite, collected: set[Suite], **others: Any) -> None:
        super().__init__(**others)
        self._suite = suite
        self._collected = collected

    def collect(self) -> Iterator[CaseItem]:
        """Yield a test for each case, with its tags as keywords for `-k`."""
        suite = self._suite
        self._collected.add(suite)
        for case in suite.cases:
            item = CaseItem.from_parent(self, name=suite.test_names[case.name], suite=suite, case=case.name)
            item.add_marker("toolgauge")
            item.extra_keyword_matches.update(case.tags)
            yield item


def _suites(config: pytest.Config, resources: Resources) -> list[Suite]:
    option = config.option
    paths = list({path.resolve(): path for path in map(expanded, option.toolgauge)}.values())
    if len({path.stem for path in paths}) < len(paths):
        raise InputError("Each case file's run is named after the file, and two have the same name. Rename one.")
    suites = []
    for path in paths:
        subfolder = path.stem if len(paths) > 1 else ""
        suites.append(Suite(path, option.toolgauge_set, option.toolgauge_baseline, subfolder, resources))
    return suites


class CasesPlugin:
    """The hooks that collect the case files, run the selected cases, and print the verdicts."""

    def __init__(self, config: pytest.Config) -> None:
        if getattr(config.option, "numprocesses", None) or getattr(config.option, "tx", None):
            raise pytest.UsageError("--toolgauge makes one run, which sends its requests side by side. Add -n0.")
        resources = Resources()
        config.add_cleanup(resources.close)
        try:
            self._suites = _suites(config, resources)
        except (ToolgaugeError, OSError) as error:
            raise pytest.UsageError(printable(f"toolgauge: {explain(error)[0]}")) from None
        self._collected: set[Suite] = set()
        self._with_failures: set[Suite] = set()

    def _file_of(self, suite: Suite, parent: pytest.Collector, path: Path) -> CasesFile:
        return CasesFile.from_parent(parent, path=path, suite=suite, collected=self._collected)

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> CasesFile | None:
        """Collect a file if --toolgauge names it."""
        for suite in self._suites:
            if file_path.name == suite.path.name and file_path.samefile(suite.path):
                return self._file_of(suite, parent, file_path)
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        """Add the cases of files that lie where pytest does not look, before any test is deselected."""
        for suite in self._suites:
            if suite not in self._collected:
                items += session.genitems(self._file_of(suite, session, suite.path))
        return (yield)

    def _run(self, suite: Suite, items: list[CaseItem], out: RunDir) -> None:
        cases = {item.case for item in items}
        try:
            outcomes = suite.run(cases, out)
        except (ToolgaugeError, OSError) as error:
            outcomes = dict.fromkeys(cases, CaseOutcome("error", explain(error)[0]))
        for item in items:
            item.outcome = outcomes[item.case]
            if item.outcome.kind == "failed":
                self._with_failures.add(suite)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        """Run the selected cases before any test, so that progress shows, and no test's time limit applies."""
        option = session.config.option
        is_stopped = session.testsfailed and not option.continue_on_collection_errors
        if is_stopped or option.collectonly or option.setuponly:
            return
        selected = [item for item in session.items if isinstance(item, CaseItem)]
        if not selected:
            return
        with run_folder(self._suites[0].out, "pytest") as out:
            for suite in self._suites:
                if items := [item for item in selected if item.suite is suite]:
                    self._run(suite, items, out)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Print a section for each file that has a verdict or a failed case."""
        for suite in self._suites:
            lines = []
            if suite.comparison:
                lines += [cause(suite.comparison).text, *reasons(suite.comparison), *run_lines(suite.comparison)]
            if suite in self._with_failures:
                folder = shlex.quote(str(suite.folder.root))
                lines.append(f"`toolgauge show {folder} --failures` groups the cases by cause.")
            if lines:
                terminalreporter.section(printable(f"toolgauge: {suite.path.name}"))
            for line in lines:
                terminalreporter.write_line(printable(line))
