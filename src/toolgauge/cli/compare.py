import json
from argparse import Namespace

import msgspec

from toolgauge.metrics.compare import compare, load_side
from toolgauge.report import markdown
from toolgauge.report.comparison import comparison_tables, headline
from toolgauge.report.terminal import print_line, print_tables
from toolgauge.store.reader import open_run


def main(arguments: Namespace) -> int:
    a, b = (load_side(open_run(name), arguments.metric) for name in (arguments.a, arguments.b))
    result = compare(a, b, arguments.metric, arguments.margin)
    if arguments.json:
        print(json.dumps(msgspec.to_builtins(result), indent=2, allow_nan=False))
    elif arguments.markdown:
        print(markdown.render(headline(result), result.warnings, comparison_tables(result)))
    else:
        print_line(headline(result), "bold")
        for warning in result.warnings:
            print_line(f"Note: {warning}", "yellow")
        print_tables(comparison_tables(result))
    return int(arguments.fail_on_regression and result.regression)
