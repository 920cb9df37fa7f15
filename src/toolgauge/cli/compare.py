import shlex
from argparse import Namespace
from collections.abc import Sequence

from toolgauge.api.comparing import page_output, rule_of, write_page
from toolgauge.comparison.records import EXIT_CODES, Result
from toolgauge.comparison.series import Series, series_of
from toolgauge.comparison.several import Entry, against_first, results_of
from toolgauge.core.records import Json
from toolgauge.errors import InputError
from toolgauge.io.console import notice, write_line
from toolgauge.io.files import expanded
from toolgauge.io.outputs import Output
from toolgauge.report.comparison.as_json import as_json
from toolgauge.report.comparison.by_part import series_csv
from toolgauge.report.comparison.series_words import choice_sentence, series_sentences
from toolgauge.report.comparison.text import comment, print_all, print_briefly, print_several
from toolgauge.report.render import markdown
from toolgauge.report.render.terminal import print_json, print_line
from toolgauge.store.run_group import open_group

_DEFAULTS = {"metric": "success", "tolerance": None, "max_broken": None, "min_success": None}


def _with_every_table(entries: Sequence[Entry], arguments: Namespace) -> str:
    """In a series, that is for the run to ship, or else for the one that comes nearest."""
    if (series := series_of(entries)) and (chosen := series.choice or series.most_promising):
        entries = [series.baseline, chosen]
    given = {name: value for name, usual in _DEFAULTS.items() if (value := getattr(arguments, name, usual)) != usual}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    return shlex.join(["toolgauge", "compare", *(entry.name for entry in entries), *flags, "--all"])


def _series_json(series: Series) -> Json:
    first_worse = [
        {"run": entry.name, "metric": loss.metric.name, **loss.part._asdict()}
        for entry, losses in series.breaks
        for loss in losses
    ]
    return {"axis": series.axis, "ship": series.choice and series.choice.name, "first_worse": first_worse}


def _print_several(entries: Sequence[Entry], worst: Result, arguments: Namespace) -> None:
    results = results_of(entries)
    overall = f"{worst}: " + "; ".join(f"{result.b.name} is {result.gate}" for result in results) + "."
    series = series_of(entries)
    sentences = [choice_sentence(series), *series_sentences(series)] if series else []
    if arguments.form == "json":
        print_json({"gate": worst, "runs": list(map(as_json, results)), "series": series and _series_json(series)})
    elif arguments.form == "markdown":
        blocks = [f"## {markdown.escape(overall)}", *map(markdown.sentence, sentences), *map(comment, results)]
        write_line("\n\n".join(blocks))
    elif arguments.form == "summary":
        print_several(entries, overall, _with_every_table(entries, arguments))
    else:
        print_line(overall, "bold")
        for sentence in sentences:
            print_line(sentence)
        for result in results:
            print_line(f"\n=== {result.b.name}")
            print_all(result)


def show_results(entries: Sequence[Entry], arguments: Namespace, page: Output | None) -> Result:
    """Print and write them as the flags ask, and return the worst result. The first entry is the baseline."""
    results = results_of(entries)
    worst = min((result.gate for result in results), key=list(EXIT_CODES).index)
    if len(results) > 1:
        _print_several(entries, worst, arguments)
    elif arguments.form == "json":
        print_json(as_json(results[0]))
    elif arguments.form == "markdown":
        write_line(comment(results[0]))
    elif arguments.form == "summary":
        print_briefly(results[0], _with_every_table(entries, arguments))
    else:
        print_all(results[0])
    if page:
        write_page(entries, page)
        notice(f"The page is {arguments.html}.")
    return worst


def main(arguments: Namespace) -> int:
    rule = rule_of(arguments.tolerance, arguments.max_broken, arguments.min_success)
    page = page_output(arguments.html, force=arguments.force)
    table = arguments.csv and Output(expanded(arguments.csv), "table", arguments.force)
    if table and arguments.metric != "success":
        raise InputError("--csv gives each run's success. Leave out --metric.")
    entries = against_first(list(map(open_group, [arguments.a, *arguments.b])), rule, arguments.metric)
    worst = show_results(entries, arguments, page)
    if table:
        with table.writing() as partial:
            partial.write_text(series_csv(entries, series_of(entries)), encoding="utf-8", errors="backslashreplace")
    if arguments.gate or rule.max_broken is not None or rule.min_success is not None:
        return EXIT_CODES[worst]
    if arguments.tolerance is not None and worst != "pass":
        notice(f"The result is {worst}, but the exit code is 0. With --gate it would be {EXIT_CODES[worst]}.")
    return 0
