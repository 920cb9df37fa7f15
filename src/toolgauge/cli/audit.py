import json
from argparse import Namespace

from msgspec.structs import asdict

from toolgauge.config import Audit
from toolgauge.console import excerpt
from toolgauge.report.audit import confusion_table, router_table
from toolgauge.report.tables import Table, cells
from toolgauge.report.terminal import print_line, print_tables
from toolgauge.router.audit import SPLITS, run_audit
from toolgauge.validation import convert

_SHOWN = 15


def main(arguments: Namespace) -> int:
    given = {name: value for name in Audit.__struct_fields__ if (value := getattr(arguments, name, None)) is not None}
    settings = asdict(convert(given, Audit))
    del settings["enabled"]
    splits = SPLITS[:1] if arguments.dev_only else SPLITS
    audit = run_audit(**settings, splits=splits, failures_of=SPLITS if arguments.blind_failures else SPLITS[:1])
    if arguments.json:
        print(json.dumps(audit, indent=2))
        return int(not audit["accepted"])

    failures = audit["failures"]
    rows = [
        cells(row["split"], row["protocol"], row["family"], "+".join(row["opened"]) or "-", excerpt(row["prompt"], 70))
        for row in failures[:: -(-len(failures) // _SHOWN) or 1]
    ]
    header = ("split", "protocol", "label", "opened", "prompt")
    listing = [Table(f"{len(rows)} of final's {len(failures)} failures", header, rows, "--json lists them all.")]
    tables = [confusion_table(audit, splits[-1]), *(router_table(audit, split) for split in splits)]
    print_tables([*(listing if rows else []), *tables])
    left_out = ", ".join(f"{count} ({reason})" for reason, count in audit["input"]["left_out"].items())
    print_line(f"Rows left out: {left_out or 'none'}.")
    return int(not audit["accepted"])
