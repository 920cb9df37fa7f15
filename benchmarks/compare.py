"""The CPU time of `compare` on two runs of 100,000 turns"""

import statistics

from benchmarks.measure import TOOLGAUGE, measure, verdict

RUN = ["run", "engine=scripted", "task=coherence", "tool_mode=auto", "baselines=false", "audit.enabled=false"]


def _cpu_s(turns: int, *flags: str) -> float:
    return statistics.median(measure(TOOLGAUGE, "compare", f"a{turns}", f"b{turns}", *flags).cpu_s for _ in range(3))


def main() -> None:
    for turns in (12, 100_000):
        for name, agent in (("a", "always_call"), ("b", "never_call")):  # two thirds of the turns flip
            size = f"task.coherence.num_examples={turns}"
            measure(TOOLGAUGE, *RUN, size, f"engine.agent={agent}", f"out={name}{turns}")
    print(f"CPU seconds of start-up: {(start_up := _cpu_s(12)):.3g}")
    for flags in ((), ("--json",)):
        verdict(f"CPU seconds of compare {' '.join(flags)} beyond start-up", _cpu_s(100_000, *flags) - start_up, 1.5)
