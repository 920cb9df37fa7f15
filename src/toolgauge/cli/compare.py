import json
from argparse import Namespace

from toolgauge.errors import InputError
from toolgauge.metrics.compare import compare, load_side
from toolgauge.report import markdown
from toolgauge.report.comparison import comparison_tables, headline
from toolgauge.report.terminal import print_line, print_tables
from toolgauge.revisions import find_run


def main(arguments: Namespace) -> int:
    if not 0 <= arguments.margin < 1:
        raise InputError("--margin is a share from 0 to below 1: write 0.02 for two points.")
    with find_run(arguments.a) as first, find_run(arguments.b) as second:
        a, b = load_side(arguments.a, first, arguments.metric), load_side(arguments.b, second, arguments.metric)
    result = compare(a, b, arguments.metric, arguments.margin)
    if arguments.json:
        print(json.dumps(result, indent=2, allow_nan=False))
    elif arguments.markdown:
        print(markdown.render(headline(result), result["warnings"], comparison_tables(result)))
    else:
        print_line(headline(result), "bold")
        for warning in result["warnings"]:
            print_line(f"Note: {warning}", "yellow")
        print_tables(comparison_tables(result))
    return int(arguments.fail_on_regression and result["regression"])
