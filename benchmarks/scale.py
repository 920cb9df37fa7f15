"""Time and memory of a whole run of scripted episodes."""

from pathlib import Path

from benchmarks.measure import LOOKUPS, TOOLGAUGE, Cost, measure, report_target


def _run(episodes: int) -> Cost:
    cost = measure(TOOLGAUGE, "run", *LOOKUPS, "engine=scripted", f"task.coherence.num_examples={episodes}")
    page_kib = Path("runs/latest/reports/report.html").stat().st_size // 1024
    print(f"{episodes:,} episodes: {cost.wall_s:.1f} s, peak {cost.peak_mib:.0f} MiB, page {page_kib} KiB", flush=True)
    return cost


def main() -> None:
    """Run 100,000 episodes and then a million."""
    small = _run(100_000)
    large = _run(1_000_000)
    report_target("growth in time", large.wall_s / small.wall_s, at_most=11)
    report_target("peak memory in GiB", large.peak_mib / 1024, at_most=1)
