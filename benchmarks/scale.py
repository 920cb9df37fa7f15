"""Time and memory of a whole run of scripted episodes"""

from pathlib import Path

from benchmarks.measure import LOOKUPS, TOOLGAUGE, measure, verdict


def main() -> None:
    costs = []
    for episodes in (100_000, 1_000_000):
        cost = measure(TOOLGAUGE, "run", *LOOKUPS, "engine=scripted", f"task.coherence.num_examples={episodes}")
        page_kib = Path("runs/latest/reports/report.html").stat().st_size >> 10
        print(
            f"{episodes:,} episodes: {cost.wall_s:.1f} s, peak {cost.peak_mib:.0f} MiB, page {page_kib} KiB", flush=True
        )
        costs.append(cost)
    verdict("growth in time", costs[1].wall_s / costs[0].wall_s, 11)
    verdict("peak memory in GiB", costs[1].peak_mib / 1024, 1)
