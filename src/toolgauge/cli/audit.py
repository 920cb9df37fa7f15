"""`toolgauge audit`: measure the routers on labelled prompts."""

import json
import math
from argparse import Namespace
from collections.abc import Sequence

import msgspec

from toolgauge.config.schema import Audit
from toolgauge.io.console import excerpt, write_line
from toolgauge.io.convert import convert
from toolgauge.logs.prompts import load_prompts
from toolgauge.report.render.tables import Table, cells
from toolgauge.report.render.terminal import print_line, print_tables
from toolgauge.report.run.audit import confusion_table, router_table
from toolgauge.router.audit import SPLITS, measure
from toolgauge.router.audit_result import Acceptance, AuditResult, judge
from toolgauge.router.catalog import load_catalog

_FAILURES_SHOWN = 15


def _settings(arguments: Namespace) -> Audit:
    """Return the audit's default settings, changed by the flags that were given."""
    flags = {name: getattr(arguments, name, None) for name in Audit.__struct_fields__}
    return convert({name: value for name, value in flags.items() if value is not None}, Audit)


def _failures_table(audit: AuditResult) -> Table:
    """Tabulate a few of the final router's failures, taken evenly from the whole list."""
    stride = math.ceil(len(audit.failures) / _FAILURES_SHOWN)
    rows = []
    for failure in audit.failures[::stride]:
        opened = "+".join(failure.opened) or "nothing"
        rows.append(cells(failure.split, failure.protocol, failure.family, opened, excerpt(failure.prompt, 70)))
    title = f"{len(rows)} of the final router's {len(audit.failures)} failures"
    return Table(title, ("split", "protocol", "label", "opened", "prompt"), rows, "--json lists them all.")


def _print_audit(audit: AuditResult, splits: Sequence[str]) -> None:
    tables = [_failures_table(audit)] if audit.failures else []
    tables.append(confusion_table(audit, audit.acceptance.split))
    tables += [router_table(audit, split) for split in splits]
    print_tables(tables)
    if audit.input.left_out:
        counts = ", ".join(f"{count} ({reason})" for reason, count in audit.input.left_out.items())
        print_line(f"Rows left out: {counts}.")


def main(arguments: Namespace) -> int:
    """Audit the routers and print the result. The exit code is 1 if the final router is not accepted."""
    settings = _settings(arguments)
    dev_only = SPLITS[:1]
    splits = dev_only if arguments.dev_only else SPLITS
    splits_to_list = SPLITS if arguments.blind_failures else dev_only
    catalog = load_catalog(settings.catalog)
    measured = measure(load_prompts(settings.prompts, catalog), catalog, splits, splits_to_list)
    audit = judge(measured, Acceptance(settings.protocol, splits[-1], settings.min_exact, settings.max_wrong_family))
    if arguments.json:
        write_line(json.dumps(msgspec.to_builtins(audit), indent=2))
    else:
        _print_audit(audit, splits)
    return 0 if audit.accepted else 1
