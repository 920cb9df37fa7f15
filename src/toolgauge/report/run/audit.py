"""The tables of the router's audit."""

from toolgauge.core.metric import percent
from toolgauge.report.render.tables import Cell, Table, cells
from toolgauge.router.audit_result import AuditResult, Rates

_RATES = ("supplied", "exact", "extra_family", "wrong_family", "abstained", "false_authorization")


def _rate(figures: Rates, name: str) -> Cell:
    if name not in figures.intervals:
        return Cell("-")
    low, high = figures.intervals[name]
    return Cell(percent(getattr(figures, name)), f"[{100 * low:.1f}, {100 * high:.1f}]")


def _verdict(audit: AuditResult) -> str:
    rule = audit.acceptance
    outcome = "Accepted" if audit.accepted else "Not accepted"
    typo = audit.routers["final"]["typo"][rule.split]
    harder = (
        f" Under typo, where the typo may be in any word of any prompt, it has {percent(typo.exact)} exact "
        f"and {percent(typo.wrong_family)} wrong."
    )
    return (
        f"{outcome}: the final router needs at least {rule.min_exact:.1%} exact routings "
        f"and under {rule.max_wrong_family:.1%} wrong ones, on {rule.split} prompts under {rule.protocol}."
    ) + (harder if rule.protocol != "typo" else "")


def router_table(audit: AuditResult, split: str) -> Table:
    routers, source = audit.routers, audit.input
    rows = [
        cells(protocol, router, figures.n, *(_rate(figures, name) for name in _RATES))
        for protocol in ("trigger", "clean", "typo")
        for router in ("exact", "fuzzy", "final")
        for figures in [routers[router][protocol][split]]
    ]
    origin = "model-written, model-labelled prompts" if source.model_written else "prompts"
    note = (
        f"From {source.prompts:,} {origin} in all; no model is run. "
        f"The trigger protocol covers {percent(audit.trigger_coverage[split])} of those that need a tool."
    )
    note += f" {_verdict(audit)}" if split == audit.acceptance.split else ""
    header = ("protocol", "router", "n", *(name.replace("_", " ") for name in _RATES))
    return Table(f"Router audit, {split} split", header, rows, note, labels=2)


def confusion_table(audit: AuditResult, split: str) -> Table:
    confusion = audit.routers["final"]["typo"][split].confusion
    single = sorted({*confusion, *(name for row in confusion.values() for name in row if "+" not in name)})
    rows = []
    for label, row in sorted(confusion.items()):
        counts = [*(row.get(name, 0) for name in single), sum(n for name, n in row.items() if "+" in name)]
        rows.append(cells(label, *(Cell(str(n or "-"), heat=n / sum(counts)) for n in counts)))
    return Table(
        f"What the final router opened for prompts with a typo, {split} split", ("label", *single, "several"), rows
    )
