"""The cases of a file as pytest's items."""

import os
import shlex
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from toolgauge.core.resources import Resources
from toolgauge.errors import ToolgaugeError, explain
from toolgauge.io.console import printable
from toolgauge.io.files import expanded
from toolgauge.pytest_plugin.verdicts import Suite, Verdict


class CaseItem(pytest.Item):
    def __init__(self, *, case: str, **others: Any) -> None:
        super().__init__(**others)
        self.case, self.verdict = case, Verdict("error", "The case was not run.")

    def setup(self) -> None:
        """pytest takes what fails here for an error, and not for a failure."""
        reason = printable(self.verdict.reason)
        if self.verdict.outcome == "error":
            pytest.fail(reason, pytrace=False)
        if self.verdict.outcome == "skipped":
            pytest.skip(reason)

    def runtest(self) -> None:
        reason = printable(self.verdict.reason)
        if self.verdict.outcome == "xfailed":
            pytest.xfail(f"as in the baseline, it {reason}")
        if self.verdict.outcome == "failed":
            pytest.fail(f"{reason}\n\n{self.verdict.transcript}", pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class CasesFile(pytest.File):
    def __init__(self, *, plugin: "CasesPlugin", **others: Any) -> None:
        super().__init__(**others)
        self._plugin = plugin

    def collect(self) -> Iterator[CaseItem]:
        suite, self._plugin.is_collected = self._plugin.suite, True
        for case in suite.cases:
            item = CaseItem.from_parent(self, name=suite.test_names[case.name], case=case.name)
            item.add_marker("toolgauge")
            item.extra_keyword_matches.update(case.tags)
            yield item


class CasesPlugin:
    def __init__(self, config: pytest.Config) -> None:
        option = config.option
        if getattr(option, "numprocesses", None) or getattr(option, "tx", None):
            raise pytest.UsageError("--toolgauge makes one run, which sends its requests side by side. Add -n0.")
        self._path, self.is_collected, self._has_failures = expanded(option.toolgauge).absolute(), False, False
        resources = Resources()
        config.add_cleanup(resources.close)
        try:
            self.suite = Suite(expanded(option.toolgauge), option.toolgauge_set, option.toolgauge_baseline, resources)
        except (ToolgaugeError, OSError) as error:
            raise pytest.UsageError(printable(f"toolgauge: {explain(error)[0]}")) from None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> CasesFile | None:
        is_ours = file_path.name == self._path.name and file_path.samefile(self._path)
        return CasesFile.from_parent(parent, path=file_path, plugin=self) if is_ours else None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        """The file need not lie where pytest looks for tests. Its cases are added before any are deselected."""
        if not self.is_collected:
            items += session.genitems(CasesFile.from_parent(session, path=self._path, plugin=self))
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        """Before any test, so that its progress shows, and so that no test's time limit applies to the whole run."""
        option, items = session.config.option, [each for each in session.items if isinstance(each, CaseItem)]
        is_stopped = session.testsfailed and not option.continue_on_collection_errors
        if not items or is_stopped or option.collectonly or option.setuponly:
            return
        try:
            verdicts = self.suite.run({each.case for each in items})
        except (ToolgaugeError, OSError) as error:
            verdicts = dict.fromkeys((each.case for each in items), Verdict("error", explain(error)[0]))
        for each in items:
            each.verdict = verdicts[each.case]
        self._has_failures = any(each.outcome == "failed" for each in verdicts.values())

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._has_failures:
            folder = shlex.quote(os.path.relpath(self.suite.folder.root))
            terminalreporter.write_line(printable(f"`toolgauge show {folder} --failures` groups the cases by cause."))
