"""Compare runs. `toolgauge compare` and `toolgauge gate` call this too."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from toolgauge.api.frames import Run, stored_of
from toolgauge.comparison.records import DEFAULT_TOLERANCE, Result, Rule
from toolgauge.comparison.several import Entry, against_first, results_of
from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.io.console import notices_to_the_log
from toolgauge.io.files import expanded
from toolgauge.io.outputs import Output
from toolgauge.io.privacy import as_private_as
from toolgauge.report.comparison import words
from toolgauge.report.comparison.as_json import as_json
from toolgauge.report.comparison.page import write_comparison_page
from toolgauge.store.run_group import RunGroup, open_group


@dataclass(frozen=True)
class Comparison:
    """What `compare` returns. `str` of it is the result in a few sentences.

    Attributes:
        gate: `pass`, `worse` or `undecided`.
        better: Whether it passes, and a gain over all tasks is shown to be real.
        cause: The sentence that gives the result.
        details: All that `toolgauge compare --json` prints.
    """

    gate: Result
    better: bool
    cause: str
    details: Json = field(repr=False)
    _sentences: tuple[str, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return "\n".join([self.cause, *self._sentences])

    def __bool__(self) -> bool:
        """True only for a pass, so that `assert compare(a, b)` fails for a model that is worse."""
        return self.gate == "pass"


def rule_of(tolerance: float | None, max_broken: int | None, min_success: float | None) -> Rule:
    """Make the gate's rule from the flags that were given."""
    if max_broken is not None and tolerance is not None:
        raise InputError("--max-broken drops the statistics, so --tolerance would have no effect. Give one of them.")
    return Rule(DEFAULT_TOLERANCE if tolerance is None else tolerance, max_broken, min_success)


def page_output(name: str | os.PathLike[str] | None, *, force: bool) -> Output | None:
    """Check that a page may be written under this name. Return None if no page is wanted."""
    return None if name is None else Output(expanded(name), "page", force)


def write_page(entries: Sequence[Entry], page: Output) -> None:
    """Write a comparison's page. The first entry is the baseline, and a run that is named twice is shown once."""
    first, *later = entries
    later = list({entry.name: entry for entry in later}.values())
    candidates = later[0].name if len(later) == 1 else f"{len(later)} runs"
    title = f"{candidates} against {first.name}"
    private_parts = [part for entry in entries for part in entry.group.private_parts]
    with as_private_as(private_parts), page.writing() as partial:
        write_comparison_page(partial, partial.parent, title, [first, *later])


def _group_of(run: Run | str | os.PathLike[str]) -> RunGroup:
    return RunGroup.of(stored_of(run)) if isinstance(run, Run) else open_group(os.fspath(run))


def compare(
    before: Run | str | os.PathLike[str],
    after: Run | str | os.PathLike[str],
    *,
    metric: str = "success",
    tolerance: float | None = None,
    max_broken: int | None = None,
    min_success: float | None = None,
    html: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> Comparison:
    """Say whether `after` is worse than `before`, as `toolgauge compare` does with the flags of these names.

    Each side is a `Run`, a run folder, a sweep, a git revision or a DVC experiment. It prints nothing.
    Raises ValueError if a side cannot be read, or if nothing pairs.
    """
    rule = rule_of(tolerance, max_broken, min_success)
    page = page_output(html, force=force)
    with notices_to_the_log():
        entries = against_first([_group_of(before), _group_of(after)], rule, metric)
        if page:
            write_page(entries, page)
    (result,) = results_of(entries)
    details = json.loads(msgspec.json.encode(as_json(result)))
    sentences = (
        *words.reasons(result),
        *words.run_lines(result),
        *words.figures_in_words(result),
        *words.summary(result),
        *words.warnings(result),
    )
    return Comparison(result.gate, result.is_better, words.cause(result).text, details, sentences)
