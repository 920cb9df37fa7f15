"""`toolgauge compare`: compare finished runs with a baseline."""

import shlex
from argparse import Namespace
from collections.abc import Sequence

from toolgauge.api.comparing import page_output, rule_of, write_page
from toolgauge.comparison.records import EXIT_CODES, Result, worst_of
from toolgauge.comparison.series import Series, series_of
from toolgauge.comparison.several import Entry, against_first, results_of
from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.io.console import notice, write_line
from toolgauge.io.files import expanded
from toolgauge.io.outputs import Output
from toolgauge.report.comparison.as_json import as_json
from toolgauge.report.comparison.by_part import series_csv
from toolgauge.report.comparison.series_words import series_sentences
from toolgauge.report.comparison.text import comment, headlines, print_all, print_briefly, print_several
from toolgauge.report.render import markdown
from toolgauge.report.render.terminal import print_json, print_line
from toolgauge.store.run_group import open_group

_DEFAULTS = {"metric": "success", "tolerance": None, "max_broken": None, "min_success": None}


def names_to_explain(entries: Sequence[Entry]) -> list[str]:
    """Name the runs that `--all` should explain.

    In a series, those are the baseline and the run to ship, or else the one that comes nearest. Otherwise it is all.
    """
    series = series_of(entries)
    if series:
        chosen = series.choice or series.most_promising
        if chosen:
            return [series.baseline.name, chosen.name]
    return [entry.name for entry in entries]


def _command_for_every_table(entries: Sequence[Entry], arguments: Namespace) -> str:
    flags = []
    for name, default in _DEFAULTS.items():
        value = getattr(arguments, name, default)  # `gate` has no --metric
        if value != default:
            flags.append(f"--{name.replace('_', '-')}={value}")
    return shlex.join(["toolgauge", "compare", *names_to_explain(entries), *flags, "--all"])


def _series_json(series: Series) -> Json:
    first_worse = []
    for entry, losses in series.breaks:
        first_worse += [{"run": entry.name, "metric": loss.metric.name, **loss.part._asdict()} for loss in losses]
    ship = series.choice.name if series.choice else None
    return {"axis": series.axis, "ship": ship, "first_worse": first_worse}


def _show_several(entries: Sequence[Entry], worst: Result, arguments: Namespace) -> None:
    results = results_of(entries)
    series = series_of(entries)
    if arguments.form == "json":
        runs = [as_json(result) for result in results]
        print_json({"gate": worst, "runs": runs, "series": _series_json(series) if series else None})
        return
    if arguments.form == "summary":
        print_several(entries, _command_for_every_table(entries, arguments))
        return
    verdict, *sentences = headlines(entries)
    if series:
        sentences += series_sentences(series)
    if arguments.form == "markdown":
        blocks = [f"## {markdown.escape(verdict)}", *map(markdown.sentence, sentences), *map(comment, results)]
        write_line("\n\n".join(blocks))
        return
    print_line(verdict, "bold")
    for sentence in sentences:
        print_line(sentence)
    for number, result in enumerate(results, start=1):
        print_line(f"\n=== Candidate {number} of {len(results)}")
        print_all(result)


def show_results(entries: Sequence[Entry], arguments: Namespace, page: Output | None) -> Result:
    """Print and write the comparisons as the flags ask, and return the worst verdict.

    The first entry is the baseline.
    """
    results = results_of(entries)
    worst = worst_of(result.gate for result in results)
    if len(results) > 1:
        _show_several(entries, worst, arguments)
    elif arguments.form == "json":
        print_json(as_json(results[0]))
    elif arguments.form == "markdown":
        write_line(comment(results[0]))
    elif arguments.form == "summary":
        print_briefly(results[0], _command_for_every_table(entries, arguments))
    else:
        print_all(results[0])
    if page:
        write_page(entries, page)
        notice(f"The page is {arguments.html}.")
    return worst


def main(arguments: Namespace) -> int:
    """Compare each later run with the first. The exit code is the worst verdict's if a flag asks for a gate."""
    rule = rule_of(arguments.tolerance, arguments.max_broken, arguments.min_success)
    page = page_output(arguments.html, force=arguments.force)
    table = Output(expanded(arguments.csv), "table", arguments.force) if arguments.csv else None
    if table and arguments.metric != "success":
        raise InputError("--csv gives each run's success. Leave out --metric.")
    groups = [open_group(name) for name in (arguments.a, *arguments.b)]
    entries = against_first(groups, rule, arguments.metric)
    worst = show_results(entries, arguments, page)
    if table:
        with table.writing() as partial:
            partial.write_text(series_csv(entries, series_of(entries)), encoding="utf-8", errors="backslashreplace")
    if arguments.gate or rule.max_broken is not None or rule.min_success is not None:
        return EXIT_CODES[worst]
    if arguments.tolerance is not None and worst != "pass":
        notice(f"The verdict is {worst.upper()}, but the exit code is 0. With --gate it would be {EXIT_CODES[worst]}.")
    return 0
