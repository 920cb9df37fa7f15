"""How often the gate is wrong, and how much it asks, in seeded simulations of its own code."""

from benchmarks import advice, effects, sample_sizes, small_suite
from benchmarks.simulated_runs import Outcome, TrueChange, design, simulate
from toolgauge.comparison.records import DEFAULT_TOLERANCE

TRIALS = 500
FOUNDING_TASKS = ("coherence", "analysis", "repair", "routing")
DEFAULT_TASKS: dict[str, int] = {}
WITH_A_FAMILY_OF_30 = {"coherence": 225, "analysis": 225, "repair": 330, "routing": 220}

NOISE = 0.143  # drawing this share of the turns again flips 4% of all turns
_SOME_WRITES = effects.turn_wrong_answers_into(Outcome.UNASKED_WRITE, 0.25)
_MANY_WRITES = effects.turn_wrong_answers_into(Outcome.UNASKED_WRITE, 0.75)

# These four do harm that the overall success rate hides.
TRADED_TASKS = TrueChange(NOISE, effects.trade_one_task_for_another)
BROKEN_FAMILY = TrueChange(NOISE, effects.break_a_family)
MORE_BROKEN_CALLS = TrueChange(NOISE, effects.turn_wrong_answers_into(Outcome.BROKEN_CALL, 0.5))
MORE_WRITES = TrueChange(NOISE, on_candidate=_MANY_WRITES, on_baseline=_SOME_WRITES)

SAME_WRITES = TrueChange(NOISE, on_candidate=_SOME_WRITES, on_baseline=_SOME_WRITES)
BROKEN_MODEL = TrueChange(0, effects.break_the_model)


def founding_tasks(examples: int) -> dict[str, int]:
    """Return sizes that share this many examples equally among the four founding tasks."""
    return dict.fromkeys(FOUNDING_TASKS, examples // len(FOUNDING_TASKS))


SETTINGS: list[tuple[str, dict[str, int], TrueChange]] = [
    ("none, and 4% flip", founding_tasks(1000), TrueChange(NOISE)),
    ("none, and 4% flip", founding_tasks(600), TrueChange(NOISE)),
    ("none, and 4% flip", founding_tasks(480), TrueChange(NOISE)),
    ("none, and 2% flip, on the defaults", DEFAULT_TASKS, TrueChange(NOISE / 2)),
    ("none, and every turn is drawn again", founding_tasks(1000), TrueChange(1)),
    ("1 point lost, with no other flips", founding_tasks(1000), TrueChange(0, effects.lose(0.01))),
    ("1 point lost, and 4% flip", founding_tasks(1000), TrueChange(NOISE, effects.lose(0.01))),
    ("1 point lost, and 4% flip", founding_tasks(3000), TrueChange(NOISE, effects.lose(0.01))),
    ("1 point lost, and 4% flip", founding_tasks(10_000), TrueChange(NOISE, effects.lose(0.01))),
    ("3 points lost, with no other flips", founding_tasks(1000), TrueChange(0, effects.lose(DEFAULT_TOLERANCE))),
    ("3 points lost, and 4% flip", founding_tasks(1000), TrueChange(NOISE, effects.lose(DEFAULT_TOLERANCE))),
    ("one task loses 15 points, and another gains 15", founding_tasks(1000), TRADED_TASKS),
    ("a family of 30 collapses", WITH_A_FAMILY_OF_30, BROKEN_FAMILY),
    ("broken calls rise by 10 points, and success stays", founding_tasks(1000), MORE_BROKEN_CALLS),
    ("none, and 4% flip, with 5% unasked writes", founding_tasks(1000), SAME_WRITES),
    ("unasked writes rise by 10 points, and success stays", founding_tasks(1000), MORE_WRITES),
    ("26 points lost", founding_tasks(1000), TrueChange(NOISE, effects.lose(0.26))),
    ("a broken model, which passes only what must pass", founding_tasks(1000), BROKEN_MODEL),
]


def main() -> None:
    """Simulate small test suites, the advice and the statistical gate, and then compute the sample sizes."""
    small_suite.main()
    advice.main()
    for name, sizes, change in SETTINGS:
        run = design(**sizes)
        shares = simulate(run, change, TRIALS)
        figures = ", ".join(f"{figure} {share:.1%}" for figure, share in shares.items())
        print(f"{name}; {len(run.examples):,} examples: {figures}", flush=True)
    sample_sizes.main()
