"""Scenarios that are generated, played by the oracle and scored, with no model."""

from benchmarks.measure import TOOLGAUGE, measure, verdict

SIZES = (10_000, 100_000)
RUN = ["run", "engine=scripted", "task=scenarios", "baselines=false", "audit.enabled=false"]


def main() -> None:
    costs = [measure(TOOLGAUGE, *RUN, f"num_examples={size}", f"out=run{size}") for size in SIZES]
    for size, cost in zip(SIZES, costs, strict=True):
        print(f"{size:,} examples: {cost.cpu_s:.0f} s of CPU, and a peak of {cost.peak_mib:.0f} MiB", flush=True)
    verdict("seconds of CPU for 100,000", costs[-1].cpu_s, 120)
