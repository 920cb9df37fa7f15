"""The tables of the router's audit."""

from toolgauge.core.metric import percent
from toolgauge.report.render.tables import Cell, Table, absent, cells
from toolgauge.router.audit_result import AuditResult, Rates

_RATES = ("supplied", "exact", "extra_family", "wrong_family", "abstained", "false_authorization")


def _rate_cell(rates: Rates, name: str) -> Cell:
    if name not in rates.intervals:
        return absent("no prompts")
    low, high = rates.intervals[name]
    return Cell(percent(getattr(rates, name)), f"[{100 * low:.1f}, {100 * high:.1f}]")


def _verdict(audit: AuditResult) -> str:
    """Say whether the router is accepted and by what rule, with its figures under the hardest protocol."""
    rule = audit.acceptance
    outcome = "Accepted" if audit.accepted else "Not accepted"
    verdict = (
        f"{outcome}: the final router needs at least {rule.min_exact:.1%} exact routings "
        f"and under {rule.max_wrong_family:.1%} wrong ones, on {rule.split} prompts under {rule.protocol}."
    )
    if rule.protocol != "typo":
        rates = audit.routers["final"]["typo"][rule.split]
        verdict += (
            f" Under typo, where the typo may be in any word of any prompt, it has {percent(rates.exact)} exact "
            f"and {percent(rates.wrong_family)} wrong."
        )
    return verdict


def router_table(audit: AuditResult, split: str) -> Table:
    """Tabulate each router's rates under each protocol. The split that acceptance is judged on has the verdict."""
    rows = []
    for protocol in ("trigger", "clean", "typo"):
        for router in ("exact", "fuzzy", "final"):
            rates = audit.routers[router][protocol][split]
            rows.append(cells(protocol, router, rates.n, *(_rate_cell(rates, name) for name in _RATES)))
    origin = "model-written, model-labelled prompts" if audit.input.model_written else "prompts"
    note = (
        f"From {audit.input.prompts:,} {origin} in all; no model is run. "
        f"The trigger protocol covers {percent(audit.trigger_coverage[split])} of those that need a tool."
    )
    if split == audit.acceptance.split:
        note += f" {_verdict(audit)}"
    header = ("protocol", "router", "prompts", *(name.replace("_", " ") for name in _RATES))
    return Table(f"Router audit, {split} split", header, rows, note, labels=2)


def confusion_table(audit: AuditResult, split: str) -> Table:
    """Count, for each label, which tool families the final router opened for prompts with a typo."""
    confusion = audit.routers["final"]["typo"][split].confusion
    names = set(confusion)
    for opened in confusion.values():
        names.update(name for name in opened if "+" not in name)  # several tool families are joined by +
    columns = sorted(names)
    rows = []
    for label, opened in sorted(confusion.items()):
        counts = [opened.get(name, 0) for name in columns]
        counts.append(sum(count for name, count in opened.items() if "+" in name))
        rows.append(cells(label, *(Cell(str(count or "-"), heat=count / sum(counts)) for count in counts)))
    title = f"What the final router opened for prompts with a typo, {split} split"
    return Table(title, ("label", *columns, "several"), rows, "A dash means no prompt.")
