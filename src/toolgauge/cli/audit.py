import json
import math
from argparse import Namespace

import msgspec

from toolgauge.config.schema import Audit
from toolgauge.io.console import excerpt, write_line
from toolgauge.io.convert import convert
from toolgauge.logs.prompts import load_prompts
from toolgauge.report.render.tables import Table, cells
from toolgauge.report.render.terminal import print_line, print_tables
from toolgauge.report.run.audit import confusion_table, router_table
from toolgauge.router.audit import SPLITS, measure
from toolgauge.router.audit_result import Acceptance, judge
from toolgauge.router.catalog import load_catalog

_SHOWN = 15


def main(arguments: Namespace) -> int:
    given = {name: value for name in Audit.__struct_fields__ if (value := getattr(arguments, name, None)) is not None}
    settings = convert(given, Audit)
    splits = SPLITS[:1] if arguments.dev_only else SPLITS
    catalog = load_catalog(settings.catalog)
    prompts = load_prompts(settings.prompts, catalog)
    measured = measure(prompts, catalog, splits, SPLITS if arguments.blind_failures else SPLITS[:1])
    audit = judge(measured, Acceptance(settings.protocol, splits[-1], settings.min_exact, settings.max_wrong_family))
    if arguments.json:
        write_line(json.dumps(msgspec.to_builtins(audit), indent=2))
        return int(not audit.accepted)

    rows = [
        cells(each.split, each.protocol, each.family, "+".join(each.opened) or "-", excerpt(each.prompt, 70))
        for each in audit.failures[:: math.ceil(len(audit.failures) / _SHOWN) or 1]
    ]
    header = ("split", "protocol", "label", "opened", "prompt")
    title = f"{len(rows)} of the final router's {len(audit.failures)} failures"
    listing = [Table(title, header, rows, "--json lists them all.")] if rows else []
    print_tables([*listing, confusion_table(audit, splits[-1]), *(router_table(audit, split) for split in splits)])
    left_out = ", ".join(f"{count} ({reason})" for reason, count in audit.input.left_out.items())
    print_line(f"Rows left out: {left_out or 'none'}.")
    return int(not audit.accepted)
