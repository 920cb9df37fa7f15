"""The CPU time of `compare` on two runs of 100,000 turns."""

import statistics

from benchmarks.measure import RUN_ALONE, TOOLGAUGE, measure, report_target

SCRIPTED_COHERENCE = ["engine=scripted", "task=coherence", "tool_mode=auto", *RUN_ALONE]
OPPOSITE_AGENTS = ("always_call", "never_call")  # two thirds of the turns flip between these


def _make_runs(turns: int) -> list[str]:
    """Make a run with each of the two agents, and return their folders."""
    folders = []
    for agent in OPPOSITE_AGENTS:
        folder = f"{agent}-{turns}"
        settings = [f"task.coherence.num_examples={turns}", f"engine.agent={agent}", f"out={folder}"]
        measure(TOOLGAUGE, "run", *SCRIPTED_COHERENCE, *settings)
        folders.append(folder)
    return folders


def _compare_cpu_s(*arguments: str) -> float:
    return statistics.median(measure(TOOLGAUGE, "compare", *arguments).cpu_s for _ in range(3))


def main() -> None:
    """Time `compare` on large runs, less its time on tiny ones."""
    tiny_runs = _make_runs(12)
    large_runs = _make_runs(100_000)
    start_up_s = _compare_cpu_s(*tiny_runs)
    print(f"CPU seconds of start-up: {start_up_s:.3g}")
    screen_s = _compare_cpu_s(*large_runs) - start_up_s
    report_target("CPU seconds of compare beyond start-up", screen_s, at_most=1.5)
    json_s = _compare_cpu_s(*large_runs, "--json") - start_up_s
    report_target("CPU seconds of compare --json beyond start-up", json_s, at_most=1.5)
