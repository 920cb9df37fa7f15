import shlex
from argparse import Namespace
from collections.abc import Sequence

from toolgauge.api.comparing import compare_runs, page_output, rule_of, write_page
from toolgauge.comparison.records import EXIT_CODES, Result
from toolgauge.comparison.result import Comparison
from toolgauge.io.console import notice, write_line
from toolgauge.io.outputs import Output
from toolgauge.report.comparison.as_json import as_json
from toolgauge.report.comparison.text import comment, print_all, print_briefly
from toolgauge.report.render.markdown import escape
from toolgauge.report.render.terminal import print_json, print_line
from toolgauge.store.reader import StoredRun, open_run

_DEFAULTS = {"metric": "success", "tolerance": None, "max_broken": None, "min_success": None}


def _with_every_table(runs: Sequence[StoredRun], arguments: Namespace) -> str:
    given = {name: value for name, usual in _DEFAULTS.items() if (value := getattr(arguments, name, usual)) != usual}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    return shlex.join(["toolgauge", "compare", *(run.name for run in runs), *flags, "--all"])


def show_results(
    results: Sequence[Comparison], runs: Sequence[StoredRun], arguments: Namespace, page: Output | None
) -> Result:
    """Print and write them as the flags ask, and return the worst."""
    worst = min((result.gate for result in results), key=list(EXIT_CODES).index)
    overall = f"{worst}: " + "; ".join(f"{result.b.name} is {result.gate}" for result in results) + "."
    several = len(results) > 1
    if arguments.form == "json":
        each = list(map(as_json, results))
        print_json({"gate": worst, "runs": each} if several else each[0])
    elif arguments.form == "markdown":
        write_line("\n\n".join([f"## {escape(overall)}"] * several + list(map(comment, results))))
    elif arguments.form == "summary":
        print_briefly(results, overall, _with_every_table(runs, arguments))
    else:
        if several:
            print_line(overall, "bold")
        for result in results:
            if several:
                print_line(f"\n=== {result.b.name}")
            print_all(result)
    if page:
        write_page(results, runs, page)
        notice(f"The page is {arguments.html}.")
    return worst


def main(arguments: Namespace) -> int:
    rule = rule_of(arguments.tolerance, arguments.max_broken, arguments.min_success)
    page = page_output(arguments.html, force=arguments.force)
    runs = list(map(open_run, [arguments.a, *arguments.b]))
    results = compare_runs(runs, rule, arguments.metric)
    worst = show_results(results, runs, arguments, page)
    if arguments.gate or rule.max_broken is not None or rule.min_success is not None:
        return EXIT_CODES[worst]
    if arguments.tolerance is not None and worst != "pass":
        notice(f"The result is {worst}, but the exit code is 0. With --gate it would be {EXIT_CODES[worst]}.")
    return 0
