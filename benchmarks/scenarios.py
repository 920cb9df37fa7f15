"""Scenarios that are generated, played by the oracle and scored, with no model."""

from benchmarks.measure import RUN_ALONE, TOOLGAUGE, Cost, measure, report_target


def _run(examples: int) -> Cost:
    settings = ["engine=scripted", "task=scenarios", f"num_examples={examples}", f"out=run{examples}"]
    cost = measure(TOOLGAUGE, "run", *settings, *RUN_ALONE)
    print(f"{examples:,} examples: {cost.cpu_s:.0f} s of CPU, and a peak of {cost.peak_mib:.0f} MiB", flush=True)
    return cost


def main() -> None:
    """Run 10,000 scenarios and then 100,000."""
    _run(10_000)
    large = _run(100_000)
    report_target("seconds of CPU for 100,000", large.cpu_s, at_most=120)
