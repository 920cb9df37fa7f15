"""Tokens and latency, as cells of a table."""

from collections.abc import Mapping, Sequence

from toolgauge.core.amounts import amount
from toolgauge.core.metric import COST_UNITS, Unit
from toolgauge.metrics.cost import Costs, Spread
from toolgauge.report.tables import Table, cells

COST_TITLES = dict(
    zip(COST_UNITS, ("prompt tokens", "completion tokens", "seconds", "seconds to the first token"), strict=True)
)


def spread_text(spread: Spread | None, unit: Unit) -> str:
    if spread is None:
        return "-"
    median, high = (
        amount(value, unit) if unit == "seconds" else f"{value:,.0f}" for value in (spread.median, spread.p95)
    )
    return f"{median} [{high}]"


def at_concurrency(values: Sequence[int]) -> str:
    return f"at {values[0]}" if len(values) == 1 else f"at {values[0]} to {values[-1]}"


def cost_table(costs: Mapping[tuple[str, str], Costs], concurrencies: Sequence[int]) -> Table:
    names = [name for name in COST_UNITS if any(name in own for own in costs.values())]
    rows = [
        cells(task, mode, *(spread_text(own.get(name), COST_UNITS[name]) for name in names))
        for (task, mode), own in costs.items()
    ]
    note = "Each is the median, with the 95th percentile in brackets."
    if concurrencies:
        note += f" Latencies were taken with rollout.concurrency {at_concurrency(concurrencies)}."
    return Table("Cost of a turn", ("task", "mode", *(COST_TITLES[name] for name in names)), rows, note, labels=2)
